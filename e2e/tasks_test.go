//go:build e2e

package e2e

// A Task is a custom resource that takes time to get ready, and to go. With it, order can
// be judged by what the cluster shows, and no pod needs to run.

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/dynamic/dynamicinformer"
	"k8s.io/client-go/restmapper"
	"k8s.io/client-go/tools/cache"
	"sigs.k8s.io/yaml"
)

var crds = resource("apiextensions.k8s.io/v1", "customresourcedefinitions")

// create makes an object that is outside any release. One with no namespace is deleted
// when the test ends.
func (w *world) create(kind schema.GroupVersionResource, namespace, text string) {
	o := &unstructured.Unstructured{}
	w.NoError(yaml.Unmarshal([]byte(strings.ReplaceAll(text, "\t", "  ")), o))
	_, err := anyKind.Resource(kind).Namespace(namespace).Create(w.Context(), o, metav1.CreateOptions{})
	w.NoError(err)
	if namespace == "" {
		w.deleteAtEnd(kind, o.GetName())
	}
}

// deleteAtEnd is for an object that has no namespace, and may never come to be.
func (w *world) deleteAtEnd(kind schema.GroupVersionResource, name string) {
	w.Cleanup(func() { _ = anyKind.Resource(kind).Delete(context.Background(), name, metav1.DeleteOptions{}) })
}

func definition(group, kind string) string {
	return fmt.Sprintf(`{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: %[3]ss.%[1]s}, spec: {group: %[1]s,
  scope: Namespaced, names: {kind: %[2]s, plural: %[3]ss}, versions: [{name: v1, served: true, storage: true, subresources: {status: {}},
  schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]}}`, group, kind, strings.ToLower(kind))
}

// control defines a kind, and calls see with every event of its objects, in any namespace.
func (w *world) control(group, kind string, see func(watch.EventType, *unstructured.Unstructured)) schema.GroupVersionResource {
	w.create(crds, "", definition(group, kind))
	plural := resource(group+"/v1", strings.ToLower(kind)+"s")
	w.until("the kind is served", func() bool {
		served, _ := restmapper.GetAPIGroupResources(client.Discovery())
		_, err := restmapper.NewDiscoveryRESTMapper(served).KindFor(plural)
		return err == nil
	})
	tell := func(event watch.EventType, o any) {
		if o, ok := o.(*unstructured.Unstructured); ok {
			see(event, o)
		}
	}
	// A plain watch will not do: the server may end the first ones of a new kind.
	informer := dynamicinformer.NewFilteredDynamicInformer(anyKind, plural, "", 0, nil, nil).Informer()
	_, err := informer.AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc:    func(o any) { tell(watch.Added, o) },
		UpdateFunc: func(_, o any) { tell(watch.Modified, o) },
		DeleteFunc: func(o any) { tell(watch.Deleted, o) },
	})
	w.NoError(err)
	go informer.RunWithContext(w.Context())
	w.until("the controller has started", informer.HasSynced)
	return plural
}

// settle gives a custom resource the status of its generation, unless it has a later one. The test fails by its
// own checks if this does not work.
func (w *world) settle(o *unstructured.Unstructured, phase string) {
	patch := fmt.Sprintf(`[{"op": "test", "path": "/metadata/generation", "value": %[1]d},
		{"op": "add", "path": "/status", "value": {"observedGeneration": %[1]d, "phase": %[2]q, "conditions": [{"type": "Ready", "status": "True"}]}}]`, o.GetGeneration(), phase)
	_, _ = endpointOf(o).Patch(w.Context(), o.GetName(), types.JSONPatchType, []byte(patch), metav1.PatchOptions{}, "status")
}

// release takes the finalizers off a custom resource.
func (w *world) release(o *unstructured.Unstructured) {
	_, _ = endpointOf(o).Patch(w.Context(), o.GetName(), types.MergePatchType, []byte(`{"metadata": {"finalizers": null}}`), metav1.PatchOptions{})
}

func endpointOf(o *unstructured.Unstructured) dynamic.ResourceInterface {
	return anyKind.Resource(resource(o.GetAPIVersion(), strings.ToLower(o.GetKind())+"s")).Namespace(o.GetNamespace())
}

// tasks is the controller of Tasks, with what it has seen.
type tasks struct {
	w    *world
	kind schema.GroupVersionResource

	mu     sync.Mutex
	events []string
	seen   map[string]bool
}

// moment is how long a Task takes by default: enough for a write that is too early to show.
const moment = 0.3

// tasks starts the controller. It notes "write a v1", "ready a", "delete a" and "gone a".
func (w *world) tasks() *tasks {
	t := &tasks{w: w, seen: map[string]bool{}}
	t.kind = w.control(w.namespace+".example.com", "Task", t.see)
	t.took() // from now on its watch is known to work
	return t
}

func (t *tasks) note(format string, args ...any) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.events = append(t.events, fmt.Sprintf(format, args...))
}

