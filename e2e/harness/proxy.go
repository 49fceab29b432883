//go:build e2e

package harness

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"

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

// RunUntilWrite runs the program, and shows last each of its writes but for the lock's renewals. Once last says so, that write
// lands, and the program is killed before it has the answer. It returns the exit code.
func (e *Env) RunUntilWrite(last func(*http.Request) bool, args ...string) int {
	var mu sync.Mutex
	var p *Subprocess
	killed := false
	proxyFlag := e.InterceptWithLogsFlag(func(rw http.ResponseWriter, r *http.Request, cluster http.Handler) {
		if !IsWrite(r) || IsAboutLock(r) && r.Method == http.MethodPatch {
			cluster.ServeHTTP(rw, r)
			return
		}
		mu.Lock()
		defer mu.Unlock()
		switch {
		case killed:
		case last(r):
			killed = true
			ForwardWithoutAnswer(r, cluster)
			_ = p.Process.Kill() // its exit code tells
		default:
			cluster.ServeHTTP(rw, r)
		}
	})
	mu.Lock()
	p = e.StartCommand(Program, append(args, proxyFlag)...)
	mu.Unlock()
	exit := p.WaitForExit()
	mu.Lock()
	defer mu.Unlock()
	return exit
}

// ForwardWithoutAnswer lets a request take effect, and gives no answer.
func ForwardWithoutAnswer(r *http.Request, cluster http.Handler) {
	cluster.ServeHTTP(httptest.NewRecorder(), r)
}

// IsAboutLock reports whether a request is for a Lease.
func IsAboutLock(r *http.Request) bool { return strings.Contains(r.URL.Path, "/leases") }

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
