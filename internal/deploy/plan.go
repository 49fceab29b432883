package deploy

import (
	"context"
	"slices"
	"time"

	"github.com/progressive-helm/progressive-helm/internal/manifest"
	"github.com/progressive-helm/progressive-helm/internal/plan"
	"github.com/progressive-helm/progressive-helm/internal/release"
	"github.com/progressive-helm/progressive-helm/internal/report"
)

// PlanOptions is everything that `plan` can be told.
type PlanOptions struct {
	Options

	// Offline asks no cluster, but assumes one of KubeVersion that also serves APIVersions.
	Offline     bool
	KubeVersion string
	APIVersions []string
}

// Plan says what Deploy would do, or why it would refuse. It takes no lock, and writes nothing.
func Plan(ctx context.Context, options PlanOptions, recorder *report.Recorder) (report.Outcome, *report.Cause) {
	options.began = time.Now()
	ctx, cancel := options.withDeadline(ctx)
	defer cancel()
	chart, err := options.load(ctx, recorder)
	if err != nil {
		return report.Refused, causeOf(ctx, err)
	}
	rehearse := options.online
	if options.Offline {
		rehearse = options.offline
	}
	d, err := rehearse(ctx, chart, recorder)
	if err == nil {
		err = d.describe(options.Offline)
	}
	if err != nil {
		return report.Refused, causeOf(ctx, err)
	}
	return report.PlanMade, nil
}

func (o PlanOptions) online(ctx context.Context, chart *release.Chart, recorder *report.Recorder) (*deployment, error) {
	ctx, r, err := connect(ctx, o.Target, recorder)
	if err != nil {
		return nil, err
	}
	defer r.close(ctx)
	d := &deployment{run: r, options: o.Options}
	steps, err := d.resolveShared(ctx, chart)
	if err == nil {
		d.rehearsal, err = d.rehearseShared(ctx, steps, true)
	}
	if err == nil {
		err = d.try(ctx, chart)
	}
	if err != nil {
		return nil, err
	}

	if namespace, err := r.cluster.Get(ctx, manifest.NewKey(manifest.Namespace, "", r.release.Namespace)); namespace == nil && err == nil && !o.CreateNamespace {
		recorder.Warn("namespace %s does not exist, so a deploy needs --create-namespace", r.release.Namespace)
	}
	for _, crd := range d.crds {
		if live, _ := r.cluster.Get(ctx, crd.Key()); live == nil {
			d.rehearsal.missing = append(d.rehearsal.missing, crd)
		}
	}
	if p, _ := d.pauseOf(ctx, d.history.Latest); p != nil {
		recorder.Warn("revision %d is paused, so a deploy needs --supersede, which rolls it back first; this plan starts from the cluster as it is", p.Revision)
	} else if latest := d.history.Latest; latest != nil && latest.Unfinished() {
		recorder.Warn("revision %d is unfinished, and a deploy would roll it back first; this plan starts from the cluster as it is", latest.Number)
	}
	d.warnOfDependents(ctx, d.history.Base, chart.About())
	return d, nil
}

func (o PlanOptions) offline(ctx context.Context, chart *release.Chart, recorder *report.Recorder) (*deployment, error) {
	assumed, err := o.Env.Offline(o.Release, o.KubeVersion, o.APIVersions)
	if err != nil {
		return nil, err
	}
	d := &deployment{run: &run{Target: o.Target, report: recorder, release: assumed}, options: o.Options, rehearsal: &rehearsal{}}
	if _, err = d.resolveShared(ctx, chart); err == nil {
		err = d.render(ctx, chart)
	}
	var in plan.Input
	if err == nil {
		in, err = d.intent()
	}
	if err != nil {
		return nil, err
	}
	if err := plan.Assume(&in); err != nil {
		return nil, report.CauseOf(err, report.InvalidInput).Try("correct the template")
	}
	if slices.ContainsFunc(in.Changes, func(c plan.Change) bool { return c.Key().Is(manifest.DaemonSet) }) {
		recorder.Warn("a DaemonSet is taken to have %d pods", plan.AssumedNodes)
	}
	return d, d.build(in)
}
