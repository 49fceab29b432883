package rollout

import (
	"context"

	"github.com/progressive-helm/progressive-helm/internal/cluster"
	"github.com/progressive-helm/progressive-helm/internal/lists"
	"github.com/progressive-helm/progressive-helm/internal/manifest"
	"github.com/progressive-helm/progressive-helm/internal/plan"
	"github.com/progressive-helm/progressive-helm/internal/readiness"
)

// dueToSwitch reports whether a Service that can lead to the old pods or to the new, but not to
// both, is better off with the new. During the steps a tie leaves the Service alone, so that the
// first pod is tested before it has users.
func dueToSwitch(f readiness.Fleet, replaces, stepping bool) bool {
	ready, old := readiness.Count(f.New, readiness.Serving), readiness.Count(f.Old, readiness.Serving)
	switch {
	case !f.Current():
		return false
	case !replaces: // the old pods are another workload's, and stay until this one is ready
		return ready >= f.Desired()
	}
	return ready > old || ready == old && (!stepping || old == 0)
}

// switchServices writes the Services that have been waiting for the new pods.
func (r *Rollout) switchServices(ctx context.Context) error {
	for _, service := range r.unswitched {
		if err := r.driver.Release.Apply(ctx, service.Previous, service.Unstructured); err != nil {
			return cluster.WriteError(ctx, service.Resource, err)
		}
		r.driver.Report.Info("%s now leads to the new pods of %s", service.Key(), r.Key())
	}
	r.unswitched = nil
	return nil
}

// Unswitched lists the Services that still lead to the old pods only.
func (r *Rollout) Unswitched() []manifest.Key { return lists.Map(r.unswitched, plan.Change.Key) }

// switching adds to a goal that the Services are switched when that is due, and at the latest as the rollout ends.
func (r *Rollout) switching(goal Goal, stepping bool) Goal {
	check := goal.Check
	goal.Check = func(ctx context.Context, clock readiness.Clock) (readiness.Verdict, []Write, error) {
		v, writes, err := check(ctx, clock)
		if err != nil || r.unswitched == nil || v.State == readiness.Failed {
			return v, writes, err
		}
		f, err := r.driver.Cluster.Fleet(ctx, r.Key())
		if err == nil && (dueToSwitch(f, r.hadPods(), stepping) || !stepping && v.State == readiness.Ready) {
			v.Steady = false
			writes = append([]Write{Do(r.switchServices)}, writes...)
		}
		return v, writes, err
	}
	return goal
}
