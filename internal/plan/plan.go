// Package plan decides what a deploy will do: which resources go together,
// which workloads are stepped and how, and where each test runs. It is a pure
// function of the rendered chart, the settings and a snapshot of the cluster.
package plan

import (
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/progressive-helm/progressive-helm/internal/manifest"
	"github.com/progressive-helm/progressive-helm/internal/readiness"
)

// Settings is what the user asked for.
type Settings struct {
	Steps []Step
	Tests TestSettings
}

// Input is everything that a plan depends on.
type Input struct {
	Settings

	// Install is true if the release does not exist yet.
	Install bool
	// Changes has an entry for each resource of the new revision, in Helm's order.
	Changes []Change
	// Dropped holds the resources that only the previous revision has.
	Dropped []manifest.Resource
	Hooks   []manifest.Hook
	// Nearby holds the live Services, claims, autoscalers and network policies in
	// the namespaces of the release's workloads.
	Nearby []*unstructured.Unstructured
}

// Change is one resource on its way from the previous revision to the new one.
type Change struct {
	// Resource is what is to be written.
	manifest.Resource

	Policy readiness.Policy
	// Previous is the resource in the previous revision, if it was there.
	Previous *unstructured.Unstructured
	// Live is the object in the cluster, if there is one.
	Live *unstructured.Unstructured
	// After is what the object will be once written, with the server's defaults.
	After *unstructured.Unstructured
	// Fleet is the live workload with its pods. It is nil for anything else.
	Fleet *readiness.Fleet
}

// Differs reports whether writing the resource changes the cluster.
func (c Change) Differs() bool {
	if c.Live == nil {
		return true
	}
	live, after := c.Live.DeepCopy(), c.After.DeepCopy()
	for _, o := range []*unstructured.Unstructured{live, after} {
		o.SetManagedFields(nil)
		o.SetResourceVersion("")
		delete(o.Object, "status")
	}
	return !equality.Semantic.DeepEqual(live, after)
}

// Plan is what a deploy will do between its pre and post hooks.
type Plan struct {
	// Layers are in an order in which they can be deployed.
	Layers  []Layer
	Dropped []Drop
	// Tests holds every test hook, in the order of the final run.
	Tests    []Test
	Changed  bool
	Warnings []string
}

// Layer is a set of resources that are written, stepped and tested together.
type Layer struct {
	Name string
	// Changes holds all of its resources, in the order that they are written.
	Changes []Change
	// Workloads holds those that need new pods.
	Workloads []*Workload
	// Stages are the steps before the last, which releases every hold.
	Stages []Stage
	// Tests holds the test hooks that may run at its stages.
	Tests []Test
}

// Build makes the plan. An error means that the chart or the settings are wrong.
func Build(in Input) (*Plan, error) {
	around, err := survey(in)
	if err != nil {
		return nil, err
	}
	p := &Plan{Changed: len(in.Dropped) > 0}

	// A chart that asks for no order is one layer, in Helm's order.
	layer := Layer{Name: "release", Changes: in.Changes}
	for _, change := range in.Changes {
		p.Changed = p.Changed || change.Differs()
		if !change.Key().IsWorkload() {
			continue
		}
		w, err := planWorkload(change, in, around)
		if err != nil {
			return nil, err
		}
		if w != nil {
			layer.Workloads = append(layer.Workloads, w)
		}
	}

	if p.Tests, err = planTests(in, around, layer.Workloads); err != nil {
		return nil, err
	}
	layer.Tests = p.Tests
	dropIdlePreviews(layer.Workloads, layer.Tests)
	layer.Stages = planStages(layer.Workloads)
	p.Layers = []Layer{layer}
	p.Dropped = planDrops(in.Dropped, layer.Workloads, around)

	aboutPolicies, err := policyWarnings(in)
	if err != nil {
		return nil, err
	}
	p.Warnings = slices.Concat(testWarnings(in, p.Tests), workloadWarnings(layer), aboutPolicies)
	return p, nil
}

// workloadWarnings names the workloads that get less care than a user may expect.
func workloadWarnings(layer Layer) []string {
	var warnings []string
	for _, w := range layer.Workloads {
		switch {
		case w.Surprising:
			warnings = append(warnings, fmt.Sprintf("%s is not stepped: %s", w.Key(), w.Note))
		case w.Stepped() && anyRuns(layer.Tests) && !addressed(w, layer.Tests):
			warnings = append(warnings, fmt.Sprintf("no early test is known to reach %s, so its steps check only that its pods get ready", w.Key()))
		}
		if required := w.Policy.Required.Of(w.Next, w.Next.Desired()); required < w.Next.Desired() {
			warnings = append(warnings, fmt.Sprintf("%s is waited for only until %d of its %d pods are new, so the final tests may meet old ones",
				w.Key(), required, w.Next.Desired()))
		}
	}
	return warnings
}
