// Package undo rolls back one revision that has failed, or that its run has left unfinished. It
// needs only Helm's records and the journal, and each part can be done twice, so that any
// process can finish what another began.
package undo

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/progressive-helm/progressive-helm/internal/cluster"
	"github.com/progressive-helm/progressive-helm/internal/edits"
	"github.com/progressive-helm/progressive-helm/internal/lists"
	"github.com/progressive-helm/progressive-helm/internal/manifest"
	"github.com/progressive-helm/progressive-helm/internal/order"
	"github.com/progressive-helm/progressive-helm/internal/outcome"
	"github.com/progressive-helm/progressive-helm/internal/readiness"
	"github.com/progressive-helm/progressive-helm/internal/release"
	"github.com/progressive-helm/progressive-helm/internal/remove"
	"github.com/progressive-helm/progressive-helm/internal/report"
	"github.com/progressive-helm/progressive-helm/internal/rollout"
	"github.com/progressive-helm/progressive-helm/internal/state"
	"github.com/progressive-helm/progressive-helm/internal/store"
	"github.com/progressive-helm/progressive-helm/internal/traffic"
)

// Scope says whether a rollback takes back the workloads annotated "on-failure: keep".
type Scope int

// The scopes.
const (
	Everything  Scope = iota // the user has asked for this rollback
	SparingKept              // those workloads stay new
)

// Request is a revision that is to be undone.
type Request struct {
	// Failed has the chart's own manifest, with no holds.
	Failed *release.Revision
	// History has the base that comes back. If it has none, a first install is to be removed.
	History release.History
	Journal *state.Journal
	Scope   Scope
	// Inherited is set if another process made the revision. Otherwise Edits may be set.
	Inherited bool
	Edits     *edits.Tracker
}

// rollback is one call of Run.
type rollback struct {
	*store.Store
	Request
	// restored is the revision that will record the rollback. It is nil if a first install is being removed.
	restored *release.Revision
	// layers are those of the failed revision.
	layers   order.Order
	router   *traffic.Router
	result   report.Undo
	progress outcome.Progress
	// spared marks the objects that stay as they are.
	spared map[manifest.Key]bool
	// postponed lists the objects that one of the release's webhooks has kept from being written,
	// and stopping the Jobs and temporary objects that have been deleted, and must go before the rollback ends.
	postponed, stopping []manifest.Key
	// lateRoutes has the writes of the routes that would send users to the failed pods, for as long as those are there.
	lateRoutes []func(context.Context) error
	// shortfall is why the base is not wholly back, where trying again would not help. The failed
	// revision is ended all the same, to let a fix in.
	shortfall *report.Cause
	// jobs are those whose work stays. Their logs are read before the rollback deletes them.
	jobs []*job

	writtenBack, hooksSettled, keptEdits, madeWay bool
}

// Run rolls a revision back. Why goes into Helm's record. If ctx is cancelled, Run still writes
// the objects back, but waits for nothing. The caller removes the leftovers.
func Run(ctx context.Context, s *store.Store, request Request, why string) (*report.Undo, outcome.Progress) {
	u := &rollback{Store: s, Request: request, router: traffic.NewRouter(s.Rollouts()), spared: manifest.Set(request.Journal.Untouched), progress: outcome.Undoing}
	u.result = report.Undo{From: u.Failed.Number, Left: []string{}}
	u.layers = state.RecallLayers(u.Failed, s.Report)
	if base := u.History.Base; base == nil {
		s.Report.Heading("Removing what the install has created")
	} else {
		u.result.To = base.Number
		u.restored = release.Rollback(base, u.Failed)
		state.Recall(u.restored, s.Report)
		s.Report.Heading("Rolling back to revision %d", base.Number)
	}
	u.jobs = u.jobsOfFailed()
	err := u.spareKept(context.WithoutCancel(ctx))
	if err == nil {
		err = u.restoreCluster(ctx)
	}
	u.leaveWork()
	if err == nil {
		err = u.record(why)
	}
	u.result.Cause = u.causeOf(ctx, err)
	slices.Sort(u.result.Left)
	u.result.Left = slices.Compact(u.result.Left)
	return &u.result, u.progress
}

func (u *rollback) leave(objects ...string) { u.result.Left = append(u.result.Left, objects...) }

func (u *rollback) causeOf(ctx context.Context, err error) *report.Cause {
	if err == nil {
		return u.shortfall
	}
	if cluster.StopOf(ctx) != nil || u.progress != outcome.Undoing {
		return cluster.CauseOf(ctx, err)
	}
	if u.keptEdits {
		u.Report.Warn("whatever finishes the rollback writes over the edits that this run has kept")
	}
	switch {
	case ctx.Err() == nil:
		return cluster.CauseOf(ctx, err)
	case u.restored == nil:
		return report.Errorf(report.Cancelled, "the run was cancelled before the install had been removed")
	case u.writtenBack:
		return report.Errorf(report.Cancelled, "a cancelled run must end within seconds, so the previous objects were written back, but their pods were not waited for")
	}
	return report.Errorf(report.Cancelled, "a cancelled run must end within seconds, so there was no time to write all of the previous objects back")
}

