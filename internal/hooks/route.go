package hooks

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/progressive-helm/progressive-helm/internal/cluster"
	"github.com/progressive-helm/progressive-helm/internal/lists"
	"github.com/progressive-helm/progressive-helm/internal/manifest"
	"github.com/progressive-helm/progressive-helm/internal/plan"
	"github.com/progressive-helm/progressive-helm/internal/report"
)

// Route gives each Service of a workload an address that leads to one pod only.
// No live Service is touched.
type Route struct {
	Pod *corev1.Pod

	aliases []alias
	// made lists the temporary Services.
	made []manifest.Key
	// listed is when every temporary Service was known to have its endpoint.
	listed time.Time
}

// alias is the address that stands in for a Service.
type alias struct {
	service *corev1.Service
	address string
}

// OpenRoute makes a route to a pod that has an address. The pod need not be
// ready: the earlier a route is made, the surer it is to work. It returns
// ErrTargetGone if the pod goes meanwhile.
func (r Runner) OpenRoute(ctx context.Context, pod *corev1.Pod, services []*corev1.Service) (*Route, error) {
	route := &Route{Pod: pod}
	target := TargetOf(pod, r.Tag)
	for _, service := range services {
		if direct(service, pod) {
			route.aliases = append(route.aliases, alias{service: service, address: pod.Status.PodIP})
			continue
		}
		wanted, _ := cluster.Admissible(ctx, r.Cluster, manifest.From(standInFor(service, pod, r.Tag, target)), service) // the write has the last word
		standIn, err := r.Cluster.Create(ctx, wanted)
		if err != nil {
			return nil, r.abandon(ctx, route, fmt.Errorf("making a Service for pod %s alone: %w", pod.Name, err))
		}
		address, _, _ := unstructured.NestedString(standIn.Object, "spec", "clusterIP")
		route.aliases = append(route.aliases, alias{service: service, address: address})
		route.made = append(route.made, manifest.KeyOf(standIn))
	}
	if len(route.made) == 0 {
		return route, nil
	}
	err := r.Cluster.Label(ctx, cluster.PodKey(pod), manifest.TargetLabel, &target)
	switch {
	case apierrors.IsNotFound(err):
		err = ErrTargetGone
	case err != nil:
		err = fmt.Errorf("labelling pod %s as the one under test: %w", pod.Name, err)
	default:
		err = r.awaitEndpoints(ctx, route)
	}
	if err != nil {
		return nil, r.abandon(ctx, route, err)
	}
	route.listed = time.Now()
	return route, nil
}

// abandon removes what there is of a route that cannot be opened, and returns why it cannot.
func (r Runner) abandon(ctx context.Context, route *Route, why error) error {
	_ = r.CloseRoute(ctx, route) // what stays goes with the run's other temporary objects
	return why
}

// TargetOf returns the value of the label that singles the pod out.
func TargetOf(pod *corev1.Pod, tag string) string { return tag + "-" + string(pod.UID) }

func (r Runner) awaitEndpoints(ctx context.Context, route *Route) error {
	deadline := time.Now().Add(r.Timeout)
	return r.Cluster.Until(ctx, func() (bool, error) {
		if (Aim{route}).lost(ctx, r.Cluster) {
			return false, ErrTargetGone
		}
		for _, service := range route.made {
			listed, err := r.Cluster.HasEndpoint(ctx, service)
			if err == nil && !listed && time.Now().After(deadline) {
				err = report.Errorf(report.Timeout, "%s got no endpoint within %s", service, r.Timeout).
					Try("check that the cluster's controller manager is running")
			}
			if !listed || err != nil {
				return false, err
			}
		}
		return true, nil
	})
}

// CloseRoute removes the route's Services, and the label from its pod.
func (r Runner) CloseRoute(ctx context.Context, route *Route) error {
	if len(route.made) == 0 {
		return nil
	}
	errs := lists.Map(route.made, func(service manifest.Key) error { return r.Cluster.Delete(ctx, service) })
	err := r.Cluster.Label(ctx, cluster.PodKey(route.Pod), manifest.TargetLabel, nil)
	return errors.Join(append(errs, cluster.IgnoreAbsent(err))...)
}

func headless(service *corev1.Service) bool { return service.Spec.ClusterIP == corev1.ClusterIPNone }

// direct reports whether the pod's own address can stand in for the Service,
// so that no temporary Service is needed and the route works at once.
func direct(service *corev1.Service, pod *corev1.Pod) bool {
	return headless(service) || !slices.ContainsFunc(service.Spec.Ports, func(port corev1.ServicePort) bool {
		return plan.TargetPort(port, pod.Spec) != port.Port
	})
}
