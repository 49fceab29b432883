package deploy

import (
	"cmp"
	"context"
	"slices"

	"github.com/progressive-helm/progressive-helm/internal/manifest"
	"github.com/progressive-helm/progressive-helm/internal/plan"
	"github.com/progressive-helm/progressive-helm/internal/release"
	"github.com/progressive-helm/progressive-helm/internal/report"
)

// prepare does all that comes before a new revision's first write.
func (d *deployment) prepare(ctx context.Context) error {
	d.announce(ctx)
	d.warnOfDependents(ctx, d.history.Base, d.revision.About())
	in, left, err := d.makePlan(ctx)
	if err != nil {
		return err
	}
	return d.equip(ctx, in, left)
}

// equip makes all that is needed to carry out the plan, and to undo it.
func (d *deployment) equip(ctx context.Context, in plan.Input, left map[manifest.Key]bool) (err error) {
	for _, layer := range d.plan.Layers {
		d.layers = append(d.layers, d.newLayerRun(layer))
	}
	if len(d.plan.Dropped) > 0 {
		d.former = d.orderOf(d.history.Base)
	}
	if d.held, err = d.heldResources(); err != nil {
		return err
	}
	if d.journal, err = d.newJournal(ctx, in, left); err != nil {
		return err
	}
	if d.held != nil {
		err = d.release.CheckSize(d.revision, d.held)
	}
	return cmp.Or(err, d.journal.checkSize())
}

func (d *deployment) announce(ctx context.Context) {
	name, namespace, chart := d.release.Name, d.release.Namespace, d.revision.Chart()
	switch d.purpose() {
	case release.ToInstall:
		d.report.Heading("Installing %s in %s: %s", name, namespace, chart)
		return
	case release.ToRollBack:
		d.report.Heading("Rolling %s in %s back to revision %d: %s", name, namespace, d.restoring.Number, chart)
	default:
		d.report.Heading("Upgrading %s in %s: %s, revision %d to %d", name, namespace, chart, d.history.Base.Number, d.revision.Number)
	}
	if d.release.ServerSideApplied(ctx, d.history.Latest) {
		d.report.Warn("Helm 4 applied revision %d on the server side; from this revision on it applies this release on the client side, unless given --server-side=true",
			d.history.Latest.Number)
	}
}

// makePlan checks the revision against the cluster, and plans it. It returns what the plan
// was made from, and the workloads whose replicas are left alone.
func (d *deployment) makePlan(ctx context.Context) (in plan.Input, left map[manifest.Key]bool, err error) {
	if in, err = d.intent(); err == nil {
		err = d.survey(ctx, &in)
	}
	if err == nil {
		left, err = d.checkAndBuild(ctx, in)
	}
	return in, left, err
}

// survey is snapshot, with all that the user lacks if that is refused.
func (d *deployment) survey(ctx context.Context, in *plan.Input) error {
	err := d.snapshot(ctx, in)
	if err != nil && d.rehearsal == nil {
		return d.allLacks(ctx, err, d.rights(*in))
	}
	return err
}

func (d *deployment) checkAndBuild(ctx context.Context, in plan.Input) (left map[manifest.Key]bool, err error) {
	d.hideLiveSecrets(ctx, in.Changes)
	d.startFromLive(in.Changes)
	left = plan.LeaveReplicas(in)
	problems, err := d.checkResources(ctx, in.Changes)
	if err != nil {
		return nil, err
	}
	// Every check is made, so that one refusal lists all that is wrong.
	var evictions error
	unplanned := d.build(in)
	if unplanned == nil {
		unplanned, evictions = d.leaveMemo(), d.checkEvictions(ctx)
	} else if slices.ContainsFunc(problems, func(p problem) bool { return p.err != nil }) {
		unplanned = nil // it is most likely about an object that the server has refused
	}
	ofHooks, err := d.checkHooks(ctx)
	if err != nil {
		return nil, err
	}
	return left, together(ctx, refusal(slices.Concat(problems, ofHooks), d.cluster.Versions), unplanned,
		d.checkNeeds(ctx, in.Changes), evictions, d.checkAccess(ctx, in), d.openGates(ctx, in.Gates), d.release.CheckSize(d.revision, nil))
}

func (d *deployment) build(in plan.Input) (err error) {
	d.settings = in.Settings
	if d.plan, err = plan.Build(in); err != nil {
		return report.CauseOf(err, report.InvalidInput)
	}
	for _, warning := range d.plan.Warnings {
		d.report.Warn("%s", warning)
	}
	return nil
}

func (d *deployment) render(ctx context.Context, chart *release.Chart) (err error) {
	d.noteSecrets(chart)
	// Like Helm, only a first install looks at crds/.
	if d.installing() && !d.options.SkipCRDs {
		if d.crds, err = d.release.CRDs(chart); err != nil {
			return err
		}
	}
	d.revision, err = d.release.Render(ctx, chart, d.history, d.crdsToCome(), d.options.Render)
	if len(d.crds) > 0 && release.LookupFailed(err) && d.rehearsal == nil {
		// Helm installs crds/ before it renders, and this chart counts on that.
		if err = cmp.Or(d.installCRDs(ctx), chart.Reload()); err == nil {
			d.revision, err = d.release.Render(ctx, chart, d.history, d.crds, d.options.Render)
		}
	}
	d.hideSecrets(d.revision)
	return chart.WithoutQuotes(err)
}

// crdsToCome returns the CRDs outside the revision that will be there before it is.
func (d *deployment) crdsToCome() []manifest.Resource {
	if d.rehearsal == nil {
		return d.crds
	}
	return slices.Concat(d.rehearsal.crds, d.crds)
}
