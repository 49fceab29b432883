package plan

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/progressive-helm/progressive-helm/internal/lists"
	"github.com/progressive-helm/progressive-helm/internal/manifest"
	"github.com/progressive-helm/progressive-helm/internal/order"
	"github.com/progressive-helm/progressive-helm/internal/readiness"
)

// holdBackConfigs decides which changed ConfigMaps and Secrets wait until preview pods have tried copies
// of them, and in which layers that happens. It is called again whenever a preview is ruled out.
func (p *Plan) holdBackConfigs() {
	for i := range p.Layers {
		p.Layers[i].Tries = nil
		for _, w := range p.Layers[i].Movers() {
			w.Preview.ForConfig = w.Reconfigured
		}
	}
	precedes, layerOf := p.Order().Precedence(), p.Order().Index()
	for _, config := range p.Configs {
		t := trial{plan: p, config: config, own: layerOf[config.Key()], precedes: precedes}
		for i, layer := range p.Layers {
			if layer.PreviewsOf(config) != nil || p.in.Promotion.hasTried(i, config.Key()) {
				t.layers = append(t.layers, i)
			}
		}
		config.TriedBy = nil
		if config.WhyAtOnce = t.obstacle(); !config.HeldBack() {
			continue
		}
		for _, i := range t.layers {
			p.Layers[i].Tries = append(p.Layers[i].Tries, config)
			for _, w := range p.Layers[i].PreviewsOf(config) {
				if slices.Equal(p.Layers[i].After, p.Layers[t.layers[0]].After) { // a layer that begins later may find the object live
					w.Preview.ForConfig = true
					config.TriedBy = append(config.TriedBy, w.Key())
				}
			}
		}
	}
}

// PreviewsOf returns the layer's workloads whose preview pods read a changed object.
func (l Layer) PreviewsOf(config *Config) []*Workload {
	return lists.Filter(l.Movers(), func(w *Workload) bool { return w.Previews() && slices.Contains(config.Readers, w.Key()) })
}

// trial is the question whether one changed object can wait for a preview.
type trial struct {
	plan     *Plan
	config   *Config
	precedes func(earlier, later int) bool
	// own is the position of the object's layer, and layers has those in which a preview pod would read the object.
	own    int
	layers []int
}

func (t trial) reads(w *Workload) bool { return slices.Contains(t.config.Readers, w.Key()) }

// precedesLayer reports whether the object will have been written before a layer begins.
func (t trial) precedesLayer(layer int) bool {
	return slices.ContainsFunc(t.layers, func(i int) bool { return t.precedes(i, layer) })
}

// obstacle says why the object cannot wait, or returns "".
func (t trial) obstacle() string {
	in, config := t.plan.in, t.config
	switch {
	case in.Rollback:
		return "this is a rollback"
	case config.Applied:
		return "it was written before a pause"
	case config.NoTrial:
		return fmt.Sprintf("it is annotated \"%s: false\"", manifest.TryFirstAnnotation)
	case config.Readers == nil:
		return "no workload of the release refers to what changes in it"
	case slices.ContainsFunc(t.layers, func(i int) bool { return i != t.own && !t.precedes(t.own, i) }):
		return "its layer does not come before that of the pods"
	}
	return cmp.Or(t.neededByHook(), t.neededByLayer(), t.unpreviewed(), t.denial())
}

func (t trial) neededByHook() string {
	if t.plan.in.NoHooks {
		return ""
	}
	events := []manifest.Event{manifest.PreUpgrade, manifest.PostUpgrade}
	if t.plan.in.Install {
		events = []manifest.Event{manifest.PreInstall, manifest.PostInstall}
	}
	hooks := lists.FlatMap(events, func(event manifest.Event) []manifest.Hook { return manifest.HooksFor(t.plan.in.Hooks, event) })
	if hook, found := lists.Find(hooks, func(h manifest.Hook) bool { return t.config.ReadBy(h.Resource) }); found {
		return fmt.Sprintf("hook %s reads it", hook.Key())
	}
	return ""
}

