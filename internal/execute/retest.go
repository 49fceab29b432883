package execute

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/progressive-helm/progressive-helm/internal/lists"
	"github.com/progressive-helm/progressive-helm/internal/plan"
	"github.com/progressive-helm/progressive-helm/internal/report"
	"github.com/progressive-helm/progressive-helm/internal/rollout"
)

// TestAtPause runs the early tests and sends the requests once more, at the new pods of the layers
// that stand at the pause. It is in place of Run, and writes none of the release's objects.
func (e *Execution) TestAtPause(ctx context.Context) error {
	e.onlyTests = true
	e.report.Update(func(r *report.Report) { r.Tests, r.Gates, r.Requests = []report.Test{}, nil, nil }) // those are the paused run's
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
	previews, err := l.previewAgain(ctx)
	if err != nil {
		return report.Fail, err
	} else if held == nil && previews == nil {
		l.note("it has no new pod to test")
		return report.Skip, nil
	}
	clear(l.targets.tested)
	goals := slices.Concat(lists.Map(held, (*rollout.Rollout).HealthyAtPause), lists.Map(previews, (*rollout.Rollout).PreviewReady))
	if _, err := l.awaitAndTest(ctx, report.PauseStep, goals); err != nil {
		return report.Fail, err
	}
	return report.Pass, l.compareAndCheck(ctx, report.PauseStep, slices.Concat(held, lists.Filter(previews, (*rollout.Rollout).Previewing)))
}

// previewAgain starts a preview pod for each workload that has had no other new pod, as the pause has deleted that one.
func (l *layer) previewAgain(ctx context.Context) (previews []*rollout.Rollout, _ error) {
	for _, c := range l.unwritten() {
		if why, err := l.copyConfig(ctx, c.Config); err != nil {
			return nil, err
		} else if why != "" {
			l.note(fmt.Sprintf("no preview, because %s cannot be tried: %s", c.Key(), why))
			return nil, nil
		}
	}
	for _, move := range lists.FlatMap(l.Stages[:l.at.Stages], func(s plan.Stage) []plan.Move { return s.Moves }) {
		if r := l.mover(move); move.Step.Kind == plan.Preview && !r.Written() && !r.PreviewIsIdle() {
			if err := r.StartPreview(ctx, l.previewLifetime(r), l.copies); err != nil {
				return nil, err
			}
			previews = append(previews, r)
		}
	}
	return previews, nil
}
