package deploy

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/progressive-helm/progressive-helm/internal/cluster"
	"github.com/progressive-helm/progressive-helm/internal/hooks"
	"github.com/progressive-helm/progressive-helm/internal/manifest"
	"github.com/progressive-helm/progressive-helm/internal/plan"
	"github.com/progressive-helm/progressive-helm/internal/release"
	"github.com/progressive-helm/progressive-helm/internal/report"
)

// Options is everything that `deploy` can be told.
type Options struct {
	Target
	plan.Settings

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
	// hooksRun holds the hooks that have begun, whose effects no rollback undoes.
	hooksRun []manifest.Hook
}

// Deploy installs or upgrades a release, and rolls it back if that fails. It
// returns the outcome, and its cause unless all went well.
//
// If ctx is cancelled, it writes the rollback and returns without waiting.
func Deploy(ctx context.Context, options Options, recorder *report.Recorder) (report.Outcome, *report.Cause) {
	start := time.Now()
	chart, err := options.Env.Load(options.Source, options.Values, recorder)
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
	d := &deployment{run: r, options: options}

	forward, cancel := ctx, context.CancelFunc(func() {})
	if options.Deadline > 0 {
		forward, cancel = context.WithDeadlineCause(ctx, start.Add(options.Deadline),
			report.Errorf(report.Deadline, "the run did not end within its deadline of %s", options.Deadline).Try("raise --deadline"))
	}
	defer cancel()

	if outcome, cause := d.clearTheWay(ctx); cause != nil {
		return outcome, cause
	}
	if err := d.prepare(forward, chart); err != nil {
		return report.Refused, causeOf(forward, err)
	}
	if err := d.begin(forward); err != nil {
		return report.Refused, causeOf(forward, err)
	}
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

// clearTheWay takes the lock, reads the history, and undoes an unfinished run.
func (d *deployment) clearTheWay(ctx context.Context) (report.Outcome, *report.Cause) {
	err := d.takeLock(ctx)
	switch {
	case apierrors.IsNotFound(err) && d.options.CreateNamespace:
		return "", nil // begin makes the namespace, once the chart is known to be sound
	case apierrors.IsNotFound(err):
		err = report.Errorf(report.InvalidInput, "namespace %s does not exist", d.release.Namespace).
			Try("create it, or pass --create-namespace")
	case err == nil:
		d.history, err = d.readHistory()
	}
	if err != nil {
		return report.Refused, causeOf(ctx, err)
	}
	latest := d.history.Latest
	if latest == nil || !latest.Unfinished() {
		return "", nil
	}
	undo, outcome := d.abort(ctx, d.history)
	if undo.Cause != nil {
		d.report.Update(func(r *report.Report) { r.Rollback = undo })
		return outcome, report.Errorf(undo.Cause.Code, "revision %d was left unfinished, and must be rolled back first", latest.Number)
	}
	d.report.Warn("revision %d was left unfinished, and was rolled back first", latest.Number)
	if d.history, err = d.readHistory(); err != nil {
		return report.Refused, causeOf(ctx, err)
	}
	return "", nil
}

func (d *deployment) installing() bool { return d.history.Base == nil }

// begin makes the first writes, and ends by storing the revision as pending.
func (d *deployment) begin(ctx context.Context) error {
	if err := d.layGround(ctx); err != nil {
		return err
	}
	if err := d.release.Begin(d.revision, d.installing(), d.HistoryMax); err != nil {
		return err
	}
	held, err := d.heldResources()
	if err == nil {
		err = d.saveJournal(ctx, d.revision, d.journal)
	}
	if err == nil && held != nil {
		err = d.release.Hold(d.revision, held)
	}
	if err != nil {
		return errors.Join(err, d.release.Forget(d.revision))
	}
	d.report.Update(func(r *report.Report) { r.Revision, r.Changed = d.revision.Number, d.plan.Changed })
	return nil
}

// heldResources returns what the cluster may hold while the rollout is under
// way, or nil if that is just the chart's own resources.
func (d *deployment) heldResources() ([]manifest.Resource, error) {
	resources := slices.Concat(d.revision.Resources, d.plan.Dropped)
	differs := len(d.plan.Dropped) > 0
	for _, layer := range d.layers {
		for _, r := range layer.stepped {
			held, err := r.Held()
			if err != nil {
				return nil, err
			}
			resources[slices.IndexFunc(resources, func(other manifest.Resource) bool { return other.Key() == r.Key() })] = held
			differs = true
		}
	}
	if !differs {
		return nil, nil
	}
	return resources, nil
}

// rollOut does everything that a failure undoes.
func (d *deployment) rollOut(ctx context.Context) error {
	pre, post := manifest.PreUpgrade, manifest.PostUpgrade
	if d.installing() {
		pre, post = manifest.PreInstall, manifest.PostInstall
	}
	if err := d.runOwnHooks(ctx, pre); err != nil {
		return err
	}
	for _, layer := range d.layers {
		if err := layer.deploy(ctx); err != nil {
			return err
		}
	}
	var settled time.Time
	if d.plan.Changed {
		settled = time.Now()
	}
	// A rollback can make a dropped object again, but not the data in it.
	if err := d.drop(ctx, func(key manifest.Key) bool { return !key.HoldsData() }); err != nil {
		return err
	}
	if err := d.runOwnHooks(ctx, post); err != nil {
		return err
	}
	return d.finalTests(ctx, settled)
}

func (d *deployment) runOwnHooks(ctx context.Context, event manifest.Event) error {
	begun, err := d.runHooks(ctx, d.revision, event)
	d.hooksRun = append(d.hooksRun, begun...)
	return err
}

func (d *deployment) tester() hooks.Runner {
	runner := d.hooksOf(d.revision)
	runner.Retries = d.options.TestRetries
	return runner
}

func (d *deployment) finalTests(ctx context.Context, settled time.Time) error {
	for _, t := range d.plan.Tests {
		if t.When == plan.Never {
			d.report.AddTest(report.Test{Name: t.GetName(), Source: t.Source, Step: report.FinalStep, Result: report.Skip, Reach: report.Unknown, Note: t.Why})
		}
	}
	tests := plan.AtTheEnd(d.plan.Tests)
	if len(tests) == 0 {
		return nil
	}
	d.report.Heading("Final tests")
	return d.tester().Test(ctx, hooks.Round{Step: report.FinalStep, Tests: tests, Since: settled})
}

// drop deletes those of the previous revision's resources that the chart no
// longer has, and that pass the test.
func (d *deployment) drop(ctx context.Context, test func(manifest.Key) bool) error {
	var keys []manifest.Key
	for _, resource := range slices.Backward(d.plan.Dropped) {
		if test(resource.Key()) {
			keys = append(keys, resource.Key())
		}
	}
	left, err := d.remove(ctx, keys)
	for _, what := range left {
		d.report.Warn("left in place, although the chart has dropped it: %s", what)
	}
	return err
}

// commit ends a run that has passed. It is not cut short by a cancellation:
// finishing is quicker than undoing.
func (d *deployment) commit(ctx context.Context) error {
	ctx, cancel := outlast(ctx)
	defer cancel()
	if err := d.drop(ctx, manifest.Key.HoldsData); err != nil {
		d.report.Warn("%v", err)
	}
	description := "Upgrade complete"
	if d.installing() {
		description = "Install complete"
	}
	if err := d.release.Succeed(d.revision, cmp.Or(d.options.Description, description)); err != nil {
		return err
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
		}
	}
	d.report.Update(func(r *report.Report) { r.Rollback = undo })
	return outcome
}
