//go:build e2e

package harness

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"

	"github.com/progressive-helm/progressive-helm/e2e/testcluster"
)

// ObservingProxy starts a proxy to the cluster on loopback, which first shows each request to
// the function. It returns the server, and the flag that leads through it.
func (e *Env) ObservingProxy(see func(*http.Request)) (*httptest.Server, string) {
	server, kubeconfig := e.StartProxy(func(rw http.ResponseWriter, r *http.Request, cluster http.Handler) {
		see(r)
		cluster.ServeHTTP(rw, r)
	})
	return server, "--kubeconfig=" + e.WriteFile("kubeconfig", kubeconfig)
}

// StartProxy starts a proxy on loopback whose interceptor may answer in the cluster's place.
// It returns the server, and the text of a kubeconfig that leads through it.
func (e *Env) StartProxy(intercept testcluster.Interceptor) (*httptest.Server, string) {
	server, kubeconfig, err := testcluster.Proxy(RESTConfig, intercept)
	e.NoError(err)
	e.Cleanup(server.Close)
	return server, kubeconfig
}

// InterceptFlag starts such a proxy, and returns the flag that leads through it.
func (e *Env) InterceptFlag(intercept testcluster.Interceptor) string {
	_, kubeconfig := e.StartProxy(intercept)
	return "--kubeconfig=" + strings.TrimPrefix(e.ValuesFlag(kubeconfig), "--values=")
}

// InterceptWithLogsFlag is InterceptFlag for a test with the fake kubelet, whose logs the proxy also serves.
func (e *Env) InterceptWithLogsFlag(intercept testcluster.Interceptor) string {
	return e.InterceptFlag(func(rw http.ResponseWriter, r *http.Request, cluster http.Handler) {
		intercept(rw, r, e.WithFakeLogs(cluster))
	})
}

// IsWrite reports whether a request may change the cluster.
func IsWrite(r *http.Request) bool {
	return r.Method != http.MethodGet && !r.URL.Query().Has("dryRun") && !strings.HasSuffix(r.URL.Path, "reviews")
}

// IsCreateOf reports whether a request makes an object with the text in it.
func IsCreateOf(r *http.Request, text string) bool {
	return r.Method == http.MethodPost && IsWrite(r) && strings.Contains(BodyOf(r), text)
}

// BodyOf reads a request's body, and leaves it to be read again.
func BodyOf(r *http.Request) string {
	body, _ := io.ReadAll(r.Body)
	r.Body = io.NopCloser(strings.NewReader(string(body)))
	return string(body)
}
