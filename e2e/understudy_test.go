//go:build e2e

package e2e

// The understudy plays the kubelet for the pods of testdata/stage and testdata/chaos: it gives them a status
// and a log, and runs nothing. The API server and the controllers are the real ones.

import (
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
				patch := statusOf(pod, addresses.Add(1))
				_, _ = client.CoreV1().Pods(w.namespace).Patch(w.Context(), pod.Name, types.MergePatchType, []byte(patch), metav1.PatchOptions{}, "status")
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
		return fmt.Sprintf(`{"type": %q, "status": %q, "lastTransitionTime": %q}`,
			kind, map[bool]string{true: "True", false: "False"}[holds], pod.CreationTimestamp.UTC().Format("2006-01-02T15:04:05Z"))
	}
	return fmt.Sprintf(`{"metadata": {"uid": %q}, "status": {"phase": %q, "podIP": "192.0.2.%d", "conditions": [%s, %s],
		"containerStatuses": [{"name": %q, "image": "none", "imageID": "", "restartCount": 0, "ready": %t, "started": %[7]t, "state": %s}]}}`,
		pod.UID, phase, number%250+1, condition(corev1.ContainersReady, running), condition(corev1.PodReady, running && len(pod.Spec.ReadinessGates) == 0),
		pod.Spec.Containers[0].Name, running, state)
}
