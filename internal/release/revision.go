package release

import (
	"slices"
	"strings"
	"sync"
	"time"

	"helm.sh/helm/v3/pkg/chart"
	"helm.sh/helm/v3/pkg/release"
	helmtime "helm.sh/helm/v3/pkg/time"

	"github.com/progressive-helm/progressive-helm/internal/lists"
	"github.com/progressive-helm/progressive-helm/internal/manifest"
)

// Revision is one revision of a release, stored or not.
type Revision struct {
	Number int
	// Manifest is the chart's own rendering, and Resources its parsed form. Each
	// resource and hook of a namespaced kind has its namespace set.
	Manifest  string
	Resources []manifest.Resource
	Hooks     []manifest.Hook
	Notes     string

	mu     sync.Mutex
	record *release.Release
}

// open reads a record. Kinds that the cluster does not serve may be defined by
// the record's own CRDs, or by the given ones.
func (r *Release) open(record *release.Release, crds []manifest.Resource) (*Revision, error) {
	revision := &Revision{Number: record.Version, Manifest: record.Manifest, Notes: record.Info.Notes, record: record}
	var err error
	if revision.Resources, err = manifest.Parse(record.Manifest, ""); err != nil {
		return nil, err
	}
	for i := range revision.Resources {
		revision.Resources[i].Legalize()
	}
	all := slices.Clone(revision.Resources)
	for id, h := range record.Hooks {
		resources, err := manifest.Parse(h.Manifest, h.Path)
		if err != nil {
			return nil, err
		}
		for _, resource := range resources {
			resource.Legalize()
			if resource.GetName() == "" {
				// With a name from now on, the hook can be reported and deleted like any other hook.
				resource.SetName(manifest.GeneratedName(resource.GetGenerateName()))
			}
			revision.Hooks = append(revision.Hooks, manifest.Hook{
				Resource: resource, ID: id, Weight: h.Weight,
				Events: convertStrings[manifest.Event](h.Events),
				Delete: convertStrings[manifest.Policy](h.DeletePolicies),
				Print:  convertStrings[manifest.Policy](h.OutputLogPolicies),
			})
		}
		all = append(all, resources...)
	}
	r.place(all, crds)
	return revision, nil
}

// legalize takes the annotation that no API server accepts out of the manifest and the hooks,
// so that Helm can roll back to the revision.
func (v *Revision) legalize() (err error) {
	for _, hook := range v.record.Hooks {
		legal, err := manifest.Legal(hook.Manifest)
		if err != nil {
			return err
		}
		hook.Manifest = strings.TrimPrefix(legal, "---\n# Source: \n")
	}
	v.Manifest, err = manifest.Legal(v.Manifest)
	v.record.Manifest = v.Manifest
	return err
}

func convertStrings[To, From ~string](list []From) []To {
	return lists.Map(list, func(item From) To { return To(item) })
}

// place gives each resource the namespace that it will live in, if any.
func (r *Release) place(resources, crds []manifest.Resource) {
	definitions := manifest.Definitions(slices.Concat(crds, resources))
	for _, resource := range resources {
		kind := resource.Key().GroupKind()
		namespaced, err := r.namespaced(kind)
		if err != nil {
			definition, defined := definitions[kind]
			namespaced = !defined || definition.Namespaced
		}
		switch {
		case !namespaced:
			resource.SetNamespace("")
		case resource.GetNamespace() == "":
			resource.SetNamespace(r.Namespace)
		}
	}
}

// WithManifest returns the stored revision as it was rendered, where its record
// has the manifest of a rollout under way.
func (r *Release) WithManifest(stored *Revision, own string) (*Revision, error) {
	record := *stored.record
	record.Manifest = own
	return r.open(&record, nil)
}

