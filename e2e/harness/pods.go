//go:build e2e

package harness

import (
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/tools/remotecommand"

	"github.com/progressive-helm/progressive-helm/e2e/testcluster"
)

// AppPods selects the pods of the test charts' workloads: each has a version label, and no other pod has.
const AppPods = "version"

// Pods lists the namespace's pods that match the label selector.
func (e *Env) Pods(selector string) []corev1.Pod {
	list, err := Client.CoreV1().Pods(e.Namespace).List(e.Context(), metav1.ListOptions{LabelSelector: selector})
	e.NoError(err)
	return list.Items
}

// CountPods counts the workloads' pods by version, as "v1" if they serve and as
// "v1 unready" if not.
func (e *Env) CountPods() map[string]int {
	counts := map[string]int{}
	for _, pod := range e.Pods(AppPods) {
		if testcluster.Serving(&pod) {
			counts[pod.Labels["version"]]++
		} else {
			counts[pod.Labels["version"]+" unready"]++
		}
	}
	return counts
}

// RequirePods checks that the workloads have n pods, all of the version and all serving.
func (e *Env) RequirePods(n int, version string) {
	e.Helper()
	e.Equal(map[string]int{version: n}, e.CountPods())
}

// UntilPods waits until CountPods returns the wanted counts.
func (e *Env) UntilPods(want map[string]int) {
	e.Helper()
	e.Until(fmt.Sprint("the pods are ", want), func() bool { return fmt.Sprint(e.CountPods()) == fmt.Sprint(want) })
}

// PodUIDs lists the UIDs of the pods that match the label selector.
func (e *Env) PodUIDs(selector string) []types.UID {
	var uids []types.UID
	for _, pod := range e.Pods(selector) {
		uids = append(uids, pod.UID)
	}
	return uids
}

// Exec runs a shell command in a pod's first container.
func (e *Env) Exec(pod, script string) {
	request := Client.CoreV1().RESTClient().Post().Namespace(e.Namespace).Resource("pods").Name(pod).SubResource("exec").
		VersionedParams(&corev1.PodExecOptions{Command: []string{"sh", "-exc", script}, Stdout: true, Stderr: true}, scheme.ParameterCodec)
	executor, err := remotecommand.NewSPDYExecutor(RESTConfig, "POST", request.URL())
	e.NoError(err)
	var stderr strings.Builder
	err = executor.StreamWithContext(e.Context(), remotecommand.StreamOptions{Stdout: io.Discard, Stderr: &stderr})
	e.NoError(err, stderr.String())
}

// WatchSurge follows a Deployment's ReplicaSets through a rollout. The function that it returns gives
// the most pods that they asked for together, which is what maxSurge bounds. A count of the pods can
// be higher for a moment, as one ReplicaSet may make a pod before the other has deleted one.
func (e *Env) WatchSurge() func() int {
	watcher, err := Client.AppsV1().ReplicaSets(e.Namespace).Watch(e.Context(), metav1.ListOptions{})
	e.NoError(err)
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
		e.Until("the watch has seen the rollout end", oldOneIsEmpty.Load)
		watcher.Stop()
		return int(most.Load())
	}
}

// PodTally sums up the changes to the pods that WatchPods has seen.
type PodTally struct {
	// Made counts, by version, the pods that came into being.
	Made map[string]int
	// FewestReady is the lowest number of ready pods at any moment. Pods that are being deleted do not count.
	FewestReady int
	// Most is the greatest number of pods at any moment, counted in the same way.
	Most int
	// LastChange is when the watch last had news.
	LastChange time.Time
}

