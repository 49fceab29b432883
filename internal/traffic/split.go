package traffic

import (
	"context"
	"fmt"
	"math"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/progressive-helm/progressive-helm/internal/cluster"
	"github.com/progressive-helm/progressive-helm/internal/lists"
	"github.com/progressive-helm/progressive-helm/internal/manifest"
	"github.com/progressive-helm/progressive-helm/internal/plan"
	"github.com/progressive-helm/progressive-helm/internal/readiness"
	"github.com/progressive-helm/progressive-helm/internal/report"
	"github.com/progressive-helm/progressive-helm/internal/rollout"
)

// split does the I/O for one workload's routes.
type split struct {
	plan.Split
	rollout.Driver
	router *Router
	// before has what each route's parents had agreed with before this run's first write.
	before map[manifest.Key][]claim
	// undrained is set from a write to a route until the gateway has had its time to act on that.
	undrained bool
}

func (r *Router) split(planned plan.Split) *split {
	return &split{Split: planned, Driver: r.driver, router: r, before: map[manifest.Key][]claim{}}
}

func (s *split) copyKeys(pods side) []manifest.Key {
	return lists.Map(s.Services, func(service manifest.Key) manifest.Key { return copyKey(service, pods) })
}

func (s *split) routeNames() string { return report.Some(lists.Map(s.Routes, manifest.Key.String)) }

func (s *split) service(ctx context.Context, key manifest.Key) (*corev1.Service, error) {
	return watched[corev1.Service](ctx, s.Cluster, key)
}

func (s *split) route(ctx context.Context, key manifest.Key) (*unstructured.Unstructured, error) {
	return watched[unstructured.Unstructured](ctx, s.Cluster, key)
}

// watched returns an object as the watches have it, or nil if it does not exist.
func watched[T any](ctx context.Context, c *cluster.Client, key manifest.Key) (*T, error) {
	subject, err := c.Look(ctx, key)
	if object, exists := any(subject.Object).(*T); exists && !subject.Deleted {
		return object, err
	}
	return nil, cluster.IgnoreAbsent(err)
}

// division has the ports of the old pods' copies, and so divides nothing that has no such copy.
func (s *split) division(ctx context.Context) (division, error) {
	d := division{copies: map[manifest.Key]pair{}}
	for _, service := range s.Services {
		old, err := s.service(ctx, copyKey(service, oldPods))
		if err != nil {
			return d, err
		}
		copies := pair{old: copyKey(service, oldPods).Name, new: copyKey(service, newPods).Name}
		if old != nil {
			copies.ports = portsOf(old)
		}
		d.copies[service] = copies
	}
	return d, nil
}

// routesWhere returns those of the live routes that pass a test.
func (s *split) routesWhere(ctx context.Context, test func(*unstructured.Unstructured) bool) (found []*unstructured.Unstructured, _ error) {
	for _, key := range s.Routes {
		if route, err := s.route(ctx, key); err != nil {
			return nil, err
		} else if route != nil && test(route) {
			found = append(found, route)
		}
	}
	return found, nil
}

// point sends some of the routes' requests to the new pods' copies, and the rest to the old pods'.
func (s *split) point(ctx context.Context, toNew weighting) error {
	d, err := s.division(ctx)
	if err != nil {
		return err
	}
	d.weighting = toNew
	s.router.mu.Lock()
	defer s.router.mu.Unlock()
	s.router.divisions[s.Workload] = d
	return s.rewrite(ctx, func(route *unstructured.Unstructured) *unstructured.Unstructured { return d.divide(d.reunite(route)) })
}

// giveBack has the routes lead to the chart's Services again.
func (s *split) giveBack(ctx context.Context) error {
	d, err := s.division(ctx)
	if err != nil {
		return err
	}
	s.router.mu.Lock()
	defer s.router.mu.Unlock()
	delete(s.router.divisions, s.Workload)
	return s.rewrite(ctx, d.reunite)
}

func (s *split) rewrite(ctx context.Context, change func(*unstructured.Unstructured) *unstructured.Unstructured) error {
	return lists.Each(s.Routes, func(key manifest.Key) error {
		sent, err := s.Release.Amend(ctx, key, func(live *unstructured.Unstructured) *unstructured.Unstructured {
			if s.before[key] == nil {
				s.before[key] = holding(live)
			}
			return change(live)
		})
		s.undrained = s.undrained || sent
		if err != nil {
			return fmt.Errorf("writing %s: %w", key, err)
		}
		return nil
	})
}

// awaitAccepted waits until the gateways have accepted the routes as they are now.
func (s *split) awaitAccepted(ctx context.Context) error {
	return s.Await(ctx, lists.Map(s.Routes, func(key manifest.Key) rollout.Goal {
		return rollout.Goal{Key: key, Check: func(ctx context.Context, _ readiness.Clock) (readiness.Verdict, []rollout.Write, error) {
			route, err := s.route(ctx, key)
			if route == nil {
				return readiness.Verdict{State: readiness.Ready}, nil, err
			}
			return judge(route, s.before[key]), nil, nil
		}}
	}))
}

// drain follows awaitAccepted. A gateway says that it has accepted a change before its proxies have it, and the API does not say when they do.
func (s *split) drain(ctx context.Context) error {
	if !s.undrained {
		return nil
	}
	s.Report.Waiting(fmt.Sprintf("giving the gateway %s to act on %s", s.Drain, s.routeNames()))
	err := cluster.Sleep(ctx, s.Drain)
	s.undrained = err != nil
	return err
}

// settle waits until requests follow the routes as they are now.
func (s *split) settle(ctx context.Context) error {
	if err := s.awaitAccepted(ctx); err != nil {
		return err
	}
	return s.drain(ctx)
}

// gatewayPatience is how long a silent gateway may hold a rollback up.
const gatewayPatience = 30 * time.Second

// settleOrWarn is settle for a rollback, which has to end even if the gateway's controller has gone.
func (s *split) settleOrWarn(ctx context.Context) error {
	s.Timeout = min(s.Timeout, gatewayPatience)
	if err := s.awaitAccepted(ctx); err != nil && ctx.Err() == nil {
		s.Report.Warn("requests may fail until the gateway has caught up: %v", err)
	}
	return s.drain(ctx)
}

// removeCopies follows giveBack, and deletes the copies once no request goes to them.
func (s *split) removeCopies(ctx context.Context, settle func(context.Context) error) error {
	var copies []manifest.Key
	for _, key := range slices.Concat(s.copyKeys(newPods), s.copyKeys(oldPods)) {
		if service, err := s.service(ctx, key); err != nil {
			return err
		} else if service != nil {
			copies = append(copies, key)
		}
	}
	if copies == nil && !s.undrained {
		return nil
	}
	s.undrained = true // whoever has given the routes back, that may have been a moment ago
	if err := settle(ctx); err != nil {
		return err
	}
	for _, key := range copies {
		if err := s.Cluster.Delete(ctx, key); err != nil {
			return fmt.Errorf("deleting %s: %w", key, err)
		}
	}
	s.Report.Info("requests through %s go to the chart's Services again, and their temporary copies are deleted", s.routeNames())
	return s.Cluster.AwaitGone(ctx, s.Timeout, copies...)
}

// endpoints returns how many ready pods the copies for one side lead to, at the least.
func (s *split) endpoints(ctx context.Context, pods side) (int, error) {
	least := math.MaxInt
	for _, key := range s.copyKeys(pods) {
		ready, err := s.Cluster.ReadyEndpoints(ctx, key)
		if err != nil {
			return 0, err
		}
		least = min(least, ready)
	}
	return least, nil
}
