//go:build e2e

package helmcompat

// Each chart here reproduces a fault that Helm's users report.

import (
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/progressive-helm/progressive-helm/e2e/charts"
	"github.com/progressive-helm/progressive-helm/e2e/harness"
	"github.com/progressive-helm/progressive-helm/internal/report"
)

// `helm test --logs` fails on a helper ConfigMap, and never shows a Job's log.
func TestJobTestWithItsScriptInAHelper(t *testing.T) {
	const chart = "testdata/test-job"
	e := harness.NewEnv(t)
	e.Deploy(0, chart)
	pods := e.WatchPods(harness.AppPods)

	r := e.Deploy(1, chart, "--set=version=v2,broken=true")

	e.Contains(r.Text, "check failed")
	e.Equal([]string{"r-check preview failed steered"}, r.TestRuns())
	e.Equal(map[string]int{"v2": 1}, pods().Made)
	e.RequirePods(2, "v1")
	e.RequireClean()

	r = e.Deploy(0, chart, "--set=version=v3", "--steps=1")
	e.Equal([]string{"r-check 1 passed steered", "r-check final passed shared"}, r.TestRuns())
	e.RequireClean()
}

// The chart renders differently each time, so it must be rendered once.
func TestGeneratedSecret(t *testing.T) {
	const chart = "testdata/generated-secret"
	e := harness.NewEnv(t)
	secret := func() map[string][]byte {
		s, err := harness.Client.CoreV1().Secrets(e.Namespace).Get(t.Context(), "r", metav1.GetOptions{})
		e.NoError(err)
		return s.Data
	}
	e.Deploy(0, chart)
	before := secret()

	e.Deploy(0, chart, charts.GoodV2)

	e.Equal(before["password"], secret()["password"])
	e.NotEqual(before["token"], secret()["token"])
	e.Len(e.Objects(harness.Resource("apps/v1", "replicasets")), 2)
	e.RequirePods(2, "v2")
	e.Helm(harness.Helm3, "test", "r")
}

// Helm resets the replicas that an autoscaler has set.
func TestAutoscalersReplicasAreLeftAlone(t *testing.T) {
	const chart = "testdata/hpa-replicas"
	e := harness.NewEnv(t)
	e.Deploy(0, chart)
	e.UntilPods(map[string]int{"v1": 3})
	pods := e.WatchPods(harness.AppPods)

	e.Deploy(0, chart, charts.GoodV2)
	e.RequirePods(3, "v2")
	e.Contains(e.Deploy(1, chart, "--set=version=v3,crash=true").Text, "fatal: bad build")
	e.RequirePods(3, "v2")

	e.Equal(3, pods().FewestReady)
	e.Contains(e.Helm(harness.Helm3, "get", "manifest", "r"), "replicas: 1")
}

func TestChartsOwnPauseAndPartitionAreKept(t *testing.T) {
	const chart = "testdata/own-pause-and-partition"
	e := harness.NewEnv(t)
	for _, step := range []struct {
		set       string
		paused    bool
		partition int32
		// The versions of front's pod, store-0 and store-1.
		versions []string
	}{
		{"version=v1", false, 0, []string{"v1", "v1", "v1"}},
		{"version=v2,partition=1", false, 1, []string{"v2", "v1", "v2"}},
		{"version=v3,paused=true,partition=2", true, 2, []string{"v2", "v1", "v2"}},
		{"version=v3", false, 0, []string{"v3", "v3", "v3"}},
	} {
		pods := e.WatchPods(harness.AppPods)
		before := e.CountPods()
		e.Deploy(0, chart, "--set", step.set)

		var versions []string
		for _, pod := range e.Pods(harness.AppPods) {
			versions = append(versions, pod.Labels["version"])
		}
		e.Equal(step.versions, versions, step.set)
		for version := range before {
			e.Zero(pods().Made[version], "no pod that is held back is replaced")
		}
		e.Equal(step.paused, e.Deployment("r-front").Spec.Paused)
		store, err := harness.Client.AppsV1().StatefulSets(e.Namespace).Get(t.Context(), "r-store", metav1.GetOptions{})
		e.NoError(err)
		e.Equal(step.partition, *store.Spec.UpdateStrategy.RollingUpdate.Partition)
	}
}

