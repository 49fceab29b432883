package deploy

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/progressive-helm/progressive-helm/internal/cluster"
	"github.com/progressive-helm/progressive-helm/internal/execute"
	"github.com/progressive-helm/progressive-helm/internal/manifest"
	"github.com/progressive-helm/progressive-helm/internal/outcome"
	"github.com/progressive-helm/progressive-helm/internal/preflight"
	"github.com/progressive-helm/progressive-helm/internal/release"
	"github.com/progressive-helm/progressive-helm/internal/remove"
	"github.com/progressive-helm/progressive-helm/internal/report"
	"github.com/progressive-helm/progressive-helm/internal/store"
	"github.com/progressive-helm/progressive-helm/internal/undo"
)

// conclude returns a run's outcome, and puts its advice in the report. Once a revision has ended, it
// removes that revision's temporary objects and journal, and supersedes the revisions of the history.
func (c *command) conclude(ctx context.Context, facts outcome.Facts, revision *release.Revision, history release.History) report.Outcome {
	facts.Address, facts.Stop = c.Address, cluster.StopOf(ctx)
	conclusion := outcome.Conclude(facts)
	if conclusion.Next != "" {
		c.Report.Next("%s", conclusion.Next)
	}
	switch conclusion.Cleanup {
	case outcome.QuickLeftovers:
		c.EndWatch()
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 3*time.Second)
		defer cancel()
		remove.Leftovers(ctx, c.Store, revision, release.History{})
	case outcome.Leftovers:
		remove.Leftovers(ctx, c.Store, revision, release.History{})
	case outcome.AndOldRevisions:
		remove.Leftovers(ctx, c.Store, revision, history)
	}
	return conclusion.Outcome
}

// refuse ends a run that has changed no object of its own. A refusal tells of any rollback that came first.
func (c *command) refuse(ctx context.Context, err error) (report.Outcome, *report.Cause) {
	facts := outcome.Facts{Progress: outcome.NotBegun, Cause: cluster.CauseOf(ctx, err)}
	switch {
	case errors.Is(err, store.ErrRevisionInDoubt):
		facts.Progress = outcome.RevisionInDoubt
	case errors.Is(err, store.ErrPauseInDoubt):
		facts.Progress = outcome.PauseInDoubt
	default:
		c.Report.Update(func(r *report.Report) { r.Rollback = c.undoneFirst })
	}
	return c.conclude(ctx, facts, nil, release.History{}), facts.Cause
}

// fail rolls back the run's own failed revision, or keeps it.
func (c *command) fail(ctx context.Context, p preflight.Prepared, execution *execute.Execution, cause *report.Cause) report.Outcome {
	kept := outcome.Facts{Progress: outcome.FailureKept, Cause: cause}
	if cluster.StopOf(ctx) != nil {
		return c.conclude(ctx, kept, p.Revision, p.History)
	}
	c.spareUnbegunLayers(ctx, p, execution.NotBegun())
	if !p.History.AfterFailure() {
		p.Journal.Untouched = append(p.Journal.Untouched, execution.HeldBack()...) // they keep even what people had edited in them
	}
	// The cluster has the last word on what was done: a write may have landed although it failed.
	reading := context.WithoutCancel(ctx)
	failure := execution.Failure(reading)
	failed := undo.Request{Failed: p.Revision, History: p.History, Journal: p.Journal, Scope: undo.SparingKept, Edits: failure.Edits}
	kept.Held = failure.Held
	kept.Stuck = failed.Stuck(reading, c.Store)
	if failure.Edited != "" {
		c.Report.Warn("nothing was rolled back, as that would write over the edit of %s", failure.Edited)
	}
	if kept.Stuck || failure.Edited != "" || outcome.Keeps(c.KeepOnFailure, failure.Workloads) {
		if err := undo.WithdrawUsers(ctx, c.Store, p.Journal); err != nil {
			c.Report.Warn("the new pods keep their share of the requests: %v", err)
		}
		if err := c.Save(p.Revision); err != nil && cluster.StopOf(ctx) == nil {
			c.Report.Warn("the results of hooks and tests were not recorded: %v", err)
		}
		return c.conclude(ctx, kept, p.Revision, p.History)
	}
	rollback, result := c.undo(ctx, failed, cmp.Or(cause.Gist, cause.Message))
	rollback.Left = append(rollback.Left, failure.Irreversible...)
	c.Report.Update(func(r *report.Report) { r.Rollback = rollback })
	return result
}

// spareUnbegunLayers tells whoever rolls a failed promotion back not to write the layers that it never began.
func (c *command) spareUnbegunLayers(ctx context.Context, p preflight.Prepared, resources []manifest.Key) {
	if p.Pause == nil || p.Pause.AfterFailure || resources == nil {
		return
	}
	p.Journal.LeaveUntouched(resources)
	ctx, cancel := cluster.WindDown(ctx)
	defer cancel()
	if err := c.ReplaceJournal(ctx, p.Revision, p.Journal); err != nil {
		c.Report.Warn("a later `abort` would also restore the layers that were not begun: %v", err)
	}
}

// undo rolls a revision back, and cleans up. The report of a rollback that fell short has a cause.
func (c *command) undo(ctx context.Context, revision undo.Request, why string) (*report.Undo, report.Outcome) {
	start := time.Now()
	rollback, progress := undo.Run(ctx, c.Store, revision, why)
	result := c.conclude(ctx, outcome.Facts{Progress: progress, Cause: rollback.Cause, To: rollback.To, Kept: rollback.Kept}, revision.Failed, revision.History)
	rollback.Span = report.Since(start)
	return rollback, result
}
