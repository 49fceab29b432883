package execute

import (
	"context"
	"time"

	"github.com/progressive-helm/progressive-helm/internal/lists"
	"github.com/progressive-helm/progressive-helm/internal/report"
	"github.com/progressive-helm/progressive-helm/internal/rollout"
)

// TestAtPause runs the early tests and sends the requests once more, at the new pods of the layers
// that stand at the pause. It is in place of Run, and writes none of the release's objects.
func (e *Execution) TestAtPause(ctx context.Context) error {
	e.report.Update(func(r *report.Report) { r.Tests, r.Gates, r.Requests = []report.Test{}, nil, nil }) // only this run's count
	return lists.Each(lists.Filter(e.layers, (*layer).paused), func(l *layer) error {
		start := time.Now()
		l.steps = nil
		err := l.step(ctx, report.PauseStep, l.retest)
		entry := report.Layer{Name: l.Name, Result: l.steps[0].Result, Workloads: l.shares(context.WithoutCancel(ctx)), Steps: l.steps, Span: report.Since(start)}
		e.report.Update(func(r *report.Report) { r.Layers = append(r.Layers, entry) })
		return err
	})
}

func (l *layer) retest(ctx context.Context) (report.Result, error) {
	held := l.workloads((*rollout.Rollout).HeldAtPause)
	if held == nil {
		l.note("no workload is held with new pods")
		return report.Skip, nil
	}
	clear(l.targets.tested)
	if _, err := l.awaitAndTest(ctx, report.PauseStep, lists.Map(held, (*rollout.Rollout).HealthyAtPause)); err != nil {
		return report.Fail, err
	}
	return report.Pass, l.compareAndCheck(ctx, report.PauseStep, held)
}
