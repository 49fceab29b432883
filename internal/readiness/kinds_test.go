package readiness

import (
	"testing"

	"github.com/stretchr/testify/assert"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/progressive-helm/progressive-helm/test/fixture"
)

func TestHookVerdicts(t *testing.T) {
	job := func(condition string) metav1.Object {
		return fixture.Typed[batchv1.Job](`{apiVersion: batch/v1, kind: Job, metadata: {name: j}, status: {conditions: [{status: "True", type: ` + condition + `}]}}`)
	}
	failed := pod(`phase: Failed, containerStatuses: [{name: c, state: {terminated: {exitCode: 3}}}]`)
	partly := pod(`phase: Running, containerStatuses: [{name: a, state: {running: {}}}, {name: b, state: {terminated: {exitCode: 3}}}]`)
	partly.Spec.RestartPolicy = corev1.RestartPolicyNever
	for name, tc := range map[string]struct {
		subject Subject
		want    State
	}{
		"a pod that succeeded":            {Subject{Object: pod("phase: Succeeded")}, Ready},
		"a pod that is merely ready":      {Subject{Object: fixture.Pods("N")[0]}, Progressing},
		"a pod that has failed in part":   {Subject{Object: partly}, Failed},
		"a pod that failed":               {Subject{Object: failed}, Failed},
		"a pod that exits 0 when deleted": {Subject{Object: pod("phase: Succeeded"), Deleted: true}, Failed},
		"a pod that retries by crashing":  {Subject{Object: pod(`containerStatuses: [{restartCount: 9, ` + crashed + `}]`)}, Progressing},
		"a Job with tries left":           {Subject{Object: job("Other"), Pods: []*corev1.Pod{failed}}, Progressing},
		"a Job whose pod has just passed": {Subject{Object: job("Other"), Pods: []*corev1.Pod{pod("phase: Succeeded")}}, Progressing},
		"a Job that failed":               {Subject{Object: job("Failed")}, Failed},
		"a Job that its TTL removed":      {Subject{Object: job("Complete"), Deleted: true}, Ready},
		"a Job deleted in mid-run":        {Subject{Object: job("Other"), Deleted: true}, Failed},
		"nothing":                         {Subject{}, Failed},
	} {
		assert.Equal(t, tc.want, JudgeRun(tc.subject).State, name)
	}
}

func object(rest string) metav1.Object {
	return fixture.Resource("{metadata: {name: o, generation: 2}, " + rest + "}").Unstructured
}

func TestOtherKinds(t *testing.T) {
	service := func(rest string) metav1.Object {
		return fixture.Typed[corev1.Service]("{apiVersion: v1, kind: Service, metadata: {name: s}, " + rest + "}")
	}
	claim := func(phase string) metav1.Object {
		return fixture.Typed[corev1.PersistentVolumeClaim]("{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: c}, status: {phase: " + phase + "}}")
	}
	set := fixture.Typed[appsv1.ReplicaSet]("{apiVersion: apps/v1, kind: ReplicaSet, metadata: {name: r}, spec: {replicas: 2}, status: {availableReplicas: 2}}")
	job := fixture.Typed[batchv1.Job]("{apiVersion: batch/v1, kind: Job, metadata: {name: j}}")
	crd := func(conditions string) metav1.Object {
		return object("apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, status: {conditions: [" + conditions + "]}")
	}
	api := func(conditions string) metav1.Object {
		return object("apiVersion: apiregistration.k8s.io/v1, kind: APIService, status: {conditions: [" + conditions + "]}")
	}
	for name, tc := range map[string]struct {
		subject Subject
		want    State
		reason  string
	}{
		"a plain Service":            {Subject{Object: service("spec: {}")}, Ready, ""},
		"an alias":                   {Subject{Object: service("spec: {type: ExternalName}")}, Ready, ""},
		"a balancer":                 {Subject{Object: service("spec: {type: LoadBalancer}, status: {loadBalancer: {ingress: [{hostname: h}]}}")}, Ready, ""},
		"a balancer with no address": {Subject{Object: service("spec: {type: LoadBalancer}"), Events: Events{event("Sync", "no subnet", 0, 0)}}, Progressing, "no address yet: no subnet"},

		"a bound claim":                 {Subject{Object: claim("Bound")}, Ready, ""},
		"a lost claim":                  {Subject{Object: claim("Lost")}, Failed, "is lost"},
		"a pending claim":               {Subject{Object: claim("Pending"), Events: Events{event("ProvisioningFailed", "no class", 0, 0)}}, Progressing, "not bound yet: no class"},
		"a claim with no consumer":      {Subject{Object: claim("Pending"), BindsLate: true}, Ready, "none does"},
		"the same, known by its event":  {Subject{Object: claim("Pending"), Events: Events{event("WaitForFirstConsumer", "", 0, 0)}}, Ready, "none does"},
		"a claim whose consumer waits":  {Subject{Object: claim("Pending"), BindsLate: true, Pods: fixture.Pods("n")}, Progressing, "not bound"},
		"a claim whose consumer is off": {Subject{Object: claim("Pending"), BindsLate: true, Pods: fixture.Pods("T")}, Ready, "none does"},

		"a ReplicaSet":               {Subject{Object: set, Pods: fixture.Pods("NOT")}, Ready, "2 of 2 pods ready"},
		"a ReplicaSet that is short": {Subject{Object: set, Pods: fixture.Pods("Nn")}, Progressing, "1 of 2 pods ready: pod app-1 is starting"},
		"a ready pod":                {Subject{Object: fixture.Pods("N")[0]}, Ready, ""},
		"an unready pod":             {Subject{Object: fixture.Pods("n")[0]}, Progressing, "is starting"},
		"a Job over its quota":       {Subject{Object: job, Events: Events{event("FailedCreate", "exceeded quota", 0, 0)}}, Progressing, "cannot be created: exceeded quota"},

		"a new CRD":          {Subject{Object: crd("")}, Progressing, "not established"},
		"an established CRD": {Subject{Object: crd(`{type: Established, status: "True"}`)}, Ready, ""},
		"a CRD that clashes": {Subject{Object: crd(`{type: NamesAccepted, status: "False", message: in use}`)}, Failed, "in use"},

		"a new APIService":       {Subject{Object: api("")}, Progressing, "not available"},
		"one with no endpoints":  {Subject{Object: api(`{type: Available, status: "False", reason: MissingEndpoints}`)}, Progressing, "MissingEndpoints"},
		"one that is available":  {Subject{Object: api(`{type: Available, status: "True"}`)}, Ready, ""},
		"a kind with no rule":    {Subject{Object: object("apiVersion: v1, kind: ConfigMap")}, Ready, ""},
		"one that has been lost": {Subject{Object: object("apiVersion: v1, kind: ConfigMap"), Deleted: true}, Failed, "deleted"},
	} {
		v := Judge(tc.subject, Policy{}, clock)
		assert.Equal(t, tc.want, v.State, name)
		assert.Contains(t, v.Reason, tc.reason, name)
	}
}

