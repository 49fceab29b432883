package plan

import (
	"fmt"
	"reflect"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/progressive-helm/progressive-helm/internal/lists"
	"github.com/progressive-helm/progressive-helm/internal/manifest"
	"github.com/progressive-helm/progressive-helm/internal/order"
	"github.com/progressive-helm/progressive-helm/internal/readiness"
)

// Layer is a set of resources that are written, stepped and tested together.
type Layer struct {
	order.Layer

	// Changes lists all of its resources, in the order that they are written.
	Changes []Change
	// Awaited lists what must be ready before it is: its own resources, and those of
	// the ground that it uses.
	Awaited []Change
	// Workloads lists the workloads that need new pods.
	Workloads []*Workload
	// Reconfigured lists those that keep their pods, although their configuration changes.
	Reconfigured []*Workload
	// Tries lists the ConfigMaps and Secrets that it writes once its previews have passed, unless another layer has.
	Tries []*Config
	// Stages are the steps before the last, which lifts every hold.
	Stages []Stage
	// Tests lists the test hooks that may run at its stages.
	Tests []Test
	// Gates lists the gates that watch any of its workloads.
	Gates []Gate
	// PrecedesChanges is set if it changes pods, and a later layer changes anything. The tests
	// that no stage has run then run once it is ready.
	PrecedesChanges bool
	// UntestedPreview says why the first stage goes without tests, if a preview has been dropped for that.
	UntestedPreview string

	denials Denials
}

// Movers returns the workloads that may have a part in the layer's stages.
func (l Layer) Movers() []*Workload {
	return slices.Concat(l.Workloads, lists.Filter(l.Reconfigured, (*Workload).Stepped))
}

// planLayers shares out the changes, the workloads and the tests.
func (p *Plan) planLayers(in Input, workloads, reconfigured []*Workload) {
	changes := lists.Index(in.Changes, Change.Key)
	o := in.Order
	if o == nil {
		o = order.Single(Resources(in.Changes))
	}
	o = withServicesMoved(o, changes, workloads)

	lookUp := func(keys []manifest.Key) []Change {
		return lists.Map(keys, func(key manifest.Key) Change { return changes[key] })
	}
	index := o.Index()
	for i, placed := range o {
		layer := Layer{Layer: placed, Changes: lookUp(placed.Resources)}
		// What a layer has taken over from the ground is awaited as its own.
		layer.Awaited = lookUp(lists.Filter(placed.Awaits, func(key manifest.Key) bool { return o[index[key]].Ground }))
		if !placed.Ground {
			layer.Awaited = append(layer.Awaited, layer.Changes...)
		}
		here := func(w *Workload) bool { return index[w.Key()] == i }
		layer.Workloads, layer.Reconfigured = lists.Filter(workloads, here), lists.Filter(reconfigured, here)
		p.Layers = append(p.Layers, layer)
	}

	precedes := o.Precedence()
	p.placeTests(precedes)
	p.holdBackConfigs()
	for i := range p.Layers {
		layer := &p.Layers[i]
		dropIdlePreviews(layer.Movers(), layer.Tests)
		layer.Stages = planStages(layer.Movers(), p.passedBefore(i, in.Promotion, precedes))
		layer.Gates = lists.Filter(in.Gates, func(g Gate) bool { return slices.ContainsFunc(layer.Workloads, g.Watches) })
		if in.Install || !layer.changesPods() {
			continue
		}
		for j := i + 1; j < len(p.Layers) && !layer.PrecedesChanges; j++ {
			layer.PrecedesChanges = precedes(i, j) && (len(p.Layers[j].Workloads) > 0 || slices.ContainsFunc(p.Layers[j].Changes, Change.Differs))
		}
	}
}

// withServicesMoved takes each Service that is to lead elsewhere out of the ground, and
// puts it with its new pods. Written first, it would lead nowhere until their turn.
func withServicesMoved(o order.Order, changes map[manifest.Key]Change, workloads []*Workload) order.Order {
	o = slices.Clone(o)
	index := o.Index()
	inOrder := slices.SortedStableFunc(slices.Values(workloads), func(a, b *Workload) int { return index[a.Key()] - index[b.Key()] })
	for _, w := range inOrder {
		for _, service := range w.Services {
			key := ServiceKey(service)
			from, ours := index[key]
			if !ours || !o[from].Ground || !redirected(changes[key], service) {
				continue
			}
			to := &o[index[w.Key()]]
			o[from].Resources = slices.DeleteFunc(slices.Clone(o[from].Resources), func(other manifest.Key) bool { return other == key })
			to.Resources = slices.Concat([]manifest.Key{key}, to.Resources)
			to.Why = slices.Concat(to.Why, []string{fmt.Sprintf("%s changes its selector or its ports, so it goes with %s", key, w.Key())})
			index[key] = index[w.Key()]
		}
	}
	return o
}

func redirected(c Change, next *corev1.Service) bool {
	if c.Live == nil {
		return false
	}
	live, err := manifest.As[corev1.Service](c.Live)
	return err == nil && (!reflect.DeepEqual(live.Spec.Selector, next.Spec.Selector) || !reflect.DeepEqual(live.Spec.Ports, next.Spec.Ports))
}

// changesPods reports whether the layer starts any pod, as far as can be known.
func (l Layer) changesPods() bool {
	return len(l.Workloads) > 0 || slices.ContainsFunc(l.Changes, func(c Change) bool {
		return c.Starts() || c.Key().Custom() && !order.Passive(c.Key()) && c.Differs()
	})
}

// warnings names the workloads that get less care than a user may expect.
func (l Layer) warnings() []string {
	var warnings []string
	for _, w := range l.Workloads {
		if w.Surprising {
			warnings = append(warnings, fmt.Sprintf("%s is not stepped: %s", w.Key(), w.Note))
		}
		if required := w.Policy.Required.Of(w.Next, w.Next.Desired()); required < w.Next.Desired() {
			warnings = append(warnings, fmt.Sprintf("%s is waited for only until %d of its %d pods are new, so the final tests may meet old ones",
				w.Key(), required, w.Next.Desired()))
		}
		if l.PrecedesChanges && w.Policy.Wait == readiness.AfterHooks {
			warnings = append(warnings, fmt.Sprintf("%s is waited for after the post hooks, so the layers after %s do not wait for it", w.Key(), l.Name))
		}
	}
	return warnings
}
