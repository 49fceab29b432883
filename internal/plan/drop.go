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
	// RoomFor lists the workloads for which it goes sooner, if their pods turn out
	// to have no room.
	RoomFor []manifest.Key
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
		case w.Live == nil && slices.Contains(w.Next.Claims(), claim):
			d.When = BeforeLayers
		case couldMakeRoom(old, w.Next):
			d.RoomFor = append(d.RoomFor, w.Key())
		}
	}
}

// couldMakeRoom reports whether the old workload's pods together ask for as much
// as one new pod does. A mistyped request must not cost a workload that serves.
func couldMakeRoom(old, next *manifest.Workload) bool {
	for _, name := range []corev1.ResourceName{corev1.ResourceCPU, corev1.ResourceMemory} {
		freed, needed := requests(old, name), requests(next, name)
		freed.Mul(int64(max(old.Spec.Replicas, 1)))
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
