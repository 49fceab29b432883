package rollout

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/progressive-helm/progressive-helm/internal/manifest"
	"github.com/progressive-helm/progressive-helm/internal/plan"
	"github.com/progressive-helm/progressive-helm/internal/readiness"
)

// A hold keeps old pods that Helm would have let go. This file gives them up, a little at a time,
// to a new pod that cannot start beside them.

// concession is how much a hold has given up.
type concession int

const (
	nothing concession = iota
	onePod             // each new pod takes the place of an old one
	asHelm             // the chart's own size and budget apply, though the hold still stops the rollout there
)

// concede returns the next concession to an obstacle, or the present one if there is none to make.
// A release that is simply bad must cost one pod at most, so more than one needs a sign that the old pods are at fault.
func (c concession) concede(w *plan.Workload, o Obstacle) concession {
	_, unavailable := w.Budget(w.Replicas)
	deployment := w.Method == plan.ByMinReady
	given := 0 // how many old pods have gone for good
	if deployment && (w.NoSurge || c == onePod) {
		given = 1
	}
	sparesOne := c == nothing && deployment && given == 0 && unavailable > 0
	helmGoesFurther := w.HelmRemoves() > given || deployment && w.Resizes()
	switch {
	case sparesOne && (o != Unexplained || w.SetsBudget()):
		return onePod
	case o == Contention && helmGoesFurther:
		return asHelm
	case o == NoRoom && w.HelmFindsRoom(given):
		return asHelm
	}
	return c
}

// yield is the Yield of a held workload, and of its preview pod, which then gives way to a real one.
func (r *Rollout) yield(ctx context.Context, o Obstacle) (bool, error) {
	next := r.conceded.concede(r.Workload, o)
	switch {
	case next == r.conceded || r.preview != nil:
		return false, nil
	case next == onePod && o == NoRoom:
		r.driver.Report.Info("%s gives up an old pod, as its maxUnavailable allows, because a new pod %s", r.Key(), o)
	case next == onePod:
		r.driver.Report.Announce("%s gives up an old pod, as its maxUnavailable allows, because a new pod %s beside the old ones", r.Key(), o)
	default:
		r.driver.Report.Announce("%s gets the chart's own size and budget at once, as with Helm, because a new pod %s", r.Key(), o)
	}
	r.conceded = next
	if next == asHelm && r.written {
		return true, r.driver.set(ctx, r.Key(), r.helmsFirstMove())
	}
	return true, nil
}

// helmsFirstMove returns the fields that take a held workload as far as Helm's rollout gets with no new pod ready.
func (r *Rollout) helmsFirstMove() spec {
	fields := spec{}
	for _, name := range []string{"replicas", "strategy"} {
		if _, held := r.held[name]; held {
			fields[name] = manifest.SpecField(r.After, name)
		}
	}
	return fields
}

// afterOldPods returns a clock by which a crash proves nothing while an old pod is still stopping,
// as that pod may have a lock or a port until its end.
func (r *Rollout) afterOldPods(f readiness.Fleet, clock readiness.Clock) readiness.Clock {
	if slices.ContainsFunc(f.Old, func(pod *corev1.Pod) bool { return readiness.Terminating(pod) && !readiness.Gone(pod, clock.Now) }) {
		r.oldStopping = clock.Now
	}
	if r.oldStopping.After(clock.Since) {
		clock.Since = r.oldStopping
	}
	return clock
}
