package cluster

import (
	"context"
	"maps"
	"slices"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/progressive-helm/progressive-helm/internal/manifest"
)

const (
	// worthListing is the fewest objects of a kind that are read by a list.
	worthListing = 25
	// A list also has the objects of other releases. It is read in pages, and given up once it has had listSlack times as many objects as are wanted.
	pageSize, listSlack = 250, 4
)

// Prefetch reads many of a release's live objects with few requests, each in its resource's API version. It lacks
// an object that is not labelled as Helm's, or whose kind is rare or cannot be listed: Get has the last word on those.
func (c *Client) Prefetch(ctx context.Context, resources []manifest.Resource) map[manifest.Key]*unstructured.Unstructured {
	type collection struct {
		kind      schema.GroupVersionKind
		namespace string
	}
	wanted := map[collection]map[string]bool{}
	for _, r := range resources {
		in := collection{r.GroupVersionKind(), r.GetNamespace()}
		if wanted[in] == nil {
			wanted[in] = map[string]bool{}
		}
		wanted[in][r.GetName()] = true
	}
	maps.DeleteFunc(wanted, func(_ collection, names map[string]bool) bool { return len(names) < worthListing })

	var mu sync.Mutex
	found := map[manifest.Key]*unstructured.Unstructured{}
	_ = Each(ctx, slices.Collect(maps.Keys(wanted)), func(_ int, in collection) error {
		objects := c.listNamed(ctx, in.kind, in.namespace, wanted[in])
		mu.Lock()
		defer mu.Unlock()
		for _, o := range objects {
			found[manifest.KeyOf(o)] = o
		}
		return nil
	})
	return found
}

func (c *Client) listNamed(ctx context.Context, kind schema.GroupVersionKind, namespace string, names map[string]bool) (found []*unstructured.Unstructured) {
	api, err := c.resource(kind.GroupKind(), kind.Version, namespace)
	if err != nil {
		return nil
	}
	options := metav1.ListOptions{LabelSelector: manifest.ManagedByLabel + "=Helm", Limit: int64(min(pageSize, 2*len(names)))}
	for seen := 0; seen < listSlack*len(names) && len(found) < len(names); seen += int(options.Limit) {
		page, err := api.List(ctx, options)
		if err != nil {
			break
		}
		for _, o := range page.Items {
			if names[o.GetName()] {
				found = append(found, &o)
			}
		}
		if options.Continue = page.GetContinue(); options.Continue == "" {
			break
		}
	}
	return found
}
