package rollout

import (
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/progressive-helm/progressive-helm/internal/lists"
	"github.com/progressive-helm/progressive-helm/internal/manifest"
	"github.com/progressive-helm/progressive-helm/internal/plan"
	"github.com/progressive-helm/progressive-helm/internal/readiness"
)

// stuckAfter tells a pod that blocks its controller from one that has only
// missed a probe.
const stuckAfter = 10 * time.Second

// partitionHold holds a StatefulSet. The controller keeps to the budget itself.
type partitionHold struct{ *plan.Workload }

func (h partitionHold) begin(pods int) spec {
	size := h.Replicas
	if h.Resizes() {
		size = min(size, h.Fleet.Desired())
	}
	return h.at(h.towards(pods, size, max(size, h.Next.Strategy().RollingUpdate.Partition)))
}

func (h partitionHold) advance(f readiness.Fleet, pods int, _ time.Time) move {
	now := f.Strategy().RollingUpdate.Partition
	size, partition := h.towards(pods, f.Desired(), now)
	if size == f.Desired() && partition == now {
		return move{}
	}
	fields := h.at(size, partition)
	if size == f.Desired() {
		delete(fields, "replicas")
	}
	return move{set: fields}
}

// towards returns the size and the partition that make a number of pods new. The partition never rises, since
// a pod that is added below it is made from the old template. So a StatefulSet that grows has the added pods for its
// first new ones: as many as the step asks for, or all if its pods are to start in parallel.
func (h partitionHold) towards(pods, size, partition int) (newSize, newPartition int) {
	if h.Resizes() && h.Next.Ordered() {
		size = max(size, min(h.Replicas, partition+pods))
	} else if h.Resizes() {
		size = max(size, h.Replicas)
	}
	return size, min(partition, size-pods)
}

// at keeps whatever else the chart says about rolling updates.
func (h partitionHold) at(size, partition int) spec {
	rolling := map[string]any{}
	chart, _ := manifest.SpecField(h.After, "updateStrategy").(map[string]any)
	if settings, ok := chart["rollingUpdate"].(map[string]any); ok {
		rolling = maps.Clone(settings)
	}
	rolling["partition"] = partition
	return spec{"replicas": size, "updateStrategy": map[string]any{"type": manifest.Rolling, "rollingUpdate": rolling}}
}

// unblock deletes an old pod for which a StatefulSet's controller would wait for
// ever. It acts only when nothing else is under way: the members of a quorum
// may all turn unready while one of them restarts.
func unblock(f readiness.Fleet, now time.Time) move {
	idle := !slices.ContainsFunc(f.Pods(), readiness.Terminating) && readiness.Count(f.New, readiness.Serving) == len(f.New)
	if !f.Key().Is(manifest.StatefulSet) || !f.Current() || !idle {
		return move{}
	}
	stuck := lists.Filter(f.Old, func(pod *corev1.Pod) bool {
		return !f.Spared(pod) && readiness.UnreadyFor(pod, stuckAfter, now)
	})
	return move{delete: stuck[:min(len(stuck), 1)]}
}
