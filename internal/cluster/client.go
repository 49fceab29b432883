// Package cluster is the way to the Kubernetes API: reads and writes, watches,
// events and logs, and the lock.
package cluster

import (
	"context"
	"encoding/json"
	"maps"
	"slices"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/dynamic"
	authorizationclient "k8s.io/client-go/kubernetes/typed/authorization/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/restmapper"

	"github.com/progressive-helm/progressive-helm/internal/lists"
	"github.com/progressive-helm/progressive-helm/internal/manifest"
	"github.com/progressive-helm/progressive-helm/internal/tunnel"
)

// FieldManager is Helm's own name, so that Helm never finds a field of its
// release owned by a stranger.
const FieldManager = "helm"

// Client talks to one cluster. Its writes show in its watches at once. It
// is safe for concurrent use.
type Client struct {
	// Discovery is shared with whoever else asks what the cluster serves.
	Discovery discovery.CachedDiscoveryInterface

	// config sends the requests of any other client through the transport.
	config    *rest.Config
	transport *transport
	tunnels   tunnel.API
	dynamic   dynamic.Interface
	core      corev1client.CoreV1Interface
	reviews   authorizationclient.AuthorizationV1Interface
	mapper    *restmapper.DeferredDiscoveryRESTMapper
	watches   *watches
	// refusals has the last refusal of each pod's eviction, by the pod's UID.
	refusals *sync.Map
	dryRun   []string
	// hide keeps secrets out of all output.
	hide  func(values ...string)
	close func()
}

// DryRun returns a client whose creations, patches and evictions the server checks
// and answers, but does not store.
func (c *Client) DryRun() *Client {
	dry := *c
	dry.dryRun = []string{metav1.DryRunAll}
	return &dry
}

// resource finds the endpoint of a kind, in the cluster's preferred version if
// version is "".
func (c *Client) resource(kind schema.GroupKind, version, namespace string) (dynamic.ResourceInterface, error) {
	mapping, err := c.mapper.RESTMapping(kind, version)
	if err != nil {
		return nil, err
	}
	if mapping.Scope.Name() != meta.RESTScopeNameNamespace {
		namespace = "" // the object was placed before its kind was known
	}
	return c.dynamic.Resource(mapping.Resource).Namespace(namespace), nil
}

func (c *Client) resourceOf(o *unstructured.Unstructured) (dynamic.ResourceInterface, error) {
	kind := o.GroupVersionKind()
	return c.resource(kind.GroupKind(), kind.Version, o.GetNamespace())
}

// Get returns the live object, or nil if it or its kind does not exist.
func (c *Client) Get(ctx context.Context, key manifest.Key) (*unstructured.Unstructured, error) {
	return c.get(ctx, key, "")
}

// GetLike is Get in the API version that the given object is written in.
func (c *Client) GetLike(ctx context.Context, o *unstructured.Unstructured) (*unstructured.Unstructured, error) {
	return c.get(ctx, manifest.KeyOf(o), o.GroupVersionKind().Version)
}

func (c *Client) get(ctx context.Context, key manifest.Key, version string) (*unstructured.Unstructured, error) {
	var live *unstructured.Unstructured
	api, err := c.resource(key.GroupKind(), version, key.Namespace)
	if err == nil {
		live, err = api.Get(ctx, key.Name, metav1.GetOptions{})
	}
	if absent(err) {
		return nil, nil
	}
	return live, err
}

// List returns the objects of a kind that match a label selector.
func (c *Client) List(ctx context.Context, kind schema.GroupKind, namespace, selector string) ([]*unstructured.Unstructured, error) {
	api, err := c.resource(kind, "", namespace)
	if err != nil {
		return nil, err
	}
	list, err := api.List(ctx, metav1.ListOptions{LabelSelector: selector})
	if err != nil {
		return nil, err
	}
	return lists.Map(list.Items, func(o unstructured.Unstructured) *unstructured.Unstructured { return &o }), nil
}

// Create stores a new object. The caller must know that the name is free, or check the
// result: after a lost answer, any object of that name is taken for the one that was sent.
func (c *Client) Create(ctx context.Context, o *unstructured.Unstructured) (*unstructured.Unstructured, error) {
	api, err := c.resourceOf(o)
	if meta.IsNoMatchError(err) && c.dryRun == nil {
		// An operator or a hook may have brought the kind since we last asked.
		c.mapper.Reset()
		api, err = c.resourceOf(o)
	}
	if err != nil {
		return nil, err
	}
	if o.GetName() == "" && o.GetGenerateName() != "" {
		// If the server chose the name, a repeated request would create a second object.
		o = o.DeepCopy()
		o.SetName(manifest.GeneratedName(o.GetGenerateName()))
	}
	state := &requestState{}
	ctx, done := withWriteGrace(ctx)
	defer done()
	created, err := api.Create(state.in(ctx), o, metav1.CreateOptions{FieldManager: FieldManager, DryRun: c.dryRun})
	if err != nil && state.repeated && c.dryRun == nil {
		// An earlier try may have taken the name, a port or the last of a quota.
		if live, _ := api.Get(ctx, o.GetName(), metav1.GetOptions{}); live != nil {
			created, err = live, nil
		}
	}
	return c.wrote(created, err)
}

