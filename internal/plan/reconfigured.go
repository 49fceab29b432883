package plan

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/progressive-helm/progressive-helm/internal/lists"
	"github.com/progressive-helm/progressive-helm/internal/manifest"
	"github.com/progressive-helm/progressive-helm/internal/readiness"
	"github.com/progressive-helm/progressive-helm/internal/report"
)

// A workload is reconfigured if it keeps its pods although configuration that they read changes. It is
// written and awaited like any other resource. Its only steps are a preview, and the soaks after that.

// planReconfigured returns nil for a workload that has no pods, or whose configuration stays.
func planReconfigured(change Change, in Input, around relatedObjects, configs []*Config) (*Workload, error) {
	if change.Fleet == nil || len(change.Fleet.Pods()) == 0 || readBy(configs, change.Key()) == nil {
		return nil, nil
	}
	w, err := newWorkload(change, around)
	if err != nil {
		return nil, err
	}
	w.Reconfigured, w.Method = true, ByMinReady
	w.measure(around)
	steps, err := stepsOf(change.Resource, in.Steps)
	for i, step := range steps {
		if step.Kind != Preview && (i == 0 || step.Kind != Soak) {
			break
		}
		w.Steps = append(w.Steps, step)
	}
	w.Preview = planPreview(w, around)
	switch caller := calledByAPIServer(w, in.Changes); {
	case in.Rollback || change.Applied || w.Steps == nil:
		w.Preview = PreviewPod{Skip: "its steps have none"}
	case w.Preview.Skip != "":
	case caller != "":
		w.Preview = PreviewPod{Skip: fmt.Sprintf("it serves %s, which changes too", caller)}
	case w.Replicas == 0 || w.Policy.Wait != readiness.WithItsLayer:
		w.Preview = PreviewPod{Skip: "its pods are not waited for"}
	case w.Next.Strategy().Type == manifest.Recreate:
		w.Preview = PreviewPod{Skip: "its strategy is Recreate, which allows no extra pod"}
	}
	if w.Preview.Skip != "" {
		w.Method = NotStepped
	}
	return w, err
}

// calledByAPIServer names a changing webhook configuration, APIService or CRD that leads to the
// workload, or returns "". Its caBundle may go with the workload's new certificate.
func calledByAPIServer(w *Workload, changes []Change) string {
	for _, c := range changes {
		backends, _ := c.Backends()
		if slices.ContainsFunc(w.Services, func(s *corev1.Service) bool { return slices.Contains(backends, ServiceKey(s)) }) && c.Differs() {
			return c.Key().String()
		}
	}
	return ""
}

// reconfiguredWarnings names the workloads that will go on with their old configuration.
func (p *Plan) reconfiguredWarnings(reconfigured []*Workload) (warnings []string) {
	for _, w := range reconfigured {
		configs := readBy(p.Configs, w.Key())
		names := report.Some(lists.Map(configs, func(c *Config) string { return c.Key().String() }))
		warning := fmt.Sprintf("%s keeps its pods, so a change to %s takes effect only when they restart, or reload their files", w.Key(), names)
		variables := manifest.VariableRefs(w.GetNamespace(), manifest.Containers(w.Next.Spec.Template.Spec)...)
		if slices.ContainsFunc(configs, func(c *Config) bool { return c.Affects(variables) }) {
			warning = fmt.Sprintf("%s keeps its pods, so a change to %s reaches their variables only when they restart", w.Key(), names)
		}
		readsNew := func(t Test) bool {
			return t.When != Never && slices.ContainsFunc(configs, func(c *Config) bool { return c.ReadBy(t.Resource) })
		}
		if t, found := lists.Find(p.Tests, readsNew); found {
			warning += fmt.Sprintf("; test %s gets the change at once, and may fail for that", t.GetName())
		}
		warnings = append(warnings, warning)
	}
	return warnings
}

// aimAtReconfigured notes a workload that the test may call. The test does not wait for a new pod of
// that workload, as none but a preview pod will come.
func (t *Test) aimAtReconfigured(w *Workload, named, steerable bool) {
	t.OldConfig = append(t.OldConfig, w.Key())
	if steerable && w.Stepped() {
		t.Previewed = append(t.Previewed, w.Key())
		if named {
			t.Addresses = append(t.Addresses, w.Key())
		}
	}
}

// At returns the test as it is steered at a step, where ready marks the workloads that have a new pod.
func (t Test) At(ready map[manifest.Key]bool) Test {
	t.OldConfig = lists.Filter(t.OldConfig, func(key manifest.Key) bool { return !ready[key] || !slices.Contains(t.Previewed, key) })
	t.Addresses = lists.Filter(t.Addresses, func(key manifest.Key) bool { return !slices.Contains(t.OldConfig, key) })
	return t
}
