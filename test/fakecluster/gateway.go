package fakecluster

import (
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

const routeKind = "HTTPRoute"

// Gateway is the parent that every route is taken to have. Treat it as Hangs to stop its controller, or as Crashes to have that refuse the routes.
const Gateway = "gateway"

// Rules returns those of an HTTPRoute.
func Rules(route *unstructured.Unstructured) []map[string]any {
	spec, _ := route.Object["spec"].(map[string]any)
	return Items(spec, "rules")
}

// Items returns the mappings of a list.
func Items(parent map[string]any, name string) (items []map[string]any) {
	list, _ := parent[name].([]any)
	for _, item := range list {
		items = append(items, item.(map[string]any))
	}
	return items
}

// admitRoute gives each backend a weight, and keeps to the API's limits on rules and weights.
func admitRoute(route *unstructured.Unstructured) field.ErrorList {
	const mostRules, mostWeight = 16, 1_000_000
	for _, rule := range Rules(route) {
		for _, backend := range Items(rule, "backendRefs") {
			if backend["weight"] == nil {
				backend["weight"] = int64(1)
			} else if weight, _ := backend["weight"].(int64); weight > mostWeight {
				return field.ErrorList{field.Invalid(field.NewPath("weight"), weight, "is too large")}
			}
		}
	}
	if n := len(Rules(route)); n > mostRules {
		return field.ErrorList{field.TooMany(field.NewPath("spec", "rules"), n, mostRules)}
	}
	return nil
}

// acceptRoutes is the gateway's controller.
func (c *Cluster) acceptRoutes() {
	if c.behaviours[Gateway] == Hangs {
		return
	}
	accepted := map[bool]string{true: "False", false: "True"}[c.behaviours[Gateway] == Crashes]
	for _, o := range c.sorted(routeKind) {
		route := o.(*unstructured.Unstructured).DeepCopy()
		route.Object["status"] = map[string]any{"parents": []any{map[string]any{
			"parentRef":  map[string]any{"name": Gateway},
			"conditions": []any{map[string]any{"type": "Accepted", "status": accepted, "reason": "AsTreated", "observedGeneration": route.GetGeneration()}},
		}}}
		c.update(route)
	}
}
