package plan

import (
	"fmt"
	"slices"

	"github.com/progressive-helm/progressive-helm/internal/manifest"
)

// staleWarnings names the workloads that get no new pods, although an entry that they have as a
// variable changes. The release then passes with a change that no pod has tried.
func staleWarnings(changes []Change, renewed []*Workload, tests []Test) (warnings []string) {
	for _, config := range changes {
		entries := config.changedEntries()
		if entries == nil {
			continue
		}
		changed := func(ref manifest.ConfigRef) bool {
			return ref.Object == config.Key() && slices.ContainsFunc(entries, ref.Covers)
		}
		for _, c := range changes {
			if c.Fleet == nil || len(c.Fleet.Pods()) == 0 || slices.ContainsFunc(renewed, func(w *Workload) bool { return w.Key() == c.Key() }) ||
				!slices.ContainsFunc(manifest.VariableRefs(c.GetNamespace(), manifest.Containers(c.Fleet.Spec.Template.Spec)...), changed) {
				continue
			}
			warning := fmt.Sprintf("%s gets no new pods, so its variables keep the old values of %s until something restarts it", c.Key(), config.Key())
			if i := slices.IndexFunc(tests, func(t Test) bool { return t.reads(changed) }); i >= 0 {
				warning += fmt.Sprintf("; test %s gets the new ones, and may fail for that", tests[i].GetName())
			}
			warnings = append(warnings, warning)
		}
	}
	return warnings
}

// changedEntries names the entries of a live ConfigMap or Secret that get another value.
func (c Change) changedEntries() (names []string) {
	if c.Live == nil || c.After == nil || !c.Key().Is(manifest.ConfigMap, manifest.Secret) {
		return nil
	}
	live := manifest.Data(c.Live)
	for name, value := range manifest.Data(c.After) {
		if was, existed := live[name]; !existed || was != value {
			names = append(names, name)
		}
	}
	return names
}

// reads reports whether the test runs, with any such configuration.
func (t Test) reads(such func(manifest.ConfigRef) bool) bool {
	template := t.Template()
	return t.When != Never && template != nil && slices.ContainsFunc(manifest.ConfigRefs(template.Spec, t.GetNamespace()), such)
}
