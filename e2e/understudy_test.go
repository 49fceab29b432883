//go:build e2e

package e2e

// The understudy plays the kubelet for the pods of the charts stage, chaos and gradual: it gives them a status,
// a log and metrics, and runs nothing. The API server and the controllers are the real ones.

import (
	"cmp"
	"fmt"
	"net/http"
	"path"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/tools/cache"
)

const stage = "testdata/stage"

// understudy starts it, and returns a kubeconfig through which the logs can be read. It
// shows each request to the function.
func (w *world) understudy(see func(*http.Request)) (kubeconfig string) {
	var addresses atomic.Int32
	pods := informers.NewSharedInformerFactoryWithOptions(client, 0, informers.WithNamespace(w.namespace)).Core().V1().Pods().Informer()
	_, err := pods.AddEventHandler(cache.ResourceEventHandlerFuncs{AddFunc: func(o any) {
		if pod, is := o.(*corev1.Pod); is {
			// It may have gone already; otherwise the test fails by its own checks.
			time.AfterFunc(sleepOf(pod), func() {
				w.setStatus(pod, statusOf(pod, addresses.Add(1)))
				if seconds, _ := strconv.Atoi(variable(pod, "CRASH_AFTER")); seconds > 0 {
					time.AfterFunc(time.Duration(seconds)*time.Second, func() { w.disturb(pod, 1, time.Now(), true) })
				}
			})
		}
	}})
	w.NoError(err)
	go pods.RunWithContext(w.Context())
	w.until("the understudy has started", pods.HasSynced)

	_, kubeconfig = w.front(func(rw http.ResponseWriter, r *http.Request, cluster http.Handler) {
		see(r)
		w.withLogs(cluster).ServeHTTP(rw, r)
	})
	return kubeconfig
}

func (w *world) setStatus(pod *corev1.Pod, patch string) {
	_, _ = client.CoreV1().Pods(w.namespace).Patch(w.Context(), pod.Name, types.MergePatchType, []byte(patch), metav1.PatchOptions{}, "status")
}

// disturb gives a pod a number of restarts, and makes it ready or not since the last.
func (w *world) disturb(pod *corev1.Pod, restarts int, at time.Time, ready bool) {
	last := "{}"
	if restarts > 0 {
		last = fmt.Sprintf(`{"terminated": {"exitCode": 1, "reason": "Error", "finishedAt": %q}}`, at.Format(time.RFC3339))
	}
	w.setStatus(pod, fmt.Sprintf(`{"metadata": {"uid": %q}, "status": {"conditions": [%s, %s],
		"containerStatuses": [{"name": %q, "image": "none", "imageID": "", "restartCount": %d, "ready": %t, "state": {"running": {}}, "lastState": %s}]}}`,
		pod.UID, conditionOf(corev1.ContainersReady, ready, at), conditionOf(corev1.PodReady, ready, at), pod.Spec.Containers[0].Name, restarts, ready, last))
}

func conditionOf(kind corev1.PodConditionType, holds bool, since time.Time) string {
	return fmt.Sprintf(`{"type": %q, "status": %q, "lastTransitionTime": %q}`, kind, map[bool]string{true: "True", false: "False"}[holds], since.Format(time.RFC3339))
}

// withMetrics answers for the gradual chart's pods, as if each had had 100 requests a second.
func (w *world) withMetrics(cluster http.Handler) http.Handler {
	return http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) {
		name, scraped := strings.CutSuffix(r.URL.Path, ":8080/proxy/cgi-bin/metrics")
		if !scraped {
			cluster.ServeHTTP(rw, r)
		} else if pod, err := client.CoreV1().Pods(w.namespace).Get(r.Context(), path.Base(name), metav1.GetOptions{}); err == nil {
			requests, failed := int(time.Since(pod.CreationTimestamp.Time)/(10*time.Millisecond)), 0
			if nth, _ := strconv.Atoi(variable(pod, "FAILING")); nth > 0 {
				failed = requests / nth
			}
			rw.Header().Set("Content-Type", "text/plain; version=0.0.4")
			fmt.Fprintf(rw, "requests_total{code=\"200\"} %d\nrequests_total{code=\"500\"} %d\n", requests-failed, failed)
		}
	})
}

// withLogs answers for the logs of the understudy's pods.
func (w *world) withLogs(cluster http.Handler) http.Handler {
	return http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) {
		name, isLog := strings.CutSuffix(r.URL.Path, "/log")
		if !isLog {
			cluster.ServeHTTP(rw, r)
		} else if pod, err := client.CoreV1().Pods(w.namespace).Get(r.Context(), path.Base(name), metav1.GetOptions{}); err == nil {
			lines, _ := strconv.Atoi(variable(pod, "NOISE"))
			fmt.Fprintln(rw, strings.Repeat(strings.Repeat("noise ", 167)+"\n", lines)+variable(pod, "LOG"))
		}
	})
}

// sleepOf returns how long a pod's script sleeps before it does anything else.
func sleepOf(pod *corev1.Pod) time.Duration {
	var seconds float64
	_, _ = fmt.Sscanf(strings.Join(pod.Spec.Containers[0].Args, " "), "sleep %g", &seconds)
	return time.Duration(seconds * float64(time.Second))
}

func variable(pod *corev1.Pod, name string) string {
	for _, v := range pod.Spec.Containers[0].Env {
		if v.Name == name {
			return v.Value
		}
	}
	return ""
}

// statusOf returns the patch that gives a pod the status which it would come to.
func statusOf(pod *corev1.Pod, number int32) string {
	phase, state := corev1.PodRunning, `{"running": {}}`
	switch variable(pod, "VERDICT") {
	case "pass":
		phase, state = corev1.PodSucceeded, `{"terminated": {"exitCode": 0, "reason": "Completed"}}`
	case "fail":
		phase, state = corev1.PodFailed, `{"terminated": {"exitCode": 1, "reason": "Error"}}`
	}
	running := phase == corev1.PodRunning
	condition := func(kind corev1.PodConditionType, holds bool) string {
		return conditionOf(kind, holds, pod.CreationTimestamp.Time)
	}
	address := cmp.Or(variable(pod, "ADDRESS"), fmt.Sprint("192.0.2.", number%250+1))
	return fmt.Sprintf(`{"metadata": {"uid": %q}, "status": {"phase": %q, "podIP": %q, "conditions": [%s, %s],
		"containerStatuses": [{"name": %q, "image": "none", "imageID": "", "restartCount": 0, "ready": %t, "started": %[7]t, "state": %s}]}}`,
		pod.UID, phase, address, condition(corev1.ContainersReady, running), condition(corev1.PodReady, running && len(pod.Spec.ReadinessGates) == 0),
		pod.Spec.Containers[0].Name, running, state)
}
