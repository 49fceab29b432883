package scenario

import (
	"fmt"
	"slices"
	"strings"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/progressive-helm/progressive-helm/test/fakecluster"
)

// Lease is the name of the release's lock.
const Lease = "progressive-helm." + Release

// Images counts pods by their image.
type Images map[string]int

func belongs(pod *corev1.Pod, workload string) bool {
	return pod.Labels["app"] == workload && metav1.GetControllerOf(pod) != nil
}

// Pods returns a workload's pods. A preview pod is not one of them.
func (s *Scene) Pods(workload string) []*corev1.Pod {
	return slices.DeleteFunc(fakecluster.List[*corev1.Pod](s.Cluster), func(pod *corev1.Pod) bool { return !belongs(pod, workload) })
}

// PodOf names one of a workload's pods that has the image.
func (s *Scene) PodOf(workload, image string) string {
	s.t.Helper()
	pods := s.Pods(workload)
	i := slices.IndexFunc(pods, func(pod *corev1.Pod) bool { return pod.Spec.Containers[0].Image == image })
	require.NotEqual(s.t, -1, i, "%s has no pod of %s", workload, image)
	return pods[i].Name
}

// Images counts the pods that a workload has now.
func (s *Scene) Images(workload string) Images {
	images := Images{}
	for _, pod := range s.Pods(workload) {
		images[pod.Spec.Containers[0].Image]++
	}
	return images
}

// Configs counts a workload's pods by the configuration that they have started with.
func (s *Scene) Configs(workload string) map[string]int {
	configs := map[string]int{}
	for _, pod := range s.Pods(workload) {
		configs[s.ConfigOf(pod)]++
	}
	return configs
}

// UIDs tells a workload's pods from their successors.
func (s *Scene) UIDs(workload string) (uids []types.UID) {
	for _, pod := range s.Pods(workload) {
		uids = append(uids, pod.UID)
	}
	return uids
}

// EverMade counts all of the pods that a workload has ever had.
func (s *Scene) EverMade(workload string) Images {
	images := Images{}
	for _, change := range s.History() {
		if pod, isPod := change.Object.(*corev1.Pod); isPod && change.Type == watch.Added && belongs(pod, workload) {
			images[pod.Spec.Containers[0].Image]++
		}
	}
	return images
}

// AwaitPod waits until some pod has the image.
func (s *Scene) AwaitPod(image string) {
	s.t.Helper()
	s.Await("a pod runs "+image, func() bool {
		return slices.ContainsFunc(fakecluster.List[*corev1.Pod](s.Cluster), func(pod *corev1.Pod) bool { return pod.Spec.Containers[0].Image == image })
	})
}

// Has reports whether an object exists.
func (s *Scene) Has(kind, name string) bool { return s.Find(kind, name) != nil }

// Value returns the entry of a ConfigMap.
func (s *Scene) Value(configMap string) string {
	s.t.Helper()
	return fakecluster.Get[*corev1.ConfigMap](s.Cluster, configMap).Data["value"]
}

// Leftovers lists the holds, journals, temporary objects and temporary labels in the cluster.
// The hold of a StatefulSet or a DaemonSet looks like a chart's own choice, so Leftovers lists that choice too.
func (s *Scene) Leftovers() []string {
	latest := map[string]fakecluster.Object{}
	for _, change := range s.History() {
		name := change.Object.GetObjectKind().GroupVersionKind().Kind + "/" + change.Object.GetName()
		latest[name] = change.Object
		if change.Type == watch.Deleted {
			delete(latest, name)
		}
	}
	var left []string
	for name, o := range latest {
		if held(o) || temporary(o) {
			left = append(left, name)
		}
	}
	slices.Sort(left)
	return left
}

func temporary(o fakecluster.Object) bool {
	labels := o.GetLabels()
	return slices.ContainsFunc([]string{"temporary", "target", "release"}, func(key string) bool { return labels["progressive-helm.io/"+key] != "" })
}

func held(o fakecluster.Object) bool {
	const day = 24 * 60 * 60
	switch o := o.(type) {
	case *appsv1.Deployment:
		return o.Spec.MinReadySeconds > day || *o.Spec.ProgressDeadlineSeconds > day
	case *appsv1.ReplicaSet:
		return o.Spec.MinReadySeconds > day
	case *appsv1.StatefulSet:
		rolling := o.Spec.UpdateStrategy.RollingUpdate
		return o.Spec.UpdateStrategy.Type == appsv1.OnDeleteStatefulSetStrategyType || rolling != nil && *rolling.Partition > 0
	case *appsv1.DaemonSet:
		return o.Spec.UpdateStrategy.Type == appsv1.OnDeleteDaemonSetStrategyType
	}
	return false
}

// IsAtRest asserts that nothing is left over, and that the revisions have these statuses, oldest first.
func (s *Scene) IsAtRest(statuses ...string) {
	s.t.Helper()
	assert.Empty(s.t, s.Leftovers(), "left over")
	assert.Equal(s.t, strings.Join(statuses, ", "), s.Statuses(), "Helm's records")
}

// Journal is the name of the Secret that has a revision's journal.
func Journal(revision int) string { return fmt.Sprintf("progressive-helm.%s.v%d", Release, revision) }
