package tunnel

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/portforward"
	"k8s.io/client-go/transport/spdy"
	"k8s.io/streaming/pkg/httpstream"

	"github.com/progressive-helm/progressive-helm/internal/errtext"
)

// connectTime is how long the API server and the kubelet get to open a port-forward, or a stream in one.
const connectTime = 5 * time.Second

var errTooSlow = errors.New("no answer came in time")

// portForward makes each HTTP connection a stream in one session with a kubelet. Unlike kubectl's, it opens no local
// port, and outlasts a connection that the pod refuses.
type portForward struct {
	*http.Transport

	api     API
	find    func(ctx context.Context, port string) (Endpoint, error)
	streams atomic.Int64

	mu sync.Mutex
	// session is nil unless one has been opened, and pod is the one that the session leads to.
	session httpstream.Connection
	pod     string
}

// RoundTrip leaves half of a request's time for the proxy, if no connection can be made.
func (f *portForward) RoundTrip(request *http.Request) (*http.Response, error) {
	limit := connectTime
	if deadline, has := request.Context().Deadline(); has {
		limit = min(limit, time.Until(deadline)/2)
	}
	return f.Transport.RoundTrip(request.WithContext(context.WithValue(request.Context(), limitKey{}, limit)))
}

// limitKey takes the time for connecting to dial, whose context has a request's values and not its deadline.
type limitKey struct{}

func (f *portForward) dial(ctx context.Context, _, address string) (net.Conn, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, ctx.Value(limitKey{}).(time.Duration), errTooSlow)
	defer cancel()
	_, port, _ := net.SplitHostPort(address) // the transport has joined the two
	to, err := f.find(ctx, port)
	if err != nil {
		return nil, blocked{err}
	}
	session, err := f.sessionWith(ctx, to)
	if err != nil {
		return nil, blocked{err}
	}
	connection, err := within(ctx, func() (net.Conn, error) { return openStream(session, to.Port, f.streams.Add(1)) })
	if err != nil {
		f.end(session)
		return nil, blocked{err}
	}
	return connection, nil
}

func (f *portForward) sessionWith(ctx context.Context, to Endpoint) (httpstream.Connection, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.session != nil && f.pod == to.Pod && !closed(f.session) {
		return f.session, nil
	}
	session, err := within(ctx, func() (httpstream.Connection, error) { return f.api.openSession(to) })
	if err != nil {
		return nil, err
	}
	if f.session != nil {
		go f.session.Close()
	}
	f.session, f.pod = session, to.Pod
	go func() {
		select {
		case <-f.api.Done:
			f.end(session)
		case <-session.CloseChan():
		}
	}()
	return session, nil
}

// openSession does as kubectl does: a WebSocket passes more proxies, and SPDY is for what that fails at.
func (api API) openSession(to Endpoint) (httpstream.Connection, error) {
	address, err := url.Parse(fmt.Sprintf("%s/api/v1/namespaces/%s/pods/%s/portforward", api.Server, to.Namespace, to.Pod))
	if err != nil {
		return nil, err
	}
	websocket, err := portforward.NewSPDYOverWebsocketDialerForStreaming(address, api.Config)
	if err != nil {
		return nil, err
	}
	transport, upgrader, err := spdy.RoundTripperFor(api.Config)
	if err != nil {
		return nil, err
	}
	client := &http.Client{Transport: transport, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	dialer := portforward.NewFallbackDialerForStreaming(websocket, spdy.NewDialerForStreaming(upgrader, client, http.MethodPost, address),
		func(err error) bool { return httpstream.IsUpgradeFailure(err) || httpstream.IsHTTPSProxyError(err) })
	session, _, err := dialer.Dial(portforward.PortForwardProtocolV1Name)
	return session, err
}

// end does not wait, as a session that hangs is slow to close.
func (f *portForward) end(session httpstream.Connection) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if session != nil && f.session == session {
		f.session = nil
		go session.Close()
	}
}

func (f *portForward) close() {
	f.mu.Lock()
	session := f.session
	f.mu.Unlock()
	f.end(session)
}

func closed(session httpstream.Connection) bool {
	select {
	case <-session.CloseChan():
		return true
	default:
		return false
	}
}

// within gives a context to a call that takes none. What the call opens too late is closed.
func within[T io.Closer](ctx context.Context, open func() (T, error)) (none T, _ error) {
	opened, failed := make(chan T), make(chan error, 1)
	go func() {
		result, err := open()
		if err != nil {
			failed <- err
			return
		}
		select {
		case opened <- result:
		case <-ctx.Done():
			_ = result.Close()
		}
	}()
	select {
	case result := <-opened:
		return result, nil
	case err := <-failed:
		return none, err
	case <-ctx.Done():
		return none, context.Cause(ctx)
	}
}

// openStream makes a connection to a port. The kubelet wants two streams for each: one for the data, and one for its own error.
func openStream(session httpstream.Connection, port string, id int64) (net.Conn, error) {
	create := func(kind string) (httpstream.Stream, error) {
		headers := http.Header{}
		headers.Set(corev1.StreamType, kind)
		headers.Set(corev1.PortHeader, port)
		headers.Set(corev1.PortForwardRequestIDHeader, strconv.FormatInt(id, 10))
		return session.CreateStream(headers)
	}
	errorStream, err := create(corev1.StreamTypeError)
	if err != nil {
		return nil, err
	}
	_ = errorStream.Close() // only our half, which has nothing to say
	data, err := create(corev1.StreamTypeData)
	if err != nil {
		return nil, err
	}
	near, far := net.Pipe()
	s := &stream{Conn: near}
	complaint := make(chan []byte, 1)
	go func() {
		text, _ := io.ReadAll(errorStream)
		complaint <- text
	}()
	go func() {
		_, _ = io.Copy(data, far)
		_, _ = data.Reset(), errorStream.Reset()
		session.RemoveStreams(data, errorStream)
	}()
	go func() {
		defer far.Close()
		if n, _ := io.Copy(far, data); n == 0 {
			s.failure.Store(new(whySilent(string(<-complaint), session)))
		}
	}()
	return s, nil
}

// whySilent tells whose fault it is that a stream has ended with no data.
func whySilent(complaint string, session httpstream.Connection) error {
	switch {
	case errtext.ConnectionRefused(complaint):
		return errRefused
	case errtext.ConnectionDropped(complaint):
		return io.EOF
	case complaint != "":
		return blocked{errors.New(complaint)}
	}
	select {
	case <-session.CloseChan():
		return blocked{errors.New("the port-forward was cut off")}
	case <-time.After(500 * time.Millisecond): // a session that is cut off ends its streams first
		return io.EOF
	}
}

// stream is a connection that gives the reason for its end in place of io.EOF.
type stream struct {
	net.Conn

	failure atomic.Pointer[error]
}

func (s *stream) Read(p []byte) (int, error) { return s.explain(s.Conn.Read(p)) }

func (s *stream) Write(p []byte) (int, error) { return s.explain(s.Conn.Write(p)) }

func (s *stream) explain(n int, err error) (int, error) {
	if failure := s.failure.Load(); err != nil && failure != nil {
		err = *failure
	}
	return n, err
}
