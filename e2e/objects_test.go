//go:build e2e

package e2e

import (
	"maps"
	"regexp"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/yaml"
)

func resource(groupVersion, name string) schema.GroupVersionResource {
	parsed, _ := schema.ParseGroupVersion(groupVersion)
	return parsed.WithResource(name)
}

// chartKinds are those that the test charts make, and sideKinds those that come
// with them.
var (
	chartKinds = []schema.GroupVersionResource{
		resource("v1", "configmaps"), resource("v1", "services"), resource("v1", "persistentvolumeclaims"),
		resource("apps/v1", "deployments"), resource("apps/v1", "statefulsets"), resource("apps/v1", "daemonsets"),
		resource("batch/v1", "jobs"), resource("lifecycle.example.com/v1", "widgets"),
	}
	sideKinds = []schema.GroupVersionResource{
		resource("v1", "pods"), resource("v1", "secrets"), resource("apps/v1", "replicasets"), resource("coordination.k8s.io/v1", "leases"),
	}
)

// objects returns each object of the kinds as YAML, without what differs from one
// namespace or moment to the next.
func (w *world) objects(kinds ...schema.GroupVersionResource) map[string]string {
	objects := map[string]string{}
	for _, kind := range kinds {
		list, err := anyKind.Resource(kind).Namespace(w.namespace).List(w.Context(), metav1.ListOptions{})
		if apierrors.IsNotFound(err) {
			continue
		}
		w.NoError(err)
		for _, o := range list.Items {
			for _, path := range []string{
				"status", "spec.clusterIP", "spec.clusterIPs",
				"metadata.uid", "metadata.resourceVersion", "metadata.generation", "metadata.creationTimestamp", "metadata.managedFields",
			} {
				unstructured.RemoveNestedField(o.Object, strings.Split(path, ".")...)
			}
			text, err := yaml.Marshal(o.Object)
			w.NoError(err)
			objects[o.GetKind()+"/"+o.GetName()] = strings.ReplaceAll(string(text), w.namespace, "NAMESPACE")
		}
	}
	return objects
}

// The chart's own annotations are not ours.
var ourTraces = regexp.MustCompile(`progressive-helm(\.io/(temporary|target|release|preview)|\.r)|: 200000000\d|type: OnDelete|partition: [1-9]`)

// isClean checks that no object, label or hold of ours is in the namespace, or in
// any stored manifest.
func (w *world) isClean() {
	w.Helper()
	for name, text := range w.objects(append(sideKinds, chartKinds...)...) {
		w.NotRegexp(ourTraces, text, name)
	}
	w.NotRegexp(ourTraces, w.helm(helm3, "get", "manifest", "r"))
}

// matches checks that the release is just as it is in the other world.
func (w *world) matches(other *world) {
	w.Helper()
	w.Equal(other.objects(chartKinds...), w.objects(chartKinds...))
	for _, part := range []string{"manifest", "hooks", "values", "notes"} {
		w.Equal(other.helm(helm3, "get", part, "r"), w.helm(helm3, "get", part, "r"), part)
	}
	w.Equal(other.history(), w.history())
}

func (w *world) deployment(name string) *appsv1.Deployment {
	deployment, err := client.AppsV1().Deployments(w.namespace).Get(w.Context(), name, metav1.GetOptions{})
	w.NoError(err)
	return deployment
}

// echoed returns what the echo chart has written.
func (w *world) echoed() map[string]string {
	configMap, err := client.CoreV1().ConfigMaps(w.namespace).Get(w.Context(), "echo", metav1.GetOptions{})
	w.NoError(err)
	return configMap.Data
}

func names(objects map[string]string) []string { return slices.Sorted(maps.Keys(objects)) }

var templateCounter = regexp.MustCompile(`.*(deployment.kubernetes.io/revision|daemonset.template.generation).*\n`)

// withoutRevision drops the controllers' counts of templates, which a rollback raises.
func withoutRevision(objects map[string]string) map[string]string {
	for name, text := range objects {
		objects[name] = templateCounter.ReplaceAllString(text, "")
	}
	return objects
}
