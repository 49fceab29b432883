package preflight

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/progressive-helm/progressive-helm/internal/cluster"
	"github.com/progressive-helm/progressive-helm/internal/gate"
	"github.com/progressive-helm/progressive-helm/internal/lists"
	"github.com/progressive-helm/progressive-helm/internal/manifest"
	"github.com/progressive-helm/progressive-helm/internal/plan"
	"github.com/progressive-helm/progressive-helm/internal/report"
)

// openGates refuses a gate that the run is going to ask, and that cannot work.
func (c Checker) openGates(ctx context.Context, checked Checked) (map[string]*gate.Gate, error) {
	if c.Assume.OtherUser {
		return nil, nil
	}
	all := checked.input.Gates
	opened, errs := make([]*gate.Gate, len(all)), make([]error, len(all))
	err := cluster.Each(ctx, all, func(i int, config plan.Gate) error {
		if opened[i], errs[i] = c.OpenGate(config); errs[i] == nil && checked.asks(config) {
			errs[i] = c.checkGate(ctx, checked, opened[i])
		}
		return nil
	})
	gates := map[string]*gate.Gate{}
	for i, config := range all {
		gates[config.Name] = opened[i]
	}
	return gates, cmp.Or(err, joinRefusals(ctx, errs...))
}

// asks reports whether the plan has a gate in any layer that has not passed before a pause.
func (checked Checked) asks(g plan.Gate) bool {
	if checked.Plan == nil {
		return false
	}
	ahead := map[string]bool{}
	for i, layer := range checked.Plan.Layers {
		ahead[checked.Plan.NameOf(layer)] = checked.Pause == nil || checked.Pause.Layers[i].Result != report.Pass
	}
	return slices.ContainsFunc(checked.Plan.GateRuns(), func(run report.Gate) bool { return run.Name == g.Name && ahead[run.Layer] })
}

func (c Checker) checkGate(ctx context.Context, checked Checked, g *gate.Gate) error {
	var live *unstructured.Unstructured
	trial := gate.Trial{Subject: checked.Subject}
	if g.Service != nil {
		key := g.Service.Key(c.Namespace)
		// Prometheus's trial shows whether there is a way in, but a webhook has none.
		if g.Kind == report.Webhook && !c.Cluster.MayReach(ctx, manifest.NewKey(manifest.Service, key.Namespace, g.Service.InProxy()), "create") {
			return g.Refuse(report.Errorf(report.NoAccess, "gate %s cannot work: it needs the permission to create pods/portforward or services/proxy in %s", g.Name, key.Namespace).
				Try("grant one, or use a url"))
		}
		live, _ = c.Cluster.Get(ctx, key) // the right to use a Service does not include that to read it
		trial.Unserved = func(ctx context.Context) string { return c.unserved(ctx, key, g.Service.Port) }
	}
	pre, _ := checked.Events()
	hooks := lists.Map(c.Options.HooksFor(checked.Revision, pre), func(h manifest.Hook) manifest.Resource { return h.Resource })
	written := lists.Map(slices.Concat(c.Assume.Resources, hooks), func(r manifest.Resource) plan.Change {
		return plan.Change{Resource: r, Applied: checked.Pause != nil}
	})
	g.ToCome = g.ToCome || g.MayGetServer(c.Namespace, live, slices.Concat(written, checked.input.Changes))
	return g.Check(ctx, trial)
}

// unserved says why a Service's port leads nowhere. It returns "" if the port does not, or if that cannot be read.
func (c Checker) unserved(ctx context.Context, key manifest.Key, port string) string {
	_, err := c.Cluster.Endpoint(ctx, key, port)
	if why, known := errors.AsType[cluster.Unserved](err); known {
		return why.Error()
	}
	return ""
}
