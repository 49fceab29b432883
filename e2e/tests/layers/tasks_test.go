//go:build e2e

package layers

// A Task is a custom resource that takes time to get ready, and to go. With it, order can
// be judged by what the cluster shows, and no pod needs to run.

import (
	"fmt"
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

	"github.com/progressive-helm/progressive-helm/e2e/harness"
)

func definition(group, kind string) string {
	return fmt.Sprintf(`{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: %[3]ss.%[1]s}, spec: {group: %[1]s,
  scope: Namespaced, names: {kind: %[2]s, plural: %[3]ss}, versions: [{name: v1, served: true, storage: true, subresources: {status: {}},
  schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]}}`, group, kind, strings.ToLower(kind))
}

// startController defines a kind, and calls see with every event of its objects, in any namespace.
func startController(e *harness.Env, group, kind string, see func(watch.EventType, *unstructured.Unstructured)) schema.GroupVersionResource {
	e.Create(harness.CRDs, "", definition(group, kind))
	plural := harness.Resource(group+"/v1", strings.ToLower(kind)+"s")
	e.Until("the kind is served", func() bool {
		served, _ := restmapper.GetAPIGroupResources(harness.Client.Discovery())
		_, err := restmapper.NewDiscoveryRESTMapper(served).KindFor(plural)
		return err == nil
	})
	tell := func(event watch.EventType, o any) {
		if o, ok := o.(*unstructured.Unstructured); ok {
			see(event, o)
		}
	}
	// A plain watch will not do: the server may end the first ones of a new kind.
	informer := dynamicinformer.NewFilteredDynamicInformer(harness.Dynamic, plural, "", 0, nil, nil).Informer()
	_, err := informer.AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc:    func(o any) { tell(watch.Added, o) },
		UpdateFunc: func(_, o any) { tell(watch.Modified, o) },
		DeleteFunc: func(o any) { tell(watch.Deleted, o) },
	})
	e.NoError(err)
	go informer.RunWithContext(e.Context())
	e.Until("the controller has started", informer.HasSynced)
	return plural
}

// setPhase gives a custom resource the status of its generation, unless it has a later one. The test fails by its
// own checks if this does not work.
func setPhase(e *harness.Env, o *unstructured.Unstructured, phase string) {
	patch := fmt.Sprintf(`[{"op": "test", "path": "/metadata/generation", "value": %[1]d},
		{"op": "add", "path": "/status", "value": {"observedGeneration": %[1]d, "phase": %[2]q, "conditions": [{"type": "Ready", "status": "True"}]}}]`, o.GetGeneration(), phase)
	_, _ = endpointOf(o).Patch(e.Context(), o.GetName(), types.JSONPatchType, []byte(patch), metav1.PatchOptions{}, "status")
}

// removeFinalizers takes the finalizers off a custom resource.
func removeFinalizers(e *harness.Env, o *unstructured.Unstructured) {
	_, _ = endpointOf(o).Patch(e.Context(), o.GetName(), types.MergePatchType, []byte(`{"metadata": {"finalizers": null}}`), metav1.PatchOptions{})
}

func endpointOf(o *unstructured.Unstructured) dynamic.ResourceInterface {
	return harness.Dynamic.Resource(harness.Resource(o.GetAPIVersion(), strings.ToLower(o.GetKind())+"s")).Namespace(o.GetNamespace())
}

// taskController is the controller of Tasks, with the events that it has seen.
type taskController struct {
	env  *harness.Env
	kind schema.GroupVersionResource

	mu     sync.Mutex
	events []string
	seen   map[string]bool
}

// moment is how long a Task takes by default: enough for a write that is too early to show.
const moment = 0.3

// startTasks starts the controller. It notes "write a v1", "ready a", "delete a" and "gone a".
func startTasks(e *harness.Env) *taskController {
	t := &taskController{env: e, seen: map[string]bool{}}
	t.kind = startController(e, e.Namespace+".example.com", "Task", t.see)
	t.takeEvents() // from now on its watch is known to work
	return t
}

func (t *taskController) note(format string, args ...any) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.events = append(t.events, fmt.Sprintf(format, args...))
}

func (t *taskController) see(event watch.EventType, o *unstructured.Unstructured) {
	spec := func(field string) string {
		value, _, _ := unstructured.NestedFieldNoCopy(o.Object, "spec", field)
		return fmt.Sprint(value)
	}
	takes, _ := time.ParseDuration(spec("seconds") + "s")
	state := fmt.Sprint(o.GetUID(), o.GetGeneration(), o.GetDeletionTimestamp() != nil)
	news := !t.seen[state]
	t.seen[state] = true
	switch {
	case event == watch.Deleted && len(o.GetFinalizers()) == 0 && o.GetDeletionTimestamp() == nil:
		t.note("delete %s", o.GetName())
	case !news || event == watch.Deleted:
	case o.GetDeletionTimestamp() != nil:
		t.note("delete %s", o.GetName())
		time.AfterFunc(takes, func() {
			t.note("gone %s", o.GetName())
			removeFinalizers(t.env, o)
		})
	default:
		t.note("write %s %s", o.GetName(), spec("version"))
		time.AfterFunc(takes, func() {
			if spec("broken") == o.GetName() {
				setPhase(t.env, o, "Broken")
				return
			}
			t.note("ready %s", o.GetName())
			setPhase(t.env, o, "Done")
		})
	}
}

// takeEvents returns the events since its last call.
func (t *taskController) takeEvents() []string {
	// Once the watch shows the mark, it has shown all that came before.
	mark := fmt.Sprintf("mark-%d", time.Now().UnixNano())
	t.env.Create(t.kind, t.env.Namespace, fmt.Sprintf("{apiVersion: %s, kind: Task, metadata: {name: %s}, spec: {seconds: 3600, version: v0}}", t.kind.GroupVersion(), mark))
	t.env.Until("the mark has been seen", func() bool {
		t.mu.Lock()
		defer t.mu.Unlock()
		return slices.Contains(t.events, "write "+mark+" v0")
	})
	t.env.NoError(harness.Dynamic.Resource(t.kind).Namespace(t.env.Namespace).Delete(t.env.Context(), mark, metav1.DeleteOptions{}))
	var events []string
	t.env.Until("the watch has caught up", func() bool {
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
func (t *taskController) task(name string, seconds float64, annotations string) string {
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

// step returns a template for a Task that takes a moment, in a group of its own name, after other groups.
func (t *taskController) step(name, after string) string {
	return t.task(name, moment, fmt.Sprintf("helm.sh/resource-group: %s, progressive-helm.io/depends-on: %q", name, after))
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

// requireOrder checks that the events happened, in this order.
func requireOrder(e *harness.Env, events []string, expected ...string) {
	e.Helper()
	e.Equal(expected, slices.DeleteFunc(slices.Clone(events), func(event string) bool { return !slices.Contains(expected, event) }), "%q", events)
}

func (t *taskController) get(name string) *unstructured.Unstructured {
	o, err := harness.Dynamic.Resource(t.kind).Namespace(t.env.Namespace).Get(t.env.Context(), name, metav1.GetOptions{})
	t.env.NoError(err)
	return o
}
