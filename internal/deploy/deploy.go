package deploy

import (
	"context"
	"errors"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/progressive-helm/progressive-helm/internal/gate"
	"github.com/progressive-helm/progressive-helm/internal/manifest"
	"github.com/progressive-helm/progressive-helm/internal/order"
	"github.com/progressive-helm/progressive-helm/internal/plan"
	"github.com/progressive-helm/progressive-helm/internal/release"
	"github.com/progressive-helm/progressive-helm/internal/report"
)

// deployment is the making of one revision, by `deploy` or `rollback`, or its rehearsal.
type deployment struct {
	*run

	options  Options
	history  release.History
	revision *release.Revision
	crds     []manifest.Resource
	// restoring is the revision that `rollback` returns to.
	restoring *release.Revision
	// takesOver is set if the latest revision is one that Helm has left pending.
	takesOver bool
	// resumed is the pause that `promote` goes on from.
	resumed *pause
	// rehearsal is set if nothing may be written.
	rehearsal *rehearsal
	plan      *plan.Plan
	layers    []*layerRun
	// settings is what the plan was asked for, and gates holds its gates by name, once they can be asked.
	settings plan.Settings
	gates    map[string]*gate.Gate
	// orderBy is the annotation that gives waves, by the flag or the settings.
	orderBy string
	// secrets holds the paths of the values that are secret, or were in the revision that it starts from.
	secrets []release.ValuePath
	// former is the order of the revision that it starts from.
	former  order.Order
	journal *journal
	// held is the manifest of the pending revision, or nil if that is the chart's own.
	held []manifest.Resource
	// cleared is the rollback of an earlier run, if there had to be one.
	cleared *report.Undo
	// dropped has the key of each of the previous revision's resources that has been deleted.
	dropped sync.Map
	// testing lets one layer at a time run tests, which share their helpers.
	testing sync.Mutex
	// hooksRun holds the hooks that have begun, whose effects no rollback undoes.
	hooksRun []manifest.Hook
}

// Deploy installs or upgrades a release, and rolls it back if that fails. It
// returns the outcome, and its cause unless all went well.
//
// If ctx is cancelled, it writes the rollback and returns without waiting.
func Deploy(ctx context.Context, options Options, recorder *report.Recorder) (report.Outcome, *report.Cause) {
	options.began = time.Now()
	loading, cancel := options.withDeadline(ctx)
	defer cancel()
	chart, err := options.load(loading, recorder)
	if err != nil {
		return report.Refused, causeOf(loading, err)
	}
	return options.locked(ctx, recorder, func(locked, forward context.Context, d *deployment) (report.Outcome, *report.Cause) {
		steps, err := d.resolveShared(forward, chart)
		if err != nil {
			return report.Refused, causeOf(forward, err)
		}
		if outcome, cause := d.deployShared(ctx, steps, chart); cause != nil {
			return outcome, cause
		}
		return d.deploy(locked, forward, chart)
	})
}

// task is work on a release. Its first context ends if the lock is lost, and the
// second, for all but undoing, also at the deadline.
type task func(ctx, forward context.Context, d *deployment) (report.Outcome, *report.Cause)

// connected does a task that takes the lock by itself.
func (o Options) connected(ctx context.Context, recorder *report.Recorder, do task) (report.Outcome, *report.Cause) {
	ctx, r, err := connect(ctx, o.Target, recorder)
	if err != nil {
		return report.Refused, causeOf(ctx, err)
	}
	defer r.close(ctx)
	forward, cancel := o.withDeadline(ctx)
	defer cancel()
	return do(ctx, forward, &deployment{run: r, options: o})
}

// locked does a task once it has the lock and the history.
func (o Options) locked(ctx context.Context, recorder *report.Recorder, do task) (report.Outcome, *report.Cause) {
	return o.connected(ctx, recorder, func(ctx, forward context.Context, d *deployment) (report.Outcome, *report.Cause) {
		if err := d.lockAndRead(forward); err != nil {
			return report.Refused, causeOf(forward, err)
		}
		return do(ctx, forward, d)
	})
}

