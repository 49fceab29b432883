//go:build e2e

package steps

import (
	"fmt"
	"net"
	"net/http"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/progressive-helm/progressive-helm/e2e/harness"
	"github.com/progressive-helm/progressive-helm/e2e/testcluster"
)

// startPrometheus starts Prometheus as a pod behind the Service prometheus. It discovers and scrapes
// the web server's pods. The address that is returned leads to it from loopback.
func startPrometheus(e *harness.Env) string {
	settings := fmt.Sprintf(`
global: {scrape_interval: 1s}
scrape_configs:
  - job_name: web
    metrics_path: /cgi-bin/metrics
    kubernetes_sd_configs: [{role: pod, namespaces: {names: [%s]}}]
    relabel_configs:
      - {action: keep, source_labels: [__meta_kubernetes_pod_label_app, __meta_kubernetes_pod_ready], regex: "web;true"}
      - {source_labels: [__meta_kubernetes_namespace], target_label: namespace}
      - {source_labels: [__meta_kubernetes_pod_name], target_label: pod}
      - {source_labels: [__meta_kubernetes_pod_ip], target_label: __address__, replacement: "${1}:8080"}
`, e.Namespace)
	e.Create(harness.Resource("rbac.authorization.k8s.io/v1", "rolebindings"), e.Namespace, fmt.Sprintf(`{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding,
		metadata: {name: prometheus}, roleRef: {kind: ClusterRole, name: view}, subjects: [{kind: ServiceAccount, name: default, namespace: %s}]}`, e.Namespace))
	e.Create(harness.Resource("v1", "services"), e.Namespace, `{apiVersion: v1, kind: Service, metadata: {name: prometheus},
		spec: {selector: {server: prometheus}, ports: [{name: web, port: 9090}]}}`)
	e.Create(harness.Resource("v1", "pods"), e.Namespace, fmt.Sprintf(`{apiVersion: v1, kind: Pod, metadata: {name: prometheus, labels: {server: prometheus}}, spec: {
		restartPolicy: Never, automountServiceAccountToken: true, terminationGracePeriodSeconds: 1,
		containers: [{name: main, image: %q, env: [{name: SETTINGS, value: %q}],
			command: [sh, -ec, 'cd /tmp; echo "$SETTINGS" > prometheus.yml; exec prometheus']}]}}`, testcluster.PrometheusImage, settings))

	pods := harness.Client.CoreV1().Pods(e.Namespace)
	e.Until("Prometheus is ready", func() bool {
		pod, err := pods.Get(e.Context(), "prometheus", metav1.GetOptions{})
		e.NoError(err)
		if pod.Status.Phase == corev1.PodFailed || pod.Status.Phase == corev1.PodSucceeded {
			log, _ := pods.GetLogs(pod.Name, &corev1.PodLogOptions{}).DoRaw(e.Context())
			e.FailNow("Prometheus has exited", "%s", log)
		}
		_, err = harness.Client.CoreV1().Services(e.Namespace).ProxyGet("", "prometheus", "9090", "/-/ready", nil).DoRaw(e.Context())
		return err == nil
	})

	server, _ := e.StartProxy(func(rw http.ResponseWriter, r *http.Request, cluster http.Handler) {
		r.URL.Path = "/api/v1/namespaces/" + e.Namespace + "/services/prometheus:9090/proxy" + r.URL.Path
		cluster.ServeHTTP(rw, r)
	})
	return server.URL
}

// freeAddress returns an address on loopback at which nothing listens.
func freeAddress(e *harness.Env) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	e.NoError(err)
	defer listener.Close()
	return listener.Addr().String()
}
