//go:build e2e

package e2e

// Each chart here reproduces a fault that Helm's users report.

import (
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/progressive-helm/progressive-helm/internal/report"
)

// `helm test --logs` fails on a helper ConfigMap, and never shows a Job's log.
func TestJobTestWithItsScriptInAHelper(t *testing.T) {
	const chart = "testdata/test-job"
	w := newWorld(t)
	w.deploy(0, chart)
	pods := w.watchPods(appPods)

	r := w.deploy(1, chart, "--set=version=v2,broken=true")

	w.Contains(r.text, "check failed")
	w.Equal([]string{"r-check preview failed steered"}, r.runs())
	w.Equal(map[string]int{"v2": 1}, pods().made)
	w.has(2, "v1")
	w.isClean()

	r = w.deploy(0, chart, "--set=version=v3", "--steps=1")
	w.Equal([]string{"r-check 1 passed steered", "r-check final passed shared"}, r.runs())
	w.isClean()
}

// The chart renders differently each time, so it must be rendered once.
func TestGeneratedSecret(t *testing.T) {
	const chart = "testdata/generated-secret"
	w := newWorld(t)
	secret := func() map[string][]byte {
		s, err := client.CoreV1().Secrets(w.namespace).Get(t.Context(), "r", metav1.GetOptions{})
		w.NoError(err)
		return s.Data
	}
	w.deploy(0, chart)
	before := secret()

	w.deploy(0, chart, good)

	w.Equal(before["password"], secret()["password"])
	w.NotEqual(before["token"], secret()["token"])
	w.Len(w.objects(resource("apps/v1", "replicasets")), 2)
	w.has(2, "v2")
	w.helm(helm3, "test", "r")
}

// Helm resets the replicas that an autoscaler has set.
func TestAutoscalersReplicasAreLeftAlone(t *testing.T) {
	const chart = "testdata/hpa-replicas"
	w := newWorld(t)
	w.deploy(0, chart)
	w.untilHas(map[string]int{"v1": 3})
	pods := w.watchPods(appPods)

	w.deploy(0, chart, good)
	w.has(3, "v2")
	w.Contains(w.deploy(1, chart, "--set=version=v3,crash=true").text, "fatal: bad build")
	w.has(3, "v2")

	w.Equal(3, pods().fewestReady)
	w.Contains(w.helm(helm3, "get", "manifest", "r"), "replicas: 1")
}

func TestChartsOwnPauseAndPartitionAreKept(t *testing.T) {
	const chart = "testdata/chart-holds-rollout"
	w := newWorld(t)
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
		pods := w.watchPods(appPods)
		before := w.census()
		w.deploy(0, chart, "--set", step.set)

		var versions []string
		for _, pod := range w.pods(appPods) {
			versions = append(versions, pod.Labels["version"])
		}
		w.Equal(step.versions, versions, step.set)
		for version := range before {
			w.Zero(pods().made[version], "no pod that is held back is replaced")
		}
		w.Equal(step.paused, w.deployment("r-front").Spec.Paused)
		store, err := client.AppsV1().StatefulSets(w.namespace).Get(t.Context(), "r-store", metav1.GetOptions{})
		w.NoError(err)
		w.Equal(step.partition, *store.Spec.UpdateStrategy.RollingUpdate.Partition)
	}
}

// After Helm's rollback the controller waits for ever on the crashing pod.
func TestStatefulSetsCrashingPodIsReplaced(t *testing.T) {
	const chart = "testdata/statefulset-bad-pod"
	w := newWorld(t)
	w.deploy(0, chart)
	first := w.uids(appPods)[0]

	w.Contains(w.deploy(1, chart, "--set=version=v2,crash=true").text, "fatal: bad build")
	w.has(2, "v1")
	w.Equal(first, w.uids(appPods)[0])

	w.deploy(0, chart, "--set=version=v3")
	w.has(2, "v3")
}

// Helm applies everything else, and then fails.
func TestImmutableFieldIsRefusedBeforeAnyChange(t *testing.T) {
	const chart = "testdata/immutable-field"
	w := newWorld(t)
	w.deploy(0, chart)
	before := w.objects(append(sideKinds, chartKinds...)...)

	r := w.deploy(2, chart, "--set=version=v2,headless=true")

	w.Equal(report.Rejected, r.Cause.Code)
	w.Equal("Service/r", r.Cause.Resource)
	w.Contains(r.Cause.Message, "spec.clusterIPs")
	w.Equal(before, w.objects(append(sideKinds, chartKinds...)...))
}

// Helm 3 records this release as deployed.
func TestCrashingSingleReplicaIsNotReady(t *testing.T) {
	const chart = "testdata/ready-too-early"
	w := newWorld(t)
	w.deploy(0, chart)

	r := w.deploy(1, chart, "--set=version=v2,crash=true")

	w.Contains(r.text, "fatal: bad build")
	w.Less(r.Seconds, 60.0)
	w.has(1, "v1")
}

// Helm waits out its timeout, and gives no reason.
func TestPodThatNeverStartsIsExplained(t *testing.T) {
	t.Parallel()
	const chart = "testdata/never-starts"
	for fault, tc := range map[string]struct {
		timeout string
		code    report.Code
		cause   string
	}{
		"image":  {"5m", report.PodFailed, "cannot pull image"},
		"secret": {"5m", report.PodFailed, `secret "absent" not found`},
		"node":   {"8", report.Timeout, "didn't match Pod's node affinity/selector"},
		"quota":  {"8", report.Timeout, "exceeded quota"},
	} {
		t.Run(fault, func(t *testing.T) {
			w := newWorld(t)
			w.deploy(0, chart)
			before := w.uids(appPods)

			r := w.deploy(1, chart, "--set=version=v2,fault="+fault, "--timeout="+tc.timeout)

			w.Equal(tc.code, r.Cause.Code)
			w.Contains(r.Cause.Message, tc.cause)
			w.NotEmpty(r.Cause.Remedy)
			w.Less(r.Seconds, 60.0)
			w.Equal(before, w.uids(appPods))
			w.has(2, "v1")
		})
	}
}

// The pod waits for the hook, and with --wait the hook waits for the pod.
func TestPodThatNeedsItsPostHook(t *testing.T) {
	const chart = "testdata/ready-after-hook"
	w := newWorld(t)

	r := w.deploy(1, chart, "--timeout=8")
	w.Equal(report.Timeout, r.Cause.Code)
	w.Contains(r.text, "post-install hook Job/r-init")
	w.Contains(r.text, "wait: after-hooks")

	hookPods := w.watchPods("job-name=r-init")
	w.deploy(0, chart, "--config", w.file("config.yaml", "resources: [{match: {kind: Deployment}, annotations: {progressive-helm.io/wait: after-hooks}}]"))
	w.has(1, "v1")
	w.Equal(map[string]int{"": 1}, hookPods().made)
	w.NotContains(w.deployment("r").Annotations, "progressive-helm.io/wait")
}
