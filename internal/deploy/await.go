package deploy

import (
	"context"
	"slices"

	"github.com/progressive-helm/progressive-helm/internal/plan"
	"github.com/progressive-helm/progressive-helm/internal/readiness"
	"github.com/progressive-helm/progressive-helm/internal/rollout"
)

func everyChange(plan.Change) bool { return true }

// goals returns the goal of being ready for each change that the layer waits for, and
// that passes the test.
func (l *layerRun) goals(test func(plan.Change) bool) []rollout.Goal {
	return l.goalsAt(readiness.WithItsLayer, l.Awaited, test)
}

// lateGoals is goals for what is waited for after the post hooks.
func (l *layerRun) lateGoals() []rollout.Goal {
	return l.goalsAt(readiness.AfterHooks, l.Changes, everyChange)
}

func (l *layerRun) goalsAt(moment readiness.Moment, changes []plan.Change, test func(plan.Change) bool) []rollout.Goal {
	var goals []rollout.Goal
	for _, c := range changes {
		switch r := l.rollouts[c.Key()]; {
		case c.Policy.Wait != moment || c.Policy.Instant(c.Key()) || !test(c):
		case c.Applied && c.Live == nil: // it has gone during a pause
		case r != nil:
			goals = append(goals, r.Complete())
		default:
			goals = append(goals, l.d.driver().Ready(c))
		}
	}
	return goals
}

// await waits for the goals before the post hooks. Their pods may crash while
// anything else in the release, such as a database, is on its way.
func (l *layerRun) await(ctx context.Context, goals []rollout.Goal) error {
	if len(goals) == 0 {
		return context.Cause(ctx)
	}
	all := l.own(goals)
	for _, other := range l.d.layers {
		for _, aside := range other.onItsWay {
			if !slices.ContainsFunc(all, func(goal rollout.Goal) bool { return goal.Key == aside.Key }) {
				all = append(all, aside)
			}
		}
	}
	return l.d.blameHooks(l.d.driver().Await(ctx, all))
}

// asides returns goals that only look, by which any wait can tell what the layer has on
// its way. A stepped workload is so only while a goal moves it, and what the run leaves
// as it is may have been broken all along.
func (l *layerRun) asides() []rollout.Goal {
	var goals []rollout.Goal
	for _, c := range l.Awaited {
		r := l.rollouts[c.Key()]
		if c.Policy.Wait != readiness.WithItsLayer || c.Policy.Instant(c.Key()) || r == nil && !c.Differs() || r != nil && r.Stepped() {
			continue
		}
		goal := l.d.driver().Ready(c)
		look := goal.Check
		goal.Aside, goal.Check = true, func(ctx context.Context, clock readiness.Clock) (readiness.Verdict, error) {
			if !l.busy.Load() {
				return readiness.Verdict{State: readiness.Ready}, nil
			}
			return look(ctx, clock)
		}
		goals = append(goals, goal)
	}
	return goals
}

// awaitLate waits for the goals after the post hooks.
func (l *layerRun) awaitLate(ctx context.Context, goals []rollout.Goal) error {
	l.d.report.Heading("Waiting for what needed the hooks")
	defer l.recount(context.WithoutCancel(ctx))
	return l.d.driver().Await(ctx, l.own(goals))
}

// own makes goals the layer's: it notes when their pods change, and gives a pod that has no
// room that of the workloads which the chart has dropped.
func (l *layerRun) own(goals []rollout.Goal) []rollout.Goal {
	var all []rollout.Goal
	for _, goal := range goals {
		all = append(all, goal.Stirring(&l.stirred).IfNoRoom(func(ctx context.Context) error { return l.d.makeRoom(ctx, goal.Key) }))
	}
	return all
}
