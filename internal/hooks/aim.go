package hooks

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/progressive-helm/progressive-helm/internal/cluster"
	"github.com/progressive-helm/progressive-helm/internal/lists"
	"github.com/progressive-helm/progressive-helm/internal/manifest"
	"github.com/progressive-helm/progressive-helm/internal/plan"
)

// Aim is where one copy of a test sends its requests: at one pod of each
// workload that has a new one. A test with a nil aim is not steered.
type Aim []*Route

func (a Aim) pods() []string {
	names := lists.Map(a, func(route *Route) string { return route.Pod.Name })
	return slices.Sorted(slices.Values(names))
}

// since returns when the last of the routes was listed.
func (a Aim) since(otherwise time.Time) time.Time {
	if len(a) == 0 {
		return otherwise
	}
	return slices.MaxFunc(a, func(x, y *Route) int { return x.listed.Compare(y.listed) }).listed
}

// namedBy returns the routes of the Services that the test names.
func (a Aim) namedBy(t plan.Test) Aim {
	return lists.Filter(a, func(route *Route) bool {
		return slices.ContainsFunc(route.aliases, func(alias alias) bool { return slices.Contains(t.Names, plan.ServiceKey(alias.service)) })
	})
}

// lost reports whether one of the pods has gone.
func (a Aim) lost(ctx context.Context, c *cluster.Client) bool {
	return slices.ContainsFunc(a, func(route *Route) bool {
		pod, err := c.Pod(ctx, route.Pod)
		return pod == nil && err == nil
	})
}

// preferring returns the aim with each Service leading to one pod: to the given
// route's pod where possible, since a Service may select several workloads. Routes
// that no Service then leads to are left out.
func (a Aim) preferring(first *Route) Aim {
	resolved := Aim{}
	taken := map[manifest.Key]bool{}
	for _, route := range append(Aim{first}, a...) {
		own := *route
		own.aliases = nil
		for _, alias := range route.aliases {
			if key := plan.ServiceKey(alias.service); !taken[key] {
				taken[key] = true
				own.aliases = append(own.aliases, alias)
			}
		}
		if len(own.aliases) > 0 {
			resolved = append(resolved, &own)
		}
	}
	return resolved
}

// distinct returns an aim for each set of pods that the test can be taken to.
func distinct(aims []Aim, t plan.Test) (result []Aim) {
	seen := map[string]bool{}
	for _, aim := range aims {
		for _, route := range aim {
			resolved := aim.preferring(route)
			reached := resolved
			if len(t.Names) > 0 {
				reached = resolved.namedBy(t)
			}
			if pods := strings.Join(reached.pods(), " "); !seen[pods] {
				seen[pods] = true
				result = append(result, resolved)
			}
		}
	}
	return result
}
