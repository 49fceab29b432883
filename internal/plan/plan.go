// Package plan decides what a deploy will do: which resources go together,
// which workloads are stepped and how, and where each test runs. It is a pure
// function of the rendered chart, the settings and a snapshot of the cluster.
package plan

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/progressive-helm/progressive-helm/internal/lists"
	"github.com/progressive-helm/progressive-helm/internal/manifest"
	"github.com/progressive-helm/progressive-helm/internal/order"
)

// Settings is what the user asked for. A pause stores it: add fields, but never change one.
type Settings struct {
	Steps     []Step       `json:"steps"`
	Tests     TestSettings `json:"tests"`
	Gates     []Gate       `json:"gates,omitempty"`
	Checks    []Check      `json:"checks,omitempty"`
	NoCompare bool         `json:"noCompare,omitempty"`
	// RestartOnConfig gives new pods to the workloads whose configuration changes.
	RestartOnConfig bool  `json:"restartOnConfig,omitempty"`
	Surge           Surge `json:"surge,omitempty"`
}

// Input is everything that a plan depends on.
type Input struct {
	Settings

	// Install is true if the release does not exist yet.
	Install bool
	// Rollback is true for a return to an earlier revision, which has no steps and no tests.
	Rollback bool
	// Dependency is true for a shared dependency, which another release follows.
	Dependency bool
	// NoHooks is true if no hook but the tests is to run.
	NoHooks bool
	// Assumed is true if no cluster was asked. See Assume.
	Assumed bool
	// Promotion is nil unless the rollout has been paused, and now goes on.
	Promotion *Promotion
	// Order has a place for each change. If nil, they are one layer.
	Order order.Order
	// Changes has an entry for each resource of the new revision, in Helm's order.
	Changes []Change
	// Dropped lists the resources that only the previous revision has.
	Dropped []manifest.Resource
	Hooks   []manifest.Hook
	// Nearby lists the live Services, claims, autoscalers and network policies in
	// the namespaces of the release's workloads.
	Nearby []*unstructured.Unstructured
}

// Plan is what a deploy will do between its pre and post hooks.
type Plan struct {
	// Layers are in an order in which they can be deployed.
	Layers  []Layer
	Dropped []Drop
	// Tests lists every test hook, in the order of the final run.
	Tests []Test
	// Checked lists the workloads that have checks, whether or not they get new pods.
	Checked []Checked
	// Configs lists the ConfigMaps and Secrets whose content changes.
	Configs  []*Config
	Changed  bool
	Warnings []string
	// StepWarnings are those of Warnings which say that a step will not do what the user has asked for.
	StepWarnings []string

	in     Input
	around relatedObjects
}

// Build makes the plan. An error means that the chart or the settings are wrong.
func Build(in Input) (*Plan, error) {
	around, err := findRelated(in)
	if err != nil {
		return nil, err
	}
	p := &Plan{Changed: in.Promotion != nil || len(in.Dropped) > 0 || slices.ContainsFunc(in.Changes, Change.Differs)}
	p.in, p.around, p.Configs = in, around, changedConfigs(in.Changes)
	var workloads, reconfigured []*Workload
	for _, change := range in.Changes {
		if !change.Key().IsWorkload() {
			continue
		}
		w, err := planWorkload(change, in, around)
		if w == nil && err == nil {
			w, err = planReconfigured(change, in, around, p.Configs)
		}
		switch {
		case err != nil:
			return nil, err
		case w == nil:
		case w.Reconfigured:
			reconfigured = append(reconfigured, w)
		default:
			workloads = append(workloads, w)
			p.Warnings = append(p.Warnings, w.planSurge(in.Surge, around)...)
		}
	}
	if err := planSplits(workloads, in, around); err != nil {
		return nil, err
	}
	for _, w := range reconfigured {
		w.Alone = len(workloads) == 0
	}
	all := slices.Concat(workloads, reconfigured)
	if len(workloads) == 1 {
		workloads[0].Alone = !slices.ContainsFunc(in.Dropped, func(r manifest.Resource) bool { return r.Key().IsWorkload() })
	}
	if !in.Rollback {
		if p.Tests, err = planTests(in, around, all); err != nil {
			return nil, err
		}
		if err := p.planRequests(in, all); err != nil {
			return nil, err
		}
	}
	p.planLayers(in, workloads, reconfigured)
	if !in.Rollback {
		p.Warnings = slices.Concat(p.Warnings, testWarnings(in, p.Tests), p.coverageWarnings(all))
		p.StepWarnings = idleStepWarnings(workloads)
	}
	p.Dropped = planDrops(in.Dropped, workloads, around)

	aboutPolicies, err := policyWarnings(in)
	if err != nil {
		return nil, err
	}
	for _, layer := range p.Layers {
		p.Warnings = append(p.Warnings, layer.warnings()...)
	}
	if !in.Rollback {
		p.Warnings = append(p.Warnings, p.reconfiguredWarnings(reconfigured)...)
	}
	p.StepWarnings = append(p.StepWarnings, p.pauseWarnings(in)...)
	p.Warnings = slices.Concat(p.Warnings, aboutPolicies, p.splitWarnings(), p.StepWarnings, p.gateWarnings(in))
	return p, nil
}

// Order returns the layers as they are to be stored.
func (p *Plan) Order() order.Order {
	return lists.Map(p.Layers, func(l Layer) order.Layer { return l.Layer })
}

// NameOf returns a layer's name for the report of a test or a gate, or "" if it is the only one.
func (p *Plan) NameOf(layer Layer) string {
	if len(p.Layers) == 1 {
		return ""
	}
	return layer.Name
}

// Changes returns those of every layer.
func (p *Plan) Changes() []Change {
	return lists.FlatMap(p.Layers, func(l Layer) []Change { return l.Changes })
}

// Workloads returns those of every layer.
func (p *Plan) Workloads() []*Workload {
	return lists.FlatMap(p.Layers, func(l Layer) []*Workload { return l.Workloads })
}

// Switches reports whether an object is a Service that is written only once some new pods are ready.
func (p *Plan) Switches(key manifest.Key) bool {
	return key.Is(manifest.Service) && slices.ContainsFunc(p.Workloads(), func(w *Workload) bool { return slices.Contains(w.Switches, key) })
}

// Images lists those that the release's workloads run.
func (p *Plan) Images() (images []string) {
	for _, c := range lists.Filter(p.Changes(), func(c Change) bool { return c.Key().IsWorkload() }) {
		if template := c.Template(); template != nil {
			images = append(images, lists.Map(manifest.Containers(template.Spec), func(c corev1.Container) string { return c.Image })...)
		}
	}
	return images
}
