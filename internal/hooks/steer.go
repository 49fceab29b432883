package hooks

import (
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/progressive-helm/progressive-helm/internal/lists"
	"github.com/progressive-helm/progressive-helm/internal/manifest"
	"github.com/progressive-helm/progressive-helm/internal/plan"
)

// steer returns a copy of the test in which the names of the Services lead to
// the aim's pods, and which reads the same configuration as a preview pod. The copy has a
// name of its own, so that copies can run side by side.
func steer(t plan.Test, aim Aim, configs manifest.Copies, tag string) *unstructured.Unstructured {
	o := t.DeepCopy()
	configs.Redirect(o)
	o.SetGenerateName(o.GetName() + "-")
	o.SetName("")
	// We delete the copy, and its TTL must not delete it before its log is read.
	unstructured.RemoveNestedField(o.Object, "spec", "ttlSecondsAfterFinished")
	pod := manifest.PodTemplateOf(o)
	manifest.SetLabel(o, manifest.TemporaryLabel, tag)
	manifest.SetLabel(pod, manifest.TemporaryLabel, tag)

	spec := manifest.Section(pod.Object, "spec")
	for _, route := range aim {
		for _, alias := range route.aliases {
			addHosts(spec, alias, t)
			addVariable(spec, alias, t.GetNamespace())
		}
	}
	return o
}

func addHosts(spec map[string]any, a alias, t plan.Test) {
	names := plan.Hostnames(a.service, t.GetNamespace())
	// The host names in the test's spec add the cluster's domain, if that is not cluster.local.
	for _, word := range t.Hosts[plan.ServiceKey(a.service)] {
		if name := strings.ToLower(word); word != plan.HostVariable(a.service) && !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	hostnames := lists.Map(names, func(name string) any { return name })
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

// addVariable overrides the variable that the kubelet sets for the Service. The
// override goes first, so that the test's own variables can refer to it.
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