// WatchPods follows every change to the pods that match the selector. The
// function that it returns catches up with the cluster and gives the tally.
func (e *Env) WatchPods(selector string) func() PodTally {
	pods := map[types.UID]*corev1.Pod{}
	t := PodTally{Made: map[string]int{}, FewestReady: math.MaxInt}
	count := func() {
		ready, staying := 0, 0
		for _, pod := range pods {
			if testcluster.Serving(pod) {
				ready++
			}
			if pod.DeletionTimestamp == nil {
				staying++
			}
		}
		t.FewestReady, t.Most = min(t.FewestReady, ready), max(t.Most, staying)
		t.LastChange = time.Now()
	}

	api := Client.CoreV1().Pods(e.Namespace)
	list, err := api.List(e.Context(), metav1.ListOptions{LabelSelector: selector})
	e.NoError(err)
	for _, pod := range list.Items {
		pods[pod.UID] = &pod
	}
	count()
	watcher, err := api.Watch(e.Context(), metav1.ListOptions{LabelSelector: selector, ResourceVersion: list.ResourceVersion})
	e.NoError(err)
	var mu sync.Mutex
	go func() {
		for event := range watcher.ResultChan() {
			pod, ok := event.Object.(*corev1.Pod)
			if !ok {
				return
			}
			mu.Lock()
			pods[pod.UID] = pod
			switch event.Type {
			case watch.Added:
				t.Made[pod.Labels["version"]]++
			case watch.Deleted:
				delete(pods, pod.UID)
			}
			count()
			mu.Unlock()
		}
	}()

	return func() PodTally {
		e.Until("the watch has caught up", func() bool {
			live := e.Pods(selector)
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

// SendTraffic starts a pod that asks a Service about 20 times a second, for at
// most 10 minutes. The function that it returns counts the answers since then.
func (e *Env) SendTraffic(service string) func() (good, failed int) {
	answers, err := testcluster.SendTraffic(e.Context(), Client.CoreV1().Pods(e.Namespace), service, 10*time.Minute)
	e.NoError(err)
	return func() (int, int) {
		good, failed, err := answers()
		e.NoError(err)
		return good, failed
	}
}

// WatchHooks returns a function that lists what has happened to the hooks'
// ConfigMaps since it was last called, in order.
func (e *Env) WatchHooks() func() []string {
	api := Client.CoreV1().ConfigMaps(e.Namespace)
	// With no version to start from, the server may end the watch while its cache lags.
	list, err := api.List(e.Context(), metav1.ListOptions{})
	e.NoError(err)
	watcher, err := api.Watch(e.Context(), metav1.ListOptions{ResourceVersion: list.ResourceVersion})
	e.NoError(err)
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
		_, err := api.Create(e.Context(), &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "mark"}}, metav1.CreateOptions{})
		e.NoError(errors.Join(err, api.Delete(e.Context(), "mark", metav1.DeleteOptions{})))
		e.Until("the watch has caught up", func() bool { return len(marks) > 0 })
		<-marks
		mu.Lock()
		defer mu.Unlock()
		seen := events
		events = nil
		return seen
	}
}

// Evict evicts a pod, as the drain of a node would.
func (e *Env) Evict(pod string) {
	e.NoError(Client.CoreV1().Pods(e.Namespace).EvictV1(e.Context(), &policyv1.Eviction{ObjectMeta: metav1.ObjectMeta{Name: pod}}))
}

// RecordPods returns a function that gives the last known state of a pod whose name has the prefix, or nil, even once that pod has gone.
func (e *Env) RecordPods() func(prefix string) *corev1.Pod {
	watcher, err := Client.CoreV1().Pods(e.Namespace).Watch(e.Context(), metav1.ListOptions{})
	e.NoError(err)
	var pods sync.Map
	go func() {
		for event := range watcher.ResultChan() {
			if pod, ok := event.Object.(*corev1.Pod); ok {
				pods.Store(pod.Name, pod)
			}
		}
	}()
	return func(prefix string) *corev1.Pod {
		for name, pod := range pods.Range {
			if strings.HasPrefix(name.(string), prefix) {
				return pod.(*corev1.Pod)
			}
		}
		return nil
	}
}

// LimitPods gives the namespace a quota of pods, and waits until the quota counts them.
func (e *Env) LimitPods(most int) {
	quotas := Client.CoreV1().ResourceQuotas(e.Namespace)
	_, err := quotas.Create(e.Context(), &corev1.ResourceQuota{
		ObjectMeta: metav1.ObjectMeta{Name: "pods"},
		Spec:       corev1.ResourceQuotaSpec{Hard: corev1.ResourceList{corev1.ResourcePods: *resource.NewQuantity(int64(most), resource.DecimalSI)}},
	}, metav1.CreateOptions{})
	e.NoError(err)
	e.Until("the quota counts pods", func() bool {
		quota, err := quotas.Get(e.Context(), "pods", metav1.GetOptions{})
		return err == nil && quota.Status.Used != nil
	})
}

// untilStopped waits for the pods that a run has left to stop, unless a finalizer of the test's keeps them.
// Those are its temporary pods, and old pods only if the run has said so.
func (e *Env) untilStopped(oldPodsToo bool) {
	e.Until("the pods have stopped", func() bool {
		return !slices.ContainsFunc(e.Pods(""), func(pod corev1.Pod) bool {
			return pod.DeletionTimestamp != nil && pod.Finalizers == nil && (oldPodsToo || pod.Labels["progressive-helm.io/temporary"] != "")
		})
	})
}
