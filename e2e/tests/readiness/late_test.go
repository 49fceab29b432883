//go:build e2e

package readiness

// What others do late: make a Secret, or scale a workload.

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/progressive-helm/progressive-helm/e2e/charts"
	"github.com/progressive-helm/progressive-helm/e2e/harness"
)

func TestSecretThatComesLateIsWaitedFor(t *testing.T) {
	const late = 36 * time.Second
	e, ofHook := harness.NewEnv(t), harness.NewExtraEnv(t)
	run := e.StartDeploy("testdata/late-secret")
	hookRun := ofHook.StartDeploy(charts.Fleet, ofHook.ValuesFlag(`extra: [{apiVersion: v1, kind: Pod, metadata: {name: migrate, annotations: {helm.sh/hook: pre-install}},
	spec: {restartPolicy: Never, containers: [{name: c, image: "busybox:1.35", command: ["true"], env: [{name: R, valueFrom: {secretKeyRef: {name: synced, key: REGION}}}]}]}}]`))
	secrets := harness.Resource("v1", "secrets")
	ofHook.Create(secrets, ofHook.Namespace, `{apiVersion: v1, kind: Secret, metadata: {name: synced}}`)

	run.UntilSays(`secret "synced" not found`)
	hookRun.UntilSays("couldn't find key REGION")
	e.Until("the Secret is late", func() bool {
		pods := append(e.Pods(""), ofHook.Pods("")...)
		e.Len(pods, 2, "a run has given up")
		return time.Since(pods[0].CreationTimestamp.Time) > late && time.Since(pods[1].CreationTimestamp.Time) > late
	})
	e.Contains(e.Status(1).TrueConditions(), "Failed ResourceFailed")

	const synced = `{apiVersion: v1, kind: Secret, metadata: {name: synced}, stringData: {REGION: north}}`
	e.Create(secrets, e.Namespace, synced)
	e.NoError(harness.Client.CoreV1().Secrets(ofHook.Namespace).Delete(t.Context(), "synced", metav1.DeleteOptions{}))
	ofHook.Create(secrets, ofHook.Namespace, synced)

	run.ExpectReport(0)
	e.RequirePods(1, "v1")
	hookRun.ExpectReport(0)
	e.Equal(corev1.PodSucceeded, ofHook.Pods("")[0].Status.Phase)
}

func TestRaisedMinimumOfAnAutoscalerIsWaitedFor(t *testing.T) {
	const chart = "testdata/hpa-min-raised"
	e := harness.NewEnv(t)
	e.Deploy(0, chart)

	e.Deploy(0, chart, "--set=minReplicas=3", e.AsEditor())

	e.RequirePods(3, "v1")
}
