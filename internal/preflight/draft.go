package preflight

import (
	"context"
	"slices"

	"github.com/progressive-helm/progressive-helm/internal/manifest"
	"github.com/progressive-helm/progressive-helm/internal/release"
	"github.com/progressive-helm/progressive-helm/internal/settings"
	"github.com/progressive-helm/progressive-helm/internal/state"
)

// ChartOptions has the flags that are used up once a chart has been rendered and put in order.
type ChartOptions struct {
	Render   release.RenderOptions
	SkipCRDs bool
	// Config has the files of --config.
	Config settings.Settings
	// OrderBy is "" unless the flag gives it.
	OrderBy   string
	NoWeights bool
}

// Draft is a revision that has not been compared with the cluster.
type Draft struct {
	Revision *release.Revision
	Purpose  release.Purpose
	// History is what came before the revision.
	History release.History
	// CRDs has the chart's crds/, if they are to be installed.
	CRDs []manifest.Resource

	// secrets lists the paths of the values that are secret, or were so in the base.
	secrets []release.ValuePath
}

// Installs reports whether no revision of the release is there to start from.
func (d Draft) Installs() bool { return d.History.Base == nil }

// Events returns those at which the revision's hooks run.
func (d Draft) Events() (pre, post manifest.Event) {
	return manifest.Event("pre-" + d.Purpose), manifest.Event("post-" + d.Purpose)
}

// Render makes the next revision from a chart. Beside an error, the draft may have its CRDs.
func (c Checker) Render(ctx context.Context, chart *release.Chart, history release.History, o ChartOptions) (d Draft, err error) {
	d = Draft{Purpose: release.ToUpgrade, History: history, secrets: state.MemoOf(history.Base).Secrets}
	for _, secret := range chart.Secrets() {
		d.secrets = append(d.secrets, secret.Path)
		if !d.Installs() {
			c.Report.Secrets.Add(history.Base.ValueAt(secret.Path)...) // or a diff would show a password that is being changed
		}
	}
	if d.Installs() {
		d.Purpose = release.ToInstall
	}
	// As in Helm, only a first install looks at crds/.
	if d.Installs() && !o.SkipCRDs {
		if d.CRDs, err = c.Helm.CRDs(chart); err != nil {
			return d, err
		}
	}
	d.Revision, err = c.Helm.Render(ctx, chart, history, c.crdsToCome(d), o.Render)
	state.HideSecrets(d.Revision, c.Report)
	return d, chart.WithoutQuotes(err)
}

// crdsToCome returns resources that will be there before the revision is, and may define kinds.
func (c Checker) crdsToCome(d Draft) []manifest.Resource {
	return slices.Concat(c.Assume.Resources, d.CRDs)
}
