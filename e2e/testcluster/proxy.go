package testcluster

import (
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"

	"k8s.io/client-go/rest"
)

// Interceptor gets each request in the cluster's place, and may pass it on.
type Interceptor func(rw http.ResponseWriter, r *http.Request, cluster http.Handler)

// Proxy starts a proxy to the cluster on loopback, and returns it with the text of a kubeconfig
// that leads through it. The caller must close the server.
func Proxy(config *rest.Config, intercept Interceptor) (server *httptest.Server, kubeconfig string, err error) {
	target, err := url.Parse(config.Host)
	if err != nil {
		return nil, "", err
	}
	forward := httputil.NewSingleHostReverseProxy(target)
	if forward.Transport, err = rest.TransportFor(config); err != nil {
		return nil, "", err
	}
	forward.ErrorLog = log.New(io.Discard, "", 0) // every watch ends with its client's going
	server = httptest.NewServer(http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) { intercept(rw, r, forward) }))
	return server, fmt.Sprintf(`{current-context: c, contexts: [{name: c, context: {cluster: c}}], clusters: [{name: c, cluster: {server: %q}}]}`, server.URL), nil
}
