//go:build e2e

package steps

import (
	"os"
	"path/filepath"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/progressive-helm/progressive-helm/e2e/charts"
	"github.com/progressive-helm/progressive-helm/e2e/harness"
	"github.com/progressive-helm/progressive-helm/internal/report"
)

// This test runs alone, as its 20 pods need the whole machine.
func TestBadReleaseReachesOnePodAndNoUser(t *testing.T) {
	e := harness.NewExtraEnv(t, "--set=replicas=20,strategy.rollingUpdate.maxSurge=2,strategy.rollingUpdate.maxUnavailable=0")
	e.Deploy(0, charts.Web)
	before, traffic, pods := e.PodUIDs(harness.AppPods), e.SendTraffic("r-web"), e.WatchPods(harness.AppPods)

	markdown, junit := filepath.Join(e.Dir, "report.md"), filepath.Join(e.Dir, "junit.xml")
	r := e.Deploy(1, charts.Web, charts.BadV2, "--markdown", markdown, "--junit", junit)

	answered, failed := traffic()
	t.Logf("%d requests answered, %d failed, in %s", answered, failed, r.Took())
	e.Greater(float64(answered), 5*r.Seconds, "traffic must have flowed all along")
	e.Zero(failed)
	e.Equal(map[string]int{"v2": 1}, pods().Made)
	e.Equal(before, e.PodUIDs(harness.AppPods))
	e.RequirePods(20, "v1")
	e.Equal([]string{"superseded", "failed", "deployed"}, e.History())
	e.RequireClean()

	e.Equal(report.RolledBack, r.Outcome)
	e.Equal(report.TestFailed, r.Cause.Code)
	e.Equal([]string{"r-web-answers preview failed steered"}, r.TestRuns())
	e.Equal([2]int{3, 1}, [2]int{r.Revision, r.PreviousRevision})
	e.Contains(r.Text, "404 Not Found")
	for _, path := range []string{markdown, junit} {
		content, err := os.ReadFile(path)
		e.NoError(err)
		e.Contains(string(content), "404 Not Found")
	}
}

func TestAStepBoundsTheBadPods(t *testing.T) {
	harness.Parallel(t)
	for _, tc := range []struct {
		kind, steps string
		badPods     int
	}{
		{"Deployment", "2", 2},
		{"StatefulSet", "preview,10%", 1},
		{"DaemonSet", "preview,10%", 1},
	} {
		t.Run(tc.kind, func(t *testing.T) {
			e := harness.NewEnv(t, charts.QuickStart, "--set=kind="+tc.kind)
			e.Deploy(0, charts.Web)
			replicas, objects, pods := e.CountPods()["v1"], e.Objects(harness.ChartKinds...), e.WatchPods(harness.AppPods)
			e.Greater(replicas, tc.badPods)

			r := e.Deploy(1, charts.Web, charts.BadV2, "--steps", tc.steps)

			seen := pods()
			e.Equal(tc.badPods, seen.Made["v2"])
			e.GreaterOrEqual(seen.FewestReady, replicas-1)
			e.RequirePods(replicas, "v1")
			e.Equal(harness.WithoutRevision(objects), harness.WithoutRevision(e.Objects(harness.ChartKinds...)))
			e.RequireClean()
			e.Equal(tc.badPods, r.Layers[0].Workloads[0].NewPods)
		})
	}
}

func TestParallelFindsOneBadPodAmongGoodOnes(t *testing.T) {
	e := harness.NewEnv(t)
	values := e.ValuesFlag(`
workloads:
	app: {kind: StatefulSet, replicas: 4, spec: {podManagementPolicy: Parallel}, before: '[ $(cat index.html)$HOSTNAME != v2app-2 ] || rm index.html'}
tests:
	check: {script: expect app}`)
	e.Deploy(0, charts.Fleet, values)
	first := e.PodUIDs("apps.kubernetes.io/pod-index=0")

	r := e.Deploy(1, charts.Fleet, values, charts.GoodV2, "--steps=3", "--parallel")

	results := map[string]report.Result{}
	for _, test := range r.Tests {
		results[test.Targets[0]] = test.Result
	}
	e.Equal(map[string]report.Result{"app-1": report.Pass, "app-2": report.Fail, "app-3": report.Pass}, results)
	e.RequirePods(4, "v1")
	e.Equal(first, e.PodUIDs("apps.kubernetes.io/pod-index=0"))
	e.RequireClean()
}

func TestBadReleaseIsRemovedWhileAnOldPodIsUnready(t *testing.T) {
	harness.Parallel(t)
	for _, kind := range workloadKinds {
		t.Run(kind, func(t *testing.T) {
			e := harness.NewEnv(t, charts.QuickStart, "--set=replicas=3,kind="+kind)
			e.Deploy(0, charts.Web)
			replicas := e.CountPods()["v1"]
			e.Exec(e.Pods(harness.AppPods)[0].Name, "rm /tmp/www/ready")
			e.UntilPods(map[string]int{"v1": replicas - 1, "v1 unready": 1})
			pods := e.WatchPods(harness.AppPods)

			e.Deploy(1, charts.Web, charts.BadV2, "--steps=1")

			e.Empty(e.Pods("version=v2"))
			e.GreaterOrEqual(e.CountPods()["v1"], replicas-1)
			seen := pods()
			e.Equal(1, seen.Made["v2"])
			e.Equal(replicas-1, seen.FewestReady)
			e.RequireClean()
		})
	}
}

