package execute

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/progressive-helm/progressive-helm/internal/cluster"
	"github.com/progressive-helm/progressive-helm/internal/lists"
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
	heading := "Step " + name
	if words := report.StepInWords(name); words != name {
		heading = "Step to " + words
	}
	if l.execution.layered() {
		heading += " of layer " + l.Name
	}
	l.report.Heading("%s", heading)
	l.notes, l.untested = nil, false
	result, err := work(ctx)
	if err != nil {
		result = failedResult(ctx)
	}
	l.steps = append(l.steps, report.Step{Step: name, Result: result, Note: strings.Join(l.notes, "; "), Untested: l.untested, Span: report.Since(start)})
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

// take makes every move of a stage, and waits for all of them. It then runs the tests, sends the
// requests, gives the new pods their share of any routes, and last sits out the soaks and asks the gates.
func (l *layer) take(ctx context.Context, stage plan.Stage) (report.Result, error) {
	if err := l.survey(ctx, stage.Name); err != nil {
		return report.Fail, err
	}
	if stage.Nth > 1 && slices.ContainsFunc(stage.Moves, func(m plan.Move) bool { return m.Step.Counts() }) {
		if err := l.endTrial(ctx, stage.Moves...); err != nil {
			return report.Fail, err
		}
	}
	if err := l.prepareRoutes(ctx, stage.Moves); err != nil {
		return report.Fail, err
	}
	var goals []rollout.Goal
	var previews, counted, watched []*rollout.Rollout
	soaks := map[manifest.Key]time.Duration{}
	for _, move := range stage.Moves {
		var err error
		switch r := l.mover(move); {
		case move.Step.Kind == plan.Preview && r.PreviewIsIdle():
			l.note(r.Key().String() + ": no preview, because it has no test, and cannot be compared")
		case move.Step.Kind == plan.Preview:
			err = l.writeWithRetries(ctx, r.Change, func(ctx context.Context) error { return r.StartPreview(ctx, l.previewLifetime(r), l.copies) })
			goals = append(goals, l.routingEarly(r, r.PreviewReady()))
			previews = append(previews, r)
		case move.Step.Kind == plan.Soak && !r.Written() && !r.Previewing():
			l.note(r.Key().String() + " has no new pod to watch")
		case move.Step.Kind == plan.Soak:
			soaks[r.Key()] = move.Step.For
			watched = append(watched, r)
		default:
			err = l.writeWithRetries(ctx, r.Change, r.Begin)
			goals = append(goals, l.routingEarly(r, r.Reach(move.Step)))
			counted, watched = append(counted, r), append(watched, r)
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
	l.noteTried(previews)
	if why := l.lostPreview(previews); err == nil && why != "" && !l.untested {
		err = l.goUntested(stage.Name, errors.New(why))
	}
	previews = lists.Filter(previews, (*rollout.Rollout).Previewing)
	if err == nil {
		err = l.compareAndCheck(ctx, stage.Name, slices.Concat(previews, counted))
	}
	if err == nil {
		err = l.giveShares(ctx, stage.Moves)
	}
	asked := slices.ContainsFunc(previews, func(r *rollout.Rollout) bool { return r.Requests() != nil || r.Preview.ForConfig })
	if err != nil || watched == nil && (previews == nil || untestable && !asked) {
		return report.Skip, err
	}
	for _, r := range slices.Concat(previews, counted) {
		r.PassedStep(!l.untested)
	}
	return report.Pass, l.soakAndAsk(ctx, stage.Name, watched, soaks)
}

// lostPreview says why the stage that is being taken has gone without a test, for lack of a preview pod.
func (l *layer) lostPreview(previews []*rollout.Rollout) string {
	if l.at.Stages == 1 && l.UntestedPreview != "" {
		return l.UntestedPreview
	}
	for _, r := range previews {
		if !r.Previewing() && l.TestsOnlyPreviewOf(r.Workload) {
			return r.Key().String() + " has had no preview pod, and no other step tests it"
		}
	}
	return ""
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
	if err := l.endTrial(ctx); err != nil {
		return err
	}
	if err := l.endSplits(ctx); err != nil {
		return err
	}
	defer l.endSurges(ctx)
	for _, r := range l.workloads((*rollout.Rollout).Stepped) {
		if r.Surge() {
			l.note(fmt.Sprintf("%s may surge by %s", r.Key(), report.Count(r.SurgePods, "pod")))
		}
		if err := l.writeWithRetries(ctx, r.Change, r.Lift); err != nil {
			return err
		}
	}
	l.letOldPodsStop(ctx)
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

// endSurges is for a wait that has failed, as the failure may be kept.
func (l *layer) endSurges(ctx context.Context) {
	if cluster.StopOf(ctx) != nil {
		return
	}
	ctx, cancel := cluster.WindDown(ctx)
	defer cancel()
	for _, r := range l.workloads(anyWorkload) {
		_ = r.AbandonSurge(ctx) // any rollback ends a surge too
	}
}
