package deploy

import (
	"cmp"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/progressive-helm/progressive-helm/internal/manifest"
	"github.com/progressive-helm/progressive-helm/internal/plan"
	"github.com/progressive-helm/progressive-helm/internal/report"
	"github.com/progressive-helm/progressive-helm/internal/settings"
)

// describe puts the plan in the report.
func (d *deployment) describe(offline bool) (err error) {
	view := &report.Plan{Offline: offline, Hooks: []report.Hook{}, Changes: []report.Change{}}
	events := []manifest.Event{manifest.PreUpgrade, manifest.PostUpgrade}
	if !offline {
		events[0], events[1] = d.hookEvents()
		if view.Changes, err = d.changes(); err != nil {
			return err
		}
	}
	var hooks []manifest.Hook
	for _, event := range events {
		for _, hook := range manifest.HooksFor(d.revision.Hooks, event) {
			if !d.NoHooks {
				hooks, view.Hooks = append(hooks, hook), append(view.Hooks, report.Hook{Member: plan.Member(hook.Resource), Event: string(event)})
			}
		}
	}
	for _, hook := range manifest.HooksFor(d.revision.Hooks, manifest.PostInstall) {
		if offline && !d.NoHooks && !slices.ContainsFunc(hooks, func(h manifest.Hook) bool { return h.Key() == hook.Key() }) {
			hooks = append(hooks, hook)
		}
	}
	for _, risk := range slices.Concat(d.plan.Risks(hooks, d.installing() && !offline), d.packagingRisks(), d.rehearsal.risks()) {
		d.report.Warn("%s", risk)
	}
	d.report.Update(func(r *report.Report) {
		r.Plan, r.Changed = view, d.plan.Changed && !offline
		r.Tests = append(r.Tests, d.plan.Runs(d.options.Parallel)...)
		r.Gates = d.plan.GateRuns()
		for _, layer := range d.plan.Layers {
			r.Layers = append(r.Layers, layer.Outline())
		}
	})
	return nil
}

// packagingRisks names the order that is lost when the chart is packaged.
func (d *deployment) packagingRisks() []string {
	var ordered []string
	if tree, err := d.revision.Tree(); err == nil {
		tree.Each(func(below string, sub *manifest.Chart) {
			if len(sub.DependsOn) > 0 {
				ordered = append(ordered, below)
			}
		})
	}
	if ordered == nil {
		return nil
	}
	return []string{fmt.Sprintf("`helm package` drops the depends-on of %s from Chart.yaml; in a chart that is to be packaged, say it under subcharts in %s",
		report.Some(ordered), settings.ChartFile)}
}

// changes lists what would be written or deleted, each with its diff.
func (d *deployment) changes() (changes []report.Change, err error) {
	changes = []report.Change{}
	planned := d.plan.Changes()
	var objects []*unstructured.Unstructured
	for _, c := range planned {
		objects = append(objects, c.Unstructured)
		if c.Live != nil {
			objects = append(objects, c.Live)
		}
	}
	for _, drop := range d.plan.Dropped {
		objects = append(objects, drop.Unstructured)
	}
	for _, o := range objects {
		d.report.Secrets.Add(plan.Secrets(o)...)
	}

	add := func(action report.Action, r manifest.Resource, before, after *unstructured.Unstructured) {
		diff, failure := plan.Diff(before, after, d.report.Secrets.Redact)
		changes, err = append(changes, report.Change{Member: plan.Member(r), Action: action, Diff: diff}), cmp.Or(err, failure)
	}
	for _, crd := range d.rehearsal.missing {
		add(report.Create, crd, nil, crd.Unstructured)
	}
	for _, c := range planned {
		switch {
		case c.Live == nil:
			add(report.Create, c.Resource, nil, c.Unstructured)
		case c.Rerun:
			add(report.Recreate, c.Resource, cmp.Or(c.Previous, c.Live), c.Unstructured)
		case c.Differs():
			add(report.Update, c.Resource, c.Live, c.After)
		}
	}
	for _, drop := range d.plan.Dropped {
		if !manifest.Kept(drop) {
			add(report.Delete, drop.Resource, drop.Unstructured, nil)
		}
	}
	return changes, err
}
