package deploy

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/progressive-helm/progressive-helm/internal/cluster"
	"github.com/progressive-helm/progressive-helm/internal/manifest"
	"github.com/progressive-helm/progressive-helm/internal/order"
	"github.com/progressive-helm/progressive-helm/internal/release"
	"github.com/progressive-helm/progressive-helm/internal/report"
	"github.com/progressive-helm/progressive-helm/internal/rollout"
)

// undoing is the rollback of one revision. It works from Helm's records and the
// journal alone, and each part can be done twice, so that any process can finish
// what another began.
type undoing struct {
	*run

	history release.History
	failed  *release.Revision
	// restored is the revision that will record the rollback. It is nil when a
	// first install is being removed.
	restored *release.Revision
	journal  *journal
	reach    reach
	// dead is set if another process made the revision, written once the objects have been
	// written back, and ended once the revision is stored as failed.
	dead, written, ended bool
	// order is that of the failed revision, and spared what stays as it is.
	order  order.Order
	spared map[manifest.Key]bool
	// postponed holds the objects that one of the release's webhooks kept from being written,
	// and stopping the Jobs that have been deleted.
	postponed, stopping []manifest.Key
	left                []string
	// shortfall is why the previous release is not wholly back, where trying again
	// would not help. The revision is ended all the same, to let a fix in.
	shortfall *report.Cause
}

func (r *run) undoingOf(history release.History, failed *release.Revision, j *journal, how reach) *undoing {
	return &undoing{run: r, history: history, failed: failed, journal: j, reach: how, spared: setOf(j.Untouched), left: []string{}}
}

// undo rolls the failed revision back. If that does not succeed, the account has a
// cause and the report says what to run next.
func (u *undoing) undo(ctx context.Context, why string) (*report.Undo, report.Outcome) {
	start, history, failed := time.Now(), u.history, u.failed
	u.order = u.orderOf(failed)
	account := &report.Undo{From: failed.Number}
	if history.Base == nil {
		u.report.Heading("Removing the failed install")
	} else {
		u.restored, account.To = release.Rollback(history.Base, failed), history.Base.Number
		u.recall(u.restored)
		u.report.Heading("Rolling back to revision %d", account.To)
	}

	var err error
	if account.Kept, err = u.spare(context.WithoutCancel(ctx)); err == nil {
		err = u.restoreCluster(ctx)
	}
	if err == nil {
		err = u.record(why)
	}
	outcome := report.RolledBack
	switch {
	case err != nil && stopped(ctx):
		account.Cause, outcome = causeOf(ctx, err), u.standDown(ctx, failed)
	case err != nil && u.ended:
		u.cleanUp(ctx, release.History{}, failed)
		account.Cause, outcome = causeOf(ctx, err), report.Failed
		u.next("the objects of revision %d are back, and only the record of that is missing; mend the cause before the next deploy", account.To)
	case err != nil:
		account.Cause, outcome = causeOf(ctx, err), report.Failed
		if slices.ContainsFunc(u.left, func(what string) bool { return strings.HasPrefix(what, keptEdit) }) {
			u.report.Warn("whatever finishes the rollback writes over the edits that this run has kept")
		}
		if ctx.Err() != nil {
			account.Cause, outcome = u.cutShort(), report.Interrupted
		}
		if u.next("run `%s` to finish the rollback", u.abortCommand()); len(account.Kept) > 0 {
			u.next("deploy a fix, which first finishes the rollback; `%s` would also take %s back", u.abortCommand(), report.Some(account.Kept))
		}
	case u.shortfall != nil:
		u.cleanUp(ctx, release.History{}, failed)
		account.Cause, outcome = u.shortfall, report.Failed
		u.next("mend what keeps revision %d from working, or deploy a fix", account.To)
	case len(account.Kept) > 0:
		u.cleanUp(ctx, history, failed)
		outcome = report.Failed
		u.next("deploy a fix; or, to take %s back too, run `%s %d`", report.Some(account.Kept), u.command("rollback"), account.To)
	default:
		u.cleanUp(ctx, history, failed)
	}
	slices.Sort(u.left)
	account.Left, account.Span = slices.Compact(u.left), report.Since(start)
	return account, outcome
}

// cutShort says how far a rollback had got when its run was cancelled.
func (u *undoing) cutShort() *report.Cause {
	switch {
	case u.restored == nil:
		return report.Errorf(report.Cancelled, "the run was cancelled before the install had been removed")
	case u.written:
		return report.Errorf(report.Cancelled, "the previous objects were written back, but there was no time to wait for them")
	}
	return report.Errorf(report.Cancelled, "there was no time to write all of the previous objects back")
}

