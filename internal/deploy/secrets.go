package deploy

import (
	"context"
	"slices"

	"github.com/progressive-helm/progressive-helm/internal/manifest"
	"github.com/progressive-helm/progressive-helm/internal/plan"
	"github.com/progressive-helm/progressive-helm/internal/release"
)

// hideSecrets keeps out of all output the data of a revision's Secrets, and the values that it
// was given as secret. The revision may be nil.
func (r *run) hideSecrets(revision *release.Revision) {
	for _, resource := range everything(revision) {
		r.report.Secrets.Add(manifest.SecretData(resource.Unstructured)...)
		r.report.Secrets.Spare(resource.GetName())
	}
	for _, path := range peekMemo(revision).Secrets {
		r.report.Secrets.Add(revision.ValueAt(path)...)
	}
}

// hideLiveSecrets hides what the cluster has in the revision's Secrets, and in the others that
// its pods read: a template may have looked them up, and one pod may print what another has.
func (d *deployment) hideLiveSecrets(ctx context.Context, changes []plan.Change) {
	known := map[manifest.Key]bool{}
	for _, c := range changes {
		known[c.Key()] = true
		d.report.Secrets.Add(manifest.SecretData(c.Live)...)
	}
	var read []manifest.Key
	for _, resource := range everything(d.revision) {
		if template := resource.Template(); template != nil {
			read = append(read, manifest.SecretsRead(template.Spec, resource.GetNamespace())...)
		}
	}
	d.cluster.HideSecrets(ctx, slices.DeleteFunc(read, func(key manifest.Key) bool { return known[key] }))
}

// noteSecrets adds the chart's secret values to those of the revision in service, and hides
// what that has in their place: a diff would show a password that is being changed.
func (d *deployment) noteSecrets(chart *release.Chart) {
	d.secrets = peekMemo(d.history.Base).Secrets
	for _, secret := range chart.Secrets() {
		d.secrets = append(d.secrets, secret.Path)
		if d.history.Base != nil {
			d.report.Secrets.Add(d.history.Base.ValueAt(secret.Path)...)
		}
	}
}

// secretsKept returns the paths at which the new revision has a secret: one that it was given
// as such, or one that it has reused.
func (d *deployment) secretsKept() []release.ValuePath {
	paths := slices.DeleteFunc(slices.Clone(d.secrets), func(path release.ValuePath) bool {
		return !slices.ContainsFunc(d.revision.ValueAt(path), func(text string) bool { return d.report.Secrets.Redact(text) != text })
	})
	slices.SortFunc(paths, slices.Compare)
	return slices.CompactFunc(paths, slices.Equal)
}
