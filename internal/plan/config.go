package plan

import (
	"cmp"
	"slices"
	"strconv"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/progressive-helm/progressive-helm/internal/lists"
	"github.com/progressive-helm/progressive-helm/internal/manifest"
	"github.com/progressive-helm/progressive-helm/internal/readiness"
	"github.com/progressive-helm/progressive-helm/internal/report"
)

// Config is a ConfigMap or Secret whose content changes.
type Config struct {
	Change
	manifest.ConfigDiff

	// Readers lists the release's workloads that read a changed entry.
	Readers []manifest.Key
	// TriedBy lists those whose preview pods get a copy, before the object itself is written.
	TriedBy []manifest.Key
	// WhyAtOnce says why the object is written with its layer. It is "" if the object is held back.
	WhyAtOnce string
}

// HeldBack reports whether the object is written only after a preview.
func (c *Config) HeldBack() bool { return c.WhyAtOnce == "" }

// Entry gives the object as a plan's report has it.
func (c *Config) Entry() report.Config {
	return report.Config{Member: Member(c.Resource), TriedFirst: c.HeldBack(), TriedBy: lists.Map(c.TriedBy, manifest.Key.String), Why: c.WhyAtOnce}
}

// changedConfigs finds the ConfigMaps and Secrets that change, or have changed before a pause. A new
// object counts only if it is optional to pods that are running without it.
func changedConfigs(changes []Change) (configs []*Config) {
	workloads := lists.Filter(changes, func(c Change) bool { return c.Key().IsWorkload() })
	reads := lists.Map(workloads, Change.Reads)
	for _, c := range lists.Filter(changes, func(c Change) bool { return c.Key().IsConfig() }) {
		before, after := c.Live, c.After
		if c.Applied {
			before, after = c.Previous, c.Unstructured
		}
		config := &Config{Change: c, ConfigDiff: manifest.DiffConfig(c.Key(), before, after)}
		awaited := func(w Change) bool {
			return w.Live != nil && !w.Applied && config.ReadBy(manifest.Resource{Unstructured: w.Live})
		}
		if config.Entries == nil || before == nil && !slices.ContainsFunc(workloads, awaited) {
			continue
		}
		for i, w := range workloads {
			if config.Affects(reads[i]) {
				config.Readers = append(config.Readers, w.Key())
			}
		}
		configs = append(configs, config)
	}
	return configs
}

func readBy(configs []*Config, workload manifest.Key) []*Config {
	return lists.Filter(configs, func(c *Config) bool { return slices.Contains(c.Readers, workload) })
}

// RestartOnConfig gives a new template to each workload that would keep its pods although its
// configuration changes, if the flag or its annotation asks for that. As with `kubectl rollout restart`,
// only the live template gets the annotation that does so. The changes must have their After.
func RestartOnConfig(in Input, revision int) {
	asks := func(c Change) bool { return *cmp.Or(c.RestartOnConfig, &in.RestartOnConfig) }
	if in.Rollback || !slices.ContainsFunc(in.Changes, asks) {
		return
	}
	configs := changedConfigs(in.Changes)
	for i := range in.Changes {
		c := &in.Changes[i]
		if !asks(*c) || c.Applied || c.Fleet == nil || readBy(configs, c.Key()) == nil {
			continue
		}
		next := manifest.Resource{Unstructured: c.After}.Template()
		if next == nil || !readiness.SameTemplate(c.Fleet.Spec.Template, *next) || len(c.Fleet.Pods()) == 0 {
			continue
		}
		c.Resource, c.After, c.Restarted = c.Clone(), c.After.DeepCopy(), true
		for _, o := range []*unstructured.Unstructured{c.Unstructured, c.After} {
			manifest.SetAnnotation(manifest.PodTemplateOf(o), manifest.RestartedAnnotation, strconv.Itoa(revision))
		}
	}
}
