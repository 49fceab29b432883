package deploy

import (
	"context"
	"reflect"
	"slices"

	"github.com/progressive-helm/progressive-helm/internal/manifest"
	"github.com/progressive-helm/progressive-helm/internal/preflight"
	"github.com/progressive-helm/progressive-helm/internal/release"
	"github.com/progressive-helm/progressive-helm/internal/report"
	"github.com/progressive-helm/progressive-helm/internal/state"
	"github.com/progressive-helm/progressive-helm/internal/undo"
)

// Rollback deploys an earlier revision again, in its own layers, with no steps and no tests. Unless
// the options name it, that revision is the newest before the latest that worked.
func Rollback(ctx context.Context, o Options, recorder *report.Recorder) (report.Outcome, *report.Cause) {
	o.HideNotes = true
	return o.run(ctx, state.Rollback, recorder, func(ctx context.Context, c *command) (report.Outcome, *report.Cause) {
		target, err := c.Helm.RollbackTarget(c.found.History, o.Revision)
		if err != nil {
			return c.refuse(ctx, err)
		}
		state.HideSecrets(target, recorder)
		recorder.Update(func(r *report.Report) { r.Chart, r.RestoredRevision = target.Chart(), target.Number })
		if target.Failed() {
			recorder.Warn("revision %d had failed", target.Number)
		}
		if c.action == state.Undo && c.found.Base != nil && c.found.Base.Number == target.Number {
			return c.undoOnly(ctx, undo.Everything, report.Restored)
		}
		if result, cause := c.undoFirst(ctx, undo.Everything); cause != nil {
			return result, cause
		}
		revision := release.Rollback(target, c.found.Latest)
		draft := preflight.Draft{Revision: revision, Purpose: release.ToRollBack, Description: revision.Description(), History: c.found.History}
		draft.Superseded = c.Helm.Superseded(ctx, c.found.History, target)
		recorder.Heading("Rolling %s in %s back to revision %d: %s", c.Release, c.Namespace, target.Number, target.Chart())
		c.warnOfSideEffects(ctx, draft)
		request, err := c.checker().ForRollback(draft, o.Config)
		if err != nil {
			return c.refuse(ctx, err)
		}
		var jobs []report.Job
		if c.found.Base != nil {
			jobs = undo.JobsSince(ctx, c.Cluster, target, c.found.Base)
		}
		inService := c.undoneFirst == nil && c.found.Latest.Deployed() && c.found.Latest.Manifest == target.Manifest
		rewritesHooks := c.rewritesHooks(draft)
		result, cause := c.makeRevision(ctx, request)
		if result == report.Restored {
			recorder.Update(func(r *report.Report) { r.Changed = r.Changed || rewritesHooks })
			c.reportRestored(target, inService && !rewritesHooks, jobs)
		}
		return result, cause
	})
}

// rewritesHooks reports whether a rollback gives a hook's lasting object another form than the base has.
func (c *command) rewritesHooks(d preflight.Draft) bool {
	pre, post := d.Events()
	base := manifest.Index(d.History.Base.WithHooks())
	return slices.ContainsFunc(slices.Concat(c.HooksFor(d.Revision, pre), c.HooksFor(d.Revision, post)), func(h manifest.Hook) bool {
		return !h.Runs() && !h.DeletedOn(manifest.OnSuccess) && !reflect.DeepEqual(h.Unstructured, base[h.Key()].Unstructured)
	})
}

// reportRestored tells what a rollback has not taken back: the work of Jobs, or anything at all. A pipeline may
// run `rollback` after a deploy that has rolled itself back, so it never goes further back by itself.
func (c *command) reportRestored(target *release.Revision, wasInService bool, jobs []report.Job) {
	var changed bool
	c.Report.Update(func(r *report.Report) {
		r.Changed = r.Changed || c.undoneFirst != nil
		changed, r.Jobs = r.Changed, append(r.Jobs, jobs...)
	})
	if changed && !wasInService {
		return
	}
	history, err := c.Helm.History() // the new revision may have pruned it
	if err != nil {
		history = c.found.History
	}
	earlier := history.FurtherBack(target)
	c.Report.Update(func(r *report.Report) { r.EarlierRevision = earlier })
	if changed {
		c.Report.Warn("revision %d has the objects that were in service, as after a failed deploy; %s", target.Number, report.FurtherBack(earlier))
	}
	if earlier > 0 {
		c.Report.Next("to go further back, run `%s %d`", c.CommandLine("rollback"), earlier)
	}
}
