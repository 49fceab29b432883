package deploy

import (
	"context"
	"slices"
	"time"

	"github.com/progressive-helm/progressive-helm/internal/hooks"
	"github.com/progressive-helm/progressive-helm/internal/manifest"
	"github.com/progressive-helm/progressive-helm/internal/plan"
	"github.com/progressive-helm/progressive-helm/internal/report"
)

// rollOut does everything that a failure undoes. It returns errPaused if it stops at a pause.
func (d *deployment) rollOut(ctx context.Context) error {
	pre, post := d.hookEvents()
	if d.resumed == nil {
		if err := d.runOwnHooks(ctx, pre); err != nil {
			return err
		}
	}
	if err := d.drop(ctx, at(plan.BeforeLayers)); err != nil {
		return err
	}
	if err := d.unedited(ctx, d.deployLayers); err != nil {
		return err
	}
	if slices.ContainsFunc(d.layers, (*layerRun).paused) {
		return errPaused
	}
	if err := d.drop(ctx, at(plan.AfterLayers)); err != nil {
		return err
	}
	if err := d.runOwnHooks(ctx, post); err != nil {
		return err
	}
	var stirred time.Time
	for _, layer := range d.layers {
		late := layer.lateGoals()
		if len(late) > 0 {
			if err := layer.awaitLate(ctx, late); err != nil {
				return err
			}
		}
		if (d.plan.Changed || len(late) > 0) && layer.stirred.After(stirred) {
			stirred = layer.stirred
		}
	}
	return d.finalTests(ctx, stirred)
}

// deployLayers begins each layer once those that it needs are ready. After a pause, none goes
// on until all that were begun have been checked.
func (d *deployment) deployLayers(ctx context.Context) error {
	for _, l := range d.layers {
		entry := report.Layer{Name: l.Name, After: l.After, Result: l.result, Workloads: l.shares(ctx), Steps: l.steps, Span: l.earlier}
		if l.paused() {
			entry.Result = report.Stopped // unless it gets to go on
		}
		d.report.Update(func(r *report.Report) { r.Layers = append(r.Layers, entry) })
	}
	if d.resumed != nil {
		if err := walk(ctx, d.plan.Order(), func(ctx context.Context, i int) error { return d.layers[i].recheck(ctx) }); err != nil {
			return err
		}
	}
	return walk(ctx, d.plan.Order(), func(ctx context.Context, i int) error { return d.layers[i].run(ctx) })
}

func (d *deployment) layered() bool { return len(d.plan.Layers) > 1 }

func (d *deployment) hookEvents() (pre, post manifest.Event) {
	return manifest.Event("pre-" + d.purpose()), manifest.Event("post-" + d.purpose())
}

// blameHooks adds to a failed wait that it may have been waiting for a post hook,
// which in turn was waiting for it.
func (d *deployment) blameHooks(err error) error {
	_, post := d.hookEvents()
	if pending := manifest.HooksFor(d.revision.Hooks, post); len(pending) > 0 && !d.NoHooks {
		// Those that run nothing only help the others.
		hook := pending[max(slices.IndexFunc(pending, manifest.Hook.Runs), 0)]
		advise(err, `the %s hook %s has not run yet: if it needs that hook, annotate it "%s: after-hooks", in the chart or with --config`,
			post, hook.Key(), manifest.WaitAnnotation)
	}
	return err
}

func (d *deployment) runOwnHooks(ctx context.Context, event manifest.Event) error {
	begun, err := d.runHooks(ctx, d.revision, event)
	d.hooksRun = append(d.hooksRun, begun...)
	return err
}

func (d *deployment) tester() hooks.Runner {
	runner := d.hooksOf(d.revision)
	runner.Retries = d.options.TestRetries
	return runner
}

func (d *deployment) finalTests(ctx context.Context, stirred time.Time) error {
	for _, t := range d.plan.Tests {
		if t.When == plan.Never {
			d.report.AddTest(report.Test{Name: t.GetName(), Source: t.Source, Step: report.FinalStep, Result: report.Skip, Reach: report.Unknown, Note: t.Why})
		}
	}
	tests := plan.AtTheEnd(d.plan.Tests)
	if len(tests) == 0 {
		return nil
	}
	d.report.Heading("Final tests")
	return d.tester().Test(ctx, hooks.Round{Step: report.FinalStep, Tests: tests, Since: stirred})
}

// drop deletes those of the previous revision's resources that the chart no
// longer has, and that pass the test.
func (d *deployment) drop(ctx context.Context, test func(plan.Drop) bool) error {
	var keys []manifest.Key
	for _, drop := range slices.Backward(d.plan.Dropped) {
		if _, gone := d.dropped.Load(drop.Key()); !gone && test(drop) {
			d.dropped.Store(drop.Key(), true)
			keys = append(keys, drop.Key())
		}
	}
	return d.removeDropped(ctx, d.former, keys)
}

func at(moment plan.Moment) func(plan.Drop) bool {
	return func(drop plan.Drop) bool { return drop.When == moment }
}

// makeRoom deletes the dropped workloads that may be in the way of one's pods.
func (d *deployment) makeRoom(ctx context.Context, workload manifest.Key) error {
	return d.drop(ctx, func(drop plan.Drop) bool {
		helps := slices.Contains(drop.RoomFor, workload)
		if helps {
			d.report.Warn("%s was deleted before the tests, because the pods of %s had no room", drop.Key(), workload)
		}
		return helps
	})
}