func (t *tasks) see(event watch.EventType, o *unstructured.Unstructured) {
	spec := func(field string) string {
		value, _, _ := unstructured.NestedFieldNoCopy(o.Object, "spec", field)
		return fmt.Sprint(value)
	}
	takes, _ := time.ParseDuration(spec("seconds") + "s")
	state := fmt.Sprint(o.GetUID(), o.GetGeneration(), o.GetDeletionTimestamp() != nil)
	news := !t.seen[state]
	switch t.seen[state] = true; {
	case event == watch.Deleted && len(o.GetFinalizers()) == 0 && o.GetDeletionTimestamp() == nil:
		t.note("delete %s", o.GetName())
	case !news || event == watch.Deleted:
	case o.GetDeletionTimestamp() != nil:
		t.note("delete %s", o.GetName())
		time.AfterFunc(takes, func() {
			t.note("gone %s", o.GetName())
			t.w.release(o)
		})
	default:
		t.note("write %s %s", o.GetName(), spec("version"))
		time.AfterFunc(takes, func() {
			if spec("broken") == o.GetName() {
				t.w.settle(o, "Broken")
				return
			}
			t.note("ready %s", o.GetName())
			t.w.settle(o, "Done")
		})
	}
}

// took returns what has happened since it was last called.
func (t *tasks) took() []string {
	// Once the watch shows the mark, it has shown all that came before.
	mark := fmt.Sprintf("mark-%d", time.Now().UnixNano())
	t.w.create(t.kind, t.w.namespace, fmt.Sprintf("{apiVersion: %s, kind: Task, metadata: {name: %s}, spec: {seconds: 3600, version: v0}}", t.kind.GroupVersion(), mark))
	t.w.until("the mark has been seen", func() bool {
		t.mu.Lock()
		defer t.mu.Unlock()
		return slices.Contains(t.events, "write "+mark+" v0")
	})
	t.w.NoError(anyKind.Resource(t.kind).Namespace(t.w.namespace).Delete(t.w.Context(), mark, metav1.DeleteOptions{}))
	var events []string
	t.w.until("the watch has caught up", func() bool {
		t.mu.Lock()
		defer t.mu.Unlock()
		if slices.Contains(t.events, "delete "+mark) {
			events, t.events = t.events, nil
		}
		return events != nil
	})
	return slices.DeleteFunc(events, func(event string) bool { return strings.Contains(event, mark) })
}

// task returns a template for a Task. The values global.version, global.broken (a Task's
// name) and global.finalizer shape it. The annotations are the inside of a YAML mapping.
func (t *tasks) task(name string, seconds float64, annotations string) string {
	return fmt.Sprintf(`---
{{- $g := .Values.global | default dict }}
apiVersion: %s
kind: Task
metadata:
  name: %s
  finalizers: {{ if $g.finalizer }}[example.com/task]{{ else }}[]{{ end }}
  annotations: {helm.sh/readiness-failure: '["{.phase} == Broken"]', %s}
spec: {seconds: %g, version: {{ $g.version | default "v1" }}, broken: {{ $g.broken | default "none" }} }
`, t.kind.GroupVersion(), name, annotations, seconds)
}

// step is task for one that takes a moment, in a group of its own name, after other groups.
func (t *tasks) step(name, after string) string {
	return t.task(name, moment, fmt.Sprintf("helm.sh/resource-group: %s, progressive-helm.io/depends-on: %q", name, after))
}

// chart writes a chart's files, and returns its folder. A Chart.yaml gets its API version,
// its folder's name and version 1.0.0, and is made if it is missing.
func (w *world) chart(name string, files map[string]string) string {
	root := filepath.Join(w.dir, name)
	write := func(path, content string) {
		w.NoError(os.MkdirAll(filepath.Dir(path), 0o700))
		w.NoError(os.WriteFile(path, []byte(strings.ReplaceAll(content, "\t", "  ")), 0o600))
	}
	for path, content := range files {
		write(filepath.Join(root, path), content)
	}
	for path := range files {
		if folder, _, isTemplate := strings.Cut(path, "templates/"); isTemplate {
			header := fmt.Sprintf("apiVersion: v2\nname: %s\n", filepath.Base(filepath.Join(root, folder)))
			if !strings.HasPrefix(files[folder+"Chart.yaml"], "version:") {
				header += "version: 1.0.0\n"
			}
			write(filepath.Join(root, folder, "Chart.yaml"), header+files[folder+"Chart.yaml"])
		}
	}
	return root
}

// inTurn returns the events of Tasks that are written one after another, each once the
// one before is ready.
func inTurn(version string, names ...string) []string {
	var events []string
	for _, name := range names {
		events = append(events, "write "+name+" "+version, "ready "+name)
	}
	return events
}

// before checks that the events happened, in this order.
func (w *world) before(events []string, expected ...string) {
	w.Helper()
	w.Equal(expected, slices.DeleteFunc(slices.Clone(events), func(event string) bool { return !slices.Contains(expected, event) }), "%q", events)
}

func (t *tasks) get(name string) *unstructured.Unstructured {
	o, err := anyKind.Resource(t.kind).Namespace(t.w.namespace).Get(t.w.Context(), name, metav1.GetOptions{})
	t.w.NoError(err)
	return o
}
