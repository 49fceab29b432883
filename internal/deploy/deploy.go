package deploy

import (
	"cmp"
	"context"
	"strings"
	"time"

	"github.com/progressive-helm/progressive-helm/internal/cluster"
	"github.com/progressive-helm/progressive-helm/internal/outcome"
	"github.com/progressive-helm/progressive-helm/internal/release"
	"github.com/progressive-helm/progressive-helm/internal/remove"
	"github.com/progressive-helm/progressive-helm/internal/report"
	"github.com/progressive-helm/progressive-helm/internal/shared"
	"github.com/progressive-helm/progressive-helm/internal/state"
	"github.com/progressive-helm/progressive-helm/internal/undo"
)

// Deploy installs or upgrades a release, and rolls it back if that fails. If ctx is cancelled, it
// writes the rollback and returns without waiting.
func Deploy(ctx context.Context, o Options, recorder *report.Recorder) (report.Outcome, *report.Cause) {
	o.began = time.Now()
	chart, err := o.load(ctx, recorder)
	if err != nil {
		return report.Refused, cluster.CauseOf(ctx, err)
	}
	return o.run(ctx, state.Deploy, recorder, func(locked context.Context, c *command) (report.Outcome, *report.Cause) {
		dependencies, err := c.resolveDependencies(locked, chart)
		if err != nil {
			return c.refuse(locked, err)
		}
		if result, cause := c.deployDependencies(ctx, locked, dependencies, chart); cause != nil {
			return result, cause
		}
		return c.deploy(locked, chart, dependencies.uses)
	})
}

func (c *command) deploy(ctx context.Context, chart *release.Chart, uses map[string]shared.Place) (report.Outcome, *report.Cause) {
	if err := c.checkBeforeUndoing(ctx, chart); err != nil {
		return c.refuse(ctx, err)
	}
	if result, cause := c.undoFirst(ctx, undo.SparingKept); cause != nil {
		return result, cause
	}
	draft, err := c.render(ctx, chart)
	if err != nil {
		return c.refuse(ctx, err)
	}
	if draft.Installs() {
		c.Report.Heading("Installing %s in %s: %s", c.Release, c.Namespace, draft.Revision.Chart())
	} else {
		c.Report.Heading("Upgrading %s in %s: %s, revision %d to %d", c.Release, c.Namespace, draft.Revision.Chart(), c.found.Base.Number, draft.Revision.Number)
		c.warnOfSideEffects(ctx, draft)
	}
	request, err := c.checker().ForChart(draft, c.options.ChartOptions, uses)
	if err != nil {
		return c.refuse(ctx, err)
	}
	return c.makeRevision(ctx, request)
}

// Promote goes on with a paused rollout, to its outcome or its next pause. It needs no chart,
// and keeps to the deploy's RunOptions, but for a Timeout or a NewKeepOnFailure that is given.
func Promote(ctx context.Context, o Options, recorder *report.Recorder) (report.Outcome, *report.Cause) {
	return o.run(ctx, state.Promote, recorder, func(ctx context.Context, c *command) (report.Outcome, *report.Cause) {
		latest := c.found.Latest
		if c.action == state.DoNothing {
			if strings.HasPrefix(latest.Description(), "Rollback to ") {
				recorder.Warn("revision %d is a rollback: whatever was paused before it was not promoted", latest.Number)
			}
			return report.NothingToDo, nil
		}
		c.takePausedOptions()
		c.KeepOnFailure = *cmp.Or(o.NewKeepOnFailure, &c.KeepOnFailure)
		recorder.Update(func(r *report.Report) { r.Chart = latest.Chart() })
		request, err := c.checker().ForPromotion(c.found, o.Full)
		if err != nil {
			return c.refuse(ctx, err)
		}
		recorder.Heading("Promoting %s in %s: %s, revision %d", c.Release, c.Namespace, latest.Chart(), latest.Number)
		return c.makeRevision(ctx, request)
	})
}

// takePausedOptions keeps to the flags of the paused deploy, but for a --timeout that is given again.
func (c *command) takePausedOptions() {
	c.RunOptions = c.found.Pause.Options
	c.Timeout = cmp.Or(c.options.Timeout, c.Timeout)
}

// Abort rolls back a rollout that is paused or kept, or that a dead run has left behind.
func Abort(ctx context.Context, o Options, recorder *report.Recorder) (report.Outcome, *report.Cause) {
	return o.run(ctx, state.Abort, recorder, func(ctx context.Context, c *command) (report.Outcome, *report.Cause) {
		switch latest := c.found.Latest; {
		case c.action == state.Undo && o.SpareKept:
			return c.undoOnly(ctx, undo.SparingKept, report.Aborted)
		case c.action == state.Undo:
			return c.undoOnly(ctx, undo.Everything, report.Aborted)
		case c.action == state.CleanUp:
			c.EndOvertaken(ctx, c.found)
			remove.DeferredOfDeadRun(ctx, c.Store, latest, nil)
			removed := remove.Leftovers(ctx, c.Store, latest, c.found.Before(latest))
			recorder.Update(func(r *report.Report) { r.CleanedUp = removed.Names() })
			c.warnOfStrayHolds(ctx)
			if o.Revision == latest.Number && latest.Deployed() {
				recorder.Warn("revision %d is deployed, so it is too late to abort it; `%s` undoes it", latest.Number, c.CommandLine("rollback"))
			}
		case latest == nil:
			recorder.Warn("%s; %s", c.NoRelease().Message, c.NoRelease().Remedy)
		default:
			c.sweepAtPause(ctx)
			c.found.Pause.Announce(c.Address, recorder)
		}
		return report.NothingToDo, nil
	})
}

// Uninstall deletes a release from its last layer to its first, each once the later ones have gone.
func Uninstall(ctx context.Context, o Options, recorder *report.Recorder) (report.Outcome, *report.Cause) {
	return o.run(ctx, state.Uninstall, recorder, func(ctx context.Context, c *command) (report.Outcome, *report.Cause) {
		if c.action == state.DoNothing {
			return report.NothingToDo, nil
		}
		if err := c.discardUnfinished(ctx); err != nil {
			return c.refuse(ctx, err)
		}
		latest := c.found.Latest
		recorder.Update(func(r *report.Report) { r.Chart, r.Revision, r.Changed = latest.Chart(), latest.Number, true })
		recorder.Heading("Uninstalling %s from %s: %s", c.Release, c.Namespace, latest.Chart())
		if !latest.Uninstalled() {
			c.warnOfDependents(ctx, latest, nil)
		}
		err := remove.Uninstall(ctx, c.Store, c.found.History, o.KeepHistory)
		if err == nil {
			return report.Uninstalled, nil
		}
		cause := cluster.CauseOf(ctx, err)
		if cause.Code == report.HookFailed {
			cause.Try("to go on without the hooks, pass --no-hooks")
		}
		recorder.Next("run `%s` again", c.CommandLine("uninstall"))
		return outcome.Unfinished(cause), cause
	})
}
