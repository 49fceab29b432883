package hooks

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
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
	target := r.Tag + "-" + string(pod.UID)
	for _, service := range services {
		if direct(service, pod) {
			route.aliases = append(route.aliases, alias{service: service, address: pod.Status.PodIP})
			continue
		}
		standIn, err := r.Cluster.Create(ctx, manifest.From(standInFor(service, pod, r.Tag, target)))
		if err != nil {
			return nil, errors.Join(fmt.Errorf("making a Service for pod %s alone: %w", pod.Name, err), r.CloseRoute(ctx, route))
		}
		address, _, _ := unstructured.NestedString(standIn.Object, "spec", "clusterIP")
		route.aliases = append(route.aliases, alias{service: service, address: address})
		route.made = append(route.made, manifest.KeyOf(standIn))
	}
	if len(route.made) == 0 {
		return route, nil
	}
	err := r.Cluster.Label(ctx, cluster.PodKey(pod), manifest.TargetLabel, &target)
	if apierrors.IsNotFound(err) {
		err = ErrTargetGone
	}
	if err == nil {
		err = r.awaitEndpoints(ctx, route)
	}
	if err != nil {
		return nil, errors.Join(err, r.CloseRoute(ctx, route))
	}
	route.listed = time.Now()
	return route, nil
}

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

// standInFor returns a Service with the same ports that selects only the pod. It
// has none of the original's labels or annotations, which would attract load
// balancers, DNS records and scrapers.
func standInFor(service *corev1.Service, pod *corev1.Pod, tag, target string) *corev1.Service {
	ports := slices.Clone(service.Spec.Ports)
	for i := range ports {
		ports[i].NodePort = 0
	}
	return &corev1.Service{
		TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Service"},
		ObjectMeta: metav1.ObjectMeta{
			Namespace:       service.Namespace,
			GenerateName:    service.Name[:min(len(service.Name), 48)] + "-steered-",
			Labels:          map[string]string{manifest.TemporaryLabel: tag},
			OwnerReferences: []metav1.OwnerReference{{APIVersion: "v1", Kind: "Pod", Name: pod.Name, UID: pod.UID}},
		},
		Spec: corev1.ServiceSpec{
			Selector:                 map[string]string{manifest.TargetLabel: target},
			Ports:                    ports,
			PublishNotReadyAddresses: true,
			IPFamilies:               service.Spec.IPFamilies,
			IPFamilyPolicy:           service.Spec.IPFamilyPolicy,
		},
	}
}