// restoreCluster makes its writes even if ctx is cancelled, but then waits for
// nothing.
func (u *undoing) restoreCluster(ctx context.Context) error {
	writes, cancel := cluster.WindDown(ctx)
	defer cancel()
	// First of all, since a bad preview pod is at work on real queues.
	_, swept := u.sweep(writes, u.failed)
	if u.restored != nil && len(manifest.HooksFor(u.restored.Hooks, manifest.PreRollback)) > 0 {
		u.settleHooks(ctx) // one hook often serves both events
	}
	u.rollbackHooks(ctx, manifest.PreRollback)
	removed := u.removeCreated(writes, u.inTheWay())
	if err := errors.Join(u.restoreLayers(ctx, writes), removed, swept); err != nil {
		return err
	}

	u.written = len(u.postponed) == 0
	if err := u.awaitWorkloads(ctx, false); err != nil {
		return err
	}
	if err := u.restorePostponed(ctx); err != nil {
		return err
	}
	u.settleHooks(ctx)
	u.awaitGone(ctx, u.stopping)
	// Only now: until the bad pods have gone, they may need what came with them.
	if err := u.removeCreated(ctx, func(manifest.Key) bool { return true }); err != nil {
		return err
	}
	if u.restored == nil && slices.ContainsFunc(u.failed.Hooks, manifest.Hook.OnDelete) {
		u.left = append(u.left, "whatever the chart's delete hooks would remove: they were not run, as they may destroy data")
	}
	u.rollbackHooks(ctx, manifest.PostRollback)
	return cmp.Or(u.awaitWorkloads(ctx, true), context.Cause(ctx))
}

// awaitWorkloads waits for those that get ready only after the post hooks, or for
// the others.
func (u *undoing) awaitWorkloads(ctx context.Context, afterHooks bool) error {
	workloads := slices.DeleteFunc(slices.Clone(u.journal.Workloads), func(f rollout.Snapshot) bool { return f.AfterHooks != afterHooks })
	var goals []rollout.Goal
	for _, found := range workloads {
		goals = append(goals, u.driver().Restored(found).IfNoRoom(u.makeRoom))
	}
	err := u.driver().Await(ctx, goals)
	cause, judged := errors.AsType[*report.Cause](err)
	if !judged || ctx.Err() != nil {
		return err
	}
	u.shortfall = cmp.Or(u.shortfall, cause)
	for _, found := range workloads {
		if err := u.driver().GiveUp(ctx, found); err != nil {
			return err
		}
	}
	return nil
}

// makeRoom is for a workload that comes back, and needs the room of one that took its place.
func (u *undoing) makeRoom(ctx context.Context) error {
	return u.removeCreated(ctx, manifest.Key.IsWorkload)
}

// settleHooks sees to the hooks that a dead run has left, once.
func (u *undoing) settleHooks(ctx context.Context) {
	if !u.dead || ctx.Err() != nil {
		return
	}
	u.dead = false
	if err := u.hooksOf(u.failed).Settle(ctx, u.release.Began(ctx, u.failed)); err != nil && ctx.Err() == nil {
		u.report.Warn("hooks of revision %d may be left: %v", u.failed.Number, err)
	}
}

// rollbackHooks runs the hooks of the revision that comes back, as Helm does. One
// that fails does not stop the rollback, which would leave bad pods in service.
func (u *undoing) rollbackHooks(ctx context.Context, event manifest.Event) {
	if u.restored == nil || ctx.Err() != nil {
		return
	}
	if _, err := u.runHooks(ctx, u.restored, event); err != nil && ctx.Err() == nil {
		u.report.Warn("the rollback went on although its %v", err)
	}
}

// record ends the failed revision, and only then stores the next. In any other
// order, a kill could leave a hold that no record tells of.
func (u *undoing) record(why string) error {
	if err := u.mayEnd(u.failed); err != nil {
		return err
	}
	if u.restored == nil {
		if err := u.release.Forget(u.failed); err != nil {
			return err
		}
		u.report.Update(func(r *report.Report) { r.Revision = 0 })
		return nil
	}
	what := "Upgrade"
	if u.failed.Status() == "pending-"+string(release.ToRollBack) {
		what = "Rollback"
	}
	description := u.report.Secrets.Redact(fmt.Sprintf("%s %q failed: %s", what, u.release.Name, why))
	if err := u.release.Fail(u.failed, description); err != nil {
		return err
	}
	u.ended = true
	if err := u.release.Restored(u.restored, u.shortfall == nil, u.HistoryMax); err != nil {
		return err
	}
	u.report.Update(func(r *report.Report) { r.Revision = u.restored.Number })
	return nil
}
