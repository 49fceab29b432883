package plan

import (
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/progressive-helm/progressive-helm/internal/lists"
	"github.com/progressive-helm/progressive-helm/internal/manifest"
	"github.com/progressive-helm/progressive-helm/internal/readiness"
)

// Method is how a workload is kept from rolling further than its step.
type Method string

// The methods. docs/concepts/how-it-works.md explains each.
const (
	NotStepped    Method = ""
	ByMinReady    Method = "minReady"    // a Deployment, whose new pods never count as available
	ByPartition   Method = "partition"   // a StatefulSet
	ByReplacement Method = "replacement" // OnDelete for the time being, and we delete the pods
	ByEviction    Method = "eviction"    // OnDelete by the chart's choice, and we evict the pods
)

// Stepping is how a workload gets its new pods. A pause stores it, as it cannot be decided
// again from a cluster that is half-way: add fields, but never change one.
type Stepping struct {
	Method Method `json:"method,omitempty"`
	// Note says why it is not stepped.
	Note string `json:"note,omitempty"`
	// Renamed is set if it is new, and shares a Service with a workload that the
	// chart drops. It cannot be held, but it can be tested before the other goes.
	Renamed bool `json:"renamed,omitempty"`
	// Replaces is set if it had pods before, and gates can so compare the two.
	Replaces bool `json:"replaces,omitempty"`

	Steps []Step `json:"steps,omitempty"`
	// NoSurge is set if a new pod may be unable to start beside the old ones.
	NoSurge bool `json:"noSurge,omitempty"`
	// Warmup is how long a new pod must be up before it can be tested, where no
	// probe says when.
	Warmup time.Duration `json:"warmup,omitempty"`

	// Switches lists the Services whose new form would not reach the old pods. They are written once new pods are ready.
	Switches []manifest.Key `json:"switches,omitempty"`

	// Split is nil unless it is stepped, and has a traffic step.
	Split *Split `json:"split,omitempty"`

	// Compared is set if its new pods are held against its old ones: by their logs, and by the
	// Comparisons. Uncompared says why it has none of those from the start.
	Compared    bool      `json:"compared,omitempty"`
	Comparisons []Request `json:"comparisons,omitempty"`
	Uncompared  string    `json:"uncompared,omitempty"`

	// Passed is set once a new pod has passed a step beside the old pods, and the cluster has started that step's tests.
	Passed bool `json:"passed,omitempty"`
}

// Workload is a Deployment, StatefulSet or DaemonSet that needs new pods, or is reconfigured.
type Workload struct {
	Change
	Stepping

	// Next is the workload as it will be.
	Next *manifest.Workload
	// Surprising is set if it is not stepped, for a reason that the user neither chose nor expects.
	Surprising bool
	// Replicas is the size by which its steps are counted: the chart's, but for a stepped
	// Deployment that grows, which does so only once its old pods have gone.
	Replicas int
	// SurgePods is how many extra pods it may have after its steps, or 0 if it keeps to the chart's maxSurge.
	SurgePods int
	// Services are those that select its new pods.
	Services []*corev1.Service
	// Unswitched has the changes of those Switches that are still to be written.
	Unswitched []Change
	// partial are those that select only some of them, and so cannot be steered.
	partial []*corev1.Service
	Preview PreviewPod
	Checks  []Request
	// Alone is set if no other workload gets new pods, and none is dropped.
	Alone bool
	// Reconfigured is set if it keeps its pods, and only its configuration changes.
	Reconfigured bool
}

// Stepped reports whether the workload is held at its steps.
func (w *Workload) Stepped() bool { return w.Method != NotStepped }

// Steered reports whether its Services lead to old pods too, so that early tests
// must be steered.
func (w *Workload) Steered() bool { return w.Stepped() || w.Renamed }

// Driven reports whether its pods are replaced only because we evict them.
func (w *Workload) Driven() bool { return w.Policy.Drives(w.Next) }

func (w *Workload) onDelete() bool { return w.Next.Strategy().Type == manifest.OnDelete }

