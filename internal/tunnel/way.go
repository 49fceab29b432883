// Package tunnel sends HTTP requests to a pod or a Service through the API server, with nothing
// installed in the cluster: by port-forward, or else by the API server's proxy.
package tunnel

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/rest"

	"github.com/progressive-helm/progressive-helm/internal/errtext"
)

// API is the way to the API server.
type API struct {
	// Server is its address. Config and Transport add the credentials, and retry nothing.
	Server    string
	Config    *rest.Config
	Transport http.RoundTripper
	// Done closes every way that is still open.
	Done <-chan struct{}
}

// Endpoint is a port of a pod.
type Endpoint struct{ Namespace, Pod, Port string }

// Way is an http.RoundTripper that is safe for concurrent use. It does not verify a pod's certificate,
// as no client outside the cluster could. An error that is not a NoWayIn is the pod's own silence.
type Way struct {
	forward *portForward
	// roads has port-forward and the proxy, and first is the index of the one that has worked last.
	roads [2]http.RoundTripper
	first atomic.Int32
}

// ToPod returns a way to the port of the pod that each request's URL names. An answer must begin
// within the timeout. The caller must Close the way.
func (api API) ToPod(namespace, name string, timeout time.Duration) *Way {
	find := func(_ context.Context, port string) (Endpoint, error) { return Endpoint{namespace, name, port}, nil }
	path := func(r *http.Request) string {
		return fmt.Sprintf("/api/v1/namespaces/%s/pods/%s:%s:%s/proxy", namespace, r.URL.Scheme, name, r.URL.Port())
	}
	return api.way(find, path, timeout)
}

// ToService returns a way to a port of a Service, given as the proxy takes it: [https:]name:port.
// Find picks a pod behind that port, for each request.
func (api API) ToService(namespace, port string, find func(context.Context) (Endpoint, error)) *Way {
	path := func(*http.Request) string {
		return fmt.Sprintf("/api/v1/namespaces/%s/services/%s/proxy", namespace, port)
	}
	return api.way(func(ctx context.Context, _ string) (Endpoint, error) { return find(ctx) }, path, 0)
}

func (api API) way(find func(context.Context, string) (Endpoint, error), path func(*http.Request) string, timeout time.Duration) *Way {
	forward := &portForward{api: api, find: find}
	forward.Transport = &http.Transport{
		DialContext: forward.dial, TLSClientConfig: &tls.Config{InsecureSkipVerify: true},
		TLSHandshakeTimeout: timeout, ResponseHeaderTimeout: timeout, MaxResponseHeaderBytes: 1 << 20,
		DisableKeepAlives: true, // on a connection that it has used before, the transport would hide a dropped request by sending it again
	}
	return &Way{forward: forward, roads: [2]http.RoundTripper{forward, &proxy{api: api, path: path, timeout: timeout}}}
}

// Close ends any port-forward.
func (w *Way) Close() { w.forward.close() }

// ByProxy reports whether the last answer has come through the proxy, which passes on no Host.
func (w *Way) ByProxy() bool { return w.first.Load() == 1 }

// RoundTrip takes the second road only if the first has not led to the program.
func (w *Way) RoundTrip(request *http.Request) (*http.Response, error) {
	var errs [2]error
	first := w.first.Load()
	for _, road := range []int32{first, 1 - first} {
		try := request.Clone(request.Context())
		if request.GetBody != nil {
			try.Body, _ = request.GetBody() // it is in memory
		}
		answer, err := w.roads[road].RoundTrip(try)
		if err == nil {
			w.first.Store(road)
		}
		// A program that listens only on the pod's own address refuses a port-forward.
		failure, isBlocked := errors.AsType[blocked](err)
		if !isBlocked && !errors.Is(err, errRefused) || request.Context().Err() != nil {
			return answer, err
		}
		errs[road] = failure.error
	}
	switch {
	case errs[1] == nil:
		return nil, errRefused
	case errs[0] == nil:
		return nil, ErrNotOnLoopback
	}
	return nil, NoWayIn{Forward: errs[0], Proxy: errs[1]}
}

var errRefused = errors.New("the connection was refused")

// ErrNotOnLoopback is a refusal that only the port-forward has met, as the proxy is blocked. The program may listen on its pod's own address.
var ErrNotOnLoopback = errors.New("the connection to the pod's loopback address was refused")

// Silence says in a word or two how a pod has failed to answer.
func Silence(err error) string {
	late, _ := errors.AsType[net.Error](err)
	switch {
	case errors.Is(err, errRefused), errors.Is(err, ErrNotOnLoopback):
		return "refused"
	case errors.Is(err, errTooSlow), late != nil && late.Timeout():
		return "timed out"
	}
	return "dropped"
}

// blocked is a failure on the road, which says nothing about the pod.
type blocked struct{ error }

// NoWayIn is the error of a request that has reached no pod.
type NoWayIn struct{ Forward, Proxy error }

func (e NoWayIn) Error() string {
	return fmt.Sprintf("by port-forward: %v; by the API server's proxy: %v", e.Forward, e.Proxy)
}

// Denied reports whether the user may take neither road.
func (e NoWayIn) Denied() bool {
	// Of a port-forward's refusal, client-go keeps only the text.
	return apierrors.IsUnauthorized(e.Proxy) || apierrors.IsForbidden(e.Proxy) && errtext.QuotesDenial(e.Forward.Error())
}
