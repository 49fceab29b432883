package release

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"helm.sh/helm/v3/pkg/action"
	"helm.sh/helm/v3/pkg/chart"
	"helm.sh/helm/v3/pkg/chartutil"
	kubefake "helm.sh/helm/v3/pkg/kube/fake"
	"helm.sh/helm/v3/pkg/release"
	"helm.sh/helm/v3/pkg/storage"
	"helm.sh/helm/v3/pkg/storage/driver"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/progressive-helm/progressive-helm/internal/manifest"
	"github.com/progressive-helm/progressive-helm/internal/report"
)

// RenderOptions has Helm's flags that shape a revision.
type RenderOptions struct {
	ResetValues, ReuseValues, ResetThenReuseValues bool

	PostRenderer     string
	PostRendererArgs []string

	SubchartNotes        bool
	SkipSchemaValidation bool
	EnableDNS            bool
	Labels               map[string]string
}

// Render makes the next revision of the release, and stores nothing. Templates
// can look objects up, and see the kinds of crds as served.
//
// Use one rendering for everything: a chart may render differently each time. If ctx ends, it
// returns at once, and the chart must not be rendered again without a Reload.
func (r *Release) Render(ctx context.Context, c *Chart, history History, crds []manifest.Resource, o RenderOptions) (*Revision, error) {
	own := *c // a Reload may follow while an abandoned template still runs
	return withMemoryLimit(ctx, "rendering "+c.String(), func(ctx context.Context) (*Revision, error) { return r.render(ctx, &own, history, crds, o) })
}

func (r *Release) render(ctx context.Context, c *Chart, history History, crds []manifest.Resource, o RenderOptions) (*Revision, error) {
	config, err := r.dryConfig(history, crds)
	if err != nil {
		return nil, err
	}
	post, err := r.env.newPostRenderer(ctx, o.PostRenderer, o.PostRendererArgs)
	if err != nil {
		return nil, err
	}

	var record *release.Release
	if history.Base == nil {
		install := action.NewInstall(config)
		install.ReleaseName, install.Namespace, install.DryRunOption = r.Name, r.Namespace, "server"
		if r.cluster == nil {
			install.DryRunOption = "client"
		}
		install.PostRenderer, install.Labels, install.EnableDNS = post, o.Labels, o.EnableDNS
		install.SubNotes, install.SkipSchemaValidation = o.SubchartNotes, o.SkipSchemaValidation
		record, err = install.RunWithContext(ctx, c.chart, c.values)
	} else {
		upgrade := action.NewUpgrade(config)
		upgrade.Namespace, upgrade.DryRunOption = r.Namespace, "server"
		upgrade.PostRenderer, upgrade.Labels, upgrade.EnableDNS = post, o.Labels, o.EnableDNS
		upgrade.SubNotes, upgrade.SkipSchemaValidation = o.SubchartNotes, o.SkipSchemaValidation
		upgrade.ResetValues, upgrade.ReuseValues, upgrade.ResetThenReuseValues = o.ResetValues, o.ReuseValues, o.ResetThenReuseValues
		record, err = upgrade.RunWithContext(ctx, r.Name, c.chart, c.values)
	}
	var revision *Revision
	if err == nil {
		record.Version = history.next()
		revision, err = r.open(record, crds)
	}
	if err == nil {
		post.restoreSources(revision.Resources)
		err = revision.legalize()
	}
	if err != nil {
		return nil, report.Errorf(report.InvalidInput, "cannot render %s: %v", c, err).
			Try("correct the template or the values; `helm template --debug` shows the output")
	}
	return revision, nil
}

