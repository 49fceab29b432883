//go:build e2e

package e2e

import (
	"errors"
	"fmt"
	"io"
	"math"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/tools/remotecommand"

	"github.com/progressive-helm/progressive-helm/e2e/testcluster"
)

// Every pod of a test chart's workload has a version label, and no other pod has.
const appPods = "version"

func (w *world) pods(selector string) []corev1.Pod {
	list, err := client.CoreV1().Pods(w.namespace).List(w.Context(), metav1.ListOptions{LabelSelector: selector})
	w.NoError(err)
	return list.Items
}

// census counts the workloads' pods by version, as "v1" if they serve and as
// "v1 unready" if not.
func (w *world) census() map[string]int {
	counts := map[string]int{}
	for _, pod := range w.pods(appPods) {
		if testcluster.Serving(&pod) {
			counts[pod.Labels["version"]]++
		} else {
			counts[pod.Labels["version"]+" unready"]++
		}
	}
	return counts
}

// has checks that the workloads have n pods, all of the version and all serving.
func (w *world) has(n int, version string) {
	w.Helper()
	w.Equal(map[string]int{version: n}, w.census())
}

func (w *world) untilHas(want map[string]int) {
	w.Helper()
	w.until(fmt.Sprint("the pods are ", want), func() bool { return fmt.Sprint(w.census()) == fmt.Sprint(want) })
}

func (w *world) uids(selector string) []types.UID {
	var uids []types.UID
	for _, pod := range w.pods(selector) {
		uids = append(uids, pod.UID)
	}
	return uids
}

// exec runs a shell command in a pod's first container.
func (w *world) exec(pod, script string) {
	request := client.CoreV1().RESTClient().Post().Namespace(w.namespace).Resource("pods").Name(pod).SubResource("exec").
		VersionedParams(&corev1.PodExecOptions{Command: []string{"sh", "-exc", script}, Stdout: true, Stderr: true}, scheme.ParameterCodec)
	executor, err := remotecommand.NewSPDYExecutor(config, "POST", request.URL())
	w.NoError(err)
	var stderr strings.Builder
	err = executor.StreamWithContext(w.Context(), remotecommand.StreamOptions{Stdout: io.Discard, Stderr: &stderr})
	w.NoError(err, stderr.String())
}

// watchSurge follows a Deployment's ReplicaSets through a rollout. The function that it returns gives
// the most pods that they asked for together, which is what maxSurge bounds. A count of the pods can
// be higher for a moment, as one ReplicaSet may make a pod before the other has deleted one.
func (w *world) watchSurge() func() int {
	watcher, err := client.AppsV1().ReplicaSets(w.namespace).Watch(w.Context(), metav1.ListOptions{})
	w.NoError(err)
	var most atomic.Int32
	var oldOneIsEmpty atomic.Bool
	go func() {
		sizes, total := map[string]int32{}, int32(0)
		for event := range watcher.ResultChan() {
			set, ok := event.Object.(*appsv1.ReplicaSet)
			if !ok {
				return
			}
			size := *set.Spec.Replicas
			total += size - sizes[set.Name]
			most.Store(max(most.Load(), total))
			if size == 0 && sizes[set.Name] > 0 {
				oldOneIsEmpty.Store(true)
			}
			sizes[set.Name] = size
		}
	}()
	return func() int {
		w.until("the watch has seen the rollout end", oldOneIsEmpty.Load)
		watcher.Stop()
		return int(most.Load())
	}
}

// tally is what happened to the workloads' pods while it was taken.
type tally struct {
	// made counts, by version, the pods that came into being.
	made map[string]int
	// fewestReady is the least over every state that there was. Pods that are being deleted do not count.
	fewestReady int
	// lastChange is when the watch last had news.
	lastChange time.Time
}

// watchPods follows every change to the pods that match the selector. The
// function that it returns catches up with the cluster and gives the tally.
func (w *world) watchPods(selector string) func() tally {
	pods := map[types.UID]*corev1.Pod{}
	t := tally{made: map[string]int{}, fewestReady: math.MaxInt}
	count := func() {
		ready := 0
		for _, pod := range pods {
			if testcluster.Serving(pod) {
				ready++
			}
		}
		t.fewestReady = min(t.fewestReady, ready)
		t.lastChange = time.Now()
	}

	api := client.CoreV1().Pods(w.namespace)
	list, err := api.List(w.Context(), metav1.ListOptions{LabelSelector: selector})
	w.NoError(err)
	for _, pod := range list.Items {
		pods[pod.UID] = &pod
	}
	count()
	watcher, err := api.Watch(w.Context(), metav1.ListOptions{LabelSelector: selector, ResourceVersion: list.ResourceVersion})
	w.NoError(err)
	var mu sync.Mutex
	go func() {
		for event := range watcher.ResultChan() {
			pod, ok := event.Object.(*corev1.Pod)
			if !ok {
				return
			}
			mu.Lock()
			if pods[pod.UID] = pod; event.Type == watch.Added {
				t.made[pod.Labels["version"]]++
			} else if event.Type == watch.Deleted {
				delete(pods, pod.UID)
			}
			count()
			mu.Unlock()
		}
	}()

	return func() tally {
		w.until("the watch has caught up", func() bool {
			live := w.pods(selector)
			mu.Lock()
			defer mu.Unlock()
			for _, pod := range live {
				if seen := pods[pod.UID]; seen == nil || seen.ResourceVersion != pod.ResourceVersion {
					return false
				}
			}
			return len(live) == len(pods)
		})
		watcher.Stop()
		mu.Lock()
		defer mu.Unlock()
		return t
	}
}

// sendTraffic starts a pod that asks a Service about 20 times a second, for at
// most 10 minutes. The function that it returns counts the answers since then.
func (w *world) sendTraffic(service string) func() (good, failed int) {
	answers, err := testcluster.SendTraffic(w.Context(), client.CoreV1().Pods(w.namespace), service, 10*time.Minute)
	w.NoError(err)
	return func() (int, int) {
		good, failed, err := answers()
		w.NoError(err)
		return good, failed
	}
}

// watchHooks returns a function that lists what has happened to the hooks'
// ConfigMaps since it was last called, in order.
func (w *world) watchHooks() func() []string {
	api := client.CoreV1().ConfigMaps(w.namespace)
	// With no version to start from, the server may end the watch while its cache lags.
	list, err := api.List(w.Context(), metav1.ListOptions{})
	w.NoError(err)
	watcher, err := api.Watch(w.Context(), metav1.ListOptions{ResourceVersion: list.ResourceVersion})
	w.NoError(err)
	var mu sync.Mutex
	var events []string
	marks := make(chan struct{}, 1)
	go func() {
		for event := range watcher.ResultChan() {
			o, ok := event.Object.(*corev1.ConfigMap)
			switch {
			case ok && o.Name == "mark" && event.Type == watch.Deleted:
				marks <- struct{}{}
			case ok && strings.HasPrefix(o.Name, "hook-"):
				mu.Lock()
				events = append(events, string(event.Type)+" "+o.Name+" "+o.Data["version"])
				mu.Unlock()
			}
		}
	}()
	return func() []string {
		// Once the watch shows the mark, it has shown all that came before.
		_, err := api.Create(w.Context(), &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "mark"}}, metav1.CreateOptions{})
		w.NoError(errors.Join(err, api.Delete(w.Context(), "mark", metav1.DeleteOptions{})))
		w.until("the watch has caught up", func() bool { return len(marks) > 0 })
		<-marks
		mu.Lock()
		defer mu.Unlock()
		seen := events
		events = nil
		return seen
	}
}
