package cluster

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/progressive-helm/progressive-helm/internal/errtext"
)

// How long one try may take to bring the start of its answer, and then the rest. The
// server itself gives a write, with its webhooks, 34 s.
const (
	answerTime = 40 * time.Second
	bodyTime   = 5 * time.Minute
)

var errNoAnswer = errors.New("no answer came in time")

// transport carries every request, Helm's too. It retries a request after a fault, which is
// safe because each write of ours can be made twice. It sends no write unless the run's
// lock, if it has one, is certain to be its own.
type transport struct {
	next http.RoundTripper
	// life ends the requests of callers that pass no context.
	life context.Context //nolint:containedctx // it lasts as long as the client
	lock atomic.Pointer[Lock]
	// known is set once the cluster has ever answered. awaySince is when the present outage began, or nil.
	known     atomic.Bool
	awaySince atomic.Pointer[time.Time]
	// watchesMayLag is set from an outage until the afterOutage check has passed.
	watchesMayLag atomic.Bool
	afterOutage   atomic.Pointer[func() error]
	afterOutageMu sync.Mutex
}

// requestState is shared between a caller and the transport, through the request's context.
type requestState struct {
	// forLock is set on the lock's own requests, which must go out when no other may.
	forLock bool
	// conditional is set on a patch that names a resource version, and so conflicts for good if at all.
	conditional bool
	// repeated is set by the transport if an earlier try may have landed.
	repeated bool
}

type requestStateKey struct{}

func (state *requestState) in(ctx context.Context) context.Context {
	return context.WithValue(ctx, requestStateKey{}, state)
}

func requestStateOf(ctx context.Context) *requestState {
	if state, ok := ctx.Value(requestStateKey{}).(*requestState); ok {
		return state
	}
	return &requestState{}
}

func (t *transport) RoundTrip(request *http.Request) (*http.Response, error) {
	ctx := request.Context()
	state := requestStateOf(ctx)
	var body []byte
	if request.Body != nil {
		defer request.Body.Close()
		var err error
		if body, err = io.ReadAll(request.Body); err != nil {
			return nil, err
		}
	}
	if !state.forLock && !streams(request) {
		var cancel context.CancelCauseFunc
		ctx, cancel = context.WithCancelCause(ctx)
		defer cancel(nil)
		defer context.AfterFunc(t.life, func() { cancel(context.Cause(t.life)) })() //nolint:contextcheck // either context ends it
	}

	for try, start := 1, time.Now(); ; try++ {
		if request.Method != http.MethodGet && !state.forLock {
			if err := t.mayWrite(ctx); err != nil {
				return nil, err
			}
		}
		answer, err := t.send(ctx, request, body)
		if ctx.Err() != nil && err != nil {
			return nil, err
		}
		if !t.triesAgain(faultOf(request, answer, err), try, start) || Sleep(ctx, backoffAfter(try, answer)) != nil {
			return finalResult(request, answer, err, state.repeated)
		}
		state.repeated = state.repeated || err != nil || answer.StatusCode >= http.StatusInternalServerError
	}
}

func streams(request *http.Request) bool {
	return request.URL.Query().Has("watch") || strings.HasSuffix(request.URL.Path, "/log")
}

// send makes one try. It reads the answer whole, unless the answer is a stream, so that an answer
// which breaks off counts as no answer.
func (t *transport) send(ctx context.Context, request *http.Request, body []byte) (*http.Response, error) {
	ctx, cancel := context.WithCancelCause(ctx)
	limit := time.AfterFunc(answerTime, func() { cancel(errNoAnswer) })
	defer limit.Stop()
	try := request.Clone(ctx)
	if len(body) > 0 {
		try.Body = io.NopCloser(bytes.NewReader(body))
	}
	answer, err := t.roundTripCancellable(try)
	if err != nil {
		cancel(nil)
		if errtext.CredentialPluginFailed(err) {
			err = apierrors.NewUnauthorized(err.Error())
		}
		return nil, err
	}
	answer.Body = cancelOnClose{answer.Body, cancel}
	if streams(request) && answer.StatusCode == http.StatusOK {
		return answer, nil
	}
	limit.Reset(bodyTime)
	defer answer.Body.Close()
	whole, err := io.ReadAll(answer.Body)
	if err != nil {
		return nil, err
	}
	answer.Body = wholeBody{io.NopCloser(bytes.NewReader(whole)), whole}
	return answer, nil
}

// roundTripCancellable is a try that ends with its context even while a kubeconfig's plugin hangs.
func (t *transport) roundTripCancellable(request *http.Request) (*http.Response, error) {
	var answer *http.Response
	done := make(chan error, 1)
	go func() {
		var err error
		answer, err = t.next.RoundTrip(request) //nolint:bodyclose // the caller does, or the context's end
		done <- err
	}()
	select {
	case err := <-done:
		return answer, err
	case <-request.Context().Done():
		return nil, context.Cause(request.Context())
	}
}

// wholeBody is an answer's body that has been read already.
type wholeBody struct {
	io.ReadCloser
	text []byte
}

type cancelOnClose struct {
	io.ReadCloser
	cancel context.CancelCauseFunc
}

func (c cancelOnClose) Close() error {
	defer c.cancel(nil)
	return c.ReadCloser.Close()
}

// triesAgain notes the result of a try. The outageLimit runs from the outage's start, for all requests together.
func (t *transport) triesAgain(f fault, try int, start time.Time) bool {
	if f == noFault {
		t.known.Store(true)
	}
	few := try < quickTries && time.Since(start) < quickTriesTime
	if f != outage {
		t.awaySince.Store(nil)
		return few && (f == transientFault || f == webhookFault && try == 1)
	}
	t.watchesMayLag.Store(true)
	t.awaySince.CompareAndSwap(nil, new(time.Now()))
	if since := t.awaySince.Load(); since != nil && since.Before(start) {
		start = *since
	}
	return few || t.known.Load() && time.Since(start) < outageLimit
}

// finalResult prepares the result that the caller gets.
func finalResult(request *http.Request, answer *http.Response, err error, repeated bool) (*http.Response, error) {
	if err != nil {
		return nil, err
	}
	answer.Header.Del("Retry-After") // or client-go would begin all over again
	if repeated && request.Method == http.MethodDelete && answer.StatusCode == http.StatusNotFound {
		answer.StatusCode = http.StatusOK // an earlier try has deleted the object
		answer.Body = http.NoBody
	}
	return answer, nil
}

// mayWrite returns once the lock is certainly this run's, and any check that is due after an outage has passed.
func (t *transport) mayWrite(ctx context.Context) error {
	if err := t.awaitLock(ctx); err != nil {
		return err
	}
	t.afterOutageMu.Lock()
	defer t.afterOutageMu.Unlock()
	if check := t.afterOutage.Load(); check != nil && *check != nil && t.watchesMayLag.Swap(false) {
		if err := (*check)(); err != nil {
			t.watchesMayLag.Store(true)
			return err
		}
	}
	return nil
}

func (t *transport) awaitLock(ctx context.Context) error {
	lock := t.lock.Load()
	if lock == nil {
		return nil
	}
	if lock.age() >= trustedFor {
		t.watchesMayLag.Store(true)
	}
	return lock.await(ctx)
}

// AfterOutage sets a check, which may be nil, that must pass before the first write after
// the client was out of touch. The check may only read.
func (c *Client) AfterOutage(check func() error) { c.transport.afterOutage.Store(&check) }
