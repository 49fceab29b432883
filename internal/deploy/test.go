package deploy

import (
	"context"
	"slices"

	"github.com/progressive-helm/progressive-helm/internal/cluster"
	"github.com/progressive-helm/progressive-helm/internal/execute"
	"github.com/progressive-helm/progressive-helm/internal/hooks"
	"github.com/progressive-helm/progressive-helm/internal/lists"
	"github.com/progressive-helm/progressive-helm/internal/outcome"
	"github.com/progressive-helm/progressive-helm/internal/plan"
	"github.com/progressive-helm/progressive-helm/internal/preflight"
	"github.com/progressive-helm/progressive-helm/internal/remove"
	"github.com/progressive-helm/progressive-helm/internal/report"
	"github.com/progressive-helm/progressive-helm/internal/state"
)

// Test tests the new pods of a paused rollout, or else the whole release. Whatever it finds, the release stays as it is.
func Test(ctx context.Context, o Options, recorder *report.Recorder) (report.Outcome, *report.Cause) {
	return o.run(ctx, state.Test, recorder, func(ctx context.Context, c *command) (_ report.Outcome, cause *report.Cause) {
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
		var run report.Report
		recorder.Update(func(r *report.Report) { run = *r })
		for _, t := range lists.Filter(run.Tests, func(t report.Test) bool { return o.ShowLogs && t.Result != report.Fail }) {
			recorder.Info("the log of %s:", t.Name)
			recorder.Quote(t.Log)
		}
		result := outcome.OfTest(run, cause)
		if result == report.Failed && run.Pause != nil {
			recorder.Next("to roll back, run `%s --revision %d`", c.CommandLine("abort"), latest.Number)
		}
		return result, cause
	})
}

func (c *command) testAtPause(ctx context.Context) error {
	c.found.Pause.Announce(c.Address, c.Report)
	c.takePausedOptions()
	c.Gates, c.Tests.Skip = nil, slices.Concat(c.Tests.Skip, c.options.Tests.Skip)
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
	defer c.sweepAtPause(ctx)
	return execute.New(c.Store, preflight.Prepared{Checked: checked, Options: c.RunOptions, Journal: c.found.Journal}).TestAtPause(ctx)
}

// sweepAtPause removes the temporary objects of this `test`, or of one that was killed.
func (c *command) sweepAtPause(ctx context.Context) {
	ctx, cancel := cluster.WindDown(ctx)
	defer cancel()
	if _, err := remove.Temporary(ctx, c.Store, c.found.Latest); err != nil {
		c.Report.Warn("cleaning up did not finish: %v", err)
	}
}

// testWhole does what `helm test` does, but leaves Helm's record alone.
func (c *command) testWhole(ctx context.Context) error {
	latest := c.found.Latest
	if c.Timeout == 0 {
		c.Timeout, _ = plan.ParseTimeout(plan.DefaultTimeout)
	}
	state.Recall(latest, c.Report)
	tests, err := plan.WholeReleaseTests(latest.Hooks, c.Tests)
	if err != nil {
		return report.CauseOf(err, report.InvalidInput).Try("correct the annotation")
	}
	return c.Hooks(latest).Test(ctx, hooks.Round{Step: report.FinalStep, Tests: tests})
}
