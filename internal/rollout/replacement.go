package rollout

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/progressive-helm/progressive-helm/internal/lists"
	"github.com/progressive-helm/progressive-helm/internal/manifest"
	"github.com/progressive-helm/progressive-helm/internal/plan"
	"github.com/progressive-helm/progressive-helm/internal/readiness"
)

// replacementHold holds a DaemonSet, or a StatefulSet that shrinks or has an unready pod.
// Under OnDelete the controller replaces only the pods that we delete.
type replacementHold struct{ *plan.Workload }

func (replacementHold) begin(int) spec {
	return spec{"updateStrategy": map[string]any{"type": manifest.OnDelete, "rollingUpdate": nil}}
}

// advance takes unready pods first, which cost nothing, and then ready ones from
// the highest ordinal down, as far as the chart's budget allows.
func (h replacementHold) advance(f readiness.Fleet, pods int, now time.Time) move {
	ready := lists.Filter(f.Old, readiness.Serving)
	unready := lists.Filter(f.Old, readiness.Ailing)

	// Every place that no old pod keeps will be filled by a new one, except above
	// an unready pod, where an ordered controller makes none.
	if f.Ordered() && len(unready) > 0 {
		blocked := f.Index(unready[0])
		coming := blocked - readiness.Count(ready, func(p *corev1.Pod) bool { return f.Index(p) < blocked })
		if coming >= pods {
			return move{}
		}
		return move{delete: unready[:1]}
	}
	wanted := max(pods-(f.Desired()-len(ready)-len(unready)), 0)
	victims := unready[:min(wanted, len(unready))]

	_, budget := h.Next.Budget(f.Desired())
	down := f.Desired() - len(ready) - len(f.Settled(h.MinReady(), now))
	slices.Reverse(ready)
	more := max(min(wanted-len(victims), budget-down, len(ready)), 0)
	return move{delete: slices.Concat(victims, ready[:more])}
}
