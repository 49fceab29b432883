package deploy

import (
	"context"
	"fmt"
	"slices"

	"github.com/progressive-helm/progressive-helm/internal/cluster"
	"github.com/progressive-helm/progressive-helm/internal/preflight"
	"github.com/progressive-helm/progressive-helm/internal/release"
	"github.com/progressive-helm/progressive-helm/internal/report"
	"github.com/progressive-helm/progressive-helm/internal/shared"
	"github.com/progressive-helm/progressive-helm/internal/state"
)

// sharedLabel marks the record of a release that was installed as a shared dependency.
const sharedLabel = "progressive-helm.io/shared"

type dependency = shared.Step[*release.Chart]

// dependencies is what is to be done about a chart's shared dependencies.
type dependencies struct {
	all []dependency
	// uses says where each is, by its chart's name.
	uses map[string]shared.Place
}

func (d dependencies) toDeploy() []dependency {
	return slices.DeleteFunc(slices.Clone(d.all), func(one dependency) bool { return one.Action == shared.Reuse })
}

// resolveDependencies decides on the chart's shared dependencies, and puts that in the report.
func (c *command) resolveDependencies(ctx context.Context, chart *release.Chart) (dependencies, error) {
	if c.options.NoShared {
		return dependencies{}, nil
	}
	here := c.place()
	if place := shared.PlaceOf(chart.About(), here.Namespace); shared.Placed(chart.About()) && place != here {
		c.Report.Warn("as a shared dependency this chart is looked for as release %s, so those that need it will not find %s", place, here)
	}
	all, skipped, err := shared.Resolve(chart, here, c.options.Shared, neighbours{ctx, c.Store})
	if err != nil {
		return dependencies{}, err
	}
	if len(skipped) > 0 {
		c.Report.Warn("the optional shared dependencies %s are left out; --optional-deps names those to deploy", report.Some(skipped))
	}
	uses := map[string]shared.Place{}
	for _, one := range all {
		uses[one.About.Name] = one.Place
		entry := report.Dependency{Release: one.Name, Namespace: one.Namespace, Chart: one.About.String(), Action: string(one.Action), Why: one.Why()}
		c.Report.Update(func(r *report.Report) { r.Shared = append(r.Shared, entry) })
	}
	return dependencies{all, uses}, nil
}

// optionsFor returns the options for a dependency, which gets its default values.
func (c *command) optionsFor(one dependency) Options {
	o := Options{
		Target: c.Target, Request: state.Request{Command: state.DeployDependency}, Deadline: c.options.Deadline, began: c.options.began,
		CreateNamespace: c.options.CreateNamespace || one.Namespace != c.Namespace,
	}
	o.Release, o.Namespace = one.Name, one.Namespace
	o.RunOptions = c.ForDependency()
	o.SkipCRDs, o.NoWeights = c.options.SkipCRDs, c.options.NoWeights
	o.Render.Labels = map[string]string{sharedLabel: "true"}
	return o
}

// checkDependencies refuses if any dependency would be refused. It adds to the assumptions that all are deployed.
func (c *command) checkDependencies(ctx context.Context, d dependencies, assume preflight.Assumptions) (preflight.Assumptions, error) {
	for _, one := range d.toDeploy() {
		if err := release.CheckName(one.Name); err != nil {
			return assume, blame(ctx, one, err)
		}
		brought, err := c.checkSilently(ctx, c.optionsFor(one), one.Chart, assume)
		if err != nil {
			return assume, blame(ctx, one, err)
		}
		assume.Dependencies, assume.Resources = true, slices.Concat(assume.Resources, brought)
	}
	return assume, nil
}

func blame(ctx context.Context, one dependency, err error) *report.Cause {
	cause := *cluster.CauseOf(ctx, err)
	cause.Message = fmt.Sprintf("shared dependency %s: %s", one.Place, cause.Message)
	return &cause
}

// deployDependencies deploys the dependencies, once they and the chart itself have been checked. It
// returns a cause if the run ends here. Ctx is the whole run's, and locked also ends with its lock.
func (c *command) deployDependencies(ctx, locked context.Context, d dependencies, chart *release.Chart) (report.Outcome, *report.Cause) {
	if len(d.toDeploy()) > 0 {
		assume, err := c.checkDependencies(locked, d, preflight.Assumptions{})
		if err == nil {
			_, err = c.checkSilently(locked, c.options, chart, assume)
		}
		if err != nil {
			return c.refuse(locked, err)
		}
		defer c.Cluster.Rediscover()
	}
	for i, one := range d.all {
		if one.Action == shared.Reuse {
			c.Report.Info("shared dependency %s stays %s: %s", one.Place, one.About, one.Why())
			continue
		}
		if locked.Err() != nil {
			return c.refuse(locked, context.Cause(locked))
		}
		result := c.deployDependency(ctx, locked, one, d.uses)
		c.Report.Update(func(r *report.Report) {
			r.Shared[i].Report, r.Next = &result, result.Next
			if result.Outcome == report.NothingToDo {
				r.Shared[i].Action, r.Shared[i].Chart, r.Shared[i].Report = string(shared.Reuse), result.Chart, nil
			}
		})
		for _, warning := range result.Warnings {
			c.Report.Warn("shared dependency %s: %s", one.Name, warning)
		}
		if result.Cause != nil {
			return result.Outcome, blame(ctx, one, result.Cause)
		}
		c.afterDependencies = true
	}
	return "", nil
}

// deployDependency is a run of its own, with its own lock and the dependent's deadline. If the
// dependent's lock is lost, the dependency fails, and is rolled back under its own.
func (c *command) deployDependency(ctx, locked context.Context, one dependency, uses map[string]shared.Place) report.Report {
	recorder := c.Report.Nested()
	recorder.Update(func(r *report.Report) {
		r.Command, r.Release, r.Namespace, r.Chart = "deploy", one.Name, one.Namespace, one.About.String()
	})
	return recorder.Finish(c.optionsFor(one).run(ctx, state.DeployDependency, recorder, func(ctx context.Context, own *command) (report.Outcome, *report.Cause) {
		base := own.found.Base
		if base == nil || one.Action == shared.Upgrade && base.About().Version == one.From {
			ctx, fail := context.WithCancelCause(ctx)
			defer fail(nil)
			defer context.AfterFunc(locked, func() {
				if stop := cluster.StopOf(locked); stop != nil {
					fail(report.Errorf(stop.Code, "release %s, which needs it, cannot go on: %s", c.Release, stop.Message).Try("%s", stop.Remedy))
				}
			})()
			return own.deploy(ctx, one.Chart, uses)
		}
		// Another run that needs the dependency has come first.
		recorder.Update(func(r *report.Report) { r.Chart = base.Chart() })
		if !base.Deployed() || base.About().Name != one.About.Name || len(shared.Unmet(one.Wants, base.About().Version)) > 0 {
			return report.Refused, report.Errorf(report.Locked, "another run has just made it %s", base.Chart()).Try("run this again")
		}
		return report.NothingToDo, nil
	}))
}
