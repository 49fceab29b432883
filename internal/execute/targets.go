package execute

import (
	"context"
	"maps"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/progressive-helm/progressive-helm/internal/cluster"
	"github.com/progressive-helm/progressive-helm/internal/errtext"
	"github.com/progressive-helm/progressive-helm/internal/hooks"
	"github.com/progressive-helm/progressive-helm/internal/lists"
	"github.com/progressive-helm/progressive-helm/internal/manifest"
	"github.com/progressive-helm/progressive-helm/internal/plan"
	"github.com/progressive-helm/progressive-helm/internal/readiness"
	"github.com/progressive-helm/progressive-helm/internal/rollout"
)

// targets chooses the pods that a layer's tests are steered at, and keeps the
// routes to them.
type targets struct {
	runner hooks.Runner
	// every is set to test each new pod of a step, and not just one.
	every  bool
	tested map[types.UID]bool

	mu     sync.Mutex
	routes map[types.UID]*hooks.Route
}

// pick is the pods of one workload that are to be tested.
type pick struct {
	rollout *rollout.Rollout
	pods    []*corev1.Pod
	// routes has one for each pod, once they are open.
	routes []*hooks.Route
}

func (t *targets) untested(pod *corev1.Pod) bool { return !t.tested[pod.UID] }

func (t *targets) routed(pod *corev1.Pod) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.routes[pod.UID] != nil
}

// routingEarly adds to a goal that the first new pod gets its route while it is still starting,
// which gives the nodes time to learn of the route.
func (l *layer) routingEarly(r *rollout.Rollout, goal rollout.Goal) rollout.Goal {
	check, wanted := goal.Check, plan.AnyEarly(l.Tests)
	goal.Check = func(ctx context.Context, clock readiness.Clock) (readiness.Verdict, []rollout.Write, error) {
		v, writes, err := check(ctx, clock)
		if !wanted || v.State != readiness.Progressing {
			return v, writes, err
		}
		ready, starting, _ := r.Pods(ctx)
		pods := lists.Filter(slices.Concat(ready, starting), func(p *corev1.Pod) bool { return l.targets.untested(p) && p.Status.PodIP != "" })
		if len(pods) > 0 {
			wanted = false
			writes = append(writes, rollout.Do(func(ctx context.Context) error {
				_, _ = l.targets.route(ctx, r, pods[0]) // any error comes up again in open
				return nil
			}))
		}
		return v, writes, err
	}
	return goal
}

func (t *targets) route(ctx context.Context, r *rollout.Rollout, pod *corev1.Pod) (*hooks.Route, error) {
	t.mu.Lock()
	route := t.routes[pod.UID]
	t.mu.Unlock()
	if route != nil {
		return route, nil
	}
	route, err := t.runner.OpenRoute(ctx, pod, r.Services)
	if err == nil {
		t.mu.Lock()
		defer t.mu.Unlock()
		t.routes[pod.UID] = route
	}
	return route, err
}

// pick chooses among the ready new pods: every untested one, or just one of
// them. A workload whose pods have all been tested still gives one, so that a
// test of another workload does not meet its old pods. It returns nothing if no
// pod is untested.
func (t *targets) pick(ctx context.Context, rollouts []*rollout.Rollout) ([]pick, error) {
	var picks []pick
	anyNew := false
	for _, r := range rollouts {
		ready, _, err := r.Pods(ctx)
		if err != nil {
			return nil, err
		}
		pods := lists.Filter(ready, t.untested)
		anyNew = anyNew || len(pods) > 0
		switch {
		case len(ready) == 0:
			continue
		case len(pods) == 0:
			pods = ready[:1]
		case !t.every:
			pods = slices.Concat(lists.Filter(pods, t.routed), pods)[:1]
		}
		picks = append(picks, pick{rollout: r, pods: pods})
	}
	if !anyNew {
		return nil, nil
	}
	return picks, nil
}

func workloadsOf(picks []pick) map[manifest.Key]bool {
	return manifest.Set(lists.Map(picks, func(p pick) manifest.Key { return p.rollout.Key() }))
}

// open opens a route to each picked pod. It returns the picks that have their routes, and the
// cluster's denial if there are others.
func (t *targets) open(ctx context.Context, picks []pick) (opened []pick, denial, _ error) {
	for _, p := range picks {
		p.routes = make([]*hooks.Route, len(p.pods))
		err := cluster.Each(ctx, p.pods, func(i int, pod *corev1.Pod) (err error) {
			p.routes[i], err = t.route(ctx, p.rollout, pod)
			return err
		})
		switch {
		case err == nil:
			opened = append(opened, p)
		case errtext.Denied(err):
			denial = err
		default:
			return nil, nil, err
		}
	}
	return opened, denial, nil
}

// aimsAt deals the routes out so that each aim has one pod of each workload, and each pod is in some aim.
func aimsAt(picks []pick) []hooks.Aim {
	most := slices.MaxFunc(picks, func(a, b pick) int { return len(a.pods) - len(b.pods) })
	aims := make([]hooks.Aim, len(most.pods))
	for _, p := range picks {
		for i := range aims {
			aims[i] = append(aims[i], p.routes[i%len(p.routes)])
		}
	}
	return aims
}

func (t *targets) passed(picks []pick) {
	for _, p := range picks {
		for _, pod := range p.pods {
			t.tested[pod.UID] = true
		}
	}
}

// closeRoutes removes every route. A route that cannot be removed now goes with the
// run's other temporary objects.
func (t *targets) closeRoutes(ctx context.Context) {
	routes := slices.Collect(maps.Values(t.routes))
	clear(t.routes)
	_ = cluster.Each(ctx, routes, func(_ int, route *hooks.Route) error { return t.runner.CloseRoute(ctx, route) })
}
