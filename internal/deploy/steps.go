package deploy

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/progressive-helm/progressive-helm/internal/hooks"
	"github.com/progressive-helm/progressive-helm/internal/manifest"
	"github.com/progressive-helm/progressive-helm/internal/plan"
	"github.com/progressive-helm/progressive-helm/internal/report"
	"github.com/progressive-helm/progressive-helm/internal/rollout"
)

// repicks is how often a step's tests start again because their pod went away.
const repicks = 3

// errSkipped is how a step says that it did nothing.
var errSkipped = errors.New("skipped")

// step runs one step and puts it in the report. The work may note what it left out.
func (l *layerRun) step(ctx context.Context, name string, work func() error) error {
	start := time.Now()
	if l.d.layered() {
		l.d.report.Heading("Step %s of layer %s", name, l.Name)
	} else {
		l.d.report.Heading("Step %s", name)
	}
	l.notes = nil
	err := work()
	entry := report.Step{Step: name, Result: resultOf(ctx, err), Note: strings.Join(l.notes, "; "), Span: report.Since(start)}
	if errors.Is(err, errSkipped) {
		entry.Result, err = report.Skip, nil
	}
	l.steps = append(l.steps, entry)
	return err
}

// note says, now and in the step's report, what the step leaves out.
func (l *layerRun) note(notes ...string) {
	for _, note := range notes {
		if !slices.Contains(l.notes, note) {
			l.notes = append(l.notes, note)
			l.d.report.Info("%s", note)
		}
	}
}

// take makes every move of a stage and waits for all of them. It runs the tests, and then
// sits out the holds and judges the gates.
func (l *layerRun) take(ctx context.Context, stage plan.Stage) error {
	if l.note(stage.Skips...); stage.Pauses() != nil {
		return errPaused
	}
	var goals []rollout.Goal
	var previews []*rollout.Rollout
	var watched []watching
	for _, move := range stage.Moves {
		r := l.rollouts[move.Workload.Key()]
		var err error
		switch move.Step.Kind {
		case plan.Preview:
			err = l.patiently(ctx, r.Change, func(ctx context.Context) error { return r.StartPreview(ctx, l.previewLifetime(r)) })
			goals, previews = append(goals, l.targets.routeEarly(r, r.PreviewReady())), append(previews, r)
		case plan.Soak:
			if !r.Written() && !r.Previewing() {
				l.note(r.Key().String() + ": it has no new pod to watch")
				continue
			}
			watched = append(watched, watching{r, move.Step.For})
		default:
			err = l.patiently(ctx, r.Change, r.Begin)
			goals, watched = append(goals, l.targets.routeEarly(r, r.Reach(move.Step))), append(watched, watching{r, 0})
		}
		if err != nil {
			return writeError(ctx, r.Resource, err)
		}
	}
	if len(goals) > 0 {
		if err := l.awaitAndTest(ctx, stage.Name, goals); err != nil && (!errors.Is(err, errSkipped) || watched == nil) {
			return err
		}
	}
	if watched == nil && !slices.ContainsFunc(previews, (*rollout.Rollout).Previewing) {
		return errSkipped
	}
	return l.watch(ctx, stage.Name, watched)
}

// testRenamed is the step of the workloads that take the place of others.
func (l *layerRun) testRenamed(ctx context.Context) error {
	err := l.awaitAndTest(ctx, report.RenamedStep, nil)
	if err == nil && len(l.targets.tested) == 0 {
		l.note("no test can be run yet")
		return errSkipped
	}
	return err
}

// previewLifetime is generous: it only bounds a pod that a dead run left behind.
func (l *layerRun) previewLifetime(r *rollout.Rollout) time.Duration {
	lifetime := time.Hour + l.d.Timeout*time.Duration(1+len(l.Tests)*(2+l.d.options.TestRetries))
	for _, step := range r.Steps {
		lifetime += step.For
	}
	return lifetime
}

// awaitAndTest waits for the goals, and then runs the early tests against the
// new pods. If a pod under test goes, it waits again and picks another.
func (l *layerRun) awaitAndTest(ctx context.Context, step string, goals []rollout.Goal) (err error) {
	defer l.targets.closeRoutes(ctx)
	for range 1 + repicks {
		if err = l.await(ctx, goals); err == nil {
			err = l.test(ctx, step)
		}
		if !errors.Is(err, hooks.ErrTargetGone) {
			break
		}
	}
	return err
}

func (l *layerRun) test(ctx context.Context, step string) error {
	if !plan.AnyEarly(l.Tests) {
		return nil
	}
	picks, err := l.targets.pick(ctx, l.steered)
	if err != nil || len(picks) == 0 {
		return err
	}
	ready, previewOnly := map[manifest.Key]bool{}, true
	for _, p := range picks {
		ready[p.rollout.Key()] = true
		previewOnly = previewOnly && p.rollout.Previewing()
	}
	tests, waiting := plan.Due(l.Tests, ready, previewOnly)
	l.note(waiting...)
	if len(tests) == 0 {
		return nil
	}
	aims, err := l.targets.aim(ctx, picks)
	if err == nil {
		err = l.runTests(ctx, hooks.Round{Step: step, Tests: tests, Aims: aims})
	}
	switch {
	case err == nil:
		l.targets.passed(picks)
	case apierrors.IsForbidden(err), errors.Is(err, hooks.ErrCannotSteer):
		// That says nothing about the release, and unsteered they would meet old pods.
		l.note("its tests could not be run")
		l.d.report.Warn("step %s is not fully tested: %v", step, err)
		if previewOnly || step == report.RenamedStep {
			return errSkipped
		}
		return nil
	}
	return err
}

// guard runs the tests of a layer that no step has tested, before a later layer is
// touched. Its pods are all new, so they need no steering.
func (l *layerRun) guard(ctx context.Context) error {
	tests := l.LayerTests()
	if len(tests) == 0 || len(l.targets.tested) > 0 {
		return nil
	}
	l.d.report.Heading("Tests of layer %s", l.Name)
	return l.runTests(ctx, hooks.Round{Step: plan.Everything.String(), Tests: tests, Since: l.stirred})
}

func (l *layerRun) runTests(ctx context.Context, round hooks.Round) error {
	l.d.testing.Lock()
	defer l.d.testing.Unlock()
	round.Layer = l.d.plan.NameOf(l.Layer)
	err := l.d.tester().Test(ctx, round)
	if err != nil && causeOf(ctx, err).Code == report.TestFailed {
		if len(manifest.HooksFor(l.d.revision.Hooks, manifest.PostUpgrade)) > 0 {
			advise(err, "the post-upgrade hooks have not run yet; if the test needs them, name it with --final-test")
		} else if l.PrecedesChanges {
			advise(err, "the layers after %s have not been deployed yet; if the test needs them, name it with --final-test", l.Name)
		}
	}
	return err
}
