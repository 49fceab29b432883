package deploy

import (
	"context"
	"fmt"
	"slices"

	"github.com/progressive-helm/progressive-helm/internal/plan"
	"github.com/progressive-helm/progressive-helm/internal/release"
	"github.com/progressive-helm/progressive-helm/internal/report"
	"github.com/progressive-helm/progressive-helm/internal/shared"
)

// sharedLabel marks the record of a release that was installed as a shared dependency.
const sharedLabel = "progressive-helm.io/shared"

type sharedStep = shared.Step[*release.Chart]

// resolveShared decides on the chart's shared dependencies, and puts that in the report.
func (d *deployment) resolveShared(ctx context.Context, chart *release.Chart) ([]sharedStep, error) {
	if d.options.NoShared {
		return nil, nil
	}
	here := d.place()
	if place := shared.PlaceOf(chart.About(), here.Namespace); shared.Placed(chart.About()) && place != here {
		d.report.Warn("as a shared dependency this chart is looked for as release %s, so those that need it will not find %s", place, here)
	}
	steps, skipped, err := shared.Resolve(chart, here, d.options.Shared, &neighbourhood{ctx: ctx, run: d.run})
	if err != nil {
		return nil, err
	}
	if len(skipped) > 0 {
		d.report.Warn("the optional shared dependencies %s are left out; --optional-deps names those to deploy", report.Some(skipped))
	}
	d.options.uses = map[string]shared.Place{}
	for _, step := range steps {
		d.options.uses[step.About.Name] = step.Place
		entry := report.Dependency{Release: step.Name, Namespace: step.Namespace, Chart: step.About.String(), Action: string(step.Action), Why: step.Why()}
		d.report.Update(func(r *report.Report) { r.Shared = append(r.Shared, entry) })
	}
	return steps, nil
}

func reused(step sharedStep) bool { return step.Action == shared.Reuse }

// forShared returns the options for a dependency. It gets its default values, and none of
// what was said about the dependent's own resources, so no pause and no gate.
func (o Options) forShared(step sharedStep, from string) Options {
	own := Options{
		Target: o.Target, Wishes: Wishes{OnDelete: o.OnDelete}, Steps: slices.DeleteFunc(slices.Clone(o.Steps), plan.Step.Pauses),
		Tests:           plan.TestSettings{None: o.Tests.None},
		Render:          release.RenderOptions{Labels: map[string]string{sharedLabel: "true"}},
		CreateNamespace: o.CreateNamespace || step.Namespace != from, SkipCRDs: o.SkipCRDs, HideNotes: o.HideNotes,
		NoWeights: o.NoWeights, Deadline: o.Deadline, began: o.began, uses: o.uses, Parallel: o.Parallel, TestRetries: o.TestRetries, Keep: o.Keep,
		OverwriteEdits: o.OverwriteEdits,
	}
	own.Release, own.namespace, own.rehearsed = step.Name, step.Namespace, true
	return own
}

// rehearseShared refuses if any dependency would be refused, and returns the rehearsal
// for what follows them.
func (d *deployment) rehearseShared(ctx context.Context, steps []sharedStep, readOnly bool) (*rehearsal, error) {
	next := &rehearsal{readOnly: readOnly}
	for _, step := range slices.DeleteFunc(slices.Clone(steps), reused) {
		if err := release.CheckName(step.Name); err != nil {
			return nil, blame(ctx, step, err)
		}
		brings, err := d.rehearse(ctx, d.options.forShared(step, d.release.Namespace), step.Chart, next)
		if err != nil {
			return nil, blame(ctx, step, err)
		}
		next = &rehearsal{readOnly: readOnly, early: true, crds: slices.Concat(next.crds, brings)}
	}
	return next, nil
}

func blame(ctx context.Context, step sharedStep, err error) *report.Cause {
	cause := *causeOf(ctx, err)
	cause.Message = fmt.Sprintf("shared dependency %s: %s", step.Place, cause.Message)
	return &cause
}

// deployShared deploys the dependencies, once they and the chart itself have passed a
// rehearsal. It returns a cause if the run ends there.
func (d *deployment) deployShared(ctx context.Context, steps []sharedStep, chart *release.Chart) (report.Outcome, *report.Cause) {
	if slices.ContainsFunc(steps, func(step sharedStep) bool { return !reused(step) }) {
		last, err := d.rehearseShared(ctx, steps, false)
		if err == nil {
			_, err = d.rehearse(ctx, d.options, chart, last)
		}
		if err != nil {
			return report.Refused, causeOf(ctx, err)
		}
		defer d.cluster.Rediscover()
	}
	for i, step := range steps {
		if reused(step) {
			d.report.Info("shared dependency %s stays %s: %s", step.Place, step.About, step.Why())
			continue
		}
		result := d.deployOne(ctx, step)
		d.report.Update(func(r *report.Report) {
			if r.Shared[i].Report, r.Next = &result, result.Next; result.Outcome == report.NothingToDo {
				r.Shared[i].Action, r.Shared[i].Chart, r.Shared[i].Report = string(shared.Reuse), result.Chart, nil
			}
		})
		for _, warning := range result.Warnings {
			d.report.Warn("shared dependency %s: %s", step.Name, warning)
		}
		if result.Cause != nil {
			return result.Outcome, blame(ctx, step, result.Cause)
		}
	}
	return "", nil
}

func (d *deployment) deployOne(ctx context.Context, step sharedStep) report.Report {
	recorder := d.report.Nested()
	recorder.Update(func(r *report.Report) {
		r.Command, r.Release, r.Namespace, r.Chart = "deploy", step.Name, step.Namespace, step.About.String()
	})
	return recorder.Finish(d.options.forShared(step, d.release.Namespace).locked(ctx, recorder,
		func(ctx, forward context.Context, own *deployment) (report.Outcome, *report.Cause) {
			// Another run that needs it may have come first.
			base := own.history.Base
			if base == nil || step.Action == shared.Upgrade && base.About().Version == step.From {
				return own.deploy(ctx, forward, step.Chart)
			}
			recorder.Update(func(r *report.Report) { r.Chart = base.Chart() })
			if !base.Deployed() || base.About().Name != step.About.Name || len(shared.Unmet(step.Wants, base.About().Version)) > 0 {
				return report.Refused, report.Errorf(report.Locked, "another run has just made it %s", base.Chart()).Try("run this again")
			}
			return report.NothingToDo, nil
		}))
}
