//go:build e2e

package e2e

// When a wait ends. No pod runs in these tests.

import (
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/progressive-helm/progressive-helm/internal/report"
)

// nowhere is a part of a pod's spec that no node satisfies.
const nowhere = "nodeSelector: {pool: absent}"

func TestLoadBalancerNeedsItsAddress(t *testing.T) {
	w := newWorld(t)
	values := func(timeout string) string {
		return w.values(`extra: [{apiVersion: v1, kind: Service, metadata: {name: lb, annotations: {progressive-helm.io/timeout: "` + timeout + `"}},
	spec: {type: LoadBalancer, ports: [{port: 80}]}}]`)
	}

	r := w.deploy(1, fleet, values("3"))
	w.Equal(report.Timeout, r.Cause.Code)
	w.Equal("Service/lb made no progress for 3s: its load balancer has no address yet", r.Cause.Message)

	// It says so only after some seconds, by when the flag's time is up.
	run := w.startDeploy(fleet, values("4m"), "--timeout=1")
	run.says("its load balancer has no address yet")
	_, err := client.CoreV1().Services(w.namespace).
		Patch(t.Context(), "lb", types.MergePatchType, []byte(`{"status": {"loadBalancer": {"ingress": [{"hostname": "lb.invalid"}]}}}`), metav1.PatchOptions{}, "status")
	w.NoError(err)
	w.Greater(run.expect(0).Seconds, 1.0)
}

func TestJobThatItsTTLRemoves(t *testing.T) {
	w := newWorld(t)
	job := func(name, ending string) string {
		return w.values(`extra: [{apiVersion: batch/v1, kind: Job, metadata: {name: ` + name + `}, spec: {ttlSecondsAfterFinished: 0, ` + ending + `,
	template: {spec: {restartPolicy: Never, ` + nowhere + `, containers: [{name: c, image: "busybox:1.35"}]}}}}]`)
	}

	w.deploy(0, fleet, job("passes", "completions: 0"))
	w.until("the Job is gone", func() bool { return len(w.objects(resource("batch/v1", "jobs"))) == 0 })
	w.status(0)

	r := w.deploy(1, fleet, job("fails", "activeDeadlineSeconds: 1"))
	w.Equal("Job/fails", r.Cause.Resource)
	w.Contains(r.Cause.Message, "active longer than specified deadline")
}

func TestKranesNoneIsForDeploymentsOnly(t *testing.T) {
	w := newWorld(t, "--timeout=30")
	values := w.values(`workloads: {app: {podSpec: {` + nowhere + `}, annotations: {krane.shopify.io/required-rollout: none}}}`)

	w.deploy(0, fleet, values)
	w.deploy(0, fleet, values, good)
	w.Len(w.objects(resource("apps/v1", "replicasets")), 2)
	w.Zero(w.deployment("app").Status.ReadyReplicas)

	r := w.deploy(2, fleet, values, "--set=workloads.app.kind=StatefulSet")
	w.Contains(r.Cause.Message, `a StatefulSet takes only "full"`)
	w.Equal([]string{"superseded", "deployed"}, w.history())
}

// certificates returns values with a CRD of cert-manager's shape in the test's own
// group, and a function that sets a part of the status of the Certificate tls.
func (w *world) certificates(annotations string) (values string, setStatus func(string)) {
	group := w.namespace + ".example.com"
	w.deleteAtEnd(crds, "certificates."+group)
	values = w.values(fmt.Sprintf(`extra:
- {apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: certificates.%[1]s}, spec: {group: %[1]s, scope: Namespaced,
	names: {kind: Certificate, plural: certificates}, versions: [{name: v1, served: true, storage: true, subresources: {status: {}},
	schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]}}
- {apiVersion: %[1]s/v1, kind: Certificate, metadata: {name: tls, annotations: {%[2]s}}, spec: {dnsName: example.com}}`, group, annotations))
	return values, func(status string) {
		_, err := anyKind.Resource(resource(group+"/v1", "certificates")).Namespace(w.namespace).
			Patch(w.Context(), "tls", types.MergePatchType, []byte(`{"status": `+status+`}`), metav1.PatchOptions{}, "status")
		w.NoError(err)
	}
}