// dryConfig lets Helm's own actions render against a copy of the history. With
// a client that builds no objects, they do not trip over kinds that the cluster
// does not serve yet.
func (r *Release) dryConfig(history History, crds []manifest.Resource) (*action.Configuration, error) {
	memory := driver.NewMemory()
	memory.SetNamespace(r.Namespace)
	config := &action.Configuration{
		RESTClientGetter: r.config.RESTClientGetter,
		Releases:         storage.Init(memory),
		KubeClient:       &kubefake.PrintingKubeClient{Out: io.Discard},
		Log:              r.config.Log,
	}
	for _, record := range history.records {
		if record.Info.Status.IsPending() {
			continue // a plan ignores a pending revision, at which Helm would refuse
		}
		if err := config.Releases.Create(record); err != nil {
			return nil, fmt.Errorf("copying revision %d: %w", record.Version, err)
		}
	}

	var err error
	if config.Capabilities, err = r.capabilities(); err != nil {
		return nil, err
	}
	for _, defined := range manifest.Definitions(crds) {
		for _, version := range defined.Versions {
			groupVersion := defined.Kind.Group + "/" + version
			config.Capabilities.APIVersions = append(config.Capabilities.APIVersions, groupVersion, groupVersion+"/"+defined.Kind.Kind)
		}
	}
	return config, nil
}

func (r *Release) capabilities() (*chartutil.Capabilities, error) {
	if r.cluster == nil {
		return r.assumed.Copy(), nil
	}
	server, err := r.cluster.Discovery.ServerVersion()
	if err != nil {
		return nil, fmt.Errorf("asking for the cluster's version: %w", err)
	}
	served, err := action.GetVersionSet(r.cluster.Discovery)
	return &chartutil.Capabilities{
		KubeVersion: chartutil.KubeVersion{Version: server.GitVersion, Major: server.Major, Minor: server.Minor},
		APIVersions: served,
		HelmVersion: chartutil.DefaultCapabilities.HelmVersion,
	}, err
}

// CRDs returns the resources in the crds/ folders of the chart and of its enabled
// subcharts.
func (r *Release) CRDs(c *Chart) ([]manifest.Resource, error) {
	if len(c.chart.CRDObjects()) == 0 {
		return nil, nil
	}
	// Working out which subcharts are enabled changes the chart, so use a copy.
	enabled, err := c.read(io.Discard)
	if err == nil {
		err = chartutil.ProcessDependenciesWithMerge(enabled, c.values)
	}
	if err != nil {
		return nil, report.CauseOf(err, report.InvalidInput)
	}
	var crds []manifest.Resource
	for _, file := range enabled.CRDObjects() {
		resources, err := manifest.Parse(string(file.File.Data), file.Filename)
		if err != nil {
			return nil, report.CauseOf(err, report.InvalidInput).Try("correct the file")
		}
		crds = append(crds, resources...)
	}
	r.place(crds, nil)
	return crds, nil
}

// SeesCluster reports whether any template may render differently once the cluster has
// changed.
func (c *Chart) SeesCluster() bool { return seesCluster(c.chart) }

func seesCluster(c *chart.Chart) bool {
	return slices.ContainsFunc(c.Dependencies(), seesCluster) || slices.ContainsFunc(c.Templates, func(t *chart.File) bool {
		return bytes.Contains(t.Data, []byte("lookup")) || bytes.Contains(t.Data, []byte("APIVersions"))
	})
}

// Reload reads the chart afresh. Rendering changes a chart, so a second Render
// needs this first.
func (c *Chart) Reload() (err error) {
	c.chart, err = c.read(io.Discard)
	return err
}

// CheckLabels returns an error if a release's record could not be stored with the labels.
func CheckLabels(labels map[string]string) error {
	const form = "at most 63 letters, digits, '-', '_' and '.', with a letter or digit at each end"
	for _, key := range slices.Sorted(maps.Keys(labels)) {
		switch reserved := driver.GetSystemLabels(); {
		case slices.Contains(reserved, key):
			return fmt.Errorf("the key %q is Helm's own; use none of %s", key, strings.Join(reserved, ", "))
		case len(validation.IsQualifiedName(key)) > 0:
			return fmt.Errorf("%q is not a label's key; use %s, after an optional prefix such as example.com/", key, form)
		case len(validation.IsValidLabelValue(labels[key])) > 0:
			return fmt.Errorf("%q is not a label's value; use %s", labels[key], form)
		}
	}
	return nil
}
