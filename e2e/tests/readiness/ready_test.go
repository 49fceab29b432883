//go:build e2e

package readiness

// When a wait ends. No pod runs in these tests.

import (
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/progressive-helm/progressive-helm/e2e/charts"
	"github.com/progressive-helm/progressive-helm/e2e/harness"
	"github.com/progressive-helm/progressive-helm/internal/report"
)

func TestLoadBalancerNeedsItsAddress(t *testing.T) {
	e := harness.NewEnv(t)
	values := func(timeout string) string {
		return e.ValuesFlag(`extra: [{apiVersion: v1, kind: Service, metadata: {name: lb, annotations: {progressive-helm.io/timeout: "` + timeout + `"}},
	spec: {type: LoadBalancer, ports: [{port: 80}]}}]`)
	}

	r := e.Deploy(1, charts.Fleet, values("3"))
	e.Equal(report.Timeout, r.Cause.Code)
	e.Equal("Service/lb made no progress for 3s: its load balancer has no address yet", r.Cause.Message)

	// The run names what it waits for only after some seconds, by when --timeout has passed.
	run := e.StartDeploy(charts.Fleet, values("4m"), "--timeout=1")
	run.UntilSays("its load balancer has no address yet")
	_, err := harness.Client.CoreV1().Services(e.Namespace).
		Patch(t.Context(), "lb", types.MergePatchType, []byte(`{"status": {"loadBalancer": {"ingress": [{"hostname": "lb.invalid"}]}}}`), metav1.PatchOptions{}, "status")
	e.NoError(err)
	e.Greater(run.ExpectReport(0).Seconds, 1.0)
}

func TestJobThatItsTTLRemoves(t *testing.T) {
	e := harness.NewEnv(t)
	job := func(name, ending string) string {
		return e.ValuesFlag(`extra: [{apiVersion: batch/v1, kind: Job, metadata: {name: ` + name + `}, spec: {ttlSecondsAfterFinished: 0, ` + ending + `,
	template: {spec: {restartPolicy: Never, ` + charts.Unschedulable + `, containers: [{name: c, image: "busybox:1.35"}]}}}}]`)
	}

	e.Deploy(0, charts.Fleet, job("passes", "completions: 0"))
	e.Until("the Job is gone", func() bool { return len(e.Objects(harness.Resource("batch/v1", "jobs"))) == 0 })
	e.Status(0)

	r := e.Deploy(1, charts.Fleet, job("fails", "activeDeadlineSeconds: 1"))
	e.Equal("Job/fails", r.Cause.Resource)
	e.Contains(r.Cause.Message, "active longer than specified deadline")
}

func TestKranesNoneIsForDeploymentsOnly(t *testing.T) {
	e := harness.NewEnv(t, "--timeout=30")
	values := e.ValuesFlag(`workloads: {app: {podSpec: {` + charts.Unschedulable + `}, annotations: {krane.shopify.io/required-rollout: none}}}`)

	e.Deploy(0, charts.Fleet, values)
	e.Deploy(0, charts.Fleet, values, charts.GoodV2)
	e.Len(e.Objects(harness.Resource("apps/v1", "replicasets")), 2)
	e.Zero(e.Deployment("app").Status.ReadyReplicas)

	r := e.Deploy(2, charts.Fleet, values, "--set=workloads.app.kind=StatefulSet")
	e.Contains(r.Cause.Message, `a StatefulSet takes only "full"`)
	e.Equal([]string{"superseded", "deployed"}, e.History())
}

func TestCustomResourceIsReadyOnlyWhenItsControllerSays(t *testing.T) {
	e := harness.NewEnv(t)
	values, setStatus := e.Certificates("")
	run := e.StartDeploy(charts.Fleet, values)
	run.UntilSays("Certificate/tls: it has no status yet")
	e.Equal("Progressing ResourceProgressing", e.Status(1).TrueConditions())

	setStatus(`{"conditions": [{"type": "Ready", "status": "False", "message": "being issued"}]}`)
	run.UntilSays("being issued")
	setStatus(`{"conditions": [{"type": "Ready", "status": "True", "observedGeneration": 1}]}`)

	run.ExpectReport(0)
	e.Status(0)
}