func TestCrashingPodIsRolledBackWithItsLog(t *testing.T) {
	e := harness.NewEnv(t, charts.QuickStart, "--set=replicas=2")
	e.Deploy(0, charts.Web)
	before := e.PodUIDs(harness.AppPods)

	r := e.Deploy(1, charts.Web, "--set=version=v2,fault=crash")

	e.Equal(report.PodFailed, r.Cause.Code)
	e.Contains(r.Text, "fatal: cannot read the configuration")
	e.Equal(before, e.PodUIDs(harness.AppPods))
	e.RequireClean()
}

func TestPodThatNeverGetsReadyTimesOut(t *testing.T) {
	e := harness.NewEnv(t, charts.QuickStart, "--set=replicas=2")
	e.Deploy(0, charts.Web)
	before := e.PodUIDs(harness.AppPods)

	r := e.Deploy(1, charts.Web, "--set=version=v2,fault=never-ready", "--steps=1", "--timeout=12")

	e.Equal(report.Timeout, r.Cause.Code)
	e.Contains(r.Text, "Readiness probe failed")
	e.RequireClean()
	e.Equal(before, e.PodUIDs(harness.AppPods))
}

func TestFailedHookIsRolledBack(t *testing.T) {
	e := harness.NewEnv(t)
	app := e.ValuesFlag(`workloads: {app: {}}`)
	e.Deploy(0, charts.Fleet, app)
	before := e.PodUIDs(harness.AppPods)

	r := e.Deploy(1, charts.Fleet, app, charts.GoodV2, e.ValuesFlag(`hooks: {migrate: {script: "echo no such column; exit 3", annotations: {helm.sh/hook-delete-policy: hook-failed}}}`))
	e.Equal(report.HookFailed, r.Cause.Code)
	e.Contains(r.Cause.Log, "no such column")
	e.Equal(before, e.PodUIDs(""), "the same pods, and the hook's is deleted")

	e.Deploy(1, charts.Fleet, app, charts.GoodV2, e.ValuesFlag(`hooks: {notify: {script: "exit 3", annotations: {helm.sh/hook: post-upgrade}}}`))
	e.RequirePods(2, "v1")
	e.RequireClean()
}

// A rollback by the previous manifest would undo the hand edit, and leave the
// deprecated serviceAccount field behind. Either would restart every pod.
func TestRollbackRestoresTheTemplateThatWasRunning(t *testing.T) {
	e := harness.NewEnv(t)
	values := e.ValuesFlag(`{workloads: {app: {replicas: 3}}, tests: {check: {script: expect app}}}`)
	e.Deploy(0, charts.Fleet, values)
	_, err := harness.Client.AppsV1().Deployments(e.Namespace).Patch(t.Context(), "app", types.MergePatchType,
		[]byte(`{"spec":{"template":{"metadata":{"labels":{"version":"hotfix"}}}}}`), metav1.PatchOptions{})
	e.NoError(err)
	e.UntilPods(map[string]int{"hotfix": 3})
	before := e.PodUIDs(harness.AppPods)

	e.Deploy(1, charts.Fleet, values, charts.GoodV2, "--steps=1", e.ValuesFlag(`
workloads: {app: {replicas: 1, before: rm index.html, podSpec: {serviceAccountName: app}}}
extra: [{apiVersion: v1, kind: ServiceAccount, metadata: {name: app}}]`))

	e.Equal(before, e.PodUIDs(harness.AppPods), "not even the scale-down may cost an old pod")
	accounts, err := harness.Client.CoreV1().ServiceAccounts(e.Namespace).List(t.Context(), metav1.ListOptions{})
	e.NoError(err)
	e.Len(accounts.Items, 1, "what the run created is deleted")
}

func TestFailedInstallIsRemovedButNotItsData(t *testing.T) {
	e := harness.NewEnv(t)
	r := e.Deploy(1, charts.Fleet, "--timeout=20", e.ValuesFlag(`
workloads:
	app: {}
	db:
		kind: StatefulSet
		spec:
			persistentVolumeClaimRetentionPolicy: {whenDeleted: Delete}
			volumeClaimTemplates: [{metadata: {name: disk}, spec: {accessModes: [ReadWriteOnce], storageClassName: "", resources: {requests: {storage: 1Mi}}}}]
extra:
	- {apiVersion: v1, kind: ConfigMap, metadata: {name: kept, annotations: {helm.sh/resource-policy: keep}}}
	- {apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Mi}}}}
	- apiVersion: batch/v1
		kind: Job
		metadata: {name: seed}
		spec: {backoffLimit: 0, template: {spec: {restartPolicy: Never, containers: [{name: main, image: "busybox:1.35", command: ["false"]}]}}}`))

	e.Equal("Job/seed", r.Cause.Resource)
	e.Len(r.Rollback.Left, 4)
	e.Contains(r.Rollback.Left, "the work of Job/seed, which failed: it is not undone")
	e.ElementsMatch([]string{"ConfigMap/kube-root-ca.crt", "ConfigMap/kept", "PersistentVolumeClaim/data", "PersistentVolumeClaim/disk-db-0"},
		harness.Names(e.Objects(append(harness.ChartKinds, harness.Resource("v1", "pods"), harness.Resource("v1", "secrets"))...)))
}
