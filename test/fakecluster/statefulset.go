package fakecluster

import (
	"cmp"
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
)

func (c *Cluster) syncStatefulSet(set *appsv1.StatefulSet) {
	update := c.revise(set, set.Spec.Template)
	set.Status.UpdateRevision = update
	set.Status.CurrentRevision = cmp.Or(set.Status.CurrentRevision, update)
	c.stepStatefulSet(set)

	pods := owned[*corev1.Pod](c, set)
	set.Status.ObservedGeneration = set.Generation
	set.Status.Replicas = int32(len(pods))
	set.Status.UpdatedReplicas = count(pods, ofRevision(update))
	set.Status.ReadyReplicas = count(pods, ready)
	set.Status.AvailableReplicas = count(pods, availableAfter(set.Spec.MinReadySeconds))
	if set.Status.UpdatedReplicas == *set.Spec.Replicas && set.Status.ReadyReplicas == *set.Spec.Replicas {
		set.Status.CurrentRevision = update
	}
}

// stepStatefulSet makes, adopts or deletes at most one pod.
func (c *Cluster) stepStatefulSet(set *appsv1.StatefulSet) {
	available := availableAfter(set.Spec.MinReadySeconds)
	podAt := func(ordinal int32) *corev1.Pod {
		pod, _ := c.lookup("Pod", set.Namespace, fmt.Sprint(set.Name, "-", ordinal)).(*corev1.Pod)
		return pod
	}
	for ordinal := range *set.Spec.Replicas {
		switch pod := podAt(ordinal); {
		case pod == nil:
			c.addMember(set, ordinal)
			return
		case len(pod.OwnerReferences) == 0:
			pod = clone(pod)
			pod.OwnerReferences = childOf(set, nil).OwnerReferences
			c.update(pod)
			return
		case !available(pod) && set.Spec.PodManagementPolicy == appsv1.OrderedReadyPodManagement:
			return
		}
	}
	if size := int32(len(owned[*corev1.Pod](c, set))); size > *set.Spec.Replicas {
		c.remove(podAt(size - 1))
		return
	}
	if set.Spec.UpdateStrategy.Type == appsv1.OnDeleteStatefulSetStrategyType {
		return
	}
	for ordinal := *set.Spec.Replicas - 1; ordinal >= partitionOf(set); ordinal-- {
		pod := podAt(ordinal)
		if !ofRevision(set.Status.UpdateRevision)(pod) {
			c.remove(pod)
			return
		}
		if !available(pod) {
			return
		}
	}
}

func partitionOf(set *appsv1.StatefulSet) int32 {
	if rolling := set.Spec.UpdateStrategy.RollingUpdate; rolling != nil {
		return *rolling.Partition
	}
	return 0
}

// addMember makes a pod, and any of the pod's claims that is missing.
func (c *Cluster) addMember(set *appsv1.StatefulSet, ordinal int32) {
	revision := set.Status.UpdateRevision
	if ordinal < partitionOf(set) {
		revision = set.Status.CurrentRevision
	}
	pod := c.podOfRevision(set, revision)
	pod.Name = fmt.Sprint(set.Name, "-", ordinal)
	for _, template := range set.Spec.VolumeClaimTemplates {
		claim := &corev1.PersistentVolumeClaim{ObjectMeta: childOf(set, nil), Spec: template.Spec}
		claim.Name = template.Name + "-" + pod.Name
		claim.Status.Phase = corev1.ClaimBound
		if policy := set.Spec.PersistentVolumeClaimRetentionPolicy; policy == nil || policy.WhenDeleted != appsv1.DeletePersistentVolumeClaimRetentionPolicyType {
			claim.OwnerReferences = nil
		}
		if c.lookup("PersistentVolumeClaim", claim.Namespace, claim.Name) == nil {
			c.add(claim)
		}
	}
	c.add(pod)
}
