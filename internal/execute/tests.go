package execute

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/progressive-helm/progressive-helm/internal/cluster"
	"github.com/progressive-helm/progressive-helm/internal/hooks"
	"github.com/progressive-helm/progressive-helm/internal/manifest"
	"github.com/progressive-helm/progressive-helm/internal/plan"
	"github.com/progressive-helm/progressive-helm/internal/report"
	"github.com/progressive-helm/progressive-helm/internal/rollout"
)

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
	if l.pulls == nil && len(goals) > 0 && plan.AnyEarly(l.Tests) {
		l.pulls = l.targets.runner.PullAhead(ctx, l.Tests, l.execution.prepared.Plan.Images())
		defer l.targets.runner.EndPulls(ctx, l.pulls)
	}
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
	picks, err := l.targets.pick(ctx, l.movers((*rollout.Rollout).Steered))
	if err != nil || len(picks) == 0 {
		return false, err
	}
	previewOnly := !slices.ContainsFunc(picks, func(p pick) bool { return !p.rollout.Previewing() })
	due, waiting := plan.Due(l.Tests, workloadsOf(picks), previewOnly)
	l.note(waiting...)
	if len(due) == 0 {
		return false, nil
	}
	picks, unrouted, err := l.targets.open(ctx, picks)
	if err != nil {
		return false, err
	}
	// The tests that need no pod without a route still run. Unsteered, the others would meet old pods.
	var tests []plan.Test
	if len(picks) > 0 {
		tests, _ = plan.Due(l.Tests, workloadsOf(picks), previewOnly)
	}
	if len(tests) > 0 {
		err = l.runTests(ctx, hooks.Round{Step: step, Tests: tests, Aims: aimsAt(picks), Configs: l.copies, Pulls: l.pulls})
	}
	if errors.Is(err, hooks.ErrCannotStart) || err == nil && len(tests) < len(due) {
		return previewOnly || step == report.RenamedStep, l.goUntested(step, cmp.Or(err, unrouted))
	}
	if err == nil {
		l.targets.passed(picks)
	}
	return false, err
}

// testLayer runs the tests that no step has run. The layer's pods are all new, so they need no steering.
func (l *layer) testLayer(ctx context.Context) error {
	l.report.Heading("Tests of layer %s", l.Name)
	err := l.runTests(ctx, hooks.Round{Step: lastStep, Tests: l.LayerTests(l.at.Runs), Since: l.endpointsChanged})
	if !errors.Is(err, hooks.ErrCannotStart) {
		return err
	}
	if len(l.steps) == 0 {
		l.steps = append(l.steps, report.Step{Step: lastStep, Result: report.Pass})
	}
	err = l.goUntested(lastStep, err)
	last := &l.steps[len(l.steps)-1]
	last.Untested, last.Note = true, strings.Join(l.notes, "; ")
	return err
}

// goUntested lets a step go on without the tests that the cluster will not start, unless tests are required.
func (l *layer) goUntested(step string, why error) error {
	l.untested = true
	l.note("the tests of this step could not be run")
	warning := fmt.Sprintf("step %s is not fully tested: %v", step, why)
	if l.execution.prepared.Options.Tests.Require {
		return plan.ErrUntested(warning)
	}
	l.report.Warn("%s", warning)
	return nil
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
		report.Advise(err, "the post-upgrade hooks have not run yet; if the test needs them, name the test with --final-test")
	case l.PrecedesChanges:
		report.Advise(err, "the layers after %s have not been deployed yet; if the test needs them, name the test with --final-test", l.Name)
	}
	return err
}
