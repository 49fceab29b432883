//go:build e2e

package e2e

import (
	"fmt"
	"net"
	"net/http"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/progressive-helm/progressive-helm/e2e/testcluster"
)

// prometheus starts Prometheus as a pod behind the Service prometheus. It discovers and scrapes
// the web server's pods. The address that is returned leads to it from loopback.
func (w *world) prometheus() string {
	settings := fmt.Sprintf(`
global: {scrape_interval: 1s}
scrape_configs:
  - job_name: web
    metrics_path: /cgi-bin/metrics
    kubernetes_sd_configs: [{role: pod, namespaces: {names: [%s]}}]
    relabel_configs:
      - {action: keep, source_labels: [__meta_kubernetes_pod_label_app, __meta_kubernetes_pod_ready], regex: "web;true"}
      - {source_labels: [__meta_kubernetes_pod_name], target_label: pod}
      - {source_labels: [__meta_kubernetes_pod_ip], target_label: __address__, replacement: "${1}:8080"}
`, w.namespace)
	w.create(resource("rbac.authorization.k8s.io/v1", "rolebindings"), w.namespace, fmt.Sprintf(`{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding,
		metadata: {name: prometheus}, roleRef: {kind: ClusterRole, name: view}, subjects: [{kind: ServiceAccount, name: default, namespace: %s}]}`, w.namespace))
	w.create(resource("v1", "services"), w.namespace, `{apiVersion: v1, kind: Service, metadata: {name: prometheus},
		spec: {selector: {server: prometheus}, ports: [{name: web, port: 9090}]}}`)
	w.create(resource("v1", "pods"), w.namespace, fmt.Sprintf(`{apiVersion: v1, kind: Pod, metadata: {name: prometheus, labels: {server: prometheus}}, spec: {
		restartPolicy: Never, automountServiceAccountToken: true, terminationGracePeriodSeconds: 1,
		containers: [{name: main, image: %q, env: [{name: SETTINGS, value: %q}],
			command: [sh, -ec, 'cd /tmp; echo "$SETTINGS" > prometheus.yml; exec prometheus']}]}}`, testcluster.PrometheusImage, settings))

	pods := client.CoreV1().Pods(w.namespace)
	w.until("Prometheus is ready", func() bool {
		pod, err := pods.Get(w.Context(), "prometheus", metav1.GetOptions{})
		w.NoError(err)
		if pod.Status.Phase == corev1.PodFailed || pod.Status.Phase == corev1.PodSucceeded {
			log, _ := pods.GetLogs(pod.Name, &corev1.PodLogOptions{}).DoRaw(w.Context())
			w.FailNow("Prometheus has exited", "%s", log)
		}
		_, err = client.CoreV1().Services(w.namespace).ProxyGet("", "prometheus", "9090", "/-/ready", nil).DoRaw(w.Context())
		return err == nil
	})

	server, _ := w.front(func(rw http.ResponseWriter, r *http.Request, cluster http.Handler) {
		r.URL.Path = "/api/v1/namespaces/" + w.namespace + "/services/prometheus:9090/proxy" + r.URL.Path
		cluster.ServeHTTP(rw, r)
	})
	return server.URL
}

// freeAddress returns an address on loopback at which nothing listens.
func freeAddress(w *world) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	w.NoError(err)
	defer listener.Close()
	return listener.Addr().String()
}