// neededByLayer names something that needs the live object before a preview has passed.
func (t trial) neededByLayer() string {
	for i, layer := range t.plan.Layers {
		if t.layers == nil || t.precedesLayer(i) {
			continue
		}
		previewed := slices.Contains(t.layers, i)
		for _, c := range layer.Changes {
			w, _ := lists.Find(slices.Concat(layer.Workloads, layer.Reconfigured), func(w *Workload) bool { return w.Key() == c.Key() })
			if why := t.neededBy(c, w, previewed); why != "" {
				return why
			}
		}
		reads := func(test Test) bool { return test.When != Never && t.config.ReadBy(test.Resource) }
		if test, found := lists.Find(layer.Tests, reads); found && !previewed && layer.changesPods() {
			return fmt.Sprintf("test %s reads it in layer %s, which has no preview of it", test.GetName(), layer.Name)
		}
	}
	return ""
}

// neededBy says why one resource needs the live object first. The workload is nil for any other resource,
// and previewed is set if the resource's own layer has a preview of the object.
func (t trial) neededBy(c Change, w *Workload, previewed bool) string {
	switch key := c.Key(); {
	case key.Custom() && !order.Passive(key) && refersTo(c.Object["spec"], t.config.Key(), false):
		return fmt.Sprintf("%s refers to it, and an operator reads the live object", key)
	case w == nil && c.Starts() && t.config.ReadBy(c.Resource):
		return fmt.Sprintf("%s reads it", key)
	case !slices.Contains(t.config.Readers, key) || c.Applied:
	case (w == nil || w.Reconfigured) && c.grows():
		return fmt.Sprintf("%s reads it, and gains pods", key)
	case w == nil:
	case calledByAPIServer(w, t.plan.in.Changes) != "":
		return fmt.Sprintf("%s reads it, and serves %s, which changes too", key, calledByAPIServer(w, t.plan.in.Changes))
	case w.Reconfigured && !w.Previews() && w.Services != nil:
		return fmt.Sprintf("%s reads it, has no preview, and may have to reload it before it is called", key)
	case w.Reconfigured && !previewed && slices.ContainsFunc(w.Fleet.Pods(), readiness.Ailing):
		return fmt.Sprintf("%s reads it, and may need it to get ready", key)
	case w.Reconfigured:
	case !w.Stepped():
		return fmt.Sprintf("%s reads it, and has no steps", key)
	case !previewed || w.Steps[0].Counts():
		return fmt.Sprintf("%s reads it, and gets new pods before any preview of it", key)
	}
	return ""
}

// refersTo reports whether a part of a custom resource has an object's name beneath a field
// that is named after the object's kind, such as secretName or passwordSecret.name.
func refersTo(part any, object manifest.Key, beneath bool) bool {
	switch part := part.(type) {
	case []any:
		return slices.ContainsFunc(part, func(item any) bool { return refersTo(item, object, beneath) })
	case map[string]any:
		for field, value := range part {
			if refersTo(value, object, beneath || strings.Contains(strings.ToLower(field), strings.ToLower(object.Kind))) {
				return true
			}
		}
	}
	return beneath && part == object.Name
}

// unpreviewed says why no preview pod reads the object, if none does.
func (t trial) unpreviewed() string {
	if t.layers != nil {
		return ""
	}
	all := lists.FlatMap(t.plan.Layers, func(l Layer) []*Workload { return slices.Concat(l.Workloads, l.Reconfigured) })
	readers := lists.Filter(all, t.reads)
	if readers == nil {
		return "the workloads that read it have no pods"
	}
	w := readers[max(slices.IndexFunc(readers, func(w *Workload) bool { return w.Key().Is(manifest.Deployment) }), 0)]
	return fmt.Sprintf("%s has no preview: %s", w.Key(), cmp.Or(w.Note, w.Preview.Skip, "its steps have none"))
}

func (t trial) denial() string {
	return cmp.Or(lists.Map(t.layers, func(i int) string { return t.plan.Layers[i].denials.Configs[t.config.Key()] })...)
}
