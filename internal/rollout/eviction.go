package rollout

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/progressive-helm/progressive-helm/internal/plan"
	"github.com/progressive-helm/progressive-helm/internal/readiness"
)

// evictionHold drives a workload that is OnDelete by the chart's own choice. It
// stays where it is by itself, and it has no budget but its PodDisruptionBudget.
type evictionHold struct{ *plan.Workload }

func (evictionHold) begin(int) spec { return spec{} }

// advance takes one pod at a time, and only when nothing else is under way: the
// members of a quorum may all turn unready while one of them restarts. A pod that
// stays unready is deleted, since a budget that it breaks would keep it for ever.
func (h evictionHold) advance(f readiness.Fleet, pods int, now time.Time) move {
	next := replacementHold(h).advance(f, pods, now).delete
	stopping := slices.ContainsFunc(f.Pods(), func(pod *corev1.Pod) bool { return readiness.Terminating(pod) && !readiness.Gone(pod, now) })
	starting := readiness.Count(f.New, readiness.Staying)-f.Status.NumberMisscheduled > len(f.Settled(h.MinReady(), now))
	switch {
	case len(next) == 0 || stopping || starting:
		return move{}
	case readiness.Serving(next[0]):
		return move{evict: next[0]}
	case readiness.UnreadyFor(next[0], stuckAfter, now):
		return move{delete: next[:1]}
	}
	return move{}
}
