//go:build e2e

package steps

// The preview pod and the means of steering a test, among policies, quotas and load balancers.

import (
	"fmt"
	"maps"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/progressive-helm/progressive-helm/e2e/charts"
	"github.com/progressive-helm/progressive-helm/e2e/harness"
	"github.com/progressive-helm/progressive-helm/internal/report"
)

// demandOfServices has a policy deny each new Service in the namespace of which the expression is false.
// It must be false of a Service that has no labels and publishes pods that are not ready.
func demandOfServices(e *harness.Env, expression string) {
	const group = "admissionregistration.k8s.io/v1"
	e.Create(harness.Resource(group, "validatingadmissionpolicies"), "", fmt.Sprintf(`{apiVersion: %s, kind: ValidatingAdmissionPolicy, metadata: {name: %s}, spec: {
		validations: [{expression: %q, message: the policy says no}],
		matchConstraints: {namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: %[2]s}},
			resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [services]}]}}}`, group, e.Namespace, expression))
	e.Create(harness.Resource(group, "validatingadmissionpolicybindings"), "", fmt.Sprintf(`{apiVersion: %s, kind: ValidatingAdmissionPolicyBinding,
		metadata: {name: %s}, spec: {policyName: %[2]s, validationActions: [Deny]}}`, group, e.Namespace))
	e.Until("the policy is in force", func() bool {
		probe := &corev1.Service{ObjectMeta: metav1.ObjectMeta{Name: "probe"}, Spec: corev1.ServiceSpec{Ports: []corev1.ServicePort{{Port: 80}}, PublishNotReadyAddresses: true}}
		_, err := harness.Client.CoreV1().Services(e.Namespace).Create(e.Context(), probe, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
		return err != nil && strings.Contains(err.Error(), "the policy says no")
	})
}

func untestedSteps(r harness.Result) (steps []string) {
	for _, layer := range r.Layers {
		for _, step := range layer.Steps {
			if step.Untested {
				steps = append(steps, step.Step)
			}
		}
	}
	return steps
}

func TestAStandInGetsTheLabelThatAPolicyAsksFor(t *testing.T) {
	e := newFakeGradualEnv(t, "--set=replicas=2")
	demandOfServices(e.Env, "has(object.metadata.labels) && 'app.kubernetes.io/managed-by' in object.metadata.labels")

	r := e.Deploy(0, charts.Gradual, charts.GoodV2, "--steps=preview", "--require-tests")

	e.Equal([]string{"check preview passed steered", "check final passed shared"}, r.TestRuns())
	e.RequirePods(2, "v2")
	e.RequireClean()
}

func TestAPolicyThatAllowsNoStandInIsKnownBeforehand(t *testing.T) {
	e := newFakeGradualEnv(t, "--set=replicas=2")
	demandOfServices(e.Env, "!has(object.spec.publishNotReadyAddresses) || !object.spec.publishNotReadyAddresses")
	previews := e.WatchPods(previewPods)

	planned := e.RunOnRelease(0, "plan", charts.Gradual, charts.GoodV2, e.kubeconfigFlag, "--set=replicas=2")
	e.Regexp("step 10% of layer web will not be fully tested: .*the policy says no", strings.Join(planned.Warnings, "\n"))
	e.Equal(report.NoTests, e.Deploy(2, charts.Gradual, charts.GoodV2, "--require-tests").Cause.Code)
	r := e.Deploy(0, charts.Gradual, charts.GoodV2)

	e.Equal([]string{"preview", "10%"}, untestedSteps(r))
	e.Empty(previews().Made)
	e.RequirePods(2, "v2")
	e.RequireClean()
}

func TestAQuotaWithNoRoomForATestBesideANewPod(t *testing.T) {
	e := newFakeGradualEnv(t, "--set=replicas=2", "--no-hooks")
	e.Create(harness.Resource("v1", "resourcequotas"), e.Namespace, `{apiVersion: v1, kind: ResourceQuota, metadata: {name: pods}, spec: {hard: {pods: "3"}}}`)
	e.Until("the quota has counted the pods", func() bool {
		quota, err := harness.Client.CoreV1().ResourceQuotas(e.Namespace).Get(t.Context(), "pods", metav1.GetOptions{})
		return err == nil && quota.Status.Used.Pods().Value() == 2
	})
	pods := e.WatchPods("app=web")

	e.Contains(e.Deploy(2, charts.Gradual, charts.GoodV2, "--require-tests").Cause.Message, "ResourceQuota/pods")
	e.Equal(report.NoTests, e.Deploy(1, charts.Gradual, charts.GoodV2, "--require-tests", "--steps=1").Cause.Code)
	e.Equal(1, pods().Made["v2"])
	e.RequirePods(2, "v1")

	r := e.Deploy(0, charts.Gradual, charts.GoodV2, "--steps=1")
	e.Equal([]string{"1"}, untestedSteps(r))
	e.Contains(r.Summary, "untested")
}

// gateItsPod swaps the only pod for a ready one with the readiness gate that a load balancer's
// controller gives to pods, and not to their template.
func (e *gradualEnv) gateItsPod() {
	pods, first := harness.Client.CoreV1().Pods(e.Namespace), e.Pods("app=web")[0]
	patch := func(name, text string, subresource ...string) {
		_, err := pods.Patch(e.Context(), name, types.MergePatchType, []byte(text), metav1.PatchOptions{}, subresource...)
		e.NoError(err)
	}
	gated := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "gated", Labels: maps.Clone(first.Labels)}, Spec: first.Spec}
	gated.Labels["app"] = "not-yet"
	gated.Spec.ReadinessGates = []corev1.PodReadinessGate{{ConditionType: "target-health.elbv2.k8s.aws/web"}}
	_, err := pods.Create(e.Context(), gated, metav1.CreateOptions{})
	e.NoError(err)
	e.Until("the pod runs", func() bool { return e.Pods("app=not-yet")[0].Status.Phase == corev1.PodRunning })
	patch("gated", `{"status": {"conditions": [{"type": "Ready", "status": "True", "lastTransitionTime": "2020-01-01T00:00:00Z"}]}}`, "status")
	patch("gated", `{"metadata": {"labels": {"app": "web"}, "annotations": {"controller.kubernetes.io/pod-deletion-cost": "1"}}}`)
	e.Until("the ReplicaSet has taken it instead", func() bool {
		left := e.Pods("app=web")
		return len(left) == 1 && left[0].Name == "gated"
	})
}

