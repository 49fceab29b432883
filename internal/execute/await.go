package execute

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/progressive-helm/progressive-helm/internal/lists"
	"github.com/progressive-helm/progressive-helm/internal/manifest"
	"github.com/progressive-helm/progressive-helm/internal/plan"
	"github.com/progressive-helm/progressive-helm/internal/readiness"
	"github.com/progressive-helm/progressive-helm/internal/report"
	"github.com/progressive-helm/progressive-helm/internal/rollout"
)

// goalsAt returns the goal of being ready for each of the changes that is waited for at a moment.
func (l *layer) goalsAt(moment readiness.Moment, changes []plan.Change) (goals []rollout.Goal) {
	_, pending := l.execution.postHooks()
	for _, c := range changes {
		switch r, misconfigured := l.rollouts[c.Key()], l.misconfigured[c.Key()]; {
		case misconfigured != nil && (c.Policy.Wait == readiness.AfterHooks) == (moment == readiness.AfterHooks): // even if it is never waited for
			driven := slices.ContainsFunc(l.Reconfigured, func(w *plan.Workload) bool { return w.Key() == c.Key() && w.Driven() })
			goals = append(goals, l.store.Rollouts().Replacing(l.store.Rollouts().Ready(c), misconfigured, driven))
		case c.Policy.Wait != moment || c.Policy.Instant(c.Key()):
		case c.Applied && c.Live == nil: // the object has gone during a pause
		case r != nil:
			goals = append(goals, r.Complete())
		default:
			c.Policy.LetsStop = len(pending) == 0 && !c.Differs() // an earlier run may have left old pods to stop
			goals = append(goals, l.store.Rollouts().Ready(c))
		}
	}
	return goals
}

// await waits for the goals, one for each resource. A pod that crashes is tolerated while another
// resource of the release, such as a database, is still starting.
func (l *layer) await(ctx context.Context, goals []rollout.Goal) error {
	if len(goals) == 0 {
		return context.Cause(ctx)
	}
	background := lists.FlatMap(l.execution.layers, func(other *layer) []rollout.Goal { return other.background })
	goals = lists.Unique(slices.Concat(l.own(goals), background), func(goal rollout.Goal) manifest.Key { return goal.Key })
	err := l.store.Rollouts().Await(ctx, append(goals, l.routeGoals()...))
	if post, pending := l.execution.postHooks(); len(pending) > 0 {
		// The hook to name is one that runs a pod. The others only help such a hook.
		hook := pending[max(slices.IndexFunc(pending, manifest.Hook.Runs), 0)]
		report.Advise(err, `the %s hook %s has not run yet: if the resource needs that hook, annotate the resource "%s: after-hooks", in the chart or with --config`,
			post, hook.Key(), manifest.WaitAnnotation)
	}
	return err
}

// own makes goals the layer's: they note when their pods change, and the workloads that the chart
// has dropped give way to their pods.
func (l *layer) own(goals []rollout.Goal) []rollout.Goal {
	return lists.Map(goals, func(goal rollout.Goal) rollout.Goal {
		if l.execution.onlyTests {
			goal.Yield = nil
			return goal
		}
		return goal.NotingChanges(&l.endpointsChanged).OrYielding(l.execution.dropFor(goal.Key))
	})
}

// letOldPodsStop comes before the layer's last wait. Under a quota, a test may need the room of the old pods.
func (l *layer) letOldPodsStop(ctx context.Context) {
	free := l.workloads(func(r *rollout.Rollout) bool {
		return r.Replaces && !l.execution.prepared.Plan.MustOutlast(l.Layer, r.Workload)
	})
	underQuota := map[string]bool{}
	for _, r := range lists.Unique(free, (*rollout.Rollout).GetNamespace) {
		underQuota[r.GetNamespace()] = l.store.Cluster.UnderQuota(ctx, r.GetNamespace())
	}
	for _, r := range free {
		if !underQuota[r.GetNamespace()] {
			r.LetOldPodsStop()
		}
	}
}

// awaitUnstepped waits for the pods that start without steps.
func (l *layer) awaitUnstepped(ctx context.Context) error {
	unstepped := lists.Filter(l.Awaited, func(c plan.Change) bool {
		r := l.rollouts[c.Key()]
		return r != nil && !r.Stepped() || r == nil && c.Starts()
	})
	err := l.await(ctx, l.goalsAt(readiness.WithItsLayer, unstepped))
	if stepped := l.workloads((*rollout.Rollout).Stepped); len(stepped) > 0 {
		report.Advise(err, "if the resource needs the new version of %s, which has not been started yet, put the resource in a later layer, or use --steps 100%%", stepped[0].Key())
	}
	return err
}

// backgroundGoals returns goals that only look, by which any wait can tell whether this layer is
// still starting something. They leave out a stepped workload, which starts pods only under a goal
// of its own, and an unchanged resource, which may have been broken all along.
func (l *layer) backgroundGoals() (goals []rollout.Goal) {
	for _, c := range l.Awaited {
		r := l.rollouts[c.Key()]
		if c.Policy.Wait != readiness.WithItsLayer || c.Policy.Instant(c.Key()) || r == nil && !c.Differs() || r != nil && r.Stepped() {
			continue
		}
		goal := l.store.Rollouts().Ready(c)
		look := goal.Check
		goal.Background = true
		goal.Check = func(ctx context.Context, clock readiness.Clock) (readiness.Verdict, []rollout.Write, error) {
			if !l.underWay.Load() {
				return readiness.Verdict{State: readiness.Ready}, nil, nil
			}
			return look(ctx, clock)
		}
		goals = append(goals, goal)
	}
	return goals
}

// needs returns a goal for each need of the layer's resources.
func (l *layer) needs() []rollout.Goal {
	return lists.FlatMap(l.Changes, func(c plan.Change) []rollout.Goal {
		return lists.Map(c.Needs, func(need manifest.Need) rollout.Goal { return l.need(need, c) })
	})
}

// need is the goal that an object outside the release is there, and ready. Its kind may be still to come.
func (l *layer) need(need manifest.Need, by plan.Change) rollout.Goal {
	client, namespace := l.store.Cluster, cmp.Or(by.GetNamespace(), l.store.Namespace)
	key, unknownKind := client.KeyOfNeed(need, namespace)
	missing := readiness.Verdict{
		Reason: fmt.Sprintf("it does not exist yet%s, and %s needs it", strings.TrimSuffix(" in "+need.Namespace, " in "), by.Key()),
		Remedy: fmt.Sprintf("create that object, or correct the annotation %s in %s", manifest.NeedsAnnotation, by.Where(manifest.NeedsAnnotation)),
	}
	var asked time.Time
	goal := rollout.Goal{Key: key, Source: by.Source, Terms: readiness.Terms{Timeout: by.Policy.Timeout}}
	goal.Check = func(ctx context.Context, clock readiness.Clock) (readiness.Verdict, []rollout.Write, error) {
		if unknownKind != nil && clock.Now.Sub(asked) >= askAgainEvery {
			client.Rediscover()
			asked = clock.Now
			key, unknownKind = client.KeyOfNeed(need, namespace)
		}
		if unknownKind != nil {
			return missing, nil, nil
		}
		s, err := client.Look(ctx, key)
		if s.Object == nil || s.Deleted || s.Object.GetDeletionTimestamp() != nil {
			return missing, nil, err
		}
		v := readiness.Judge(s, readiness.Policy{}, clock)
		v.Reason = cmp.Or(v.Reason, "it is there")
		return v, nil, err
	}
	return goal
}