func TestCustomResourceIsReadyOnlyWhenItsControllerSays(t *testing.T) {
	w := newWorld(t)
	values, setStatus := w.certificates("")
	run := w.startDeploy(fleet, values)
	run.says("Certificate/tls: it has no status yet")
	w.Equal("Progressing ResourceProgressing", w.status(1).holding())

	setStatus(`{"conditions": [{"type": "Ready", "status": "False", "message": "being issued"}]}`)
	run.says("being issued")
	setStatus(`{"conditions": [{"type": "Ready", "status": "True", "observedGeneration": 1}]}`)

	run.expect(0)
	w.status(0)
}

func TestChartsOwnChecks(t *testing.T) {
	w := newWorld(t)
	values, setStatus := w.certificates(`helm.sh/readiness-success: '["{.phase} == Done"]', helm.sh/readiness-failure: '["{.errors} > 0"]'`)
	run := w.startDeploy(fleet, values)
	run.says("{.phase} == Done (it is not set)")
	setStatus(`{"phase": "Done", "errors": 0, "conditions": [{"type": "Ready", "status": "False"}]}`)
	run.expect(0)

	setStatus(`{"errors": 2}`)
	w.Equal("Certificate/tls failed: its failure check is true: {.errors} > 0 (it is 2)", w.deploy(1, fleet, values).Cause.Message)

	r := w.deploy(0, fleet, values, "--config", w.file("config.yaml", "resources: [{match: {name: tls}, annotations: {progressive-helm.io/wait: never}}]"))
	w.Contains(r.Warnings, "Certificate/tls is not waited for, so it may not be ready")
}

func TestResourceThatNeedsAPostHookIsWaitedForAfterIt(t *testing.T) {
	w := newWorld(t)
	values := w.values(`extra:
- {apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data},
	spec: {storageClassName: "", volumeName: ` + w.namespace + `, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Mi}}}}
- {apiVersion: v1, kind: PersistentVolume, metadata: {name: ` + w.namespace + `, annotations: {helm.sh/hook: post-install}},
	spec: {accessModes: [ReadWriteOnce], capacity: {storage: 1Mi}, hostPath: {path: /never-mounted},
		claimRef: {namespace: ` + w.namespace + `, name: data}}}`) // or another test's claim could take it
	w.deleteAtEnd(resource("v1", "persistentvolumes"), w.namespace)

	r := w.deploy(1, fleet, values, "--timeout=3")
	w.Contains(r.Cause.Remedy, "the post-install hook PersistentVolume/"+w.namespace+" has not run yet")

	w.deploy(0, fleet, values, "--config", w.file("config.yaml", "resources: [{match: {name: data}, annotations: {progressive-helm.io/wait: after-hooks}}]"))
	claim, err := client.CoreV1().PersistentVolumeClaims(w.namespace).Get(t.Context(), "data", metav1.GetOptions{})
	w.NoError(err)
	w.Equal(corev1.ClaimBound, claim.Status.Phase)
	w.NotContains(claim.Annotations, "progressive-helm.io/wait")
}

// It breaks discovery for the whole cluster, so it runs alone.
func TestAPIServiceMustBeAvailable(t *testing.T) {
	w := anotherWorld(t)
	values := func(backend string) string {
		return w.values(fmt.Sprintf(`extra: [{apiVersion: apiregistration.k8s.io/v1, kind: APIService, metadata: {name: v1.%[1]s.example.com},
	spec: {group: %[1]s.example.com, version: v1, groupPriorityMinimum: 100, versionPriority: 1, %[2]s}}]`, w.namespace, backend))
	}

	r := w.deploy(1, fleet, "--timeout=3", values("insecureSkipTLSVerify: true, service: {name: absent, namespace: "+w.namespace+"}"))
	w.Contains(r.Cause.Message, "it is not available yet: service/absent")

	w.deploy(0, fleet, values(""))
	w.helm(helm3, "uninstall", "r")
}

// Helm waits for the claim until it times out.
func TestResourcesThatAreMeantToBeIdle(t *testing.T) {
	const chart = "testdata/idle-resources"
	w := newWorld(t, "--timeout=30")
	w.deleteAtEnd(resource("storage.k8s.io/v1", "storageclasses"), w.namespace+"-r")
	pods := w.watchPods("")

	w.deploy(0, chart)
	editor := w.asEditor()
	w.until("someone who may not read its class sees that the claim is idle", func() bool {
		return w.start(program, "status", "r", editor).wait() == 0
	})
	w.deploy(0, chart, "--set=version=v2,claim=false")

	w.Empty(pods().made)
	w.Zero(*w.deployment("r").Spec.Replicas)
}
