package login

import (
	"cmp"
	"context"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sync/singleflight"
	"golang.org/x/time/rate"

	"github.com/progressive-helm/progressive-helm/internal/report"
)

// fetchTime is how long an issuer has for one answer.
const fetchTime = 20 * time.Second

// fetch gets a new token. Its lifetime is 0 if the issuer does not say.
type fetch func(context.Context) (text string, lifetime time.Duration, _ error)

type token struct {
	text     string
	fetched  time.Time
	lifetime time.Duration
}

// youngerThan reports whether the token, which may be nil, has had less than a share of its lifetime.
func (t *token) youngerThan(share float64) bool {
	return t != nil && time.Since(t.fetched).Seconds() < share*t.lifetime.Seconds()
}

// tokens keeps a login's token fresh.
type tokens struct {
	login    *Login
	held     atomic.Pointer[token]
	renewals singleflight.Group
	// early spaces the renewals that no request waits for, as they may fail at once.
	early rate.Sometimes
}

func newTokens(l *Login) *tokens {
	return &tokens{login: l, early: rate.Sometimes{Interval: 3 * time.Second}}
}

// get renews the token from half of its lifetime on. Until the token is about to expire, no request
// waits for that, so an issuer that is slow or away does not cost the run its lock.
func (t *tokens) get(ctx context.Context) (*token, error) {
	held := t.held.Load()
	if held.youngerThan(0.5) {
		return held, nil
	}
	renew := func() <-chan singleflight.Result {
		return t.renewals.DoChan("", func() (any, error) { return t.renew(context.WithoutCancel(ctx)) })
	}
	if held.youngerThan(0.9) {
		t.early.Do(func() { renew() })
		return held, nil
	}
	select {
	case result := <-renew():
		return result.Val.(*token), result.Err
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}

func (t *tokens) renew(ctx context.Context) (*token, error) {
	ctx, cancel := context.WithTimeout(ctx, fetchTime)
	defer cancel()
	start := time.Now()
	text, lifetime, err := t.login.fetch(ctx)
	if err != nil {
		return nil, report.Errorf(report.NoAccess, "%s gave no token for the cluster: %v", t.login.issuer, err).Try("%s", t.login.remedy)
	}
	fresh := &token{text: text, fetched: start, lifetime: cmp.Or(lifetime, time.Minute)}
	t.held.Store(fresh)
	return fresh, nil
}

func (t *tokens) wrap(next http.RoundTripper) http.RoundTripper { return bearer{t, next} }

// bearer adds the token to each request. After a 401, the caller's next try gets a new one.
type bearer struct {
	*tokens
	next http.RoundTripper
}

func (b bearer) RoundTrip(request *http.Request) (*http.Response, error) {
	held, err := b.get(request.Context())
	if err != nil {
		return nil, err
	}
	request = request.Clone(request.Context())
	request.Header.Set("Authorization", "Bearer "+held.text)
	answer, err := b.next.RoundTrip(request)
	// Through the API server's proxy, a 401 may be a pod's own answer.
	if err == nil && answer.StatusCode == http.StatusUnauthorized && !strings.Contains(request.URL.Path+"/", "/proxy/") {
		b.held.CompareAndSwap(held, nil)
	}
	return answer, err
}
