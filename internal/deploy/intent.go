package deploy

import (
	"cmp"

	"github.com/progressive-helm/progressive-helm/internal/manifest"
	"github.com/progressive-helm/progressive-helm/internal/order"
	"github.com/progressive-helm/progressive-helm/internal/plan"
	"github.com/progressive-helm/progressive-helm/internal/release"
	"github.com/progressive-helm/progressive-helm/internal/report"
	"github.com/progressive-helm/progressive-helm/internal/settings"
)

// intent gathers what the revision, the settings and the flags ask for. It reads no cluster.
func (d *deployment) intent() (plan.Input, error) {
	in := plan.Input{Install: d.installing(), Rollback: d.restoring != nil, Hooks: d.revision.Hooks}
	all, err := d.settle()
	if err != nil {
		return in, err
	}
	in.Settings, d.orderBy = plan.Settings{Steps: all.Steps, Tests: d.options.Tests}, all.OrderBy
	resources, err := d.distinct()
	if err != nil {
		return in, err
	}
	in.Dropped = manifest.Without(d.previous(), resources)
	if in.Changes, err = d.changesOf(resources); err != nil {
		return in, err
	}
	if d.restoring != nil {
		in.Dropped = d.spareAdopted(in.Dropped)
		in.Order = d.storedOrder(d.revision, all).Fit(resources)
		return in, nil
	}
	if in.Gates, err = all.Gates(resources); err != nil {
		return in, err
	}
	var warnings []string
	in.Order, warnings, err = orderBy(all, d.revision, resources)
	for _, warning := range warnings {
		d.report.Warn("%s", warning)
	}
	return in, err
}

func (d *deployment) changesOf(resources []manifest.Resource) ([]plan.Change, error) {
	var changes []plan.Change
	previous := manifest.Index(d.previous())
	for _, resource := range resources {
		c, err := plan.ChangeOf(resource, d.options.OnDelete)
		if err != nil {
			return nil, report.CauseOf(err, report.InvalidInput).Try("correct the annotation, or override it with --config")
		}
		c.Previous = previous[c.Key()].Unstructured
		changes = append(changes, c)
	}
	return changes, nil
}

// settle weighs the flags against the settings, and annotates the revision.
func (d *deployment) settle() (settings.Settings, error) {
	if d.restoring != nil {
		return d.settleRollback(), nil
	}
	files, err := d.options.annotate(d.revision, d.report)
	if err != nil {
		return files, err
	}
	all := settings.Settings{Steps: d.options.Steps, OrderBy: d.options.OrderBy}.Over(files)
	if d.options.NoWeights {
		all.Weights = new(false)
	}
	if all.Steps == nil {
		all.Steps, err = plan.ParseSteps(plan.DefaultSteps)
	}
	if err = cmp.Or(err, order.Weigh(d.revision.Hooks, all.OrderBy)); err != nil {
		return all, report.CauseOf(err, report.InvalidInput).Try("correct the annotation")
	}
	return all, nil
}

// distinct returns the revision's resources, and the last of any that is there twice.
func (d *deployment) distinct() ([]manifest.Resource, error) {
	var resources []manifest.Resource
	last := manifest.Index(d.revision.Resources)
	for _, resource := range d.revision.Resources {
		switch key := resource.Key(); {
		case key.Name == "":
			return nil, report.Errorf(report.InvalidInput, "a %s in %s has no name", key.Kind, resource.Source).
				Try("give it a metadata.name; only a hook can use generateName")
		case last[key].Unstructured != resource.Unstructured:
			d.report.Warn("%s is in the chart twice; the one in %s is used", key, last[key].Source)
		default:
			resources = append(resources, resource)
		}
	}
	return resources, nil
}

// previous returns the resources that the revision starts from. A rollback, like Helm's,
// also undoes whatever a failed revision has left, and so does a takeover.
func (d *deployment) previous() []manifest.Resource {
	switch {
	case d.installing():
		return nil
	case d.restoring != nil || d.takesOver:
		return inService(d.history)
	}
	return d.history.Base.Resources
}

// orderBy sorts a revision's resources by what its charts and the settings ask for.
func orderBy(all settings.Settings, revision *release.Revision, resources []manifest.Resource) (order.Order, []string, error) {
	tree, err := revision.Tree()
	if err != nil {
		return nil, nil, report.CauseOf(err, report.InvalidInput)
	}
	in := order.Input{Resources: resources, Hooks: revision.Hooks, Chart: tree}
	aboutSettings, err := all.Order(&in)
	if err != nil {
		return nil, nil, err
	}
	o, warnings, err := order.Of(in)
	return o, append(aboutSettings, warnings...), err
}
