package preflight

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/progressive-helm/progressive-helm/internal/lists"
	"github.com/progressive-helm/progressive-helm/internal/manifest"
	"github.com/progressive-helm/progressive-helm/internal/plan"
	"github.com/progressive-helm/progressive-helm/internal/release"
	"github.com/progressive-helm/progressive-helm/internal/report"
	"github.com/progressive-helm/progressive-helm/internal/settings"
)

// Describe puts a plan in the report, as `plan` shows it.
func (c Checker) Describe(ctx context.Context, checked Checked) (err error) {
	offline := checked.input.Assumed
	view := &report.Plan{Offline: offline, Hooks: []report.Hook{}, Changes: []report.Change{}}
	pre, post := manifest.PreUpgrade, manifest.PostUpgrade
	if !offline {
		pre, post = checked.Events()
		if view.Changes, err = c.diffs(ctx, checked); err != nil {
			return err
		}
	}
	var hooks []manifest.Hook
	for _, event := range []manifest.Event{pre, post} {
		for _, hook := range c.Options.HooksFor(checked.Revision, event) {
			hooks = append(hooks, hook)
			view.Hooks = append(view.Hooks, report.Hook{Member: plan.Member(hook.Resource), Event: string(event)})
		}
	}
	// An offline plan is of an upgrade, but its risks are those of an install too.
	for _, hook := range c.Options.HooksFor(checked.Revision, manifest.PostInstall) {
		if offline && !slices.ContainsFunc(hooks, func(h manifest.Hook) bool { return h.Key() == hook.Key() }) {
			hooks = append(hooks, hook)
		}
	}
	p := checked.Plan
	c.Report.WarnAll(slices.Concat(p.Risks(hooks, checked.Installs() && !offline), packagingRisks(checked.Revision), uncheckedRisks(checked.dryRuns)))
	c.Report.Update(func(r *report.Report) {
		r.Plan, r.Changed = view, p.Changed && !offline
		r.Tests = append(r.Tests, p.Runs(c.Options.Parallel)...)
		r.Gates, r.Requests = p.GateRuns(), p.RequestRuns()
		r.Configs = lists.Map(p.Configs, (*plan.Config).Entry)
		r.Layers = append(r.Layers, lists.Map(p.Layers, plan.Layer.Outline)...)
	})
	return nil
}

// packagingRisks names the order that is lost when the chart is packaged.
func packagingRisks(revision *release.Revision) (ordered []string) {
	if tree, err := revision.Tree(); err == nil {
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

func uncheckedRisks(results []dryRun) (risks []string) {
	names := map[string][]string{}
	for _, r := range results {
		names[r.unchecked] = append(names[r.unchecked], r.Key().String())
	}
	delete(names, "")
	for why, some := range names {
		risks = append(risks, fmt.Sprintf("the API server has not checked %s, as %s", report.Some(slices.Sorted(slices.Values(some))), why))
	}
	slices.Sort(risks)
	return risks
}

// diffs lists what would be written or deleted, each with its diff.
func (c Checker) diffs(ctx context.Context, checked Checked) (diffs []report.Change, err error) {
	changes := checked.Plan.Changes()
	for _, change := range changes {
		c.Report.Secrets.Add(plan.Secrets(change.Unstructured)...)
		if change.Live != nil {
			c.Report.Secrets.Add(plan.Secrets(change.Live)...)
		}
	}
	for _, drop := range checked.Plan.Dropped {
		c.Report.Secrets.Add(plan.Secrets(drop.Unstructured)...)
	}
	diffs = []report.Change{}
	add := func(action report.Action, r manifest.Resource, before, after *unstructured.Unstructured) {
		diff, failure := plan.Diff(before, after, c.Report.Secrets.Redact)
		diffs = append(diffs, report.Change{Member: plan.Member(r), Action: action, Diff: diff})
		err = cmp.Or(err, failure)
	}
	for _, crd := range checked.CRDs {
		if live, _ := c.Cluster.Get(ctx, crd.Key()); live == nil {
			add(report.Create, crd, nil, crd.Unstructured)
		}
	}
	for _, change := range changes {
		switch {
		case change.Live == nil:
			add(report.Create, change.Resource, nil, change.Unstructured)
		case change.Rerun:
			add(report.Recreate, change.Resource, cmp.Or(change.Previous, change.Live), change.Unstructured)
		case change.Differs():
			add(report.Update, change.Resource, change.Live, change.After)
		}
	}
	for _, drop := range checked.Plan.Dropped {
		if !manifest.HasKeepPolicy(drop) {
			add(report.Delete, drop.Resource, drop.Unstructured, nil)
		}
	}
	return diffs, err
}
