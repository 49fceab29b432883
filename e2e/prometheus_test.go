//go:build e2e

package e2e

import (
	"fmt"
	"math/rand/v2"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"github.com/progressive-helm/progressive-helm/e2e/testcluster"
)

var findPrometheus = sync.OnceValues(func() ([]byte, error) { return exec.Command("../hack/tool", "prometheus").Output() })

// prometheus starts a real one on loopback, and returns its address. It finds the web server's
// pods by itself, and scrapes each through the API server.
func (s *scene) prometheus() string {
	path, err := findPrometheus()
	s.NoError(err, "see what `hack/tool prometheus` says")
	api, _ := s.front(func(rw http.ResponseWriter, r *http.Request, cluster http.Handler) {
		if !s.real {
			cluster = s.withMetrics(cluster)
		}
		cluster.ServeHTTP(rw, r)
	})
	config := s.file("prometheus.yml", fmt.Sprintf(`
global: {scrape_interval: 1s}
scrape_configs:
  - job_name: web
    kubernetes_sd_configs: [{role: pod, api_server: %q, namespaces: {names: [%s]}}]
    relabel_configs:
      - {action: keep, source_labels: [__meta_kubernetes_pod_label_app, __meta_kubernetes_pod_ready], regex: "web;true"}
      - {source_labels: [__meta_kubernetes_pod_name], target_label: pod}
      - {source_labels: [pod], target_label: __metrics_path__, replacement: "/api/v1/namespaces/%[2]s/pods/${1}:8080/proxy/cgi-bin/metrics"}
      - {target_label: __address__, replacement: %q}
`, api.URL, s.namespace, api.Listener.Addr()))

	address := freeAddress(s.world)
	p := s.start(strings.TrimSpace(string(path)), "--config.file="+config, "--storage.tsdb.path="+filepath.Join(s.dir, "tsdb"), "--web.listen-address="+address)
	s.Cleanup(func() { _ = p.Wait() }) // the test's context has ended it
	p.says("Server is ready to receive web requests")
	return "http://" + address
}

func freeAddress(w *world) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	w.NoError(err)
	defer listener.Close()
	return listener.Addr().String()
}

// behindService makes a server on loopback the Service prometheus, so that only the API server's
// proxy leads the program there. The understudy gives its pod the address of a relay.
func (w *world) behindService(address string) {
	target, err := url.Parse(address)
	w.NoError(err)
	dir, err := os.MkdirTemp(common, "") // the path of a socket must be short
	w.NoError(err)
	server := httptest.NewUnstartedServer(httputil.NewSingleHostReverseProxy(target))
	w.NoError(server.Listener.Close())
	server.Listener, err = net.Listen("unix", filepath.Join(dir, "relay"))
	w.NoError(err)
	server.Start()
	w.Cleanup(server.Close)

	ip, port := testcluster.NativeAddress, 20000+rand.IntN(10000)
	relay := w.start("testcluster/native.sh", "run", "socat", "-d", "-d",
		fmt.Sprintf("TCP-LISTEN:%d,bind=%s,fork", port, ip), "UNIX-CONNECT:"+server.Listener.Addr().String())
	relay.says("listening on")

	// The controllers list no pod that lacks a node, so the endpoints are made here.
	for name, text := range map[string]string{
		"pods":     fmt.Sprintf(`{kind: Pod, spec: {schedulerName: understudy, containers: [{name: main, image: none, env: [{name: ADDRESS, value: %s}]}]}}`, ip),
		"services": `{kind: Service, spec: {ports: [{name: web, port: 9090}]}}`,
		"endpoints": fmt.Sprintf(`{kind: Endpoints, subsets: [{ports: [{name: web, port: %d}],
  addresses: [{ip: %s, targetRef: {kind: Pod, name: prometheus, namespace: %s}}]}]}`, port, ip, w.namespace),
	} {
		var o unstructured.Unstructured
		w.NoError(yaml.Unmarshal([]byte(text), &o.Object))
		o.SetAPIVersion("v1")
		o.SetName("prometheus")
		_, err = anyKind.Resource(resource("v1", name)).Namespace(w.namespace).Create(w.Context(), &o, metav1.CreateOptions{})
		w.NoError(err)
	}
	w.until("the proxy leads there", func() bool {
		_, err := client.CoreV1().Services(w.namespace).ProxyGet("", "prometheus", "9090", "/-/ready", nil).DoRaw(w.Context())
		return err == nil
	})
}
