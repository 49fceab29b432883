package plan

import (
	"path"
	"regexp"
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
	// RivalOf lists its successors, for which it goes if their pods do not get ready, for whatever reason:
	// it has only one pod to lose, or shares the nodes' ports or files with theirs.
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
		case couldMakeRoom(old, max(old.Spec.Replicas, 1), w.Next) || shareHostPort(old, w.Next):
			d.RoomFor = append(d.RoomFor, w.Key())
		}
		// A missing spec.replicas means one.
		if single := !old.Key().Is(manifest.DaemonSet) && old.Spec.Replicas <= 1; w.Live == nil && shareImage(old, w.Next) && (single || shareNode(old, w.Next)) {
			d.RivalOf = append(d.RivalOf, w.Key())
		}
	}
}

var tagOrDigest = regexp.MustCompile(`(:[^/@]*)?(@.*)?$`)

// shareImage reports whether two workloads run any one image, in whichever version.
func shareImage(a, b *manifest.Workload) bool {
	names := func(w *manifest.Workload) []string {
		return lists.Map(w.Spec.Template.Spec.Containers, func(c corev1.Container) string { return path.Base(tagOrDigest.ReplaceAllString(c.Image, "")) })
	}
	return slices.ContainsFunc(names(a), func(name string) bool { return slices.Contains(names(b), name) })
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

// shareHostPort reports whether the pods of two workloads declare the same port of their node.
func shareHostPort(a, b *manifest.Workload) bool {
	return slices.ContainsFunc(hostPorts(a), func(port int32) bool { return port != 0 && slices.Contains(hostPorts(b), port) })
}

func hostPorts(w *manifest.Workload) []int32 {
	return lists.Map(ports(w.Spec.Template.Spec), func(p corev1.ContainerPort) int32 {
		if w.Spec.Template.Spec.HostNetwork {
			return p.ContainerPort
		}
		return p.HostPort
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
