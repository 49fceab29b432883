package deploy

import (
	"context"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/progressive-helm/progressive-helm/internal/cluster"
	"github.com/progressive-helm/progressive-helm/internal/errtext"
	"github.com/progressive-helm/progressive-helm/internal/manifest"
	"github.com/progressive-helm/progressive-helm/internal/preflight"
	"github.com/progressive-helm/progressive-helm/internal/release"
	"github.com/progressive-helm/progressive-helm/internal/report"
)

// load reads the chart and its values, within the deadline.
func (o Options) load(ctx context.Context, recorder *report.Recorder) (*release.Chart, error) {
	ctx, cancel := o.withDeadline(ctx)
	defer cancel()
	recorder.Secrets.Add(o.Source.Password)
	chart, err := o.Env.Load(ctx, o.Source, o.Values, recorder)
	if err != nil {
		return nil, cluster.CauseOf(ctx, err)
	}
	var empty []string
	for _, secret := range chart.Secrets() {
		recorder.Secrets.Add(secret.Texts...)
		if len(secret.Texts) == 0 {
			empty = append(empty, secret.Path.String())
		}
	}
	if len(empty) > 0 {
		recorder.Warn("these secret values are empty, as when a secret is not set or lacks quotes: %s", report.Some(empty))
	}
	recorder.Update(func(r *report.Report) { r.Chart = chart.String() })
	if chart.Deprecated() {
		recorder.Warn("the chart is deprecated")
	}
	return chart, nil
}

// render makes the next revision. Helm installs crds/ before it renders, so a chart may count on
// looking their kinds up. Only for such a chart are crds/ installed before the checks.
func (c *command) render(ctx context.Context, chart *release.Chart) (preflight.Draft, error) {
	draft, err := c.checker().Render(ctx, chart, c.found.History, c.options.ChartOptions)
	if len(draft.CRDs) == 0 || !errtext.LookupFailed(err) {
		return draft, err
	}
	if err := c.installCRDs(ctx, draft.CRDs); err != nil {
		return draft, err
	}
	if err := chart.Reload(); err != nil {
		return draft, err
	}
	return c.checker().Render(ctx, chart, c.found.History, c.options.ChartOptions)
}

func (c *command) installCRDs(ctx context.Context, crds []manifest.Resource) error {
	var created []manifest.Resource
	for _, crd := range crds {
		// Reading first lets a user who may not create CRDs use those that exist.
		if live, _ := c.Cluster.Get(ctx, crd.Key()); live != nil {
			continue
		}
		if _, err := c.Cluster.Create(ctx, crd.Unstructured); err != nil && !apierrors.IsAlreadyExists(err) {
			return fmt.Errorf("creating %s from %s: %w", crd.Key(), crd.Source, err)
		}
		c.Report.Info("created %s from crds/", crd.Key())
		created = append(created, crd)
	}
	return c.Cluster.AwaitKinds(ctx, created)
}
