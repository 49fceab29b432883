package preflight

import (
	"context"
	"slices"
	"time"

	"github.com/progressive-helm/progressive-helm/internal/lists"
	"github.com/progressive-helm/progressive-helm/internal/manifest"
	"github.com/progressive-helm/progressive-helm/internal/order"
	"github.com/progressive-helm/progressive-helm/internal/plan"
	"github.com/progressive-helm/progressive-helm/internal/release"
	"github.com/progressive-helm/progressive-helm/internal/report"
	"github.com/progressive-helm/progressive-helm/internal/settings"
	"github.com/progressive-helm/progressive-helm/internal/shared"
	"github.com/progressive-helm/progressive-helm/internal/state"
)

// ChartOptions has the flags that are used up once a chart has been rendered and put in order.
type ChartOptions struct {
	Render   release.RenderOptions
	SkipCRDs bool
	// Config has the files of --config.
	Config settings.Settings
	// OrderBy is "" unless the flag gives it.
	OrderBy   string
	NoWeights bool
}

// Draft is a revision that has not been compared with the cluster.
type Draft struct {
	Revision *release.Revision
	Purpose  release.Purpose
	// Description is what Helm's history says once the revision is deployed.
	Description string
	// History is what came before the revision.
	History release.History
	// CRDs has the chart's crds/, if they are to be installed.
	CRDs []manifest.Resource
	// Superseded is only for a rollback: when the revision that comes back was first replaced.
	Superseded time.Time

	// secrets lists the paths of the values that are secret, or were so in the base.
	secrets []release.ValuePath
}

const upgraded = "Upgrade complete"

// Installs reports whether no revision of the release is there to start from.
func (d Draft) Installs() bool { return d.History.Base == nil }

// Events returns those at which the revision's hooks run.
func (d Draft) Events() (pre, post manifest.Event) {
	return manifest.Event("pre-" + d.Purpose), manifest.Event("post-" + d.Purpose)
}

// Render makes the next revision from a chart. Beside an error, the draft may have its CRDs.
func (c Checker) Render(ctx context.Context, chart *release.Chart, history release.History, o ChartOptions) (d Draft, err error) {
	d = Draft{Purpose: release.ToUpgrade, Description: upgraded, History: history, secrets: state.MemoOf(history.Base).Secrets}
	for _, secret := range chart.Secrets() {
		d.secrets = append(d.secrets, secret.Path)
		if !d.Installs() {
			c.Report.Secrets.Add(history.Base.ValueAt(secret.Path)...) // or a diff would show a password that is being changed
		}
	}
	if d.Installs() {
		d.Purpose, d.Description = release.ToInstall, "Install complete"
	}
	// As in Helm, only a first install looks at crds/.
	if d.Installs() && !o.SkipCRDs {
		if d.CRDs, err = c.Helm.CRDs(chart); err != nil {
			return d, err
		}
	}
	d.Revision, err = c.Helm.Render(ctx, chart, history, c.crdsToCome(d), o.Render)
	state.HideSecrets(d.Revision, c.Report)
	if err == nil && o.Render.PostRenderer != "" && len(d.Revision.Hooks) > 0 {
		c.Report.Warn("the post-renderer does not see the hooks and tests, as in Helm 3, although Helm 4 would send them through it: %s",
			report.Some(lists.Map(d.Revision.Hooks, func(h manifest.Hook) string { return h.Key().String() })))
	}
	return d, chart.WithoutQuotes(err)
}

// crdsToCome returns resources that will be there before the revision is, and may define kinds.
func (c Checker) crdsToCome(d Draft) []manifest.Resource {
	return slices.Concat(c.Assume.Resources, d.CRDs)
}

// Request is a draft with all that its annotations, the settings and the flags ask for.
type Request struct {
	Draft
	// Pause is the one that a promotion goes on from, or nil.
	Pause *state.Pause

	input plan.Input
	// nowHooks lists the previous resources that the revision has as hooks, and that are not dropped.
	nowHooks []manifest.Resource
	// memo is nil if the revision is stored already, with its own.
	memo *state.Memo
}