// MinReady returns how long a new pod must have been ready before it counts.
func (w *Workload) MinReady() time.Duration {
	return max(w.Warmup, time.Duration(w.Next.Spec.MinReadySeconds)*time.Second)
}

// planWorkload returns nil for a workload whose pods all have the new template.
func planWorkload(change Change, in Input, around relatedObjects) (*Workload, error) {
	w, err := decideWorkload(change, in, around)
	if w == nil {
		return nil, err
	}
	if w.Stepped() {
		w.Replicas -= w.growth()
	}
	if change.Decided == nil {
		w.Switches = around.switches(w, in)
		w.Steps = w.stepsBeforeSwitch()
	}
	w.Unswitched = lists.Filter(in.Changes, func(c Change) bool { return !c.Applied && slices.Contains(w.Switches, c.Key()) })
	return w, nil
}

func decideWorkload(change Change, in Input, around relatedObjects) (*Workload, error) {
	if change.Applied && change.Decided == nil {
		return nil, nil
	}
	w, err := newWorkload(change, around)
	if err != nil {
		return nil, err
	}
	if change.Decided != nil {
		if w.Stepping = *change.Decided; w.Stepped() && !change.Applied {
			w.Preview = planPreview(w, around) // `test` may start the preview pod again
		}
		return w, nil
	}
	if w.Steps, err = stepsOf(change.Resource, in.Steps); err != nil {
		return nil, err
	}
	switch live := change.Fleet; {
	case live == nil:
		w.Note = "it is new"
		if old := w.predecessor(in.Dropped); old != "" && !in.Rollback && w.Policy.Wait == readiness.WithItsLayer {
			w.Renamed, w.Surprising, w.Note = true, true, fmt.Sprintf("it takes the place of %s, so all of its pods get traffic at once", old)
		}
		return w, nil
	case len(w.outdated()) == 0 && readiness.SameTemplate(live.Spec.Template, w.Next.Spec.Template):
		return nil, nil
	case in.Rollback && (!w.onDelete() || w.Driven()):
		w.Note = "this is a rollback"
		return w, nil
	}

	w.Replaces = len(w.outdated()) > 0
	w.measure(around)
	if w.Note = w.needsNoSteps(); w.Note != "" {
		return w, nil
	}
	if w.Note = w.cannotBeStepped(around); w.Note != "" {
		w.Surprising = true
		return w, nil
	}
	w.Method = w.chooseMethod()
	w.Preview = planPreview(w, around)
	return w, nil
}

func newWorkload(change Change, around relatedObjects) (*Workload, error) {
	next, err := manifest.As[manifest.Workload](change.After)
	if err != nil {
		return nil, err
	}
	w := &Workload{Change: change, Next: next, Replicas: next.Desired(), Services: around.servicesOf(next, change.Fleet)}
	w.partial = around.partialServicesOf(w)
	return w, nil
}

// measure works out how a new pod can start beside the live ones.
func (w *Workload) measure(around relatedObjects) {
	if !slices.ContainsFunc(manifest.Containers(w.Next.Spec.Template.Spec), probed) {
		w.Warmup = readiness.UnprobedUptime
	}
	surge, unavailable := w.Budget(w.Replicas - w.growth())
	w.NoSurge = surge == 0 || unavailable > 0 && around.exclusiveClaim(w.Next) != ""
}

// stepsBeforeSwitch has a workload reach half of its pods under its hold, where a run may be killed
// with no harm. Those pods then take the users of its Switches.
func (w *Workload) stepsBeforeSwitch() []Step {
	half := Step{Kind: Share, Amount: 50}
	reaches := func(s Step) bool { return s.Counts() && s.Of(w.Replicas) >= half.Of(w.Replicas) }
	if w.Switches == nil || !w.Stepped() || slices.ContainsFunc(w.Steps, reaches) {
		return w.Steps
	}
	return append(slices.Clone(w.Steps), half)
}