func (d *deployment) deploy(ctx, forward context.Context, chart *release.Chart) (report.Outcome, *report.Cause) {
	if err := d.maySupersede(forward, chart); err != nil {
		return report.Refused, causeOf(forward, err)
	}
	if outcome, cause := d.clearTheWay(ctx, sparing); cause != nil {
		return outcome, cause
	}
	if err := d.render(forward, chart); err != nil {
		return d.refuse(forward, err)
	}
	return d.carryOut(ctx, forward)
}

// refuse ends a run that has not begun its revision, and tells of any rollback that
// cleared the way for it.
func (d *deployment) refuse(ctx context.Context, err error) (report.Outcome, *report.Cause) {
	d.report.Update(func(r *report.Report) { r.Rollback = d.cleared })
	return report.Refused, causeOf(ctx, err)
}

// carryOut takes the revision to its verdict.
func (d *deployment) carryOut(ctx, forward context.Context) (report.Outcome, *report.Cause) {
	if err := d.prepare(forward); err != nil {
		return d.refuse(forward, err)
	}
	if err := d.begin(forward); errors.Is(err, errStranded) {
		d.next("no object was changed, but the revision may be pending: run `%s`, or deploy again", d.abortCommand())
		return unbegun(forward, err), causeOf(forward, err)
	} else if err != nil {
		return d.refuse(forward, err)
	}
	d.next("") // what clearTheWay advised is being done
	return d.goOn(ctx, forward)
}

// goOn takes a pending revision from where it is to its verdict, or to a pause.
func (d *deployment) goOn(ctx, forward context.Context) (report.Outcome, *report.Cause) {
	d.guard(ctx, d.revision)
	d.watchEdits()
	err := d.rollOut(forward)
	if errors.Is(err, errPaused) {
		if err = d.leavePaused(forward); err == nil {
			return report.Paused, nil
		}
	}
	if err != nil {
		cause := causeOf(forward, err)
		return d.fail(ctx, cause), cause
	}
	if err := d.commit(ctx); stopped(ctx) && err != nil {
		return d.standDown(ctx, d.revision), causeOf(ctx, err)
	} else if err != nil {
		d.next("run it again: the new pods passed, but Helm's record does not say so")
		return report.Failed, causeOf(ctx, err)
	}
	if d.restoring != nil {
		return report.Restored, nil
	}
	return report.Deployed, nil
}

// lockAndRead takes the lock and reads the history.
func (d *deployment) lockAndRead(ctx context.Context) error {
	err := d.takeLock(ctx)
	if apierrors.IsNotFound(err) && d.options.CreateNamespace && d.options.rehearsed {
		err = d.moveIn(ctx)
	}
	switch {
	case apierrors.IsNotFound(err) && d.options.CreateNamespace:
		return nil // begin makes the namespace, once the chart is known to be sound
	case apierrors.IsNotFound(err):
		return report.Errorf(report.InvalidInput, "namespace %s does not exist", d.release.Namespace).
			Try("create it, or pass --create-namespace")
	case err == nil:
		d.history, err = d.historyAfterHelm(ctx, d.LockTimeout)
	}
	if err == nil {
		d.takeOver()
	}
	return err
}

// clearTheWay rolls back an unfinished run. The previous release need not come
// back healthy: this run may be its fix.
func (d *deployment) clearTheWay(ctx context.Context, how reach) (report.Outcome, *report.Cause) {
	latest := d.history.Latest
	if latest == nil || !latest.Unfinished() {
		return "", nil
	}
	undo, outcome := d.abort(ctx, d.history, how)
	if stopped(ctx) {
		return outcome, causeOf(ctx, context.Cause(ctx))
	}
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
	if d.ended != nil {
		d.report.Warn("revision %d was paused, and was rolled back first", latest.Number)
	} else {
		d.report.Warn("revision %d was left unfinished, and was rolled back first", latest.Number)
	}
	if len(undo.Kept) > 0 {
		d.report.Warn("that rollback left %s as it was, as its on-failure annotation asks", report.Some(undo.Kept))
	}
	if undo.Cause != nil {
		d.report.Warn("that rollback fell short: %s", undo.Cause.Message)
	}
	return "", nil
}

func (d *deployment) installing() bool { return d.history.Base == nil }

func (d *deployment) purpose() release.Purpose {
	switch {
	case d.restoring != nil:
		return release.ToRollBack
	case d.installing():
		return release.ToInstall
	}
	return release.ToUpgrade
}
