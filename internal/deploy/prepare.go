package deploy

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/progressive-helm/progressive-helm/internal/cluster"
	"github.com/progressive-helm/progressive-helm/internal/manifest"
	"github.com/progressive-helm/progressive-helm/internal/plan"
	"github.com/progressive-helm/progressive-helm/internal/release"
	"github.com/progressive-helm/progressive-helm/internal/report"
	"github.com/progressive-helm/progressive-helm/internal/settings"
)

// prepare renders the chart, checks it against the cluster, and makes the plan
// and the journal.
func (d *deployment) prepare(ctx context.Context, chart *release.Chart) error {
	if err := d.render(ctx, chart); err != nil {
		return err
	}
	d.hideSecrets(d.revision)
	if d.installing() {
		d.report.Heading("Installing %s in %s: %s", d.release.Name, d.release.Namespace, chart)
	} else {
		d.report.Heading("Upgrading %s in %s: %s, revision %d to %d",
			d.release.Name, d.release.Namespace, chart, d.history.Base.Number, d.revision.Number)
		if d.release.ServerSideApplied(ctx, d.history.Latest) {
			d.report.Warn("Helm 4 applied revision %d on the server side; from this revision on it applies this release on the client side, unless given --server-side=true",
				d.history.Latest.Number)
		}
	}

	in, err := d.snapshot(ctx)
	if err != nil {
		return err
	}
	left := plan.LeaveReplicas(in)
	if err := d.checkResources(ctx, in.Changes); err != nil {
		return err
	}
	if d.plan, err = plan.Build(in); err != nil {
		return report.CauseOf(err, report.InvalidInput)
	}
	if err := cmp.Or(d.checkTests(ctx), d.checkEvictions(ctx)); err != nil {
		return err
	}
	for _, warning := range d.plan.Warnings {
		d.report.Warn("%s", warning)
	}
	for _, layer := range d.plan.Layers {
		d.layers = append(d.layers, d.newLayerRun(layer))
	}
	d.journal, err = d.newJournal(ctx, in, left)
	return err
}

func (d *deployment) render(ctx context.Context, chart *release.Chart) (err error) {
	// Like Helm, only a first install looks at crds/.
	if d.installing() && !d.options.SkipCRDs {
		if d.crds, err = d.release.CRDs(chart); err != nil {
			return err
		}
	}
	d.revision, err = d.release.Render(ctx, chart, d.history, d.crds, d.options.Render)
	if len(d.crds) == 0 || !release.LookupFailed(err) {
		return err
	}
	// Helm installs crds/ before it renders, and this chart counts on that.
	if err := d.installCRDs(ctx); err != nil {
		return err
	}
	if err := chart.Reload(); err != nil {
		return err
	}
	d.revision, err = d.release.Render(ctx, chart, d.history, d.crds, d.options.Render)
	return err
}

// settle weighs the flags against the settings, and annotates the revision.
func (d *deployment) settle() (plan.Settings, error) {
	files, err := d.options.annotate(d.revision, d.report)
	steps := settings.Settings{Steps: d.options.Steps}.Over(files).Steps
	if steps == nil && err == nil {
		steps, err = plan.ParseSteps(plan.DefaultSteps)
	}
	return plan.Settings{Steps: steps, Tests: d.options.Tests}, err
}

// snapshot reads everything in the cluster that the plan depends on.
func (d *deployment) snapshot(ctx context.Context) (plan.Input, error) {
	in := plan.Input{Install: d.installing(), Hooks: d.revision.Hooks}
	var err error
	if in.Settings, err = d.settle(); err != nil {
		return in, err
	}
	var previous map[manifest.Key]manifest.Resource
	if !in.Install {
		previous = manifest.Index(d.history.Base.Resources)
		in.Dropped = manifest.Without(d.history.Base.Resources, d.revision.Resources)
	}
	var namespaces []string
	last := manifest.Index(d.revision.Resources)
	for _, resource := range d.revision.Resources {
		key := resource.Key()
		if key.Name == "" {
			return in, report.Errorf(report.InvalidInput, "a %s in %s has no name", key.Kind, resource.Source).
				Try("give it a metadata.name; only a hook can use generateName")
		}
		if last[key].Unstructured != resource.Unstructured {
			d.report.Warn("%s is in the chart twice; the one in %s is used", key, last[key].Source)
			continue
		}
		policy, err := plan.PolicyOf(resource, d.options.OnDelete)
		if err != nil {
			return in, report.CauseOf(err, report.InvalidInput).Try("correct the annotation, or override it with --config")
		}
		in.Changes = append(in.Changes, plan.Change{Resource: resource, Policy: policy, Previous: previous[key].Unstructured})
		if key.IsWorkload() && !slices.Contains(namespaces, key.Namespace) {
			namespaces = append(namespaces, key.Namespace)
		}
	}

	err = cluster.Each(ctx, in.Changes, func(i int, c plan.Change) (err error) {
		if c.Live, err = d.cluster.GetLike(ctx, c.Unstructured); err != nil {
			return fmt.Errorf("reading %s: %w", c.Key(), err)
		}
		if c.Live != nil && c.Key().IsWorkload() {
			fleet, err := d.cluster.Fleet(ctx, c.Key())
			if err != nil {
				return err
			}
			c.Fleet = &fleet
		}
		in.Changes[i] = c
		return nil
	})
	if err == nil {
		in.Nearby, err = d.nearby(ctx, namespaces)
	}
	return in, err
}

func (d *deployment) nearby(ctx context.Context, namespaces []string) ([]*unstructured.Unstructured, error) {
	var nearby []*unstructured.Unstructured
	for _, namespace := range namespaces {
		for _, kind := range []schema.GroupKind{manifest.Service, manifest.Claim, manifest.Autoscaler, manifest.NetworkPolicy} {
			objects, err := d.cluster.List(ctx, kind, namespace, "")
			if apierrors.IsForbidden(err) {
				d.report.Warn("%s objects outside the release are not taken into account: %v", kind.Kind, err)
			} else if err != nil {
				return nil, fmt.Errorf("listing %s objects: %w", kind.Kind, err)
			}
			nearby = append(nearby, objects...)
		}
	}
	return nearby, nil
}
