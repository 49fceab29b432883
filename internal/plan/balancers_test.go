package plan

import (
	"testing"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
)

func hides(t *testing.T, in Input) bool {
	return build(t, in).Workloads()[0].Preview.Labels["app"] != "app"
}

func TestThePreviewPodHidesFromWhatLeadsToItsService(t *testing.T) {
	const (
		ingress = "{apiVersion: networking.k8s.io/v1, kind: Ingress, "
		binding = "kind: TargetGroupBinding, metadata: {name: b}, spec: {serviceRef: {name: app}}}"
	)
	for object, want := range map[string]bool{
		"{apiVersion: elbv2.k8s.aws/v1beta1, " + binding: true,
		"{apiVersion: eks.amazonaws.com/v1, " + binding:  true,
		"{apiVersion: gateway.networking.k8s.io/v1, kind: GRPCRoute, metadata: {name: r}, spec: {rules: [{backendRefs: [{name: app}]}]}}":      true,
		ingress + `metadata: {name: i, annotations: {alb.ingress.kubernetes.io/actions.split: '{"targetGroups": [{"serviceName": "app"}]}'}}}`: true,
		ingress + "metadata: {name: i}, spec: {defaultBackend: {service: {name: other}}}}":                                                     false,
		ingress + "metadata: {name: i, namespace: other}, spec: {defaultBackend: {service: {name: app}}}}":                                     false,
	} {
		assert.Equal(t, want, hides(t, input(t, DefaultSteps, []app{{}}, object)), object)
	}
}

func TestALivePodsReadinessGateShowsALoadBalancer(t *testing.T) {
	for gate, want := range map[corev1.PodConditionType]bool{
		"target-health.elbv2.k8s.aws/k8s-shop-app":       true,
		"target-health.alb.ingress.k8s.aws/front_app_80": true,
		"cloud.google.com/load-balancer-neg-ready":       true,
		"example.com/warmed-up":                          false,
	} {
		in := input(t, DefaultSteps, []app{{}})
		in.Changes[1].Fleet.New[2].Spec.ReadinessGates = []corev1.PodReadinessGate{{ConditionType: gate}}
		assert.Equal(t, want, hides(t, in), gate)
	}
}
