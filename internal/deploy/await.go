package deploy

import (
	"context"

	"github.com/progressive-helm/progressive-helm/internal/manifest"
	"github.com/progressive-helm/progressive-helm/internal/plan"
	"github.com/progressive-helm/progressive-helm/internal/readiness"
	"github.com/progressive-helm/progressive-helm/internal/rollout"
)

func everyChange(plan.Change) bool { return true }

// goals returns the goal of being ready for each change that is waited for at the
// moment, and passes the test.
func (l *layerRun) goals(moment readiness.Moment, test func(plan.Change) bool) []rollout.Goal {
	var goals []rollout.Goal
	for _, c := range l.Changes {
		switch r := l.rollouts[c.Key()]; {
		case c.Policy.Wait != moment || c.Policy.Instant(c.Key()) || !test(c):
		case r != nil:
			goals = append(goals, r.Complete())
		default:
			goals = append(goals, l.d.driver().Ready(c))
		}
	}
	return goals
}

// await waits for the goals before the post hooks. Their pods may crash while
// anything else of the layer, such as a database, is on its way.
func (l *layerRun) await(ctx context.Context, goals []rollout.Goal) error {
	awaited := map[manifest.Key]bool{}
	for _, goal := range goals {
		awaited[goal.Key] = true
	}
	// A stepped workload is on its way only while a goal moves it, and what the run
	// leaves as it is may have been broken all along.
	aside := l.goals(readiness.WithItsLayer, func(c plan.Change) bool {
		r := l.rollouts[c.Key()]
		return !awaited[c.Key()] && (r == nil && c.Differs() || r != nil && !r.Stepped())
	})
	for i := range aside {
		aside[i].Aside = true
	}
	return l.d.blameHooks(l.d.driver().Await(ctx, append(l.withRoom(goals), aside...)))
}

// awaitLate waits for the goals after the post hooks.
func (l *layerRun) awaitLate(ctx context.Context, goals []rollout.Goal) error {
	l.d.report.Heading("Waiting for what needed the hooks")
	defer l.recount(context.WithoutCancel(ctx))
	return l.d.driver().Await(ctx, l.withRoom(goals))
}

// withRoom gives a pod that has no room that of the workloads which the chart has
// dropped.
func (l *layerRun) withRoom(goals []rollout.Goal) []rollout.Goal {
	var all []rollout.Goal
	for _, goal := range goals {
		all = append(all, goal.IfNoRoom(func(ctx context.Context) error { return l.d.makeRoom(ctx, goal.Key) }))
	}
	return all
}
