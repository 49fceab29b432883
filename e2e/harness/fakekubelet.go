//go:build e2e

package harness

// The fake kubelet serves the pods of the charts scripted, chaos and gradual: it gives them a status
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

	"github.com/progressive-helm/progressive-helm/e2e/fakekubelet"
	"github.com/progressive-helm/progressive-helm/e2e/testcluster"
)

// StartFakeKubelet starts the fake kubelet for the namespace, and returns the text of a kubeconfig through which
// the pods' logs can be read. It shows each request that comes that way to the function.
func (e *Env) StartFakeKubelet(see func(*http.Request)) (kubeconfig string) {
	var addresses atomic.Int32
	pods := testcluster.Informer(Client, e.Namespace, "pods", &corev1.Pod{})
	_, err := pods.AddEventHandler(cache.ResourceEventHandlerFuncs{AddFunc: func(o any) {
		if pod, is := o.(*corev1.Pod); is {
			// The pod may have gone already. Any other error makes the test fail by its own checks.
			time.AfterFunc(fakekubelet.Sleep(pod), func() { fakekubelet.Set(e.Context(), Client, pod, FakeStateOf(pod, addresses.Add(1))) })
		}
	}})
	e.NoError(err)
	go pods.RunWithContext(e.Context())
	e.Until("the fake kubelet has started", pods.HasSynced)

	_, kubeconfig = e.StartProxy(func(rw http.ResponseWriter, r *http.Request, cluster http.Handler) {
		see(r)
		e.WithFakeLogs(cluster).ServeHTTP(rw, r)
	})
	return kubeconfig
}

// SetRestarts gives a pod a number of restarts, and makes it ready or not since the last.
func (e *Env) SetRestarts(pod *corev1.Pod, restarts int, at time.Time, ready bool) {
	fakekubelet.Set(e.Context(), Client, pod, fakekubelet.State{Phase: corev1.PodRunning, Ready: ready, Since: at, Restarts: int32(restarts)})
}

// WithFakeLogs answers for the logs of the fake kubelet's pods.
func (e *Env) WithFakeLogs(cluster http.Handler) http.Handler {
	return http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) {
		name, isLog := strings.CutSuffix(r.URL.Path, "/log")
		if !isLog {
			cluster.ServeHTTP(rw, r)
		} else if pod, err := Client.CoreV1().Pods(e.Namespace).Get(r.Context(), path.Base(name), metav1.GetOptions{}); err == nil {
			lines, _ := strconv.Atoi(PodVariable(pod, "NOISE"))
			fmt.Fprintln(rw, strings.Repeat(strings.Repeat("noise ", 167)+"\n", lines)+PodVariable(pod, "LOG"))
		}
	})
}

// PodVariable returns an environment variable of the pod's first container, or "".
func PodVariable(pod *corev1.Pod, name string) string {
	for _, v := range pod.Spec.Containers[0].Env {
		if v.Name == name {
			return v.Value
		}
	}
	return ""
}

// FakeStateOf returns the state that the fake kubelet gives a pod. The number chooses the pod's address.
func FakeStateOf(pod *corev1.Pod, number int32) fakekubelet.State {
	phase := cmp.Or(map[string]corev1.PodPhase{"pass": corev1.PodSucceeded, "fail": corev1.PodFailed}[PodVariable(pod, "VERDICT")], corev1.PodRunning)
	address := fmt.Sprint("192.0.2.", number%250+1)
	return fakekubelet.State{Phase: phase, Address: address, Ready: phase == corev1.PodRunning, Since: pod.CreationTimestamp.Time}
}
