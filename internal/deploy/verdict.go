package deploy

import (
	"context"
	"fmt"
	"slices"

	"github.com/progressive-helm/progressive-helm/internal/manifest"
	"github.com/progressive-helm/progressive-helm/internal/report"
	"github.com/progressive-helm/progressive-helm/internal/rollout"
)

// fail deals with a release that has failed, and returns the outcome.
func (d *deployment) fail(ctx context.Context, cause *report.Cause) report.Outcome {
	if stopped(ctx) {
		return d.standDown(ctx, d.revision)
	}
	d.release.Edits = nil // the rollback keeps them itself
	d.leaveUnbegun(ctx)
	u, looking := d.undoingOf(d.history, d.revision, d.journal, sparing), context.WithoutCancel(ctx)
	// The cluster has the last word: a write may have landed although it failed.
	stuck, edited := u.checkKept(looking) != nil, d.editedWorkload(looking)
	if edited != "" {
		d.report.Warn("nothing was rolled back, as that would write over the edit of %s", edited)
	}
	if stuck || edited != "" || d.keeps(looking) {
		return d.leaveHeld(ctx, stuck)
	}
	undo, outcome := u.undo(ctx, cause.Message)
	for _, hook := range d.hooksRun {
		if hook.Runs() {
			undo.Left = append(undo.Left, fmt.Sprintf("whatever hook %s did: a rollback does not undo it", hook.Key()))
		} else if !hook.DeletedOn(manifest.OnSuccess) {
			undo.Left = append(undo.Left, fmt.Sprintf("hook %s, as the failed revision made it", hook.Key()))
		}
	}
	d.report.Update(func(r *report.Report) { r.Rollback = undo })
	return outcome
}

// leaveHeld ends a run whose failed release stays as it is. If it is stuck, no deploy can clear it.
func (d *deployment) leaveHeld(ctx context.Context, stuck bool) report.Outcome {
	err := d.mayEnd(d.revision)
	if stopped(ctx) {
		return d.standDown(ctx, d.revision)
	}
	if err == nil {
		err = d.release.Save(d.revision)
	}
	if err != nil {
		d.report.Warn("the results of hooks and tests were not recorded: %v", err)
	}
	fix := ", or deploy a fix"
	if stuck {
		fix = ", which rolls back every workload"
	}
	if slices.ContainsFunc(d.layers, func(l *layerRun) bool { return slices.ContainsFunc(l.stepped, (*rollout.Rollout).Written) }) {
		fix += "; do not use `kubectl rollout undo`, which leaves the hold in place"
	}
	d.next("look around, then run `%s`%s", d.abortCommand(), fix)
	return report.Kept
}
