package deploy

import (
	"cmp"
	"context"
	"slices"

	"github.com/progressive-helm/progressive-helm/internal/cluster"
	"github.com/progressive-helm/progressive-helm/internal/execute"
	"github.com/progressive-helm/progressive-helm/internal/hooks"
	"github.com/progressive-helm/progressive-helm/internal/outcome"
	"github.com/progressive-helm/progressive-helm/internal/plan"
	"github.com/progressive-helm/progressive-helm/internal/preflight"
	"github.com/progressive-helm/progressive-helm/internal/remove"
	"github.com/progressive-helm/progressive-helm/internal/report"
	"github.com/progressive-helm/progressive-helm/internal/state"
)

// Test tests the new pods of a paused rollout, or else the whole release. Whatever it finds, the release stays as it is.
func Test(ctx context.Context, o Options, recorder *report.Recorder) (report.Outcome, *report.Cause) {
	return o.run(ctx, state.Test, recorder, func(ctx context.Context, c *command) (result report.Outcome, cause *report.Cause) {
		latest := c.found.Latest
		recorder.Update(func(r *report.Report) { r.Chart, r.Revision = latest.Chart(), latest.Number })
		recorder.Heading("Testing %s in %s: %s, revision %d", c.Release, c.Namespace, latest.Chart(), latest.Number)
		test := c.testWhole
		if c.action == state.Resume {
			test = c.testAtPause
		}
		if err := test(ctx); err != nil {
			cause = cluster.CauseOf(ctx, err)
		}
		recorder.Update(func(r *report.Report) { result = outcome.OfTest(*r, cause) })
		return result, cause
	})
}

func (c *command) testAtPause(ctx context.Context) error {
	c.found.Pause.Announce(c.Address, c.Report)
	c.RunOptions = c.found.Pause.Options
	c.Timeout, c.Gates = cmp.Or(c.options.Timeout, c.Timeout), nil
	c.Tests.Skip = slices.Concat(c.Tests.Skip, c.options.Tests.Skip)
	request, err := c.checker().ForPromotion(c.found, false)
	if err != nil {
		return err
	}
	checked, err := c.checker().Check(ctx, request)
	if err != nil {
		return err
	}
	c.WatchLatest(ctx, c.found.Latest)
	defer c.EndWatch()
	err = execute.New(c.Store, preflight.Prepared{Checked: checked, Options: c.RunOptions, Journal: c.found.Journal}).TestAtPause(ctx)

	ctx, cancel := cluster.WindDown(ctx)
	defer cancel()
	if _, errSweep := remove.Temporary(ctx, c.Store, checked.Revision); errSweep != nil {
		c.Report.Warn("cleaning up did not finish: %v", errSweep)
	}
	return err
}

// testWhole does what `helm test` does.
func (c *command) testWhole(ctx context.Context) error {
	latest := c.found.Latest
	c.Timeout = cmp.Or(c.Timeout, DefaultTimeout)
	state.Recall(latest, c.Report)
	tests, err := plan.WholeReleaseTests(latest.Hooks, c.Tests)
	if err != nil {
		return report.CauseOf(err, report.InvalidInput).Try("correct the annotation")
	} else if tests == nil {
		return nil
	}
	err = c.Hooks(latest).Test(ctx, hooks.Round{Step: report.FinalStep, Tests: tests})
	if errSave := c.Save(latest); errSave != nil {
		c.Report.Warn("the results of the tests were not recorded: %v", errSave)
	}
	return err
}