func TestThePreviewPodHidesFromALoadBalancerOutsideTheRelease(t *testing.T) {
	harness.Parallel(t)
	for name, expose := range map[string]func(*gradualEnv){
		"an Ingress": func(e *gradualEnv) {
			e.Create(harness.Resource("networking.k8s.io/v1", "ingresses"), e.Namespace,
				`{apiVersion: networking.k8s.io/v1, kind: Ingress, metadata: {name: front}, spec: {defaultBackend: {service: {name: web, port: {number: 80}}}}}`)
		},
		"a readiness gate": (*gradualEnv).gateItsPod,
	} {
		t.Run(name, func(t *testing.T) {
			e := newFakeGradualEnv(t, "--set=replicas=1", "--no-hooks")
			expose(e)
			var previews, selected atomic.Int32
			proxyFlag := e.InterceptWithLogsFlag(func(rw http.ResponseWriter, r *http.Request, cluster http.Handler) {
				if harness.StartsChaosTest(r) {
					previews.Add(int32(len(e.Pods("version=v2"))))
					selected.Add(int32(len(e.Pods("version=v2,app=web"))))
				}
				cluster.ServeHTTP(rw, r)
			})

			e.Deploy(1, charts.Gradual, charts.GoodV2, "--set=verdict=fail", proxyFlag)

			e.Positive(previews.Load())
			e.Zero(selected.Load(), "preview pods that the Service selects")
		})
	}
}
