package execute

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/progressive-helm/progressive-helm/internal/lists"
	"github.com/progressive-helm/progressive-helm/internal/plan"
	"github.com/progressive-helm/progressive-helm/internal/readiness"
	"github.com/progressive-helm/progressive-helm/internal/report"
	"github.com/progressive-helm/progressive-helm/internal/rollout"
)

// TestAtPause judges the pods that a paused rollout has made. In the layers that stand at the pause, it runs the early
// tests and sends the requests once more. It is in place of Run, and writes none of the release's objects.
func (e *Execution) TestAtPause(ctx context.Context) error {
	e.onlyTests = true
	e.report.Update(func(r *report.Report) { r.Configs = nil }) // what the paused run has done with them is not this run's to tell
	return lists.Each(lists.Filter(e.layers, func(l *layer) bool { return l.result != report.Skip }), func(l *layer) error {
		if !l.paused() {
			return l.await(ctx, lists.Map(l.rolledOut(), (*rollout.Rollout).HealthyAtPause))
		}
		start := time.Now()
		l.steps = nil
		err := l.step(ctx, report.PauseStep, l.retest)
		entry := report.Layer{Name: l.Name, Result: l.steps[0].Result, Workloads: l.shares(context.WithoutCancel(ctx)), Steps: l.steps, Span: report.Since(start)}
		e.report.Update(func(r *report.Report) { r.Layers = append(r.Layers, entry) })
		return err
	})
}

// rolledOut returns the workloads that have been given their new template, and that the layer waits for.
func (l *layer) rolledOut() []*rollout.Rollout {
	return l.workloads(func(r *rollout.Rollout) bool { return r.Written() && r.Policy.Wait == readiness.WithItsLayer })
}

// retest gives no pass unless all that the paused run has tested could be tested again.
func (l *layer) retest(ctx context.Context) (report.Result, error) {
	previews, err := l.previewAgain(ctx)
	if err != nil {
		return report.Fail, err
	}
	subjects := slices.Concat(lists.Filter(l.rolledOut(), (*rollout.Rollout).Stepped), previews)
	clear(l.targets.tested)
	goals := slices.Concat(lists.Map(l.rolledOut(), (*rollout.Rollout).HealthyAtPause), lists.Map(previews, (*rollout.Rollout).PreviewReady))
	if _, err := l.awaitAndTest(ctx, report.PauseStep, goals); err != nil {
		return report.Fail, err
	}
	if lost, found := lists.Find(previews, func(r *rollout.Rollout) bool { return !r.Previewing() }); found {
		return report.Fail, cannotTest("%s has no preview pod, because %s", lost.Key(), lost.Preview.Skip)
	}
	if err := l.compareAndCheck(ctx, report.PauseStep, subjects); err != nil {
		return report.Fail, err
	}
	if l.untested {
		return report.Fail, cannotTest("%s", strings.Join(l.notes, "; "))
	}
	if len(subjects) == 0 {
		l.note("no step has made a new pod to test")
		return report.Skip, nil
	}
	return report.Pass, nil
}

func cannotTest(format string, args ...any) error {
	return report.Errorf(report.NoTests, "the paused rollout cannot be tested: %s", fmt.Sprintf(format, args...)).
		Try("make room for the extra pods, or lift the policy that keeps them out; this says nothing about the release")
}

// previewAgain starts a preview pod for each workload that has had no other new pod, as the pause has deleted that one.
func (l *layer) previewAgain(ctx context.Context) (previews []*rollout.Rollout, _ error) {
	for _, c := range l.unwritten() {
		if why, err := l.copyConfig(ctx, c.Config); err != nil {
			return nil, err
		} else if why != "" {
			return nil, cannotTest("%s cannot be tried, as %s", c.Key(), why)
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