// ForChart weighs the flags against the settings. Uses says where the shared dependencies are.
func (c Checker) ForChart(d Draft, o ChartOptions, uses map[string]shared.Place) (Request, error) {
	files, err := state.Annotate(d.Revision, o.Config, c.Report)
	if err != nil {
		return Request{}, err
	}
	all := settings.Settings{Steps: c.Options.Steps, Surge: c.Options.Surge, Checks: c.Options.Checks, OrderBy: o.OrderBy}.Over(files)
	if o.NoWeights {
		all.Weights = new(false)
	}
	if all.Steps == nil {
		all.Steps, _ = plan.ParseSteps(plan.DefaultSteps)
	}
	if err := order.Weigh(d.Revision.Hooks, all.OrderBy); err != nil {
		return Request{}, report.CauseOf(err, report.InvalidInput).Try("correct the annotation")
	}
	r, resources, err := c.newRequest(d)
	if err != nil {
		return r, err
	}
	r.memo = &state.Memo{OrderBy: all.OrderBy, Uses: uses, Secrets: d.secrets}
	r.input.Steps, r.input.Surge, r.input.Checks = all.Steps, all.Surge, all.Checks
	if r.input.Gates, err = all.Gates(resources); err != nil {
		return r, err
	}
	var warnings []string
	r.input.Order, warnings, err = state.Layers(d.Revision, resources, all)
	c.Report.WarnAll(warnings)
	return r, err
}

// ForRollback gives an earlier revision the settings that it was deployed with, and then the user's.
func (c Checker) ForRollback(d Draft, config settings.Settings) (Request, error) {
	all := config.Over(state.Recall(d.Revision, c.Report))
	c.Report.WarnAll(config.Annotate(d.Revision.Resources, d.Revision.Hooks))
	r, resources, err := c.newRequest(d)
	if err != nil {
		return r, err
	}
	earlier := state.MemoOf(d.Revision)
	r.memo = &state.Memo{OrderBy: all.OrderBy, Uses: earlier.Uses, Secrets: earlier.Secrets}
	r.input.Steps = all.Steps
	r.input.Order = state.StoredLayers(d.Revision, all, c.Report).Fit(resources)
	adopted := adopted(d.History)
	r.input.Dropped = slices.DeleteFunc(r.input.Dropped, func(resource manifest.Resource) bool {
		if adopted[resource.Key()] {
			c.Report.AddLeft(resource.Key().String() + ", which was there before the release had it")
		}
		return adopted[resource.Key()]
	})
	return r, nil
}

// newRequest pairs each of a draft's resources with its previous form. It also returns the resources.
func (c Checker) newRequest(d Draft) (Request, []manifest.Resource, error) {
	resources, err := c.distinct(d.Revision.Resources)
	if err != nil {
		return Request{}, nil, err
	}
	previous := c.previous(d)
	nowHooks := c.handOverToHooks(d, manifest.Without(previous, resources))
	in := plan.Input{
		Settings: c.Options.Settings, Install: d.Installs(), Rollback: d.Purpose == release.ToRollBack, Dependency: c.Dependency, NoHooks: c.Options.NoHooks,
		Hooks: d.Revision.Hooks, Dropped: manifest.Without(previous, slices.Concat(resources, nowHooks)),
	}
	before := manifest.Index(previous)
	for _, resource := range resources {
		change, err := plan.ChangeOf(resource, c.Options.OnDelete)
		if err != nil {
			return Request{}, nil, report.CauseOf(err, report.InvalidInput).Try("correct the annotation, or override it with --config")
		}
		change.Previous = before[change.Key()].Unstructured
		in.Changes = append(in.Changes, change)
	}
	return Request{Draft: d, input: in, nowHooks: nowHooks}, resources, nil
}

// distinct keeps the last of any resource that is there twice.
func (c Checker) distinct(all []manifest.Resource) (resources []manifest.Resource, _ error) {
	last := manifest.Index(all)
	for _, resource := range all {
		switch key := resource.Key(); {
		case key.Name == "":
			return nil, report.Errorf(report.InvalidInput, "a %s in %s has no name", key.Kind, resource.Source).
				Try("give it a metadata.name; only a hook can use generateName")
		case last[key].Unstructured != resource.Unstructured:
			c.Report.Warn("%s is in the chart twice; the one in %s is used", key, last[key].Source)
		default:
			resources = append(resources, resource)
		}
	}
	return resources, nil
}
