package deploy

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/progressive-helm/progressive-helm/internal/cluster"
	"github.com/progressive-helm/progressive-helm/internal/execute"
	"github.com/progressive-helm/progressive-helm/internal/gate"
	"github.com/progressive-helm/progressive-helm/internal/manifest"
	"github.com/progressive-helm/progressive-helm/internal/outcome"
	"github.com/progressive-helm/progressive-helm/internal/preflight"
	"github.com/progressive-helm/progressive-helm/internal/release"
	"github.com/progressive-helm/progressive-helm/internal/remove"
	"github.com/progressive-helm/progressive-helm/internal/report"
	"github.com/progressive-helm/progressive-helm/internal/state"
	"github.com/progressive-helm/progressive-helm/internal/traffic"
)

// makeRevision takes a new revision, or a paused one, from its checks to its outcome.
func (c *command) makeRevision(ctx context.Context, request preflight.Request) (report.Outcome, *report.Cause) {
	prepared, err := c.checker().Prepare(ctx, request)
	if err != nil {
		return c.refuse(ctx, err)
	}
	c.warnOfExpiry(prepared.Checked)
	if request.Pause != nil {
		err = c.resume(ctx, &prepared)
	} else {
		err = c.begin(ctx, prepared)
	}
	if err != nil {
		return c.refuse(ctx, err)
	}
	c.Report.Next("") // any advice of undoFirst is being followed
	return c.rollOut(ctx, prepared)
}

// warnOfExpiry says at once if the run's token may not last for its soaks, and for one wait beside them.
func (c *command) warnOfExpiry(checked preflight.Checked) {
	if !c.TokenExpiry.IsZero() && time.Until(c.TokenExpiry) < checked.Plan.Soaks(checked.Pause.Taken)+c.Timeout {
		c.Report.Announce("the token for the cluster expires at %s, which may be before the steps have ended, and a run that cannot log in cannot roll back; "+
			"use a token that lasts longer, a kubeconfig that gets its own, or --oidc-audience", c.TokenExpiry.UTC().Format(time.RFC3339))
	}
}

// begin makes the first writes, and ends by storing the revision as pending. The namespace and
// crds/ come first. Neither belongs to the release, and neither is ever removed.
func (c *command) begin(ctx context.Context, p preflight.Prepared) error {
	if !c.HasLock() {
		if err := c.createNamespace(ctx); err != nil {
			return err
		}
		if history, err := c.Helm.History(); err != nil || history.Latest != nil {
			return cmp.Or[error](err, report.Errorf(report.Locked, "another run has installed release %s meanwhile", c.Release).Try("run this again"))
		}
	}
	if err := c.installCRDs(ctx, p.CRDs); err != nil {
		return err
	}
	if _, err := remove.Splits(ctx, c.Store, p.Revision, p.Plan.Changes()); err != nil {
		return err
	}
	if err := c.endLatest(ctx, p.Revision); err != nil {
		return err
	}
	return c.Begin(ctx, p.Revision, p.Purpose, p.Journal, p.PendingManifest)
}

// createNamespace makes the release's namespace, and takes the lock there.
func (c *command) createNamespace(ctx context.Context) error {
	_, err := c.Cluster.Create(ctx, manifest.From(&corev1.Namespace{
		TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: "Namespace"},
		ObjectMeta: metav1.ObjectMeta{Name: c.Namespace, Labels: map[string]string{"name": c.Namespace}},
	}))
	if err != nil && !apierrors.IsAlreadyExists(err) {
		return fmt.Errorf("creating namespace %s: %w", c.Namespace, err)
	}
	return c.Lock(ctx)
}

// endLatest does what a dead run, ours or Helm's, has left undone about the revisions before the next.
func (c *command) endLatest(ctx context.Context, next *release.Revision) error {
	c.EndOvertaken(ctx, c.found)
	latest := c.found.Latest
	if c.action != state.TakeOver {
		remove.DeferredOfDeadRun(ctx, c.Store, latest, next.Resources)
		return nil
	}
	if err := c.Hooks(latest).Settle(ctx, c.Helm.Began(ctx, latest)); err != nil {
		return err
	}
	return c.Save(latest)
}

