package deploy

import (
	"cmp"
	"context"
	"strings"
	"time"

	"github.com/progressive-helm/progressive-helm/internal/plan"
	"github.com/progressive-helm/progressive-helm/internal/report"
)

// PromoteOptions is everything that `promote` can be told. All else is as the deploy was told,
// and so are Timeout and Keep unless they are given.
type PromoteOptions struct {
	Target

	// Revision and Pause, unless they are 0, are the only ones that may be promoted.
	Revision, Pause int
	// Full passes every later pause too.
	Full     bool
	Deadline time.Duration
	Keep     *bool
}

// Promote goes on with a paused rollout, to its verdict or its next pause. It needs no chart.
func Promote(ctx context.Context, o PromoteOptions, recorder *report.Recorder) (report.Outcome, *report.Cause) {
	options := Options{Target: o.Target, Deadline: o.Deadline, began: time.Now()}
	return options.connected(ctx, recorder, o.promote)
}

func (o PromoteOptions) promote(ctx, forward context.Context, d *deployment) (report.Outcome, *report.Cause) {
	paused, err := d.findPause(forward, o.Revision)
	if err == nil && paused == nil {
		return report.NothingToDo, nil
	}
	if err == nil {
		err = d.checkApproval(paused.Pause, o.Pause)
	}
	if err == nil {
		err = d.adopt(paused.Pause, o)
	}
	if err == nil {
		err = d.prepareToResume(forward, paused, o.Full)
	}
	if err == nil {
		err = d.resume(forward)
	}
	if err != nil {
		return unbegun(forward, err), causeOf(forward, err)
	}
	return d.goOn(ctx, forward)
}

// findPause takes the lock, and returns the journal of the paused revision. That is nil if
// the release is at rest, and is what was asked for.
func (d *deployment) findPause(ctx context.Context, number int) (_ *journal, err error) {
	if d.history, err = d.lockedHistory(ctx); err != nil {
		return nil, err
	}
	latest := d.history.Latest
	switch {
	case latest == nil:
		return nil, d.errNoRelease()
	case number != 0 && number != latest.Number:
		return nil, report.Errorf(report.InvalidInput, "the latest revision is %d, not %d", latest.Number, number).
			Try("an approval is for one revision only; see `%s`", d.command("status"))
	case latest.Deployed():
		if strings.HasPrefix(latest.Description(), "Rollback to ") {
			d.report.Warn("revision %d is a rollback: whatever was paused before it was not promoted", latest.Number)
		}
		return nil, nil
	case latest.Ours():
		if j, err := d.loadJournal(ctx, latest); err != nil || j != nil && j.Pause != nil {
			return j, err
		}
	}
	cause := report.Errorf(report.InvalidInput, "revision %d is not paused, but %s", latest.Number, latest.Status())
	if latest.Ours() {
		return nil, cause.Try("its run has failed or died, so run `%s`, or deploy again", d.abortCommand())
	}
	return nil, cause.Try("see `%s`", d.command("status"))
}

// checkApproval keeps one approval, if it is given twice, from passing two pauses.
func (d *deployment) checkApproval(p *pause, number int) error {
	var cause *report.Cause
	switch {
	case number != 0 && number != p.Number:
		cause = report.Errorf(report.InvalidInput, "revision %d stands at its pause %d, not %d", p.Revision, p.Number, number)
	case number == 0 && d.waited && !p.Since.Before(d.options.began.Truncate(time.Second)):
		cause = report.Errorf(report.Locked, "another run has brought revision %d to its pause %d while this one waited", p.Revision, p.Number)
	default:
		return nil
	}
	return cause.Try("see `%s`; %s", d.command("status"), d.howToEnd(p))
}

// adopt takes on what the deploy was told.
func (d *deployment) adopt(p *pause, given PromoteOptions) (err error) {
	t, o := p.Terms, &d.options
	d.resumed, d.takesOver = p, t.TakesOver
	d.Timeout, d.NoHooks, d.HistoryMax = cmp.Or(given.Timeout, t.Timeout), t.NoHooks, t.HistoryMax
	o.Target, o.Keep = d.Target, *cmp.Or(given.Keep, &t.Keep)
	o.Parallel, o.TestRetries, o.OverwriteEdits = t.Parallel, t.TestRetries, t.OverwriteEdits
	o.TakeOwnership, o.HideNotes, o.Description = t.TakeOwnership, t.HideNotes, t.Description
	o.OnDelete, err = plan.ParseOnDelete(t.OnDelete)
	return err
}
