package deploy

import (
	"context"
	"reflect"
	"slices"
	"time"

	"github.com/progressive-helm/progressive-helm/internal/cluster"
	"github.com/progressive-helm/progressive-helm/internal/manifest"
	"github.com/progressive-helm/progressive-helm/internal/preflight"
	"github.com/progressive-helm/progressive-helm/internal/release"
	"github.com/progressive-helm/progressive-helm/internal/report"
	"github.com/progressive-helm/progressive-helm/internal/shared"
	"github.com/progressive-helm/progressive-helm/internal/state"
	"github.com/progressive-helm/progressive-helm/internal/store"
)

// Plan says what Deploy would do, or why it would refuse. It takes no lock, and writes nothing.
func Plan(ctx context.Context, o Options, recorder *report.Recorder) (report.Outcome, *report.Cause) {
	o.began = time.Now()
	ctx, cancel := o.withDeadline(ctx)
	defer cancel()
	chart, err := o.load(ctx, recorder)
	if err == nil && o.Offline {
		err = o.planOffline(ctx, chart, recorder)
	} else if err == nil {
		err = o.planOnline(ctx, chart, recorder)
	}
	if err != nil {
		return report.Refused, cluster.CauseOf(ctx, err)
	}
	return report.PlanMade, nil
}

func (o Options) planOnline(ctx context.Context, chart *release.Chart, recorder *report.Recorder) error {
	ctx, s, err := store.Open(ctx, o.Target, recorder)
	if err != nil {
		return err
	}
	defer s.Close(ctx)
	c := &command{Store: s, options: o}
	dependencies, err := c.resolveDependencies(ctx, chart)
	if err != nil {
		return err
	}
	assume, err := c.checkDependencies(ctx, dependencies, preflight.Assumptions{OtherUser: true})
	if err != nil {
		return err
	}
	checked, err := c.checkAhead(ctx, chart, assume, dependencies.uses)
	if err != nil {
		return err
	}
	if namespace, err := c.Cluster.Get(ctx, manifest.NewKey(manifest.Namespace, "", c.Namespace)); namespace == nil && err == nil && !o.CreateNamespace {
		recorder.Warn("namespace %s does not exist, so a deploy needs --create-namespace", c.Namespace)
	}
	if c.found.Pause != nil {
		recorder.Warn("revision %d is paused, so a deploy needs --supersede, which rolls it back first; this plan starts from the cluster as it is", c.found.Revision)
	} else if c.action == state.Undo {
		recorder.Warn("revision %d is unfinished, and a deploy would roll it back first; this plan starts from the cluster as it is", c.found.Revision)
	}
	c.warnOfDependents(ctx, c.found.Base, chart.About())
	c.warnOfExpiry(checked)
	if err := c.checker().Describe(ctx, checked); err != nil {
		return err
	}
	settled := c.found.Classify(time.Now()) == state.Deployed && len(dependencies.toDeploy()) == 0 && !c.hooksChange(checked)
	recorder.Update(func(r *report.Report) {
		r.Plan.UpToDate, r.Plan.DetailedExitCode = settled && !r.Changed, o.DetailedExitCode
	})
	return nil
}

// hooksChange reports whether an upgrade has a hook to run that is not just as the deployed revision has it.
func (c *command) hooksChange(checked preflight.Checked) bool {
	pre, post := checked.Events()
	for _, hook := range slices.Concat(c.HooksFor(checked.Revision, pre), c.HooksFor(checked.Revision, post)) {
		if !slices.ContainsFunc(c.found.Base.Hooks, func(old manifest.Hook) bool { return reflect.DeepEqual(old.Object, hook.Object) }) {
			c.Report.Info("hook %s is new or changed", hook.Key())
			return true
		}
	}
	return false
}

func (o Options) planOffline(ctx context.Context, chart *release.Chart, recorder *report.Recorder) error {
	assumed, err := o.Env.Offline(o.Release, o.KubeVersion, o.APIVersions)
	if err != nil {
		return err
	}
	o.Namespace = assumed.Namespace
	c := &command{Store: &store.Store{Target: o.Target, Report: recorder, Helm: assumed}, options: o}
	if _, err := c.resolveDependencies(ctx, chart); err != nil {
		return err
	}
	checker := c.checker()
	request, err := o.request(ctx, checker, chart, release.History{}, nil)
	if err != nil {
		return err
	}
	checked, err := checker.CheckOffline(ctx, request)
	if err != nil {
		return err
	}
	return checker.Describe(ctx, checked)
}

// request renders a chart with no write. Beside an error, the request has as much of the draft as was made.
func (o Options) request(ctx context.Context, checker preflight.Checker, chart *release.Chart, history release.History, uses map[string]shared.Place) (preflight.Request, error) {
	draft, err := checker.Render(ctx, chart, history, o.ChartOptions)
	if err != nil {
		return preflight.Request{Draft: draft}, err
	}
	return checker.ForChart(draft, o.ChartOptions, uses)
}