func TestOnlyAJobWithATTLMayBeMissing(t *testing.T) {
	assert.Equal(t, Ready, Judge(Subject{}, Policy{Expires: true}, clock).State)
	assert.Equal(t, Failed, Judge(Subject{}, Policy{}, clock).State)
}

func TestCustomResources(t *testing.T) {
	const (
		certificate = "apiVersion: cert-manager.io/v1, kind: Certificate"
		widget      = "apiVersion: example.com/v1, kind: Widget"
	)
	for _, tc := range []struct {
		kind, status string
		declared     bool
		want         State
	}{
		{certificate, "null", true, Progressing},
		{certificate, "{}", true, Progressing},
		{certificate, "{nextPrivateKeySecretName: x}", true, Progressing},
		{certificate, `{conditions: [{type: Ready, status: "False"}]}`, true, Progressing},
		{certificate, `{conditions: [{type: Ready, status: "True", observedGeneration: 1}]}`, true, Progressing},
		{certificate, `{conditions: [{type: Ready, status: "True", observedGeneration: 2}, {type: Issuing, status: "True"}]}`, true, Ready},
		{widget, "null", false, Ready},
		{widget, "null", true, Progressing},
		{"apiVersion: monitoring.coreos.com/v1, kind: ServiceMonitor", "null", true, Ready},
		{"apiVersion: monitoring.coreos.com/v1, kind: Prometheus", "null", true, Progressing},
		{"apiVersion: networking.istio.io/v1, kind: VirtualService", "null", true, Ready},
		{widget, "{phase: Whatever}", true, Ready},
		{widget, "{conditions: fine}", true, Ready},
		{widget, `{conditions: [{type: Issuing, status: "True"}]}`, true, Progressing},
		{widget, `{conditions: [{type: Ready, status: Unknown}]}`, true, Progressing},
		{widget, `{conditions: [{type: Reconciling, status: "True"}]}`, true, Progressing},
		{widget, `{observedGeneration: 1, conditions: [{type: Ready, status: "True"}]}`, true, Progressing},
		{widget, `{observedGeneration: "1"}`, true, Progressing},
		{widget, `{conditions: [{type: Stalled, status: "True"}]}`, true, Failed},
		{widget, `{conditions: [{type: Stalled, status: "True", observedGeneration: 1}]}`, true, Progressing},
	} {
		v := Judge(Subject{Object: object(tc.kind + ", status: " + tc.status), DeclaresStatus: tc.declared}, Policy{}, clock)
		assert.Equal(t, tc.want, v.State, "%+v", tc)
		assert.Equal(t, tc.want != Ready, v.Reason != "" && v.Remedy != "", "%+v", tc)
	}
}
