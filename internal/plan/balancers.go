package plan

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/progressive-helm/progressive-helm/internal/manifest"
)

// BalancerKinds lists the kinds that can put a Service's pods behind a load balancer.
var BalancerKinds = []schema.GroupKind{
	manifest.Ingress,
	manifest.HTTPRoute,
	{Group: manifest.HTTPRoute.Group, Kind: "GRPCRoute"},
	{Group: manifest.HTTPRoute.Group, Kind: "TLSRoute"},
	{Group: manifest.HTTPRoute.Group, Kind: "TCPRoute"},
	{Group: manifest.HTTPRoute.Group, Kind: "UDPRoute"},
	{Group: "elbv2.k8s.aws", Kind: "TargetGroupBinding"},
	{Group: "eks.amazonaws.com", Kind: "TargetGroupBinding"}, // EKS Auto Mode
}

const albPrefix = "alb.ingress.kubernetes.io/"

// balanced reports whether a load balancer may address the Service's pods.
func (s relatedObjects) balanced(service *corev1.Service) bool {
	if service.Spec.Type == corev1.ServiceTypeLoadBalancer {
		return true
	}
	for key := range service.Annotations {
		if strings.HasPrefix(key, "cloud.google.com/neg") || strings.HasPrefix(key, albPrefix) {
			return true
		}
	}
	return slices.ContainsFunc(s.objects, func(o *unstructured.Unstructured) bool { return leadsTo(o, service) })
}

func leadsTo(o *unstructured.Unstructured, service *corev1.Service) bool {
	if !manifest.KeyOf(o).Is(BalancerKinds...) || o.GetNamespace() != service.Namespace {
		return false
	}
	// An Ingress may leave it to an action, in JSON, to name the Service.
	for key, action := range o.GetAnnotations() {
		if strings.HasPrefix(key, albPrefix+"actions.") && strings.Contains(action, `"`+service.Name+`"`) {
			return true
		}
	}
	return quotes(o.Object["spec"], service.Name)
}

// awaitsBalancer reports whether the workload's pods have the readiness gate of a load balancer.
// The gate shows a balancer whose own objects cannot be seen, but not which Service it uses.
func (w *Workload) awaitsBalancer() bool {
	gates := slices.Clone(w.Next.Spec.Template.Spec.ReadinessGates)
	for _, pod := range w.Fleet.Pods() {
		gates = append(gates, pod.Spec.ReadinessGates...)
	}
	return slices.ContainsFunc(gates, func(gate corev1.PodReadinessGate) bool {
		return strings.HasPrefix(string(gate.ConditionType), "target-health.") || gate.ConditionType == "cloud.google.com/load-balancer-neg-ready"
	})
}
