package readiness

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/progressive-helm/progressive-helm/internal/lists"
	"github.com/progressive-helm/progressive-helm/internal/manifest"
)

// Reads reports whether one of the pod's containers reads an entry that differs.
func Reads(pod *corev1.Pod, diff manifest.ConfigDiff) bool { return readers(pod, diff) != nil }

func readers(pod *corev1.Pod, diff manifest.ConfigDiff) []corev1.Container {
	return lists.Filter(manifest.Containers(pod.Spec), func(c corev1.Container) bool { return diff.Affects(manifest.ContainerRefs(pod, c)) })
}

// StartedWith reports whether the pod has a container that reads an entry that differs, and that last
// started once the entry had been written. A pod that was made since counts even before its containers
// start, as its volumes are filled first. The cluster's times are whole seconds, so a tie counts too.
func StartedWith(pod *corev1.Pod, diff manifest.ConfigDiff, written time.Time) bool {
	return slices.ContainsFunc(readers(pod, diff), func(c corev1.Container) bool {
		status, _ := lists.Find(statuses(pod), func(s corev1.ContainerStatus) bool { return s.Name == c.Name })
		return !pod.CreationTimestamp.Time.Before(written) || !lastStart(status).Before(written)
	})
}

// LastStart returns when the last of some pods was made, or one of their containers started.
func LastStart(pods []*corev1.Pod) time.Time {
	times := []time.Time{{}}
	for _, pod := range pods {
		times = append(append(times, pod.CreationTimestamp.Time), lists.Map(statuses(pod), lastStart)...)
	}
	return slices.MaxFunc(times, time.Time.Compare).UTC()
}

func lastStart(c corev1.ContainerStatus) time.Time {
	switch {
	case c.State.Running != nil:
		return c.State.Running.StartedAt.Time
	case c.State.Terminated != nil:
		return c.State.Terminated.StartedAt.Time
	case c.LastTerminationState.Terminated != nil:
		return c.LastTerminationState.Terminated.StartedAt.Time
	}
	return time.Time{}
}
