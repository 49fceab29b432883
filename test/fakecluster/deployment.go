package fakecluster

import (
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
)

func (c *Cluster) syncReplicaSet(set *appsv1.ReplicaSet) {
	pods := owned[*corev1.Pod](c, set)
	for len(pods) < int(*set.Spec.Replicas) {
		pod := podOf(set, set.Spec.Template, nil)
		if c.behaviourOf(pod) == Crowded {
			findNoNode(pod) // at once, or a watch could show some of the pods as if they had room
		}
		c.add(pod)
		pods = append(pods, pod)
	}
	for len(pods) > int(*set.Spec.Replicas) {
		victim := slices.IndexFunc(pods, func(pod *corev1.Pod) bool { return !ready(pod) })
		if victim < 0 {
			victim = len(pods) - 1
		}
		c.remove(pods[victim])
		pods = slices.Delete(pods, victim, victim+1)
	}
	set.Status = appsv1.ReplicaSetStatus{
		ObservedGeneration: set.Generation, Replicas: int32(len(pods)),
		ReadyReplicas: count(pods, ready), AvailableReplicas: count(pods, availableAfter(set.Spec.MinReadySeconds)),
	}
}

// syncDeployment makes one move at a time, so that each move is decided on fresh statuses.
func (c *Cluster) syncDeployment(d *appsv1.Deployment) {
	hash := hashOf(d.Spec.Template)
	var current *appsv1.ReplicaSet
	var old []*appsv1.ReplicaSet
	d.Status = appsv1.DeploymentStatus{ObservedGeneration: d.Generation}
	for _, set := range owned[*appsv1.ReplicaSet](c, d) {
		d.Status.Replicas += set.Status.Replicas
		d.Status.ReadyReplicas += set.Status.ReadyReplicas
		d.Status.AvailableReplicas += set.Status.AvailableReplicas
		if set.Labels[appsv1.DefaultDeploymentUniqueLabelKey] == hash {
			current = set
			d.Status.UpdatedReplicas = set.Status.Replicas
		} else if *set.Spec.Replicas > 0 {
			old = append(old, set)
		}
	}
	switch {
	case d.Spec.Paused:
	case current == nil:
		c.add(replicaSetOf(d, hash))
	case current.Spec.MinReadySeconds != d.Spec.MinReadySeconds:
		current = clone(current)
		current.Spec.MinReadySeconds = d.Spec.MinReadySeconds
		c.update(current)
	case d.Spec.Strategy.Type == appsv1.RollingUpdateDeploymentStrategyType:
		c.roll(d, current, old)
	case len(old) > 0:
		c.resize(old[0], 0)
	default:
		c.resize(current, *d.Spec.Replicas)
	}
}

func replicaSetOf(d *appsv1.Deployment, hash string) *appsv1.ReplicaSet {
	template := d.Spec.Template
	template.Labels = labels.Merge(template.Labels, labels.Set{appsv1.DefaultDeploymentUniqueLabelKey: hash})
	set := &appsv1.ReplicaSet{
		ObjectMeta: childOf(d, template.Labels),
		Spec:       appsv1.ReplicaSetSpec{Replicas: new(int32(0)), MinReadySeconds: d.Spec.MinReadySeconds, Selector: d.Spec.Selector, Template: template},
	}
	set.Name = d.Name + "-" + hash
	return set
}

// roll has the arithmetic of Kubernetes' rolling update, on which a hold relies. Proportional scaling is left out.
func (c *Cluster) roll(d *appsv1.Deployment, current *appsv1.ReplicaSet, old []*appsv1.ReplicaSet) {
	wanted, size, total := *d.Spec.Replicas, *current.Spec.Replicas, d.Status.Replicas
	surge := scaled(d.Spec.Strategy.RollingUpdate.MaxSurge, wanted, true)
	unavailable := scaled(d.Spec.Strategy.RollingUpdate.MaxUnavailable, wanted, false)
	if surge == 0 && unavailable == 0 {
		unavailable = 1
	}
	if grown := min(wanted, size+max(wanted+surge-total, 0)); grown != size {
		c.resize(current, grown)
		return
	}

	needed := wanted - unavailable
	spare := total - needed - (size - current.Status.AvailableReplicas)
	if spare <= 0 || len(old) == 0 {
		return
	}
	for _, set := range old {
		if unhealthy := *set.Spec.Replicas - set.Status.AvailableReplicas; unhealthy > 0 {
			c.resize(set, *set.Spec.Replicas-min(unhealthy, spare))
			return
		}
	}
	if excess := d.Status.AvailableReplicas - needed; excess > 0 {
		c.resize(old[0], max(*old[0].Spec.Replicas-excess, 0))
	}
}

func (c *Cluster) resize(set *appsv1.ReplicaSet, replicas int32) {
	set = clone(set)
	set.Spec.Replicas = &replicas
	c.update(set)
}
