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

// rollOut does everything that a failure undoes.
func (d *deployment) rollOut(ctx context.Context) error {
	pre, post := manifest.PreUpgrade, manifest.PostUpgrade
	if d.installing() {
		pre, post = manifest.PreInstall, manifest.PostInstall
	}
	if err := d.runOwnHooks(ctx, pre); err != nil {
		return err
	}
	if err := d.drop(ctx, func(key manifest.Key) bool { return slices.Contains(d.plan.InTheWay, key) }); err != nil {
		return err
	}
	for _, layer := range d.layers {
		if err := layer.deploy(ctx); err != nil {
			return err
		}
	}
	var settled time.Time
	if d.plan.Changed {
		settled = time.Now()
	}
	// A rollback can make a dropped object again, but not the data in it.
	if err := d.drop(ctx, func(key manifest.Key) bool { return !key.HoldsData() }); err != nil {
		return err
	}
	if err := d.runOwnHooks(ctx, post); err != nil {
		return err
	}
	return d.finalTests(ctx, settled)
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

func (d *deployment) finalTests(ctx context.Context, settled time.Time) error {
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
	return d.tester().Test(ctx, hooks.Round{Step: report.FinalStep, Tests: tests, Since: settled})
}

// drop deletes those of the previous revision's resources that the chart no
// longer has, and that pass the test.
func (d *deployment) drop(ctx context.Context, test func(manifest.Key) bool) error {
	var keys []manifest.Key
	for _, resource := range slices.Backward(d.plan.Dropped) {
		if key := resource.Key(); test(key) && !d.dropped[key] {
			d.dropped[key] = true
			keys = append(keys, key)
		}
	}
	left, err := d.remove(ctx, keys)
	for _, what := range left {
		d.report.Warn("left in place, although the chart has dropped it: %s", what)
	}
	return err
}