// RecordRun notes how a hook or test ended, for `helm status` to show. It is
// stored with the revision's next change of status.
func (v *Revision) RecordRun(hook manifest.Hook, started time.Time, passed bool) {
	run := release.HookExecution{StartedAt: helmtime.Time{Time: started}, CompletedAt: helmtime.Now(), Phase: release.HookPhaseFailed}
	if passed {
		run.Phase = release.HookPhaseSucceeded
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	v.record.Hooks[hook.ID].LastRun = run
}

// Status returns the revision's status as Helm spells it.
func (v *Revision) Status() string { return v.record.Info.Status.String() }

// Description returns what Helm's history says of the revision.
func (v *Revision) Description() string { return v.record.Info.Description }

// Mentions reports whether a text is in the revision's manifest or in one of its hooks.
func (v *Revision) Mentions(text string) bool {
	return strings.Contains(v.Manifest, text) || slices.ContainsFunc(v.record.Hooks, func(h *release.Hook) bool { return strings.Contains(h.Manifest, text) })
}

// Age returns how long ago the revision was begun.
func (v *Revision) Age() time.Duration { return time.Since(v.record.Info.LastDeployed.Time) }

// Chart gives the name and version of the revision's chart.
func (v *Revision) Chart() string {
	if c := v.record.Chart; c != nil && c.Metadata != nil {
		return about(c).String()
	}
	return ""
}

// ChartFile returns a file in the root of the revision's chart, or nil.
func (v *Revision) ChartFile(name string) []byte {
	if v.record.Chart != nil {
		for _, file := range v.record.Chart.Files {
			if strings.EqualFold(file.Name, name) {
				return file.Data
			}
		}
	}
	return nil
}

// SetChartFile stores a file with the revision's chart. Helm keeps it through a rollback,
// and prunes it with the revision, under any storage driver.
func (v *Revision) SetChartFile(name string, data []byte) {
	if v.record.Chart == nil {
		return
	}
	c := *v.record.Chart // an earlier revision may share it
	c.Files = slices.DeleteFunc(slices.Clone(c.Files), func(file *chart.File) bool { return strings.EqualFold(file.Name, name) })
	c.Files = append(c.Files, &chart.File{Name: name, Data: data})
	v.record.Chart = &c
}

// SetResources makes the resources the revision's own manifest.
func (v *Revision) SetResources(resources []manifest.Resource) (err error) {
	v.Resources = resources
	v.Manifest, err = manifest.Format(resources)
	v.record.Manifest = v.Manifest
	return err
}

// Label returns one of the labels of the revision's record.
func (v *Revision) Label(key string) string { return v.record.Labels[key] }

// Failed reports whether the revision did not work. Helm can mark such a one as superseded.
func (v *Revision) Failed() bool { return failed(v.record) }

// Uninstalling reports whether an uninstall has begun, and has not ended.
func (v *Revision) Uninstalling() bool { return v.record.Info.Status == release.StatusUninstalling }

// Uninstalled reports whether only the revision's record is left.
func (v *Revision) Uninstalled() bool { return v.record.Info.Status == release.StatusUninstalled }

// Deployed reports whether the revision is the one in service.
func (v *Revision) Deployed() bool { return v.record.Info.Status == release.StatusDeployed }

// Unfinished reports whether some run began the revision and has not ended it.
func (v *Revision) Unfinished() bool { return v.record.Info.Status.IsPending() || v.Uninstalling() }

// Ours reports whether the revision is one that we began and have not ended.
func (v *Revision) Ours() bool {
	return v.record.Info.Status.IsPending() && v.record.Info.Description == underway
}

// WithHooks returns the revision's resources and hooks. The revision may be nil.
func (v *Revision) WithHooks() []manifest.Resource {
	if v == nil {
		return nil
	}
	return slices.Concat(v.Resources, lists.Map(v.Hooks, func(h manifest.Hook) manifest.Resource { return h.Resource }))
}

// Objects returns the revision's resources. The revision may be nil.
func (v *Revision) Objects() []manifest.Resource {
	if v == nil {
		return nil
	}
	return v.Resources
}
