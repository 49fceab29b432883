// Package fakecluster is a Kubernetes API server in memory, on loopback, for unit tests. It has
// just enough of the controllers and the kubelet to roll a workload out.
//
// The controllers run to a standstill after each write, before the next request is served. So a
// test that wants a slow pod must ask for one: see Behaviour.
package fakecluster

import (
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/yaml"
)

// Namespace exists from the start. The methods that name no namespace mean this one.
const Namespace = "test"

// Object has its Go type if its kind is built in, and is unstructured otherwise.
// An object that the cluster hands out must not be changed.
type Object interface {
	metav1.Object
	runtime.Object
}

// Change is one event in the life of an object, whoever has caused the event.
type Change struct {
	Type   watch.EventType
	Object Object
}

// Cluster is safe for concurrent use.
type Cluster struct {
	t      testing.TB
	server *httptest.Server

	mu      sync.Mutex
	kinds   []kind
	objects map[string]map[types.NamespacedName]Object
	// history has one entry for each resource version, from version 1.
	history []Change
	// news is closed and replaced at each change.
	news chan struct{}
	// serial numbers the UIDs, the addresses and the generated names.
	serial       int
	behaviours   map[string]Behaviour
	configs      map[types.UID]string
	writes       []Request
	denied       []permission
	interceptors []*Interceptor
}

// Start returns a cluster that lasts until the test's end.
func Start(t testing.TB) *Cluster {
	c := &Cluster{
		t: t, kinds: slices.Clone(builtIn), news: make(chan struct{}),
		objects: map[string]map[types.NamespacedName]Object{}, behaviours: map[string]Behaviour{}, configs: map[types.UID]string{},
	}
	c.add(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: Namespace}})
	c.server = httptest.NewServer(http.HandlerFunc(c.serve))
	t.Cleanup(c.server.Close)
	go c.keepTime()
	return c
}

// URL is the address for one user. Any name will do: the name only labels the user's requests.
func (c *Cluster) URL(user string) string { return c.server.URL + "/" + user }

// keepTime lets minReadySeconds pass, and crashing containers crash again.
func (c *Cluster) keepTime() {
	for {
		select {
		case <-c.t.Context().Done():
			return
		case <-time.After(500 * time.Millisecond):
			c.act(func() {})
		}
	}
}

// act makes a change, and lets the controllers answer.
func (c *Cluster) act(change func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	change()
	c.settle()
}

// Create stores an object that is given as YAML. Like Patch and Delete, Create is not in the log of writes.
func (c *Cluster) Create(text string) {
	c.t.Helper()
	body, err := yaml.YAMLToJSON([]byte(text))
	require.NoError(c.t, err)
	var head metav1.PartialObjectMetadata
	require.NoError(c.t, yaml.Unmarshal(body, &head))
	if head.Namespace == "" {
		head.Namespace = Namespace
	}
	c.direct(head.Kind, Request{Verb: "create", Namespace: head.Namespace, body: body})
}

// Patch applies a merge patch that is given as YAML, as a controller outside the cluster would.
func (c *Cluster) Patch(kind, name, patch string) {
	c.t.Helper()
	c.patchAs("operator", kind, name, patch)
}

// Edit is Patch by a person with kubectl, which the object's managedFields then show.
func (c *Cluster) Edit(kind, name, patch string) {
	c.t.Helper()
	c.patchAs(byHand, kind, name, patch)
}

func (c *Cluster) patchAs(manager, kind, name, patch string) {
	c.t.Helper()
	body, err := yaml.YAMLToJSON([]byte(patch))
	require.NoError(c.t, err)
	c.direct(kind, Request{Verb: "patch", Namespace: Namespace, Name: name, body: body, patchType: types.MergePatchType, manager: manager})
}

// Delete deletes an object, and what the object owns.
func (c *Cluster) Delete(kind, name string) {
	c.t.Helper()
	c.direct(kind, Request{Verb: "delete", Namespace: Namespace, Name: name})
}

// direct does not end the test at an error, as an interceptor may be the caller.
func (c *Cluster) direct(kindName string, r Request) {
	c.t.Helper()
	var err error
	c.act(func() {
		r.kind = c.kindNamed(kindName)
		if r.kind.global {
			r.Namespace = ""
		}
		_, err = c.write(&r)
	})
	if err != nil {
		c.t.Errorf("%s %s %s: %v", r.Verb, kindName, r.Name, err)
	}
}

// Backdate makes every object older, and every pod's conditions too, in place of a wait.
func (c *Cluster) Backdate(by time.Duration) {
	c.act(func() {
		for _, o := range c.everything() {
			o = clone(o)
			o.SetCreationTimestamp(metav1.NewTime(o.GetCreationTimestamp().Add(-by)))
			for _, entry := range o.GetManagedFields() {
				if entry.Time != nil {
					entry.Time.Time = entry.Time.Add(-by)
				}
			}
			if pod, isPod := o.(*corev1.Pod); isPod && pod.Status.StartTime != nil {
				pod.Status.StartTime.Time = pod.Status.StartTime.Add(-by)
				for i, condition := range pod.Status.Conditions {
					pod.Status.Conditions[i].LastTransitionTime.Time = condition.LastTransitionTime.Add(-by)
				}
			}
			c.commit(watch.Modified, o)
		}
	})
}

// Find returns nil if the object does not exist.
func (c *Cluster) Find(kind, name string) Object {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.kindNamed(kind).global {
		return c.lookup(kind, "", name)
	}
	return c.lookup(kind, Namespace, name)
}

// Get ends the test if the object does not exist.
func Get[T Object](c *Cluster, name string) T {
	c.t.Helper()
	o, exists := c.Find(kindOf[T](), name).(T)
	require.True(c.t, exists, "%s/%s does not exist", kindOf[T](), name)
	return o
}

// List returns the objects of a built-in kind in all namespaces, sorted by name.
func List[T Object](c *Cluster) []T {
	c.mu.Lock()
	defer c.mu.Unlock()
	return all[T](c)
}

// History returns every change so far, oldest first.
func (c *Cluster) History() []Change {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clip(c.history)
}

// Writes returns the writes that clients have made, oldest first. Dry runs and refused writes are left out.
func (c *Cluster) Writes() []Request {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clone(c.writes)
}
