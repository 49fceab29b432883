package traffic

import (
	"context"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/progressive-helm/progressive-helm/internal/cluster"
	"github.com/progressive-helm/progressive-helm/internal/lists"
	"github.com/progressive-helm/progressive-helm/internal/manifest"
	"github.com/progressive-helm/progressive-helm/internal/plan"
)

// Find works the splits of a release out from the copies in the cluster, for when no journal tells of them.
func Find(ctx context.Context, c *cluster.Client, tag string, resources []manifest.Resource) (splits []plan.Split, _ error) {
	keys := manifest.Keys(resources)
	for _, workload := range lists.Unique(lists.Filter(keys, manifest.Key.IsWorkload), func(key manifest.Key) string { return key.Namespace }) {
		copies, err := c.List(ctx, manifest.Service, workload.Namespace, manifest.TemporaryLabel+"="+tag+","+manifest.CopyOfLabel)
		if err != nil && !apierrors.IsForbidden(err) { // a user who may not list Services has split nothing
			return nil, err
		}
		for _, o := range copies {
			var found plan.Split
			found.Drain, _ = plan.ParseDuration(o.GetAnnotations()[manifest.DrainAnnotation])
			for _, owner := range o.GetOwnerReferences() {
				found.Workload = manifest.NewKey(schema.FromAPIVersionAndKind(owner.APIVersion, owner.Kind).GroupKind(), o.GetNamespace(), owner.Name)
			}
			i := slices.IndexFunc(splits, func(s plan.Split) bool { return s.Workload == found.Workload })
			if i < 0 {
				i, splits = len(splits), append(splits, found)
			}
			if service := manifest.NewKey(manifest.Service, o.GetNamespace(), o.GetLabels()[manifest.CopyOfLabel]); !slices.Contains(splits[i].Services, service) {
				splits[i].Services = append(splits[i].Services, service)
			}
		}
	}
	for i := range splits {
		if err := findRoutes(ctx, c, &splits[i], keys); err != nil {
			return nil, err
		}
	}
	return splits, nil
}

// findRoutes adds the routes that lead to a split's Services or their copies, in each namespace where the release has a workload or a route.
func findRoutes(ctx context.Context, c *cluster.Client, s *plan.Split, keys []manifest.Key) error {
	backends := manifest.Set(lists.FlatMap(s.Services, func(service manifest.Key) []manifest.Key {
		return []manifest.Key{service, copyKey(service, oldPods), copyKey(service, newPods)}
	}))
	places := append(lists.Filter(keys, func(key manifest.Key) bool { return key.Is(manifest.HTTPRoute) }), s.Services...)
	return lists.Each(lists.Unique(places, func(key manifest.Key) string { return key.Namespace }), func(place manifest.Key) error {
		routes, err := c.List(ctx, manifest.HTTPRoute, place.Namespace, manifest.ManagedByLabel+"=Helm")
		for _, route := range routes {
			if slices.ContainsFunc(manifest.RoutedServices(route), func(service manifest.Key) bool { return backends[service] }) {
				s.Routes = append(s.Routes, manifest.KeyOf(route))
			}
		}
		return cluster.IgnoreAbsent(err)
	})
}

// SplitOf tells from a live route alone, which may be nil, whether it leads to copies of the Services that its resource names.
func SplitOf(live, resource *unstructured.Unstructured) (s plan.Split, isSplit bool) {
	if live == nil {
		return s, false
	}
	backends := manifest.RoutedServices(live)
	for _, own := range manifest.RoutedServices(resource) {
		if slices.Contains(backends, copyKey(own, oldPods)) && !slices.Contains(s.Services, own) {
			s.Routes, s.Services = []manifest.Key{manifest.KeyOf(live)}, append(s.Services, own)
		}
	}
	return s, s.Routes != nil
}
