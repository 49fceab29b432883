// Package traffic divides the requests of a release's HTTPRoutes between a workload's old and new pods. For as
// long as a split lasts, the routes lead to two temporary copies of each Service, and the chart's Services stay as they are.
package traffic

import (
	"context"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/progressive-helm/progressive-helm/internal/manifest"
	"github.com/progressive-helm/progressive-helm/internal/rollout"
)

// Router makes all of a run's writes to routes, one at a time: workloads of several layers may share a route.
type Router struct {
	driver rollout.Driver

	mu sync.Mutex
	// divisions has those that are in force, by their workloads.
	divisions map[manifest.Key]division
}

// NewRouter knows of no split yet.
func NewRouter(driver rollout.Driver) *Router {
	return &Router{driver: driver, divisions: map[manifest.Key]division{}}
}

// Apply is the release's Apply for a route, and keeps the splits that are in force.
func (r *Router) Apply(ctx context.Context, previous, next *unstructured.Unstructured) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, d := range r.divisions {
		if next = d.divide(next); previous != nil {
			previous = d.divide(previous)
		}
	}
	return r.driver.Release.Apply(ctx, previous, next)
}

// WouldExpose reports whether writing a route over the live one would take some requests out of a split, as it names another Service or port.
func (r *Router) WouldExpose(live, next *unstructured.Unstructured) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, d := range r.divisions {
		kept := d.copiesIn(d.divide(next))
		if slices.ContainsFunc(d.copiesIn(live), func(p servicePort) bool { return !slices.Contains(kept, p) }) {
			return true
		}
	}
	return false
}
