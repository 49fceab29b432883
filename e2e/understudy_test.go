//go:build e2e

package e2e

// The understudy plays the kubelet for the pods of the charts stage, chaos and gradual: it gives them a status
// and a log, and runs nothing. The API server and the controllers are the real ones.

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
	"k8s.io/client-go/tools/cache"

	"github.com/progressive-helm/progressive-helm/e2e/testcluster"
	"github.com/progressive-helm/progressive-helm/e2e/understudy"
)

const stage = "testdata/stage"

// understudy starts it, and returns a kubeconfig through which the logs can be read. It
// shows each request to the function.
func (w *world) understudy(see func(*http.Request)) (kubeconfig string) {
	var addresses atomic.Int32
	pods := testcluster.Informer(client, w.namespace, "pods", &corev1.Pod{})
	_, err := pods.AddEventHandler(cache.ResourceEventHandlerFuncs{AddFunc: func(o any) {
		if pod, is := o.(*corev1.Pod); is {
			// It may have gone already; otherwise the test fails by its own checks.
			time.AfterFunc(understudy.Sleep(pod), func() { understudy.Set(w.Context(), client, pod, stateOf(pod, addresses.Add(1))) })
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

// disturb gives a pod a number of restarts, and makes it ready or not since the last.
func (w *world) disturb(pod *corev1.Pod, restarts int, at time.Time, ready bool) {
	understudy.Set(w.Context(), client, pod, understudy.State{Phase: corev1.PodRunning, Ready: ready, Since: at, Restarts: int32(restarts)})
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

func variable(pod *corev1.Pod, name string) string {
	for _, v := range pod.Spec.Containers[0].Env {
		if v.Name == name {
			return v.Value
		}
	}
	return ""
}

// stateOf returns what a pod would come to.
func stateOf(pod *corev1.Pod, number int32) understudy.State {
	phase := cmp.Or(map[string]corev1.PodPhase{"pass": corev1.PodSucceeded, "fail": corev1.PodFailed}[variable(pod, "VERDICT")], corev1.PodRunning)
	address := fmt.Sprint("192.0.2.", number%250+1)
	return understudy.State{Phase: phase, Address: address, Ready: phase == corev1.PodRunning, Since: pod.CreationTimestamp.Time}
}