// After Helm's rollback the controller waits for ever on the crashing pod.
func TestStatefulSetsCrashingPodIsReplaced(t *testing.T) {
	const chart = "testdata/statefulset-bad-pod"
	e := harness.NewEnv(t)
	e.Deploy(0, chart)
	first := e.PodUIDs(harness.AppPods)[0]

	e.Contains(e.Deploy(1, chart, "--set=version=v2,crash=true").Text, "fatal: bad build")
	e.RequirePods(2, "v1")
	e.Equal(first, e.PodUIDs(harness.AppPods)[0])

	e.Deploy(0, chart, "--set=version=v3")
	e.RequirePods(2, "v3")
}

// Helm applies everything else, and then fails.
func TestImmutableFieldIsRefusedBeforeAnyChange(t *testing.T) {
	const chart = "testdata/immutable-field"
	e := harness.NewEnv(t)
	e.Deploy(0, chart)
	before := e.Objects(append(harness.SideKinds, harness.ChartKinds...)...)

	r := e.Deploy(2, chart, "--set=version=v2,headless=true")

	e.Equal(report.Rejected, r.Cause.Code)
	e.Equal("Service/r", r.Cause.Resource)
	e.Contains(r.Cause.Message, "spec.clusterIPs")
	e.Equal(before, e.Objects(append(harness.SideKinds, harness.ChartKinds...)...))
}

// Helm 3 records this release as deployed.
func TestCrashingSingleReplicaIsNotReady(t *testing.T) {
	const chart = "testdata/ready-too-early"
	e := harness.NewEnv(t)
	e.Deploy(0, chart)

	r := e.Deploy(1, chart, "--set=version=v2,crash=true")

	e.Contains(r.Text, "fatal: bad build")
	e.Less(r.Seconds, 60.0)
	e.RequirePods(1, "v1")
}

// Helm waits out its timeout, and gives no reason.
func TestPodThatNeverStartsIsExplained(t *testing.T) {
	harness.Parallel(t)
	const chart = "testdata/never-starts"
	for fault, tc := range map[string]struct {
		timeout string
		code    report.Code
		cause   string
	}{
		"image":  {"5m", report.PodFailed, "cannot pull image"},
		"secret": {"8", report.Timeout, `secret "absent" not found`},
		"node":   {"8", report.Timeout, "didn't match Pod's node affinity/selector"},
		"quota":  {"8", report.Timeout, "exceeded quota"},
	} {
		t.Run(fault, func(t *testing.T) {
			e := harness.NewEnv(t)
			e.Deploy(0, chart)
			before := e.PodUIDs(harness.AppPods)

			r := e.Deploy(1, chart, "--set=version=v2,fault="+fault, "--timeout="+tc.timeout)

			e.Equal(tc.code, r.Cause.Code)
			e.Contains(r.Cause.Message, tc.cause)
			e.NotEmpty(r.Cause.Remedy)
			e.Less(r.Seconds, 60.0)
			e.Equal(before, e.PodUIDs(harness.AppPods))
			e.RequirePods(2, "v1")
		})
	}
}

// The pod waits for the hook, and with --wait the hook waits for the pod.
func TestPodThatNeedsItsPostHook(t *testing.T) {
	const chart = "testdata/ready-after-hook"
	e := harness.NewEnv(t)

	r := e.Deploy(1, chart, "--timeout=8")
	e.Equal(report.Timeout, r.Cause.Code)
	e.Contains(r.Text, "post-install hook Job/r-init")
	e.Contains(r.Text, "wait: after-hooks")

	hookPods := e.WatchPods("job-name=r-init")
	e.Deploy(0, chart, "--config", e.WriteFile("config.yaml", "resources: [{match: {kind: Deployment}, annotations: {progressive-helm.io/wait: after-hooks}}]"))
	e.RequirePods(1, "v1")
	e.Equal(map[string]int{"": 1}, hookPods().Made)
	e.NotContains(e.Deployment("r").Annotations, "progressive-helm.io/wait")
}
