package hooks

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/progressive-helm/progressive-helm/internal/cluster"
	"github.com/progressive-helm/progressive-helm/internal/manifest"
	"github.com/progressive-helm/progressive-helm/internal/plan"
)

// Aim is where one copy of a test sends its requests: at one pod of each
// workload that has a new one.
type Aim []*Route

func (a Aim) pods() []string {
	var names []string
	for _, route := range a {
		names = append(names, route.Pod.Name)
	}
	return names
}

// since returns when the last of the routes was listed.
func (a Aim) since(otherwise time.Time) time.Time {
	if len(a) == 0 {
		return otherwise
	}
	return slices.MaxFunc(a, func(x, y *Route) int { return x.listed.Compare(y.listed) }).listed
}

// namedBy returns the routes of the Services that the test names.
func (a Aim) namedBy(t plan.Test) Aim {
	return slices.DeleteFunc(slices.Clone(a), func(route *Route) bool {
		return !slices.ContainsFunc(route.aliases, func(alias alias) bool { return t.Hosts[plan.ServiceKey(alias.service)] != nil })
	})
}

// lost reports whether one of the pods has gone.
func (a Aim) lost(ctx context.Context, c *cluster.Client) bool {
	return slices.ContainsFunc(a, func(route *Route) bool {
		pod, err := c.Pod(ctx, route.Pod)
		return pod == nil && err == nil
	})
}

// distinct drops the aims that would take the test to the same pods as an
// earlier one.
func distinct(aims []Aim, t plan.Test) []Aim {
	seen := map[string]bool{}
	return slices.DeleteFunc(slices.Clone(aims), func(aim Aim) bool {
		if len(t.Hosts) > 0 {
			aim = aim.namedBy(t)
		}
		pods := strings.Join(aim.pods(), " ")
		repeated := seen[pods]
		seen[pods] = true
		return repeated
	})
}

// steer returns a copy of the test in which the names of the Services lead to
// the aim's pods. It has a name of its own, so that copies can run side by side.
func steer(t plan.Test, aim Aim, tag string) *unstructured.Unstructured {
	o := t.DeepCopy()
	o.SetGenerateName(strings.TrimSuffix(cmp.Or(o.GetName(), o.GetGenerateName()), "-") + "-")
	o.SetName("")
	// We delete the copy, and its TTL must not do so before its log is read.
	unstructured.RemoveNestedField(o.Object, "spec", "ttlSecondsAfterFinished")
	pod := manifest.PodTemplateOf(o)
	manifest.SetLabel(o, manifest.TemporaryLabel, tag)
	manifest.SetLabel(pod, manifest.TemporaryLabel, tag)

	spec := manifest.Section(pod.Object, "spec")
	seen := map[manifest.Key]bool{}
	for _, route := range aim {
		for _, alias := range route.aliases {
			// A Service that selects two workloads can lead to only one of them.
			if key := plan.ServiceKey(alias.service); !seen[key] {
				seen[key] = true
				addHosts(spec, alias, t)
				addVariable(spec, alias, t.GetNamespace())
			}
		}
	}
	return o
}

func addHosts(spec map[string]any, a alias, t plan.Test) {
	names := plan.Hostnames(a.service, t.GetNamespace())
	// The test's own words add the cluster's domain, if that is not the usual one.
	for _, word := range t.Hosts[plan.ServiceKey(a.service)] {
		if name := strings.ToLower(word); word != plan.HostVariable(a.service) && !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	var hostnames []any
	for _, name := range names {
		hostnames = append(hostnames, name)
	}
	entries, _ := spec["hostAliases"].([]any)
	// Kubernetes wants one entry for each address, and a pod may stand in for
	// several Services.
	for _, entry := range entries {
		if fields, ok := entry.(map[string]any); ok && fields["ip"] == a.address {
			known, _ := fields["hostnames"].([]any)
			fields["hostnames"] = append(known, hostnames...)
			return
		}
	}
	spec["hostAliases"] = append(entries, map[string]any{"ip": a.address, "hostnames": hostnames})
}

// addVariable overrides the variable that the kubelet sets for the Service. It
// goes first, so that the test's own variables can refer to it.
func addVariable(spec map[string]any, a alias, namespace string) {
	if a.service.Namespace != namespace || headless(a.service) {
		return
	}
	name := plan.HostVariable(a.service)
	for _, field := range []string{"initContainers", "containers"} {
		containers, _ := spec[field].([]any)
		for _, item := range containers {
			container, ok := item.(map[string]any)
			env, _ := container["env"].([]any)
			defined := slices.ContainsFunc(env, func(v any) bool {
				variable, _ := v.(map[string]any)
				return variable["name"] == name
			})
			if ok && !defined {
				container["env"] = append([]any{map[string]any{"name": name, "value": a.address}}, env...)
			}
		}
	}
}
