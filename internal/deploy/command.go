// Package deploy has the commands that change a release, and `plan`. Each is a short function that
// calls the packages which do the work, and returns the outcome, with its cause unless all went well.
package deploy

import (
	"cmp"
	"context"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/progressive-helm/progressive-helm/internal/cluster"
	"github.com/progressive-helm/progressive-helm/internal/gate"
	"github.com/progressive-helm/progressive-helm/internal/plan"
	"github.com/progressive-helm/progressive-helm/internal/preflight"
	"github.com/progressive-helm/progressive-helm/internal/release"
	"github.com/progressive-helm/progressive-helm/internal/report"
	"github.com/progressive-helm/progressive-helm/internal/shared"
	"github.com/progressive-helm/progressive-helm/internal/state"
	"github.com/progressive-helm/progressive-helm/internal/store"
)

// Options is everything that a command can be told. Each reads the part that it has flags for.
type Options struct {
	store.Target
	state.Request
	preflight.ChartOptions
	Source   release.Source
	Values   release.Values
	Shared   shared.Options
	NoShared bool

	CreateNamespace bool
	// Deadline, unless it is 0, limits the run from when it began. It does not limit a rollback.
	Deadline time.Duration
	began    time.Time

	// Offline has `plan` ask no cluster, but assume one of KubeVersion that also serves APIVersions.
	Offline     bool
	KubeVersion string
	APIVersions []string
	// DetailedExitCode has the exit code of `plan` say whether a deploy would change anything.
	DetailedExitCode bool
	// ShowLogs has `test` show the logs of the tests that pass too.
	ShowLogs bool
	// Full has `promote` pass every later pause too. NewKeepOnFailure, unless it is nil, overrules the deploy's choice.
	Full             bool
	NewKeepOnFailure *bool
	// SpareKept has `abort` leave the workloads annotated "on-failure: keep" as a failed deploy does.
	SpareKept bool
}

// command is one run on one release, which has been read.
type command struct {
	*store.Store
	options Options
	// found is the release as it was last read, and action is what the command does about its phase.
	found  state.Release
	action state.Action
	// undoneFirst is the rollback of an earlier run's revision, if there had to be one.
	undoneFirst *report.Undo
	// afterDependencies is set once the run has deployed a shared dependency.
	afterDependencies bool
}

type task func(ctx context.Context, c *command) (report.Outcome, *report.Cause)

// run connects, takes the lock, and does a task unless the release's phase is a refusal. The task's
// context ends at the deadline, or once the run may write no more.
func (o Options) run(ctx context.Context, which state.Command, recorder *report.Recorder, do task) (report.Outcome, *report.Cause) {
	o.Command = which
	o.began = cmp.Or(o.began, time.Now())
	ctx, s, err := store.Open(ctx, o.Target, recorder)
	if err != nil {
		return report.Refused, cluster.CauseOf(ctx, err)
	}
	defer s.Close(ctx)
	ctx, cancel := o.withDeadline(ctx)
	defer cancel()
	c := &command{Store: s, options: o}
	if err := c.lockAndDecide(ctx); err != nil {
		return c.refuse(ctx, err)
	}
	return do(ctx, c)
}

func (c *command) lockAndDecide(ctx context.Context) error {
	which := c.options.Command
	err := c.Lock(ctx)
	if apierrors.IsNotFound(err) && c.options.CreateNamespace && which == state.DeployDependency {
		// The chart is known to be sound. Of two runs that need it, the second must find the first one's release.
		err = c.createNamespace(ctx)
	}
	switch {
	case apierrors.IsNotFound(err) && !c.options.CreateNamespace && which.MakesRevision():
		return report.Errorf(report.InvalidInput, "namespace %s does not exist", c.Namespace).Try("create it, or pass --create-namespace")
	case apierrors.IsNotFound(err): // a deploy makes the namespace once its chart is known to be sound
		c.found.Address = c.Address
		return c.decide(ctx)
	case err != nil:
		return err
	}
	return c.readAndDecide(ctx)
}

func (c *command) readAndDecide(ctx context.Context) (err error) {
	if c.found, err = c.Read(ctx); err != nil {
		return err
	}
	return c.decide(ctx)
}

// decide sets the action. It waits for Helm, and takes over from a dead Helm, by itself.
func (c *command) decide(ctx context.Context) (err error) {
	request := c.options.Request
	if c.Waited {
		request.WaitingSince = c.options.began
	}
	c.action, err = state.Decide(c.found.Facts, request, time.Now())
	switch {
	case c.action == state.WaitForHelm:
		if c.found, err = c.AwaitHelm(ctx, c.found); err == nil {
			return c.decide(ctx)
		}
	case c.action == state.TakeOver:
		// The revision may have been in service for weeks, so it is not rolled back. endLatest stores its failure.
		c.Report.Warn("revision %d was left %s by Helm %s ago, and is taken to have failed", c.found.Revision, c.found.Status, c.found.Latest.Age().Round(time.Second))
		c.found.MarkLatestFailed()
		c.TakesOver = true
	case err != nil && report.CauseOf(err, report.Internal).Code == report.PausedRollout:
		c.Report.Update(func(r *report.Report) { r.Pause = new(c.found.Pause.Pause) })
	}
	return err
}

func (c *command) checker() preflight.Checker {
	return preflight.Checker{
		Address: c.Address, Cluster: c.Cluster, Helm: c.Helm, Report: c.Report, Options: c.RunOptions,
		Dependency: c.options.Command == state.DeployDependency, OpenGate: c.openGate, HeadersOf: c.HeadersOf,
	}
}

// openGate allows for a server that a shared dependency has only just started. Any gate that has
// no such excuse was refused before that dependency was deployed.
func (c *command) openGate(config plan.Gate) (*gate.Gate, error) {
	g, err := c.OpenGate(config)
	if err == nil {
		g.ToCome = c.afterDependencies
	}
	return g, err
}

type unlimitedKey struct{}

// withDeadline returns a context that ends at --deadline, and from which withoutDeadline gets ctx back.
func (o Options) withDeadline(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx = context.WithValue(ctx, unlimitedKey{}, ctx)
	if o.Deadline == 0 {
		return ctx, func() {}
	}
	return context.WithDeadlineCause(ctx, o.began.Add(o.Deadline),
		report.Errorf(report.Deadline, "the run did not end within its deadline of %s", o.Deadline).Try("raise --deadline"))
}

func withoutDeadline(ctx context.Context) context.Context {
	return ctx.Value(unlimitedKey{}).(context.Context)
}