// stepsOf returns the workload's own list, or else the release's.
func stepsOf(workload manifest.Resource, steps []Step) ([]Step, error) {
	parse := ParseChartSteps
	if _, bySettings := workload.Added[manifest.StepsAnnotation]; bySettings {
		parse = ParseSteps // a chart's settings have been checked as a file
	}
	err := manifest.Annotated(workload, manifest.StepsAnnotation, &steps, parse)
	return steps, err
}

// predecessor names a dropped workload that one of this one's Services selects.
func (w *Workload) predecessor(dropped []manifest.Resource) string {
	for _, old := range manifest.Workloads(dropped) {
		if slices.ContainsFunc(w.Services, func(service *corev1.Service) bool { return selects(service, old) }) {
			return old.Key().String()
		}
	}
	return ""
}

func probed(c corev1.Container) bool { return c.ReadinessProbe != nil }

// outdated returns the live pods that lack the new template.
func (w *Workload) outdated() []*corev1.Pod {
	pods := w.Fleet.Pods()
	if readiness.SameTemplate(w.Fleet.Spec.Template, w.Next.Spec.Template) {
		pods = w.Fleet.Old
	}
	return lists.Filter(pods, readiness.Staying)
}

func (w *Workload) needsNoSteps() string {
	partition := w.Next.Strategy().RollingUpdate.Partition
	switch {
	case w.Replicas == 0 || len(w.outdated()) == 0:
		return "it has no pods to replace"
	case partition > 0 && !slices.ContainsFunc(w.outdated(), func(p *corev1.Pod) bool { return w.Fleet.Index(p) >= partition }):
		return "the chart's partition spares its old pods"
	case len(w.Steps) == 0 && (!w.onDelete() || w.Driven()) && !w.Next.Spec.Paused:
		return "its only step is 100%"
	}
	return ""
}

func (w *Workload) cannotBeStepped(around relatedObjects) string {
	_, unavailable := w.Next.Budget(w.Replicas)
	switch strategy := w.Next.Strategy().Type; {
	case w.Next.Spec.Paused:
		return "it is paused, so its pods are not replaced and tests see the old ones"
	case w.Policy.Wait == readiness.Never || w.Policy.Required.Of(w.Next, w.Replicas) == 0:
		return "its new pods are not waited for"
	case w.onDelete() && w.Policy.OnDelete == readiness.Skip:
		return "its strategy is OnDelete, so its pods are not replaced and tests see the old ones; --on-delete drive replaces them"
	case w.onDelete() && w.Policy.OnDelete == readiness.WaitFor:
		return "its strategy is OnDelete, and the run waits for someone else to replace its pods"
	case w.Policy.Wait == readiness.AfterHooks:
		return "it gets ready only after the post hooks"
	case strategy == manifest.Recreate:
		return "its strategy is Recreate, so all of its pods are replaced at once"
	case w.Key().Is(manifest.DaemonSet) && unavailable == 0 && !w.Driven():
		return "it allows no pod to be unavailable, and a DaemonSet cannot be held while it surges"
	case w.Replicas == 1 && w.NoSurge && !w.Key().Is(manifest.DaemonSet):
		return "it has one pod, and no room for a second"
	}
	if service, found := lists.Find(around.abandoning(w, w.Fleet.Workload), around.cannotWait); found {
		return fmt.Sprintf("the new Service/%s, which pods may need to get ready, would not reach its old pods", service.Name)
	}
	return ""
}

func (w *Workload) chooseMethod() Method {
	// A partition works from the highest ordinal down, so it would begin with the pods that are to
	// be scaled away. And the controller may not even start while an old pod is unready.
	blocked := w.Next.Strategy().RollingUpdate.Partition == 0 &&
		(w.Fleet.Desired() > w.Replicas || readiness.Count(w.outdated(), readiness.Serving) < len(w.outdated()))
	switch {
	case w.Driven():
		return ByEviction
	case w.Key().Is(manifest.Deployment):
		return ByMinReady
	case w.Key().Is(manifest.StatefulSet) && !blocked:
		return ByPartition
	}
	return ByReplacement
}