func TestChartsOwnChecks(t *testing.T) {
	e := harness.NewEnv(t)
	values, setStatus := e.Certificates(`helm.sh/readiness-success: '["{.phase} == Done"]', helm.sh/readiness-failure: '["{.errors} > 0"]'`)
	run := e.StartDeploy(charts.Fleet, values)
	run.UntilSays("{.phase} == Done (it is not set)")
	setStatus(`{"phase": "Done", "errors": 0, "conditions": [{"type": "Ready", "status": "False"}]}`)
	run.ExpectReport(0)

	setStatus(`{"errors": 2}`)
	e.Equal("Certificate/tls failed: its failure check is true: {.errors} > 0 (it is 2)", e.Deploy(1, charts.Fleet, values).Cause.Message)

	r := e.Deploy(0, charts.Fleet, values, "--config", e.WriteFile("config.yaml", "resources: [{match: {name: tls}, annotations: {progressive-helm.io/wait: never}}]"))
	e.Contains(r.Warnings, "Certificate/tls is not waited for, so it may not be ready")
}

func TestResourceThatNeedsAPostHookIsWaitedForAfterIt(t *testing.T) {
	e := harness.NewEnv(t)
	values := e.ValuesFlag(`extra:
- {apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data},
	spec: {storageClassName: "", volumeName: ` + e.Namespace + `, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Mi}}}}
- {apiVersion: v1, kind: PersistentVolume, metadata: {name: ` + e.Namespace + `, annotations: {helm.sh/hook: post-install}},
	spec: {accessModes: [ReadWriteOnce], capacity: {storage: 1Mi}, hostPath: {path: /never-mounted},
		claimRef: {namespace: ` + e.Namespace + `, name: data}}}`) // or another test's claim could take it
	e.DeleteAtEnd(harness.Resource("v1", "persistentvolumes"), e.Namespace)

	r := e.Deploy(1, charts.Fleet, values, "--timeout=3")
	e.Contains(r.Cause.Remedy, "the post-install hook PersistentVolume/"+e.Namespace+" has not run yet")

	e.Deploy(0, charts.Fleet, values, "--config", e.WriteFile("config.yaml", "resources: [{match: {name: data}, annotations: {progressive-helm.io/wait: after-hooks}}]"))
	claim, err := harness.Client.CoreV1().PersistentVolumeClaims(e.Namespace).Get(t.Context(), "data", metav1.GetOptions{})
	e.NoError(err)
	e.Equal(corev1.ClaimBound, claim.Status.Phase)
	e.NotContains(claim.Annotations, "progressive-helm.io/wait")
}

// This test breaks discovery for the whole cluster, so it runs alone.
func TestAPIServiceMustBeAvailable(t *testing.T) {
	e := harness.NewExtraEnv(t)
	values := func(backend string) string {
		return e.ValuesFlag(fmt.Sprintf(`extra: [{apiVersion: apiregistration.k8s.io/v1, kind: APIService, metadata: {name: v1.%[1]s.example.com},
	spec: {group: %[1]s.example.com, version: v1, groupPriorityMinimum: 100, versionPriority: 1, %[2]s}}]`, e.Namespace, backend))
	}

	r := e.Deploy(1, charts.Fleet, "--timeout=3", values("insecureSkipTLSVerify: true, service: {name: absent, namespace: "+e.Namespace+"}"))
	e.Contains(r.Cause.Message, "it is not available yet: service/absent")

	e.Deploy(0, charts.Fleet, values(""))
	e.Helm(harness.Helm3, "uninstall", "r")
}

// Helm waits for the claim until it times out.
func TestResourcesThatAreMeantToBeIdle(t *testing.T) {
	const chart = "testdata/idle-resources"
	e := harness.NewEnv(t, "--timeout=30")
	e.DeleteAtEnd(harness.Resource("storage.k8s.io/v1", "storageclasses"), e.Namespace+"-r")
	pods := e.WatchPods("")

	e.Deploy(0, chart)
	editor := e.AsEditor()
	e.Until("someone who may not read its class sees that the claim is idle", func() bool {
		return e.StartCommand(harness.Program, "status", "r", editor).WaitForExit() == 0
	})
	e.Deploy(0, chart, "--set=version=v2,claim=false")

	e.Empty(pods().Made)
	e.Zero(*e.Deployment("r").Spec.Replicas)
}
