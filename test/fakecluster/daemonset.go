package fakecluster

import (
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
)

// Nodes is how many pods a DaemonSet gets.
const Nodes = 4

// syncDaemonSet knows maxUnavailable, and no surge.
func (c *Cluster) syncDaemonSet(set *appsv1.DaemonSet) {
	revision := c.revise(set, set.Spec.Template)
	isNew, available := ofRevision(revision), availableAfter(set.Spec.MinReadySeconds)
	pods := owned[*corev1.Pod](c, set)
	for i := range Nodes {
		node := fmt.Sprint("node-", i)
		if !slices.ContainsFunc(pods, func(pod *corev1.Pod) bool { return pod.Spec.NodeName == node }) {
			pod := c.podOfRevision(set, revision)
			pod.Spec.NodeName = node
			c.add(pod)
		}
	}
	if strategy := set.Spec.UpdateStrategy; strategy.Type == appsv1.RollingUpdateDaemonSetStrategyType {
		spare := scaled(strategy.RollingUpdate.MaxUnavailable, Nodes, true) - (Nodes - count(pods, available))
		for _, pod := range pods {
			switch {
			case isNew(pod):
			case !available(pod):
				c.remove(pod)
			case spare > 0:
				c.remove(pod)
				spare--
			}
		}
	}

	pods = owned[*corev1.Pod](c, set)
	set.Status = appsv1.DaemonSetStatus{
		ObservedGeneration: set.Generation, DesiredNumberScheduled: Nodes, CurrentNumberScheduled: int32(len(pods)),
		UpdatedNumberScheduled: count(pods, isNew), NumberReady: count(pods, ready), NumberAvailable: count(pods, available),
	}
}
