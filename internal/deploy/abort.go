package deploy

import (
	"context"

	"github.com/progressive-helm/progressive-helm/internal/manifest"
	"github.com/progressive-helm/progressive-helm/internal/release"
	"github.com/progressive-helm/progressive-helm/internal/report"
	"github.com/progressive-helm/progressive-helm/internal/rollout"
)

// AbortOptions is everything that `abort` can be told.
type AbortOptions struct {
	Target

	// Revision, unless it is 0, is the only one that may be rolled back.
	Revision int
	// SpareKept leaves the workloads annotated "on-failure: keep" as a failed deploy does.
	SpareKept bool
	// UnlessPaused leaves a paused rollout as it is.
	UnlessPaused bool
}

// Abort rolls back a rollout that is paused or held, or that a dead run left behind.
func Abort(ctx context.Context, o AbortOptions, recorder *report.Recorder) (report.Outcome, *report.Cause) {
	ctx, r, err := connect(ctx, o.Target, recorder)
	if err != nil {
		return report.Refused, causeOf(ctx, err)
	}
	defer r.close(ctx)

	history, err := r.lockedHistory(ctx)
	switch latest := history.Latest; {
	case err != nil:
		return report.Refused, causeOf(ctx, err)
	case latest == nil:
		missing := r.errNoRelease()
		recorder.Warn("%s; %s", missing.Message, missing.Remedy)
		return report.NothingToDo, nil
	case !latest.Unfinished():
		// A run that died at its very end, or was undone by Helm, leaves only litter.
		r.resumeCommit(ctx, latest, nil)
		r.cleanUp(ctx, history.Before(latest), latest)
		r.warnOfStrayHolds(ctx, latest)
		if o.Revision == latest.Number && latest.Deployed() {
			recorder.Warn("revision %d is deployed, so it is too late to abort it; `%s` undoes it", latest.Number, r.command("rollback"))
		}
		return report.NothingToDo, nil
	case o.Revision != 0 && o.Revision != latest.Number:
		return report.Refused, report.Errorf(report.InvalidInput, "the unfinished revision is %d, not %d", latest.Number, o.Revision).
			Try("check that it is the one to roll back, and name it with --revision")
	}
	if o.UnlessPaused {
		p, err := r.pauseOf(ctx, history.Latest)
		if err != nil {
			return report.Refused, causeOf(ctx, err)
		} else if p != nil {
			r.tellOf(p)
			return report.NothingToDo, nil
		}
	}
	if o.SpareKept {
		return r.abortAndReport(ctx, history, sparing, report.Aborted)
	}
	return r.abortAndReport(ctx, history, wholly, report.Aborted)
}

// abortAndReport is abort as a command's whole work, with its outcome if all goes well.
func (r *run) abortAndReport(ctx context.Context, history release.History, how reach, success report.Outcome) (report.Outcome, *report.Cause) {
	undo, outcome := r.abort(ctx, history, how)
	if outcome == report.Refused {
		return outcome, undo.Cause
	}
	r.report.Update(func(r *report.Report) { r.Rollback, r.Changed = undo, true })
	if undo.Cause != nil {
		return outcome, report.Errorf(undo.Cause.Code, "revision %d could not be rolled back", undo.From)
	}
	return success, nil
}

// abort undoes the history's latest revision, which is unfinished.
func (r *run) abort(ctx context.Context, history release.History, how reach) (*report.Undo, report.Outcome) {
	u, err := r.unfinished(ctx, history, how)
	if err == nil {
		err = r.takeUp(ctx, history.Latest, u.journal, false)
	}
	if err != nil {
		return &report.Undo{From: history.Latest.Number, Left: []string{}, Cause: causeOf(ctx, err)}, unbegun(ctx, err)
	}
	r.guard(ctx, history.Latest)
	defer func() { r.unguard() }()
	return u.undo(ctx, "it was aborted")
}

// unfinished reads what is needed to undo the history's latest revision, and changes nothing.
func (r *run) unfinished(ctx context.Context, history release.History, how reach) (*undoing, error) {
	failed := history.Latest
	var j *journal
	var err error
	if failed.Ours() {
		j, err = r.loadJournal(ctx, failed)
	}
	switch {
	case err != nil:
	case j == nil:
		j, err = r.guessJournal(ctx, history)
	case j.Pause != nil:
		err = r.catchUp(ctx, j)
	}
	if err == nil && failed.Ours() {
		failed, err = r.release.WithManifest(failed, j.Manifest)
	}
	if err != nil {
		return nil, err
	}
	u := r.undoingOf(history, failed, j, how)
	u.dead = true
	return u, u.checkKept(ctx)
}

// warnOfStrayHolds names the workloads that are held although no revision is pending.
func (r *run) warnOfStrayHolds(ctx context.Context, latest *release.Revision) {
	for _, own := range manifest.Workloads(latest.Resources) {
		live, _ := r.cluster.Get(ctx, own.Key())
		if live == nil {
			continue
		}
		if w, err := manifest.As[manifest.Workload](live); err == nil && rollout.HasHold(w, own) {
			r.report.Warn("%s is held, but no record tells of that, as after a pending revision was deleted; "+
				"a deploy ends a Deployment's hold, and any other updateStrategy must be put back by hand", own.Key())
		}
	}
}
