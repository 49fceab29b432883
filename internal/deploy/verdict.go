package deploy

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/progressive-helm/progressive-helm/internal/cluster"
	"github.com/progressive-helm/progressive-helm/internal/manifest"
	"github.com/progressive-helm/progressive-helm/internal/plan"
	"github.com/progressive-helm/progressive-helm/internal/report"
	"github.com/progressive-helm/progressive-helm/internal/rollout"
)

// commit ends a run that has passed. It is not cut short by a cancellation:
// finishing is quicker than undoing.
func (d *deployment) commit(ctx context.Context) error {
	ctx, cancel := outlast(ctx)
	defer cancel()
	description := "Upgrade complete"
	if d.restoring != nil {
		description = fmt.Sprintf("Rollback to %d", d.restoring.Number)
	} else if d.installing() {
		description = "Install complete"
	}
	if err := d.release.Succeed(d.revision, cmp.Or(d.options.Description, description)); err != nil {
		return err
	}
	// Only now is it certain that no rollback will want these.
	drop := func(ctx context.Context) error { return d.drop(ctx, at(plan.AfterSuccess)) }
	if d.restoring != nil {
		drop = d.dropSparingData
	}
	if err := drop(ctx); err != nil {
		d.report.Warn("%v", err)
	}
	if !d.options.HideNotes {
		d.report.Update(func(r *report.Report) { r.Notes = d.revision.Notes })
	}
	url := d.url(ctx)
	d.report.Update(func(r *report.Report) { r.URL = url })
	d.cleanUp(ctx, d.history, d.revision)
	return nil
}

// url returns where the release answers from outside the cluster, or "".
func (d *deployment) url(ctx context.Context) string {
	url := manifest.RoutedURL(d.revision.Resources)
	for _, r := range d.revision.Resources {
		if url == "" && r.Key().Is(manifest.Service) {
			s, _ := d.cluster.Look(ctx, r.Key())
			if service, exists := s.Object.(*corev1.Service); exists {
				url = manifest.BalancedURL(service)
			}
		}
	}
	return url
}

// fail deals with a release that has failed, and returns the outcome.
func (d *deployment) fail(ctx context.Context, cause *report.Cause) report.Outcome {
	u, looking := d.undoingOf(d.history, d.revision, d.journal, sparing), context.WithoutCancel(ctx)
	// The cluster has the last word: a write may have landed although it failed.
	stuck := !errors.Is(context.Cause(ctx), cluster.ErrLockLost) && u.checkKept(looking) != nil
	switch {
	case errors.Is(context.Cause(ctx), cluster.ErrLockLost):
		d.next("see what the other run did; if the rollout is still unfinished, run `%s`", d.abortCommand())
		return report.Failed
	case stuck || d.keeps(looking):
		if err := d.release.Save(d.revision); err != nil {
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
		return report.Held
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
