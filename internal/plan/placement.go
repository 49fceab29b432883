package plan

import (
	"slices"

	"github.com/progressive-helm/progressive-helm/internal/manifest"
	"github.com/progressive-helm/progressive-helm/internal/readiness"
)

// placeTests gives each test the layer that it may run early in. Helpers go to all.
func (p *Plan) placeTests(precedes func(earlier, later int) bool) {
	for i := range p.Tests {
		t := &p.Tests[i]
		if !t.Runs() {
			continue
		}
		if len(p.Layers) == 1 {
			t.Layer = p.Layers[0].Name
		} else if at := p.layerFor(t, precedes); at >= 0 {
			p.settle(t, at, precedes)
		}
	}
	for i := range p.Layers {
		layer := &p.Layers[i]
		layer.Tests = slices.DeleteFunc(slices.Clone(p.Tests), func(t Test) bool { return t.Runs() && t.Layer != layer.Name })
	}
}

// layerFor returns the position of the layer of the test's group, else of the last
// layer of its chart that changes pods, else -1. Of several that are last, it prefers
// one with a workload that the test calls.
func (p *Plan) layerFor(t *Test, precedes func(earlier, later int) bool) int {
	group, _ := t.Annotation(manifest.GroupAnnotation)
	inGroup := p.layersWith(func(c Change) bool {
		theirs, _ := c.Annotation(manifest.GroupAnnotation)
		return group != "" && theirs == group && c.Chart() == t.Chart()
	})
	candidates := inGroup
	if len(inGroup) == 0 {
		candidates = p.layersWith(t.covers)
	}
	candidates = slices.DeleteFunc(candidates, func(i int) bool { return !p.Layers[i].changesPods() && !t.triesIn(p.Layers[i]) })

	best := -1
	for _, i := range candidates {
		last := !slices.ContainsFunc(candidates, func(j int) bool { return precedes(i, j) })
		if last && (best < 0 || t.callsInto(p.Layers[i]) || !t.callsInto(p.Layers[best])) {
			best = i
		}
	}
	return best
}

func (p *Plan) layersWith(test func(Change) bool) (positions []int) {
	for i, layer := range p.Layers {
		if slices.ContainsFunc(layer.Changes, test) {
			positions = append(positions, i)
		}
	}
	return positions
}

// covers reports whether the resource is of the test's chart, or of one of its subcharts.
func (t *Test) covers(c Change) bool { return c.Source == "" || manifest.Within(c.Chart(), t.Chart()) }

func (t *Test) callsInto(layer Layer) bool {
	return t.triesIn(layer) || slices.ContainsFunc(layer.Workloads, func(w *Workload) bool { return slices.Contains(t.Calls, w.Key()) })
}

func (t *Test) triesIn(layer Layer) bool {
	return slices.ContainsFunc(layer.Reconfigured, func(w *Workload) bool { return slices.Contains(t.Previewed, w.Key()) })
}

// settle puts the test in a layer. The workloads of earlier layers are new by then, and
// need no steering. Those of any other layer may be old, or half-way.
func (p *Plan) settle(t *Test, at int, precedes func(earlier, later int) bool) {
	t.Layer = p.Layers[at].Name
	for i, layer := range p.Layers {
		for _, w := range layer.Workloads {
			if i == at || precedes(i, at) && w.Policy.Wait == readiness.AfterHooks {
				continue
			}
			mayCall := slices.Contains(t.Calls, w.Key()) || slices.Contains(t.Needs, w.Key()) && t.covers(w.Change)
			if mayCall && !precedes(i, at) {
				t.callsAhead = true
				t.pin("it may call %s, and layer %s does not follow layer %s", w.Key(), t.Layer, layer.Name)
			}
			same := func(key manifest.Key) bool { return key == w.Key() }
			t.Needs, t.Addresses = slices.DeleteFunc(t.Needs, same), slices.DeleteFunc(t.Addresses, same)
		}
	}
}
