package preflight

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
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
		// Prometheus's trial shows whether the proxy may be used, but a webhook has none.
		if g.Kind == report.Webhook && !c.Cluster.MayPostTo(ctx, key.Namespace, g.Service.InProxy()) {
			return report.Errorf(report.NoAccess, "gate %s cannot work: it needs the permission to create services/proxy in %s", g.Name, key.Namespace).Try("grant it, or use a url")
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

// unserved says why a Service's port leads to no pod. It returns "" if the port does, or if that cannot be read.
func (c Checker) unserved(ctx context.Context, key manifest.Key, port string) string {
	live, err := c.Cluster.Get(ctx, key)
	if err != nil {
		return ""
	} else if live == nil {
		return "it does not exist"
	}
	service, err := manifest.As[corev1.Service](live)
	if err == nil && !slices.ContainsFunc(service.Spec.Ports, func(p corev1.ServicePort) bool { return p.Name == port || strconv.Itoa(int(p.Port)) == port }) {
		return fmt.Sprintf("it has no port %s", port)
	}
	all, err := c.Cluster.List(ctx, manifest.EndpointSlice, key.Namespace, discoveryv1.LabelServiceName+"="+key.Name)
	if err != nil || slices.ContainsFunc(all, hasReadyEndpoint) {
		return ""
	}
	return "it has no ready pod"
}

func hasReadyEndpoint(o *unstructured.Unstructured) bool {
	slice, err := manifest.As[discoveryv1.EndpointSlice](o)
	return err != nil || slices.ContainsFunc(slice.Endpoints, func(e discoveryv1.Endpoint) bool { return e.Conditions.Ready == nil || *e.Conditions.Ready })
}
