package traffic

import (
	"cmp"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/progressive-helm/progressive-helm/internal/lists"
	"github.com/progressive-helm/progressive-helm/internal/manifest"
)

// Header is the one with which a request asks for the new pods. Its value is the revision's number.
const Header = "X-Progressive-Helm-Revision"

// whole is a rule's requests in percent. Each weight in a divided rule is this many times the chart's, so that
// no share is rounded, and the chart's weights can be worked out from the live route alone.
const whole = 100

// part is a rule, a match or a backend. It stays plain data, as it has to keep the fields of any version of the Gateway API.
type part = map[string]any

// pair names the two copies of a Service.
type pair struct {
	old, new string
	// ports lists those that the copies have.
	ports []int32
}

// division is how routes share the requests for one workload out. Its methods only decide.
type division struct {
	// copies has a pair for each of the workload's Services.
	copies map[manifest.Key]pair
	weighting
}

// weighting is what routes send to the new pods. The zero value is nothing.
type weighting struct {
	// percent is their share. Revision is the Header's value, or "" for no such rule.
	percent  int
	revision string
}

// divide returns a route in which the Services have given way to their copies. All else stays as it is.
func (d division) divide(route *unstructured.Unstructured) *unstructured.Unstructured {
	var byHeader []part
	return withRules(route, func(rules []part) []part {
		for _, rule := range rules {
			var backends, toNew []part
			for _, backend := range parts(rule, "backendRefs") {
				copies, known := d.copies[serviceOf(route, backend)]
				port, _ := backend["port"].(int64)
				weight := weightOf(backend)
				if !known || weight == 0 || !slices.Contains(copies.ports, int32(port)) {
					backends = append(backends, with(backend, text(backend, "name"), weight*whole))
					continue
				}
				backends = append(backends, with(backend, copies.old, weight*int64(whole-d.percent)))
				if d.percent > 0 {
					backends = append(backends, with(backend, copies.new, weight*int64(d.percent)))
				}
				toNew = append(toNew, with(backend, copies.new, weight))
			}
			if toNew == nil {
				continue
			}
			setParts(rule, "backendRefs", backends)
			if d.revision != "" {
				byHeader = append(byHeader, d.headerRule(rule, toNew))
			}
		}
		return append(rules, byHeader...) // last, so that the chart's rules win any tie
	})
}

// headerRule is a rule for just those of another's requests that have the Header.
func (d division) headerRule(original part, backends []part) part {
	rule := runtime.DeepCopyJSON(original)
	delete(rule, "name") // no two rules may have one name
	matches := parts(rule, "matches")
	if matches == nil {
		matches = []part{{}}
	}
	for _, match := range matches {
		setParts(match, "headers", append(parts(match, "headers"), part{"type": "Exact", "name": Header, "value": d.revision}))
	}
	setParts(rule, "matches", matches)
	setParts(rule, "backendRefs", backends)
	return rule
}

// reunite is the reverse of divide, at any share.
func (d division) reunite(route *unstructured.Unstructured) *unstructured.Unstructured {
	return withRules(route, func(rules []part) (kept []part) {
		for _, rule := range rules {
			backends, divided := d.joined(route, parts(rule, "backendRefs"))
			if divided && asksForHeader(rule) {
				continue
			} else if divided {
				setParts(rule, "backendRefs", backends)
			}
			kept = append(kept, rule)
		}
		return kept
	})
}

// joined returns the backends of a rule with each Service in the place of its copies, and reports whether the rule had any copy.
func (d division) joined(route *unstructured.Unstructured, all []part) (backends []part, divided bool) {
	for _, backend := range all {
		name, isNew := d.original(serviceOf(route, backend))
		divided = divided || name != ""
		if last := len(backends) - 1; isNew && last >= 0 && backends[last]["name"] == name {
			backends[last]["weight"] = weightOf(backends[last]) + weightOf(backend)
		} else {
			backends = append(backends, with(backend, cmp.Or(name, text(backend, "name")), weightOf(backend)))
		}
	}
	// Rounded up, so that a backend which someone has added meanwhile keeps some requests.
	return lists.Map(backends, func(b part) part { return with(b, text(b, "name"), (weightOf(b)+whole-1)/whole) }), divided
}

// original returns the name of the Service that a backend is a copy of, or "".
func (d division) original(backend manifest.Key) (name string, isNew bool) {
	for service, copies := range d.copies {
		if service.Namespace == backend.Namespace && (backend.Name == copies.old || backend.Name == copies.new) {
			return service.Name, backend.Name == copies.new
		}
	}
	return "", false
}

// servicePort is where a route sends some requests.
type servicePort struct {
	service manifest.Key
	port    int32
}

// copiesIn lists the ports of the copies that a route leads to.
func (d division) copiesIn(route *unstructured.Unstructured) (found []servicePort) {
	for _, r := range manifest.Routes(route) {
		if name, _ := d.original(r.Service); name != "" {
			found = append(found, servicePort{r.Service, r.Port.Number})
		}
	}
	return found
}

func (d division) divides(route *unstructured.Unstructured) bool { return d.copiesIn(route) != nil }

func asksForHeader(rule part) bool {
	headers := lists.FlatMap(parts(rule, "matches"), func(match part) []part { return parts(match, "headers") })
	return slices.ContainsFunc(headers, func(header part) bool { return header["name"] == Header })
}

// serviceOf returns the zero key for a backend of another kind.
func serviceOf(route *unstructured.Unstructured, backend part) manifest.Key {
	if text(backend, "group") != "" || cmp.Or(text(backend, "kind"), manifest.Service.Kind) != manifest.Service.Kind {
		return manifest.Key{}
	}
	return manifest.NewKey(manifest.Service, cmp.Or(text(backend, "namespace"), route.GetNamespace()), text(backend, "name"))
}

func weightOf(backend part) int64 {
	if weight, set := backend["weight"].(int64); set {
		return weight
	}
	return 1
}

func with(backend part, name string, weight int64) part {
	backend = runtime.DeepCopyJSON(backend)
	backend["name"], backend["weight"] = name, weight
	return backend
}

// withRules returns a copy of a route, whose rules have been through a change.
func withRules(route *unstructured.Unstructured, change func([]part) []part) *unstructured.Unstructured {
	route = route.DeepCopy()
	if spec, _ := route.Object["spec"].(part); parts(spec, "rules") != nil {
		setParts(spec, "rules", change(parts(spec, "rules")))
	}
	return route
}

// parts returns the mappings of a list.
func parts(parent part, field string) (found []part) {
	items, _ := parent[field].([]any)
	for _, item := range items {
		if p, ok := item.(part); ok {
			found = append(found, p)
		}
	}
	return found
}

func setParts(parent part, field string, items []part) {
	parent[field] = lists.Map(items, func(p part) any { return p })
}

func text(p part, field string) string {
	value, _ := p[field].(string)
	return value
}
