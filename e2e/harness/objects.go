//go:build e2e

package harness

import (
	"context"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/yaml"
)

// Resource names a resource of the API, as in Resource("apps/v1", "deployments").
func Resource(groupVersion, name string) schema.GroupVersionResource {
	parsed, _ := schema.ParseGroupVersion(groupVersion)
	return parsed.WithResource(name)
}

// ChartKinds are those that the test charts make, and SideKinds those that come
// with them.
var (
	ChartKinds = []schema.GroupVersionResource{
		Resource("v1", "configmaps"), Resource("v1", "services"), Resource("v1", "persistentvolumeclaims"),
		Resource("apps/v1", "deployments"), Resource("apps/v1", "statefulsets"), Resource("apps/v1", "daemonsets"),
		Resource("batch/v1", "jobs"), Resource("lifecycle.example.com/v1", "widgets"),
	}
	SideKinds = []schema.GroupVersionResource{
		Resource("v1", "pods"), Resource("v1", "secrets"), Resource("apps/v1", "replicasets"), Resource("coordination.k8s.io/v1", "leases"),
	}
)

// Objects returns each object of the kinds as YAML, without what differs from one
// namespace or moment to the next.
func (e *Env) Objects(kinds ...schema.GroupVersionResource) map[string]string {
	objects := map[string]string{}
	for _, kind := range kinds {
		list, err := Dynamic.Resource(kind).Namespace(e.Namespace).List(e.Context(), metav1.ListOptions{})
		if apierrors.IsNotFound(err) {
			continue
		}
		e.NoError(err)
		for _, o := range list.Items {
			for _, path := range []string{
				"status", "spec.clusterIP", "spec.clusterIPs",
				"metadata.uid", "metadata.resourceVersion", "metadata.generation", "metadata.creationTimestamp", "metadata.managedFields",
			} {
				unstructured.RemoveNestedField(o.Object, strings.Split(path, ".")...)
			}
			text, err := yaml.Marshal(o.Object)
			e.NoError(err)
			objects[o.GetKind()+"/"+o.GetName()] = strings.ReplaceAll(string(text), e.Namespace, "NAMESPACE")
		}
	}
	return objects
}

// OurTraces matches the program's labels, objects and holds, but not the annotations that a chart sets for it.
var OurTraces = regexp.MustCompile(`progressive-helm(\.io/(temporary|target|release|preview)|\.r)|: 200000000\d|type: OnDelete|partition: [1-9]`)

// RequireClean checks that no object, label or hold of ours is in the namespace, or in
// any stored manifest.
func (e *Env) RequireClean() {
	e.Helper()
	e.untilStopped(false)
	for name, text := range e.Objects(append(SideKinds, ChartKinds...)...) {
		e.NotRegexp(OurTraces, text, name)
	}
	e.NotRegexp(OurTraces, e.Helm(Helm3, "get", "manifest", "r"))
}

// RequireSameRelease checks that the release is just as it is in the other Env.
func (e *Env) RequireSameRelease(other *Env) {
	e.Helper()
	e.Equal(other.Objects(ChartKinds...), e.Objects(ChartKinds...))
	for _, part := range []string{"manifest", "hooks", "values", "notes"} {
		e.Equal(other.Helm(Helm3, "get", part, "r"), e.Helm(Helm3, "get", part, "r"), part)
	}
	e.Equal(other.History(), e.History())
}

// Deployment returns a Deployment that must exist.
func (e *Env) Deployment(name string) *appsv1.Deployment {
	deployment, err := Client.AppsV1().Deployments(e.Namespace).Get(e.Context(), name, metav1.GetOptions{})
	e.NoError(err)
	return deployment
}

// Echoed returns what the echo chart has written.
func (e *Env) Echoed() map[string]string {
	configMap, err := Client.CoreV1().ConfigMaps(e.Namespace).Get(e.Context(), "echo", metav1.GetOptions{})
	e.NoError(err)
	return configMap.Data
}

// Names lists the names of the objects, sorted.
func Names(objects map[string]string) []string { return slices.Sorted(maps.Keys(objects)) }

var templateCounter = regexp.MustCompile(`.*(deployment.kubernetes.io/revision|daemonset.template.generation).*\n`)

// WithoutRevision drops the controllers' counts of templates, which a rollback raises.
func WithoutRevision(objects map[string]string) map[string]string {
	for name, text := range objects {
		objects[name] = templateCounter.ReplaceAllString(text, "")
	}
	return objects
}

// Certificates returns values with a CRD of cert-manager's shape in the test's own
// group, and a function that sets a part of the status of the Certificate tls.
func (e *Env) Certificates(annotations string) (values string, setStatus func(string)) {
	group := e.Namespace + ".example.com"
	e.DeleteAtEnd(CRDs, "certificates."+group)
	values = e.ValuesFlag(fmt.Sprintf(`extra:
- {apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: certificates.%[1]s}, spec: {group: %[1]s, scope: Namespaced,
	names: {kind: Certificate, plural: certificates}, versions: [{name: v1, served: true, storage: true, subresources: {status: {}},
	schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]}}
- {apiVersion: %[1]s/v1, kind: Certificate, metadata: {name: tls, annotations: {%[2]s}}, spec: {dnsName: example.com}}`, group, annotations))
	return values, func(status string) {
		_, err := Dynamic.Resource(Resource(group+"/v1", "certificates")).Namespace(e.Namespace).
			Patch(e.Context(), "tls", types.MergePatchType, []byte(`{"status": `+status+`}`), metav1.PatchOptions{}, "status")
		e.NoError(err)
	}
}

// EnforcePodSecurity makes the namespace refuse pods that are not "restricted", and waits until it does.
func (e *Env) EnforcePodSecurity() {
	_, err := Client.CoreV1().Namespaces().Patch(e.Context(), e.Namespace, types.MergePatchType,
		[]byte(`{"metadata": {"labels": {"pod-security.kubernetes.io/enforce": "restricted"}}}`), metav1.PatchOptions{})
	e.NoError(err)
	e.Until("it is in force", func() bool {
		pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "p"}, Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "c", Image: "i"}}}}
		_, err := Client.CoreV1().Pods(e.Namespace).Create(e.Context(), pod, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
		return err != nil
	})
}

// CRDs is the resource of CustomResourceDefinitions.
var CRDs = Resource("apiextensions.k8s.io/v1", "customresourcedefinitions")

// Create makes an object that is outside any release. One with no namespace is deleted
// when the test ends.
func (e *Env) Create(kind schema.GroupVersionResource, namespace, text string) {
	o := &unstructured.Unstructured{}
	e.NoError(yaml.Unmarshal([]byte(strings.ReplaceAll(text, "\t", "  ")), o))
	_, err := Dynamic.Resource(kind).Namespace(namespace).Create(e.Context(), o, metav1.CreateOptions{})
	e.NoError(err)
	if namespace == "" {
		e.DeleteAtEnd(kind, o.GetName())
	}
}

// DeleteAtEnd deletes a cluster-wide object when the test ends, if the object exists by then.
func (e *Env) DeleteAtEnd(kind schema.GroupVersionResource, name string) {
	e.Cleanup(func() { _ = Dynamic.Resource(kind).Delete(context.Background(), name, metav1.DeleteOptions{}) })
}
