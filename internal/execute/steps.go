package execute

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/progressive-helm/progressive-helm/internal/cluster"
	"github.com/progressive-helm/progressive-helm/internal/hooks"
	"github.com/progressive-helm/progressive-helm/internal/manifest"
	"github.com/progressive-helm/progressive-helm/internal/plan"
	"github.com/progressive-helm/progressive-helm/internal/readiness"
	"github.com/progressive-helm/progressive-helm/internal/report"
	"github.com/progressive-helm/progressive-helm/internal/rollout"
)

// lastStep names the step that ends every list.
var lastStep = plan.Everything.String()

// step does the work of one step, and puts it in the report.
func (l *layer) step(ctx context.Context, name string, work func(context.Context) (report.Result, error)) error {
	start := time.Now()
	if l.execution.layered() {
		l.report.Heading("Step %s of layer %s", name, l.Name)
	} else {
		l.report.Heading("Step %s", name)
	}
	l.notes = nil
	result, err := work(ctx)
	if err != nil {
		result = failedResult(ctx)
	}
	l.steps = append(l.steps, report.Step{Step: name, Result: result, Note: strings.Join(l.notes, "; "), Span: report.Since(start)})
	return err
}

// note says, now and in the step's report, what the step leaves out.
func (l *layer) note(notes ...string) {
	for _, note := range notes {
		if !slices.Contains(l.notes, note) {
			l.notes = append(l.notes, note)
			l.report.Info("%s", note)
		}
	}
}

// take makes every move of a stage, and waits for all of them. It then runs the tests, and last
// sits out the soaks and asks the gates.
func (l *layer) take(ctx context.Context, stage plan.Stage) (report.Result, error) {
	var goals []rollout.Goal
	var previews, watched []*rollout.Rollout
	soaks := map[manifest.Key]time.Duration{}
	for _, move := range stage.Moves {
		var err error
		switch r := l.rollouts[move.Workload.Key()]; {
		case move.Step.Kind == plan.Preview:
			err = l.writeWithRetries(ctx, r.Change, func(ctx context.Context) error { return r.StartPreview(ctx, l.previewLifetime(r)) })
			goals = append(goals, l.routingEarly(r, r.PreviewReady()))
			previews = append(previews, r)
		case move.Step.Kind == plan.Soak && !r.Written() && !r.Previewing():
			l.note(r.Key().String() + ": it has no new pod to watch")
		case move.Step.Kind == plan.Soak:
			soaks[r.Key()] = move.Step.For
			watched = append(watched, r)
		default:
			err = l.writeWithRetries(ctx, r.Change, r.Begin)
			goals = append(goals, l.routingEarly(r, r.Reach(move.Step)))
			watched = append(watched, r)
		}
		if err != nil {
			return report.Fail, err
		}
	}
	var untestable bool
	var err error
	if len(goals) > 0 {
		untestable, err = l.awaitAndTest(ctx, stage.Name, goals)
	}
	if err != nil || watched == nil && (untestable || !slices.ContainsFunc(previews, (*rollout.Rollout).Previewing)) {
		return report.Skip, err
	}
	return report.Pass, l.soakAndAsk(ctx, stage.Name, watched, soaks)
}

// previewLifetime is generous: it only bounds a pod that a dead run has left behind.
func (l *layer) previewLifetime(r *rollout.Rollout) time.Duration {
	lifetime := time.Hour + l.store.Timeout*time.Duration(1+len(l.Tests)*(2+l.store.TestRetries))
	for _, step := range r.Steps {
		lifetime += step.For
	}
	return lifetime
}

// lift lifts every hold, and waits for the whole layer.
func (l *layer) lift(ctx context.Context) (err error) {
	for _, r := range l.workloads((*rollout.Rollout).Stepped) {
		if err := l.writeWithRetries(ctx, r.Change, r.Lift); err != nil {
			return err
		}
	}
	goals := l.goalsAt(readiness.WithItsLayer, l.Awaited)
	for i, goal := range goals {
		if r := l.rollouts[goal.Key]; r == nil || !r.Stepped() {
			goals[i].Quiet = true // AwaitUnstepped has announced the resource
		}
	}
	if l.store.Parallel {
		_, err = l.awaitAndTest(ctx, lastStep, goals)
	} else {
		err = l.await(ctx, goals)
	}
	if err != nil {
		return err
	}
	return l.soakAndAsk(ctx, lastStep, l.workloads(anyWorkload), nil)
}

func (l *layer) testRenamed(ctx context.Context) (report.Result, error) {
	untestable, err := l.awaitAndTest(ctx, report.RenamedStep, nil)
	switch {
	case untestable || err != nil:
		return report.Skip, err
	case len(l.targets.tested) == 0:
		l.note("no test can be run yet")
		return report.Skip, nil
	}
	return report.Pass, nil
}

// awaitAndTest waits for the goals, and then runs the early tests against the new pods. If a pod
// under test goes, it waits again and picks another, a few times.
func (l *layer) awaitAndTest(ctx context.Context, step string, goals []rollout.Goal) (untestable bool, err error) {
	const repicks = 3
	defer l.targets.closeRoutes(ctx)
	for range 1 + repicks {
		if err = l.await(ctx, goals); err == nil && plan.AnyEarly(l.Tests) {
			untestable, err = l.testEarly(ctx, step)
		}
		if !errors.Is(err, hooks.ErrTargetGone) {
			break
		}
	}
	return untestable, err
}

// testEarly steers the tests that are due at new pods. Untestable is set if the cluster would not
// run them, and the step had no other purpose.
func (l *layer) testEarly(ctx context.Context, step string) (untestable bool, _ error) {
	picks, err := l.targets.pick(ctx, l.workloads((*rollout.Rollout).Steered))
	if err != nil || len(picks) == 0 {
		return false, err
	}
	ready, previewOnly := map[manifest.Key]bool{}, true
	for _, p := range picks {
		ready[p.rollout.Key()] = true
		previewOnly = previewOnly && p.rollout.Previewing()
	}
	tests, waiting := plan.Due(l.Tests, ready, previewOnly)
	l.note(waiting...)
	if len(tests) == 0 {
		return false, nil
	}
	aims, err := l.targets.aim(ctx, picks)
	if err == nil {
		err = l.runTests(ctx, hooks.Round{Step: step, Tests: tests, Aims: aims})
	}
	if err == nil {
		l.targets.passed(picks)
	} else if apierrors.IsForbidden(err) || errors.Is(err, hooks.ErrCannotSteer) {
		// Such an error says nothing about the release, and unsteered tests would meet old pods.
		l.note("its tests could not be run")
		l.report.Warn("step %s is not fully tested: %v", step, err)
		return previewOnly || step == report.RenamedStep, nil
	}
	return false, err
}

func (l *layer) runTests(ctx context.Context, round hooks.Round) error {
	l.execution.testing.Lock()
	defer l.execution.testing.Unlock()
	prepared := l.execution.prepared
	round.Layer = prepared.Plan.NameOf(l.Layer)
	err := l.targets.runner.Test(ctx, round)
	switch {
	case err == nil || cluster.CauseOf(ctx, err).Code != report.TestFailed:
	case len(manifest.HooksFor(prepared.Revision.Hooks, manifest.PostUpgrade)) > 0:
		report.Advise(err, "the post-upgrade hooks have not run yet; if the test needs them, name it with --final-test")
	case l.PrecedesChanges:
		report.Advise(err, "the layers after %s have not been deployed yet; if the test needs them, name it with --final-test", l.Name)
	}
	return err
}