// resume is begin for a paused revision. It merges the two journals, and ends the pause.
func (c *command) resume(ctx context.Context, p *preflight.Prepared) error {
	if err := cmp.Or(c.RefreshJournal(ctx, c.found.Journal), context.Cause(ctx)); err != nil {
		return err
	}
	p.Journal = c.found.Journal.ContinuedBy(p.Journal)
	// The stored manifest must show any hold that is planned anew. A hold too many does no harm there.
	if p.PendingManifest != nil {
		if err := c.Helm.SaveManifest(p.Revision, p.PendingManifest); err != nil {
			return err
		}
	}
	return c.Inherit(ctx, p.Revision, p.Journal, c.KeepOnFailure)
}

// rollOut takes a pending revision from where it is to its outcome, or to a pause.
func (c *command) rollOut(ctx context.Context, p preflight.Prepared) (report.Outcome, *report.Cause) {
	c.Report.Update(func(r *report.Report) { r.Revision, r.Changed = p.Revision.Number, p.Plan.Changed })
	c.WatchLatest(withoutDeadline(ctx), p.Revision)
	execution := execute.New(c.Store, p)
	pause, err := execution.Run(ctx)
	if pause != nil {
		err = c.Pause(ctx, p.Revision, p.Journal, pause)
	}
	switch {
	case err != nil:
		cause := cluster.CauseOf(ctx, err)
		if p.Pause != nil && outcome.KeepsPause(cause, errors.Is(err, gate.ErrNoAnswer), execution.Advanced()) && c.returnToPause(withoutDeadline(ctx), p, execution) {
			return c.conclude(ctx, outcome.Facts{Progress: outcome.BackAtPause, Cause: cause}, p.Revision, p.History), cause
		}
		return c.fail(withoutDeadline(ctx), p, execution, cause), cause
	case pause != nil:
		pause.Announce(c.Address, c.Report)
		return c.conclude(ctx, outcome.Facts{Progress: outcome.AtPause}, p.Revision, p.History), nil
	}
	return c.commit(withoutDeadline(ctx), p)
}

// returnToPause puts back the pause that a promotion has ended, and reports whether it could.
func (c *command) returnToPause(ctx context.Context, p preflight.Prepared, execution *execute.Execution) bool {
	if cluster.StopOf(ctx) != nil {
		return false
	}
	ctx, cancel := cluster.WindDown(ctx)
	defer cancel()
	err := execution.ReturnToPause(ctx)
	if err == nil {
		err = c.Pause(ctx, p.Revision, c.found.Journal, p.Pause)
	}
	if err != nil {
		c.Report.Warn("the rollout could not be paused again: %v", err)
		return false
	}
	c.Report.Info("no step has added a pod, so revision %d stays paused", p.Revision.Number)
	c.Report.Update(func(r *report.Report) { r.EndedPause, r.Changed = nil, false })
	p.Pause.Announce(c.Address, c.Report)
	return true
}

// commit ends a run that has passed. A cancellation does not cut it short: finishing is quicker than undoing.
func (c *command) commit(ctx context.Context, p preflight.Prepared) (report.Outcome, *report.Cause) {
	writes, cancel := cluster.WindDown(ctx)
	defer cancel()
	facts := outcome.Facts{Progress: outcome.Passed, Purpose: p.Purpose}
	if err := c.Succeed(p.Revision, p.Description); err != nil {
		facts.Cause = cluster.CauseOf(ctx, err)
		return c.conclude(ctx, facts, p.Revision, p.History), facts.Cause
	}
	// Only now is it certain that no rollback will want these objects.
	if err := remove.Deferred(writes, c.Store, p.BaseLayers, p.Journal); err != nil {
		c.Report.Warn("%v", err)
	}
	url := c.url(writes, p.Revision)
	c.Report.Update(func(r *report.Report) {
		r.URL = url
		if !c.HideNotes {
			r.Notes = p.Revision.Notes
		}
	})
	return c.conclude(writes, facts, p.Revision, p.History), nil
}

// url returns where a revision answers from outside the cluster, or "".
func (c *command) url(ctx context.Context, revision *release.Revision) string {
	url := traffic.URL(ctx, c.Cluster, revision.Resources)
	for _, r := range revision.Resources {
		if url == "" && r.Key().Is(manifest.Service) {
			s, _ := c.Cluster.Look(ctx, r.Key())
			if service, exists := s.Object.(*corev1.Service); exists {
				url = manifest.BalancedURL(service)
			}
		}
	}
	return url
}
