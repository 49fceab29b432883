package deploy

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/progressive-helm/progressive-helm/internal/cluster"
	"github.com/progressive-helm/progressive-helm/internal/manifest"
	"github.com/progressive-helm/progressive-helm/internal/plan"
	"github.com/progressive-helm/progressive-helm/internal/release"
	"github.com/progressive-helm/progressive-helm/internal/report"
)

// Options is everything that `deploy` can be told.
type Options struct {
	Target
	Wishes

	// Steps is nil unless the flag gives them.
	Steps []plan.Step
	Tests plan.TestSettings

	Source release.Source
	Values release.Values
	Render release.RenderOptions

	CreateNamespace bool
	SkipCRDs        bool
	TakeOwnership   bool
	HideNotes       bool
	Description     string

	Deadline    time.Duration
	Parallel    bool
	TestRetries int
	// Keep leaves a failed release where it failed.
	Keep bool
}

// deployment is one run of `deploy`.
type deployment struct {
	*run

	options  Options
	history  release.History
	revision *release.Revision
	crds     []manifest.Resource
	plan     *plan.Plan
	layers   []*layerRun
	journal  *journal
	// cleared is the rollback of an earlier run, if there had to be one.
	cleared *report.Undo
	// dropped holds the previous revision's resources that have been deleted.
	dropped map[manifest.Key]bool
	// hooksRun holds the hooks that have begun, whose effects no rollback undoes.
	hooksRun []manifest.Hook
}

// Deploy installs or upgrades a release, and rolls it back if that fails. It
// returns the outcome, and its cause unless all went well.
//
// If ctx is cancelled, it writes the rollback and returns without waiting.
func Deploy(ctx context.Context, options Options, recorder *report.Recorder) (report.Outcome, *report.Cause) {
	start := time.Now()
	chart, err := options.Env.Load(ctx, options.Source, options.Values, recorder)
	if err != nil {
		return report.Refused, causeOf(ctx, err)
	}
	recorder.Update(func(r *report.Report) { r.Chart = chart.String() })
	if chart.Deprecated() {
		recorder.Warn("the chart is deprecated")
	}
	ctx, r, err := connect(ctx, options.Target, recorder)
	if err != nil {
		return report.Refused, causeOf(ctx, err)
	}
	defer r.close(ctx)
	d := &deployment{run: r, options: options, dropped: map[manifest.Key]bool{}}

	forward, cancel := ctx, context.CancelFunc(func() {})
	if options.Deadline > 0 {
		forward, cancel = context.WithDeadlineCause(ctx, start.Add(options.Deadline),
			report.Errorf(report.Deadline, "the run did not end within its deadline of %s", options.Deadline).Try("raise --deadline"))
	}
	defer cancel()

	if err := d.lockAndRead(forward); err != nil {
		return report.Refused, causeOf(forward, err)
	}
	if outcome, cause := d.clearTheWay(ctx); cause != nil {
		return outcome, cause
	}
	if err = d.prepare(forward, chart); err == nil {
		err = d.begin(forward)
	}
	if err != nil {
		recorder.Update(func(r *report.Report) { r.Rollback = d.cleared })
		return report.Refused, causeOf(forward, err)
	}
	d.next("") // what clearTheWay advised is being done
	if err := d.rollOut(forward); err != nil {
		cause := causeOf(forward, err)
		return d.fail(ctx, cause), cause
	}
	if err := d.commit(ctx); err != nil {
		d.next("deploy again: the new pods passed, but Helm's record does not say so")
		return report.Failed, causeOf(ctx, err)
	}
	return report.Deployed, nil
}

// lockAndRead takes the lock and reads the history.
func (d *deployment) lockAndRead(ctx context.Context) error {
	err := d.takeLock(ctx)
	switch {
	case apierrors.IsNotFound(err) && d.options.CreateNamespace:
		return nil // begin makes the namespace, once the chart is known to be sound
	case apierrors.IsNotFound(err):
		return report.Errorf(report.InvalidInput, "namespace %s does not exist", d.release.Namespace).
			Try("create it, or pass --create-namespace")
	case err == nil:
		d.history, err = d.readHistory()
	}
	return err
}

// clearTheWay rolls back an unfinished run. The previous release need not come
// back healthy: this run may be its fix.
func (d *deployment) clearTheWay(ctx context.Context) (report.Outcome, *report.Cause) {
	latest := d.history.Latest
	if latest == nil || !latest.Unfinished() {
		return "", nil
	}
	undo, outcome := d.abort(ctx, d.history)
	history, err := d.readHistory()
	if err != nil || history.Latest != nil && history.Latest.Unfinished() {
		if outcome == report.Refused {
			return outcome, undo.Cause
		}
		d.report.Update(func(r *report.Report) { r.Rollback = undo })
		if undo.Cause == nil {
			return report.Refused, causeOf(ctx, err)
		}
		return outcome, report.Errorf(undo.Cause.Code, "revision %d was left unfinished, and must be rolled back first", latest.Number)
	}
	d.history, d.cleared = history, undo
	d.report.Warn("revision %d was left unfinished, and was rolled back first", latest.Number)
	if undo.Cause != nil {
		d.report.Warn("that rollback fell short: %s", undo.Cause.Message)
	}
	return "", nil
}

func (d *deployment) installing() bool { return d.history.Base == nil }

// commit ends a run that has passed. It is not cut short by a cancellation:
// finishing is quicker than undoing.
func (d *deployment) commit(ctx context.Context) error {
	ctx, cancel := outlast(ctx)
	defer cancel()
	description := "Upgrade complete"
	if d.installing() {
		description = "Install complete"
	}
	if err := d.release.Succeed(d.revision, cmp.Or(d.options.Description, description)); err != nil {
		return err
	}
	// Only now is it certain that no rollback will want these.
	if err := d.drop(ctx, at(plan.AfterSuccess)); err != nil {
		d.report.Warn("%v", err)
	}
	if !d.options.HideNotes {
		d.report.Update(func(r *report.Report) { r.Notes = d.revision.Notes })
	}
	d.cleanUp(ctx, d.history, d.revision)
	return nil
}

// fail deals with a release that has failed, and returns the outcome.
func (d *deployment) fail(ctx context.Context, cause *report.Cause) report.Outcome {
	switch {
	case errors.Is(context.Cause(ctx), cluster.ErrLockLost):
		d.next("see what the other run did; if the rollout is still unfinished, run `%s`", d.abortCommand())
		return report.Failed
	case d.options.Keep:
		if err := d.release.Save(d.revision); err != nil {
			d.report.Warn("the results of hooks and tests were not recorded: %v", err)
		}
		d.next("look around, then run `%s`, or deploy a fix; do not use `kubectl rollout undo`, which leaves the hold in place", d.abortCommand())
		return report.Held
	}
	undo, outcome := d.undo(ctx, d.history, d.revision, d.journal, cause.Message)
	for _, hook := range d.hooksRun {
		if hook.Runs() {
			undo.Left = append(undo.Left, fmt.Sprintf("whatever hook %s did: a rollback does not undo it", hook.Key()))
		} else if !hook.DeletedOn(manifest.OnSuccess) {
			undo.Left = append(undo.Left, fmt.Sprintf("hook %s, as the failed revision made it", hook.Key()))
		}
	}
	d.report.Update(func(r *report.Report) { r.Rollback = undo })
	return outcome
}
