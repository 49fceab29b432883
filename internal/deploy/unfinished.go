package deploy

import (
	"cmp"
	"context"
	"time"

	"github.com/progressive-helm/progressive-helm/internal/cluster"
	"github.com/progressive-helm/progressive-helm/internal/report"
	"github.com/progressive-helm/progressive-helm/internal/state"
	"github.com/progressive-helm/progressive-helm/internal/undo"
)

// undoUnfinished rolls back the latest revision, which another run has left unfinished.
func (c *command) undoUnfinished(ctx context.Context, scope undo.Scope) (*report.Undo, report.Outcome) {
	revision, err := undo.Unfinished(ctx, c.Store, c.found, scope)
	if err == nil && c.found.Reopened {
		err = c.Helm.SaveReopened(c.found.History)
	}
	if err == nil {
		err = c.Inherit(ctx, c.found.Latest, revision.Journal, false)
	}
	if err != nil {
		result, cause := c.refuse(ctx, err)
		return &report.Undo{From: c.found.Revision, Left: []string{}, Cause: cause}, result
	}
	c.EndOvertaken(ctx, c.found)
	c.WatchLatest(ctx, c.found.Latest)
	defer c.EndWatch()
	return c.undo(ctx, revision, c.whyUndone())
}

// whyUndone is for Helm's history. No record tells whether an unfinished revision's run has failed, was cancelled or was killed.
func (c *command) whyUndone() string {
	found, by := "left unfinished", "a later deploy"
	if c.found.Pause != nil {
		found = "paused"
	}
	switch c.options.Command {
	case state.Abort:
		by = "abort"
	case state.Rollback:
		by = "rollback"
	}
	return found + ", then undone by " + by
}

// undoOnly is undoUnfinished as a command's whole work.
func (c *command) undoOnly(ctx context.Context, scope undo.Scope, success report.Outcome) (report.Outcome, *report.Cause) {
	rollback, result := c.undoUnfinished(withoutDeadline(ctx), scope)
	if result == report.Refused {
		return result, rollback.Cause
	}
	c.Report.Update(func(r *report.Report) { r.Rollback, r.Changed = rollback, true })
	if rollback.Cause != nil {
		return result, report.Errorf(rollback.Cause.Code, "revision %d could not be rolled back", rollback.From)
	}
	return success, nil
}

// undoFirst clears any unfinished revision out of the command's way, and reads the release again.
// It returns a cause if the run ends here. The base need not come back healthy: this run may be its fix.
func (c *command) undoFirst(ctx context.Context, scope undo.Scope) (report.Outcome, *report.Cause) {
	if c.action != state.Undo {
		return "", nil
	}
	ctx = withoutDeadline(ctx)
	rollback, result := c.undoUnfinished(ctx, scope)
	if stop := cluster.StopOf(ctx); stop != nil || result == report.Refused {
		return result, cmp.Or(stop, rollback.Cause)
	}
	after, err := c.Read(ctx)
	if err != nil || after.Classify(time.Now()).Unfinished() {
		c.Report.Update(func(r *report.Report) { r.Rollback = rollback })
		if rollback.Cause != nil {
			return result, report.Errorf(rollback.Cause.Code, "revision %d was left unfinished, and must be rolled back first", rollback.From)
		}
		rival := report.Errorf(report.Locked, "someone else has made revision %d %s meanwhile", after.Revision, after.Status).Try("run this again")
		return report.Refused, cluster.CauseOf(ctx, cmp.Or[error](err, rival))
	}
	if c.found.Pause != nil {
		c.Report.Warn("revision %d was paused, and was rolled back first", rollback.From)
	} else {
		c.Report.Warn("revision %d was left unfinished, and was rolled back first", rollback.From)
	}
	if len(rollback.Kept) > 0 {
		c.Report.Warn("that rollback left %s as it was, as its on-failure annotation asks", report.Some(rollback.Kept))
	}
	if rollback.Cause != nil {
		c.Report.Warn("that rollback fell short: %s", rollback.Cause.Message)
	}
	c.found, c.undoneFirst = after, rollback
	return "", nil
}

// discardUnfinished ends the pause of a revision that is to be uninstalled, and takes the holds out
// of its manifest, since someone may roll back to that revision later.
func (c *command) discardUnfinished(ctx context.Context) error {
	if c.action != state.Discard {
		return nil
	}
	revision, err := undo.Unfinished(ctx, c.Store, c.found, undo.Everything)
	if err != nil {
		return err
	}
	c.found.Latest = revision.Failed
	return c.EndPause(ctx, revision.Failed, revision.Journal)
}

// warnOfStrayHolds names the workloads that are held although no revision is pending.
func (c *command) warnOfStrayHolds(ctx context.Context) {
	for _, key := range c.HeldWorkloads(ctx, c.found.Latest.Resources) {
		c.Report.Warn("%s is held, but no record tells of that, as after a pending revision was deleted; "+
			"a deploy ends a Deployment's hold, and any other updateStrategy must be put back by hand", key)
	}
}
