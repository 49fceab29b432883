package plan

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/progressive-helm/progressive-helm/internal/lists"
	"github.com/progressive-helm/progressive-helm/internal/manifest"
)

// Moment is when a dropped resource is deleted.
type Moment int

// The moments.
const (
	// AfterLayers lets a renamed workload serve until its successor is ready.
	AfterLayers Moment = iota
	// BeforeLayers is for what would work against the new resources.
	BeforeLayers
	// AfterSuccess is for what a rollback could make again, but not with its data.
	AfterSuccess
)

// Drop is a resource that only the previous revision has.
type Drop struct {
	manifest.Resource

	When Moment
	// RoomFor lists the workloads for which it goes sooner, if their pods turn out to have no room.
	RoomFor []manifest.Key
	// RivalOf lists those for which it goes if their pods do not get ready, for whatever reason: it has
	// only one pod to lose, or shares the nodes' ports or files with theirs.
	RivalOf []manifest.Key
}

func planDrops(dropped []manifest.Resource, workloads []*Workload, around relatedObjects) []Drop {
	return lists.Map(dropped, func(r manifest.Resource) Drop {
		drop := Drop{Resource: r}
		retention, _, _ := unstructured.NestedString(r.Object, "spec", "persistentVolumeClaimRetentionPolicy", "whenDeleted")
		switch {
		case r.Key().StoresData() || retention == "Delete":
			drop.When = AfterSuccess
		case r.Key().Is(manifest.Autoscaler):
			drop.When = BeforeLayers
		case r.Key().IsWorkload():
			drop.weigh(workloads, around)
		}
		return drop
	})
}

// weigh sets how a dropped workload makes way for those that need new pods.
func (d *Drop) weigh(workloads []*Workload, around relatedObjects) {
	old, err := manifest.As[manifest.Workload](d.Unstructured)
	if err != nil {
		return // a malformed one goes at the usual moment
	}
	claim := around.exclusiveClaim(old)
	for _, w := range workloads {
		switch {
		case w.GetNamespace() != old.Namespace:
			continue
		case w.Live == nil && slices.Contains(w.Next.Claims(), claim):
			d.When = BeforeLayers
		case couldMakeRoom(old, max(old.Spec.Replicas, 1), w.Next):
			d.RoomFor = append(d.RoomFor, w.Key())
		}
		// A missing spec.replicas means one.
		if single := !old.Key().Is(manifest.DaemonSet) && old.Spec.Replicas <= 1; single && w.Live == nil || shareNode(old, w.Next) {
			d.RivalOf = append(d.RivalOf, w.Key())
		}
	}
}

// shareNode reports whether the pods of two workloads both use their node's network, or one of its folders.
func shareNode(a, b *manifest.Workload) bool {
	ours, theirs := a.Spec.Template.Spec, b.Spec.Template.Spec
	return ours.HostNetwork && theirs.HostNetwork || slices.ContainsFunc(ours.Volumes, func(v corev1.Volume) bool {
		return v.HostPath != nil && slices.ContainsFunc(theirs.Volumes, func(other corev1.Volume) bool {
			return other.HostPath != nil && other.HostPath.Path == v.HostPath.Path
		})
	})
}

// couldMakeRoom reports whether a number of the old workload's pods together ask for as much
// as one new pod does. A mistyped request must not cost pods that serve.
func couldMakeRoom(old *manifest.Workload, pods int, next *manifest.Workload) bool {
	for _, name := range []corev1.ResourceName{corev1.ResourceCPU, corev1.ResourceMemory} {
		freed, needed := requests(old, name), requests(next, name)
		freed.Mul(int64(pods))
		if freed.Cmp(needed) < 0 {
			return false
		}
	}
	return true
}

func requests(w *manifest.Workload, name corev1.ResourceName) resource.Quantity {
	var total resource.Quantity
	for _, c := range w.Spec.Template.Spec.Containers {
		amount, set := c.Resources.Requests[name]
		if !set {
			amount = c.Resources.Limits[name] // the default for a request
		}
		total.Add(amount)
	}
	return total
}
