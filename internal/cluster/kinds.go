package cluster

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/restmapper"

	"github.com/progressive-helm/progressive-helm/internal/lists"
	"github.com/progressive-helm/progressive-helm/internal/manifest"
)

// Rediscover forgets which kinds the cluster serves.
func (c *Client) Rediscover() { c.mapper.Reset() }

// Namespaced reports whether objects of the kind live in namespaces. It returns
// an error that meta.IsNoMatchError knows if the cluster does not serve the kind.
func (c *Client) Namespaced(kind schema.GroupKind) (bool, error) {
	mapping, err := c.mapper.RESTMapping(kind)
	return err == nil && mapping.Scope.Name() == meta.RESTScopeNameNamespace, err
}

// NamespacedKinds lists those that the cluster serves. It leaves out a group whose server does not answer.
func (c *Client) NamespacedKinds() (kinds []schema.GroupKind) {
	groups, _ := c.Discovery.ServerPreferredNamespacedResources()
	for _, group := range groups {
		for _, resource := range group.APIResources {
			kinds = append(kinds, schema.FromAPIVersionAndKind(group.GroupVersion, resource.Kind).GroupKind())
		}
	}
	slices.SortFunc(kinds, func(a, b schema.GroupKind) int { return cmp.Compare(a.String(), b.String()) })
	return kinds
}

// KindOf finds a kind by any name that kubectl takes for it.
func (c *Client) KindOf(name string) (schema.GroupKind, error) {
	resource := schema.ParseGroupResource(strings.ToLower(name)).WithVersion("")
	kind, err := restmapper.NewShortcutExpander(c.mapper, c.Discovery, nil).KindFor(resource)
	return kind.GroupKind(), err
}

// AwaitKinds waits until the cluster serves the kinds of any CRDs among resources that were
// just written, in just the versions that they now have. Discovery cannot be watched, so
// this asks again and again.
func (c *Client) AwaitKinds(ctx context.Context, resources []manifest.Resource) error {
	for kind, definition := range manifest.Definitions(resources) {
		// Someone else may have added a version that the patch has left alone.
		if live, _ := c.Get(ctx, definition.CRD); live != nil {
			definition = manifest.Definitions([]manifest.Resource{{Unstructured: live}})[kind]
		}
		err := wait.PollUntilContextTimeout(ctx, 200*time.Millisecond, time.Minute, true, func(context.Context) (bool, error) {
			if slices.Equal(c.Versions(kind), slices.Sorted(slices.Values(definition.Versions))) {
				return true, nil
			}
			c.mapper.Reset()
			c.watches.forget(kind)
			return false, nil
		})
		if err != nil {
			return fmt.Errorf("the cluster does not serve %s as %s defines it: %w", kind.Kind, definition.CRD, err)
		}
	}
	return nil
}

// Versions returns the API versions in which the cluster serves a kind.
func (c *Client) Versions(kind schema.GroupKind) []string {
	mappings, _ := c.mapper.RESTMappings(kind)
	versions := lists.Map(mappings, func(m *meta.RESTMapping) string { return m.GroupVersionKind.Version })
	slices.Sort(versions)
	return slices.Compact(versions)
}

// KeyOfNeed finds the object that a need names, in the given namespace unless the need has its own.
func (c *Client) KeyOfNeed(need manifest.Need, namespace string) (manifest.Key, error) {
	kind, err := c.KindOf(need.Kind)
	if err != nil {
		return manifest.Key{Kind: need.Kind, Name: need.Name}, err
	}
	namespaced, err := c.Namespaced(kind)
	if !namespaced {
		return manifest.NewKey(kind, "", need.Name), err
	}
	return manifest.NewKey(kind, cmp.Or(need.Namespace, namespace), need.Name), nil
}
