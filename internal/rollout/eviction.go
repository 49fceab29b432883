package rollout

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/progressive-helm/progressive-helm/internal/lists"
	"github.com/progressive-helm/progressive-helm/internal/plan"
	"github.com/progressive-helm/progressive-helm/internal/readiness"
)

// evictionHold drives a workload that is OnDelete by the chart's own choice. It
// stays where it is by itself, and it has no budget but its PodDisruptionBudget.
type evictionHold struct{ *plan.Workload }

func (evictionHold) begin(int) spec { return spec{} }

// advance takes one pod at a time, unready ones first, and only when nothing else is
// under way: the members of a quorum may all turn unready while one of them restarts.
func (h evictionHold) advance(f readiness.Fleet, pods int, now time.Time) move {
	old, settled := lists.Filter(f.Old, readiness.Staying), len(f.Settled(h.MinReady(), now))
	if len(old) == 0 || pods < f.Desired() && settled >= pods || busy(f, settled, now) {
		return move{}
	}
	unready := lists.Filter(old, readiness.Ailing)
	if len(unready) == 0 {
		// These serve for now, but will soon crash again or be scaled away.
		fleeting := func(pod *corev1.Pod) bool {
			return readiness.JustRestarted(pod, now) || f.Surplus(pod) && readiness.Staying(pod)
		}
		if vacant(f) || slices.ContainsFunc(f.Pods(), fleeting) {
			return move{}
		}
		return move{evict: old[len(old)-1]}
	}

	pod := unready[0]
	// An ordered controller makes no pod above an unready one.
	blocks := f.Ordered() && readiness.Count(f.Pods(), func(p *corev1.Pod) bool { return readiness.Staying(p) && f.Index(p) < f.Index(pod) }) == f.Index(pod)
	switch {
	case !readiness.UnreadyFor(pod, stuckAfter, now):
	case h.foundBroken(pod) && (blocks || !vacant(f)):
		return move{delete: unready[:1]} // a budget that it breaks would keep it for ever
	case !vacant(f) && len(f.Settled(stuckAfter, now)) >= settled:
		return move{evict: pod} // it has had time to rejoin the new pods
	}
	return move{}
}

// foundBroken reports whether the pod has been unready, or crashing, since before
// the run.
func (h evictionHold) foundBroken(pod *corev1.Pod) bool {
	return h.Fleet != nil && slices.ContainsFunc(h.Fleet.Pods(), func(found *corev1.Pod) bool {
		unmended := readiness.LastTurn(found).Equal(readiness.LastTurn(pod)) || readiness.Restarts(pod) > readiness.Restarts(found)
		return found.UID == pod.UID && readiness.Ailing(found) && unmended
	})
}

// busy reports whether a pod is stopping or starting. One on a lost node that a
// DaemonSet no longer counts will do neither.
func busy(f readiness.Fleet, settled int, now time.Time) bool {
	stopping := slices.ContainsFunc(f.Pods(), func(pod *corev1.Pod) bool { return readiness.Terminating(pod) && !readiness.Gone(pod, now) })
	lost := min(readiness.Count(f.New, readiness.Lost), f.Status.NumberMisscheduled)
	return stopping || readiness.Count(f.New, readiness.Staying)-lost > settled
}

// vacant reports whether a wanted pod is missing. The pods on nodes that a DaemonSet
// no longer counts fill no place, and may be stuck in their deletion.
func vacant(f readiness.Fleet) bool {
	strays := max(f.Status.NumberMisscheduled-readiness.Count(f.Pods(), readiness.Terminating), 0)
	return readiness.Count(f.Pods(), func(pod *corev1.Pod) bool { return readiness.Staying(pod) && !f.Surplus(pod) })-strays < f.Desired()
}