// CreateNew is Create for a name that may be taken.
func (c *Client) CreateNew(ctx context.Context, o *unstructured.Unstructured) (*unstructured.Unstructured, error) {
	if o.GetName() != "" {
		// Someone may be allowed to create what they may not read.
		if live, _ := c.GetLike(ctx, o); live != nil {
			return nil, apierrors.NewAlreadyExists(schema.GroupResource{Resource: o.GetKind()}, o.GetName())
		}
	}
	return c.Create(ctx, o)
}

// Patch changes the object that o names, in o's API version.
func (c *Client) Patch(ctx context.Context, o *unstructured.Unstructured, kind types.PatchType, patch []byte) (*unstructured.Unstructured, error) {
	return c.patch(ctx, manifest.KeyOf(o), o.GroupVersionKind().Version, kind, patch)
}

// PatchIf is Patch, but fails with a conflict unless the live object has the resource version.
func (c *Client) PatchIf(ctx context.Context, o *unstructured.Unstructured, kind types.PatchType, patch []byte, resourceVersion string) (*unstructured.Unstructured, error) {
	var fields map[string]any
	err := utiljson.Unmarshal(patch, &fields)
	if err == nil {
		manifest.Section(fields, "metadata")["resourceVersion"] = resourceVersion
		patch, err = json.Marshal(fields)
	}
	if err != nil {
		return nil, err
	}
	return c.Patch((&requestState{conditional: true}).in(ctx), o, kind, patch)
}

func (c *Client) patch(ctx context.Context, key manifest.Key, version string, kind types.PatchType, patch []byte) (*unstructured.Unstructured, error) {
	api, err := c.resource(key.GroupKind(), version, key.Namespace)
	if err != nil {
		return nil, err
	}
	ctx, done := withWriteGrace(ctx)
	defer done()
	return c.wrote(api.Patch(ctx, key.Name, kind, patch, metav1.PatchOptions{FieldManager: FieldManager, DryRun: c.dryRun}))
}

// Replace stores an object in place of the live one, whatever the live one's content.
func (c *Client) Replace(ctx context.Context, o *unstructured.Unstructured) error {
	api, err := c.resourceOf(o)
	if err != nil {
		return err
	}
	ctx, done := withWriteGrace(ctx)
	defer done()
	_, err = c.wrote(api.Update(ctx, o, metav1.UpdateOptions{FieldManager: FieldManager, DryRun: c.dryRun}))
	return err
}

func (c *Client) wrote(o *unstructured.Unstructured, err error) (*unstructured.Unstructured, error) {
	if err == nil && c.dryRun == nil {
		c.watches.wrote(o)
	}
	return o, err
}

// IgnoreAbsent returns nil if err says only that an object is not there.
func IgnoreAbsent(err error) error {
	if absent(err) {
		return nil
	}
	return err
}

func absent(err error) bool { return apierrors.IsNotFound(err) || meta.IsNoMatchError(err) }

// TryCreate returns the error with which the server would refuse a new object.
func (c *Client) TryCreate(ctx context.Context, o *unstructured.Unstructured) error {
	_, err := c.DryRun().Create(ctx, o)
	return err
}

// operation is one step of a JSON patch.
type operation struct {
	Op    string `json:"op"`
	Path  string `json:"path"`
	Value any    `json:"value"`
}

// Fields has new values for parts of an object, by JSON pointer.
type Fields map[string]any

// Set replaces the given parts of an object whole, in one write, and leaves the
// rest as it is.
func (c *Client) Set(ctx context.Context, key manifest.Key, fields Fields) error {
	// Sorted, a part comes before the parts within it.
	patch := lists.Map(slices.Sorted(maps.Keys(fields)), func(path string) operation { return operation{Op: "add", Path: path, Value: fields[path]} })
	return c.edit(ctx, key, types.JSONPatchType, patch)
}

// Label sets a label, or removes it if the value is nil.
func (c *Client) Label(ctx context.Context, key manifest.Key, label string, value *string) error {
	type labels = map[string]*string
	return c.edit(ctx, key, types.MergePatchType, map[string]map[string]labels{"metadata": {"labels": {label: value}}})
}

func (c *Client) edit(ctx context.Context, key manifest.Key, kind types.PatchType, patch any) error {
	data, err := json.Marshal(patch)
	if err == nil {
		_, err = c.patch(ctx, key, "", kind, data)
	}
	return err
}
