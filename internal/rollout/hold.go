package rollout

import (
	"slices"
	"time"

	"github.com/progressive-helm/progressive-helm/internal/manifest"
	"github.com/progressive-helm/progressive-helm/internal/plan"
	"github.com/progressive-helm/progressive-helm/internal/readiness"
)

// hold keeps a workload's controller from going further than a number of new
// pods, with no process watching. Its methods do no I/O.
type hold interface {
	// begin returns the fields to write together with the new template. Their replicas count only if the workload resizes.
	begin(pods int) spec
	// advance returns what can safely be done now to get to that many new pods.
	advance(f readiness.Fleet, pods int, now time.Time) move
}

// spec has whole values for fields of a workload's spec. A slash leads to a field within another.
type spec map[string]any

func holdFor(w *plan.Workload, conceded concession) hold {
	switch w.Method {
	case plan.ByMinReady:
		return minReadyHold{w, conceded}
	case plan.ByPartition:
		return partitionHold{w}
	case plan.ByReplacement:
		return replacementHold{w}
	case plan.ByEviction:
		return evictionHold{w}
	default:
		return nil
	}
}

// HasHold reports whether a live workload has a hold, given its chart's own form of it.
func HasHold(live, own *manifest.Workload) bool {
	has, wants := live.Strategy(), own.Strategy()
	return live.Spec.MinReadySeconds == heldMinReady || has.Type == manifest.OnDelete && wants.Type != manifest.OnDelete ||
		has.RollingUpdate.Partition > wants.RollingUpdate.Partition
}

// WithoutHolds returns a pending revision's resources with the earlier values of the fields that a
// hold has taken over. That is a guess at the chart's own, for when no journal tells them.
func WithoutHolds(pending, earlier []manifest.Resource) []manifest.Resource {
	pending, before := slices.Clone(pending), manifest.Index(earlier)
	for i, r := range pending {
		was := before[r.Key()]
		if was.Unstructured == nil {
			continue
		}
		if both := manifest.Workloads([]manifest.Resource{r, was}); len(both) == 2 && HasHold(both[0], both[1]) {
			pending[i] = r.Clone()
			spec := manifest.Section(pending[i].Object, "spec")
			for _, field := range []string{"minReadySeconds", deadlineField, "strategy", "updateStrategy"} {
				if spec[field] = manifest.SpecField(was.Unstructured, field); spec[field] == nil {
					delete(spec, field)
				}
			}
		}
	}
	return pending
}
