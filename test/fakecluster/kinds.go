package fakecluster

import (
	"net/http"
	"reflect"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/version"
)

// kind is served in one version only, and no two kinds have the same name.
type kind struct {
	schema.GroupVersionKind

	resource string
	// global is set for a kind outside the namespaces, and hasStatus for a custom kind with that subresource.
	global, hasStatus bool
}

const definitionKind = "CustomResourceDefinition"

var builtIn = slices.Concat(
	kindsOf("v1", "*Namespace ConfigMap Secret Service ServiceAccount Pod PersistentVolumeClaim ResourceQuota Event"),
	kindsOf("apps/v1", "Deployment ReplicaSet StatefulSet DaemonSet ControllerRevision"),
	kindsOf("batch/v1", "Job"),
	kindsOf("autoscaling/v2", "HorizontalPodAutoscaler"),
	kindsOf("policy/v1", "PodDisruptionBudget"),
	kindsOf("coordination.k8s.io/v1", "Lease"),
	kindsOf("discovery.k8s.io/v1", "EndpointSlice"),
	kindsOf("networking.k8s.io/v1", "Ingress NetworkPolicy"),
	kindsOf("storage.k8s.io/v1", "*StorageClass"),
	kindsOf("admissionregistration.k8s.io/v1", "*ValidatingWebhookConfiguration"),
	kindsOf("authorization.k8s.io/v1", "*SelfSubjectAccessReview *SelfSubjectRulesReview"),
	kindsOf("apiextensions.k8s.io/v1", "*"+definitionKind),
)

// kindsOf reads a list of names, in which a star marks a global kind.
func kindsOf(apiVersion, names string) []kind {
	var kinds []kind
	for name := range strings.FieldsSeq(names) {
		name, global := strings.CutPrefix(name, "*")
		gvk := schema.FromAPIVersionAndKind(apiVersion, name)
		plural, _ := meta.UnsafeGuessKindToResource(gvk)
		kinds = append(kinds, kind{GroupVersionKind: gvk, resource: plural.Resource, global: global})
	}
	return kinds
}

func (k kind) groupResource() schema.GroupResource {
	return schema.GroupResource{Group: k.Group, Resource: k.resource}
}

// path is where the kind's group and version are served.
func (k kind) path() string {
	if k.Group == "" {
		return "api/v1"
	}
	return "apis/" + k.GroupVersion().String()
}

func kindOf[T Object]() string { return reflect.TypeFor[T]().Elem().Name() }

func (c *Cluster) kindNamed(name string) kind {
	for _, k := range c.kinds {
		if k.Kind == name {
			return k
		}
	}
	return kind{}
}

// serveDefinitions serves the first version of each CRD, and says so in the CRD's status.
func (c *Cluster) serveDefinitions() {
	c.kinds = c.kinds[:len(builtIn)]
	for _, o := range c.sorted(definitionKind) {
		crd := o.(*unstructured.Unstructured).DeepCopy()
		spec := crd.Object["spec"].(map[string]any)
		names := spec["names"].(map[string]any)
		first := spec["versions"].([]any)[0].(map[string]any)
		_, hasStatus, _ := unstructured.NestedMap(first, "subresources", "status")
		c.kinds = append(c.kinds, kind{
			GroupVersionKind: schema.GroupVersionKind{Group: spec["group"].(string), Version: first["name"].(string), Kind: names["kind"].(string)},
			resource:         names["plural"].(string), global: spec["scope"] == "Cluster", hasStatus: hasStatus,
		})
		crd.Object["status"] = map[string]any{"conditions": []any{map[string]any{"type": "Established", "status": "True"}}}
		c.update(crd)
	}
}

// discover answers a request for what the cluster serves, and reports whether the path was such a request.
func (c *Cluster) discover(w http.ResponseWriter, path string) bool {
	c.mu.Lock()
	kinds := slices.Clone(c.kinds)
	c.mu.Unlock()
	var groups metav1.APIGroupList
	var resources metav1.APIResourceList
	for _, k := range kinds {
		served := metav1.GroupVersionForDiscovery{GroupVersion: k.GroupVersion().String(), Version: k.Version}
		listed := slices.ContainsFunc(groups.Groups, func(g metav1.APIGroup) bool { return g.Name == k.Group })
		if k.Group != "" && !listed {
			groups.Groups = append(groups.Groups, metav1.APIGroup{Name: k.Group, Versions: []metav1.GroupVersionForDiscovery{served}, PreferredVersion: served})
		}
		if k.path() != path {
			continue
		}
		resources.GroupVersion = served.GroupVersion
		resources.APIResources = append(resources.APIResources, metav1.APIResource{Name: k.resource, Kind: k.Kind, Namespaced: !k.global})
		if k.hasStatus {
			resources.APIResources = append(resources.APIResources, metav1.APIResource{Name: k.resource + "/status", Kind: k.Kind, Namespaced: !k.global})
		}
	}
	switch {
	case path == "version":
		reply(w, version.Info{Major: "1", Minor: "34", GitVersion: "v1.34.0"}, nil)
	case path == "api":
		reply(w, metav1.APIVersions{Versions: []string{"v1"}}, nil)
	case path == "apis":
		reply(w, groups, nil)
	case resources.GroupVersion != "":
		reply(w, resources, nil)
	default:
		return false
	}
	return true
}