func (u *rollback) restoreCluster(ctx context.Context) error {
	writes, cancel := cluster.WindDown(ctx)
	defer cancel()
	// A bad preview pod may be consuming real queues, so it goes first.
	temporary, errTemporary := remove.Temporary(writes, u.Store, u.Failed)
	if u.Inherited || len(u.Journal.Created) > 0 || u.restored != nil && len(u.HooksFor(u.restored, manifest.PostRollback)) > 0 {
		u.stopping = temporary // the pod may need those objects to finish its work, and must not meet those hooks, or the revision that follows
	}
	if err := u.withdrawUsers(ctx, writes); err != nil {
		return err
	}
	lookAtJobs(ctx, u.Cluster, u.jobs)
	if u.restored != nil && len(manifest.HooksFor(u.restored.Hooks, manifest.PreRollback)) > 0 {
		u.settleHooks(ctx) // one hook often serves both the upgrade and the rollback
	}
	u.runHooks(ctx, manifest.PreRollback)
	errRivals := u.removeCreated(writes, inTheWay(u.Failed, u.restored))
	errConfigs := u.restoreConfigs(writes)
	errLayers := u.restoreLayers(ctx, writes)
	if err := errors.Join(errLayers, errConfigs, errRivals, errTemporary); err != nil {
		return err
	}
	u.writtenBack = len(u.postponed) == 0
	errWait := u.awaitWorkloads(ctx, readiness.WithItsLayer)
	if err := cmp.Or(errWait, u.endSplits(ctx, writes)); err != nil {
		return err
	}
	if err := u.restorePostponed(ctx); err != nil {
		return err
	}
	u.settleHooks(ctx)
	remove.AwaitGone(ctx, u.Store, u.stopping)
	lookAtJobs(ctx, u.Cluster, u.jobs) // some may have run on meanwhile
	// Only now: until the bad pods have gone, they may need the objects that came with them.
	if err := u.removeCreated(ctx, func(manifest.Key) bool { return true }); err != nil {
		return err
	}
	if u.restored == nil && slices.ContainsFunc(u.Failed.Hooks, manifest.Hook.OnDelete) {
		u.leave("whatever the chart's delete hooks would remove: they were not run, as they may destroy data")
	}
	u.runHooks(ctx, manifest.PostRollback)
	err := u.awaitWorkloads(ctx, readiness.AfterHooks)
	return cmp.Or(err, context.Cause(ctx))
}

// awaitWorkloads waits for the workloads that get ready at a moment. If they do not, that is a shortfall.
func (u *rollback) awaitWorkloads(ctx context.Context, moment readiness.Moment) error {
	workloads := lists.Filter(u.toAwait(ctx), func(s rollout.Snapshot) bool { return s.AfterHooks == (moment == readiness.AfterHooks) })
	err := u.Rollouts().Await(ctx, lists.Map(workloads, func(s rollout.Snapshot) rollout.Goal {
		return u.Rollouts().Replacing(u.Rollouts().Restored(s, u.Failed.Number), u.Journal.Misconfigured, s.Driven).OrYielding(u.makeWay)
	}))
	cause, judged := errors.AsType[*report.Cause](err)
	if !judged || ctx.Err() != nil {
		return err
	}
	u.shortfall = cmp.Or(u.shortfall, cause)
	return lists.Each(workloads, func(s rollout.Snapshot) error { return u.Rollouts().ClearHold(ctx, s) })
}

// makeWay is for a workload that comes back, and may need the room, the port or the lock of one that took its place.
func (u *rollback) makeWay(ctx context.Context, _ rollout.Obstacle) (bool, error) {
	if u.madeWay || !slices.ContainsFunc(u.Journal.Created, manifest.Key.IsWorkload) {
		return false, nil
	}
	u.madeWay = true
	return true, u.removeCreated(ctx, manifest.Key.IsWorkload)
}

// settleHooks sees to the hooks that a dead run has left, once.
func (u *rollback) settleHooks(ctx context.Context) {
	if !u.Inherited || u.hooksSettled || ctx.Err() != nil {
		return
	}
	u.hooksSettled = true
	if err := u.Hooks(u.Failed).Settle(ctx, u.Helm.Began(ctx, u.Failed)); err != nil && ctx.Err() == nil {
		u.Report.Warn("hooks of revision %d may be left: %v", u.Failed.Number, err)
	}
}

// runHooks runs the hooks of the revision that comes back, as Helm does. A hook that fails does
// not stop the rollback, which would leave bad pods in service.
func (u *rollback) runHooks(ctx context.Context, event manifest.Event) {
	if u.restored == nil || ctx.Err() != nil {
		return
	}
	if _, err := u.Edits.RunHooks(ctx, u.Store, u.restored, event); err != nil && ctx.Err() == nil {
		u.Report.Warn("the rollback went on although the %v", err)
	}
}

// record ends the failed revision, and only then stores the next. In any other order, a kill
// could leave a hold that no record tells of.
func (u *rollback) record(why string) error {
	if err := u.ConfirmLatest(u.Failed); err != nil {
		return err
	}
	latest := 0
	if u.restored == nil {
		if err := u.Helm.Forget(u.Failed); err != nil {
			return err
		}
	} else {
		verb := "Upgrade"
		if u.Failed.Status() == "pending-"+string(release.ToRollBack) {
			verb = "Rollback"
		}
		if err := u.Helm.Fail(u.Failed, describeFailure(verb, u.Release, u.Report.Secrets.Redact(why))); err != nil {
			return err
		}
		u.progress = outcome.MarkedFailed
		if err := u.Helm.Restored(u.restored, u.shortfall == nil, u.HistoryMax); err != nil {
			return err
		}
		latest = u.restored.Number
	}
	u.progress = outcome.Undone
	u.Report.Update(func(r *report.Report) { r.Revision = latest })
	return nil
}
