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

func (h partitionHold) begin(pods int) spec { return h.at(h.Replicas - pods) }

func (h partitionHold) advance(f readiness.Fleet, pods int, _ time.Time) move {
	if partition := f.Desired() - pods; partition != f.Strategy().RollingUpdate.Partition {
		return move{set: h.at(partition)}
	}
	return move{}
}

// at keeps whatever else the chart says about rolling updates.
func (h partitionHold) at(partition int) spec {
	rolling := map[string]any{}
	chart, _ := manifest.SpecField(h.After, "updateStrategy").(map[string]any)
	if settings, ok := chart["rollingUpdate"].(map[string]any); ok {
		rolling = maps.Clone(settings)
	}
	rolling["partition"] = partition
	return spec{"updateStrategy": map[string]any{"type": manifest.Rolling, "rollingUpdate": rolling}}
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
