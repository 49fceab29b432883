//go:build e2e

package e2e

import (
	"os"
	"path/filepath"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/progressive-helm/progressive-helm/internal/report"
)

// The headline. It runs alone, as its 20 pods need the whole machine.
func TestBadReleaseReachesOnePodAndNoUser(t *testing.T) {
	w := anotherWorld(t, "--set=replicas=20,strategy.rollingUpdate.maxSurge=2,strategy.rollingUpdate.maxUnavailable=0")
	w.deploy(0, web)
	before, traffic, pods := w.uids(appPods), w.sendTraffic("r-web"), w.watchPods(appPods)

	markdown, junit := filepath.Join(w.dir, "report.md"), filepath.Join(w.dir, "junit.xml")
	r := w.deploy(1, web, bad, "--markdown", markdown, "--junit", junit)

	answered, failed := traffic()
	t.Logf("%d requests answered, %d failed, in %s", answered, failed, r.Took())
	w.Greater(float64(answered), 5*r.Seconds, "traffic must have flowed all along")
	w.Zero(failed)
	w.Equal(map[string]int{"v2": 1}, pods().made)
	w.Equal(before, w.uids(appPods))
	w.has(20, "v1")
	w.Equal([]string{"superseded", "failed", "deployed"}, w.history())
	w.isClean()

	w.Equal(report.RolledBack, r.Outcome)
	w.Equal(report.TestFailed, r.Cause.Code)
	w.Equal([]string{"r-web-answers preview failed steered"}, r.runs())
	w.Equal([2]int{3, 1}, [2]int{r.Revision, r.PreviousRevision})
	w.Contains(r.text, "404 Not Found")
	for _, path := range []string{markdown, junit} {
		content, err := os.ReadFile(path)
		w.NoError(err)
		w.Contains(string(content), "404 Not Found")
	}
}

func TestAStepBoundsTheBadPods(t *testing.T) {
	t.Parallel()
	for _, tc := range []struct {
		kind, steps string
		badPods     int
	}{
		{"Deployment", "2", 2},
		{"StatefulSet", "preview,10%", 1},
		{"DaemonSet", "preview,10%", 1},
	} {
		t.Run(tc.kind, func(t *testing.T) {
			w := newWorld(t, quick, "--set=kind="+tc.kind)
			w.deploy(0, web)
			replicas, objects, pods := w.census()["v1"], w.objects(chartKinds...), w.watchPods(appPods)
			w.Greater(replicas, tc.badPods)

			r := w.deploy(1, web, bad, "--steps", tc.steps)

			seen := pods()
			w.Equal(tc.badPods, seen.made["v2"])
			w.GreaterOrEqual(seen.fewestReady, replicas-1)
			w.has(replicas, "v1")
			w.Equal(withoutRevision(objects), withoutRevision(w.objects(chartKinds...)))
			w.isClean()
			w.Equal(tc.badPods, r.Layers[0].Workloads[0].NewPods)
		})
	}
}

func TestParallelFindsOneBadPodAmongGoodOnes(t *testing.T) {
	w := newWorld(t)
	values := w.values(`
workloads:
	app: {kind: StatefulSet, replicas: 4, spec: {podManagementPolicy: Parallel}, before: '[ $(cat index.html)$HOSTNAME != v2app-2 ] || rm index.html'}
tests:
	check: {script: expect app}`)
	w.deploy(0, fleet, values)
	first := w.uids("apps.kubernetes.io/pod-index=0")

	r := w.deploy(1, fleet, values, good, "--steps=3", "--parallel")

	results := map[string]report.Result{}
	for _, test := range r.Tests {
		results[test.Targets[0]] = test.Result
	}
	w.Equal(map[string]report.Result{"app-1": report.Pass, "app-2": report.Fail, "app-3": report.Pass}, results)
	w.has(4, "v1")
	w.Equal(first, w.uids("apps.kubernetes.io/pod-index=0"))
	w.isClean()
}

func TestBadReleaseIsRemovedWhileAnOldPodIsUnready(t *testing.T) {
	t.Parallel()
	for _, kind := range kinds {
		t.Run(kind, func(t *testing.T) {
			w := newWorld(t, quick, "--set=replicas=3,kind="+kind)
			w.deploy(0, web)
			replicas := w.census()["v1"]
			w.exec(w.pods(appPods)[0].Name, "rm /tmp/www/ready")
			w.untilHas(map[string]int{"v1": replicas - 1, "v1 unready": 1})
			pods := w.watchPods(appPods)

			w.deploy(1, web, bad, "--steps=1")

			w.Empty(w.pods("version=v2"))
			w.GreaterOrEqual(w.census()["v1"], replicas-1)
			seen := pods()
			w.Equal(1, seen.made["v2"])
			w.Equal(replicas-1, seen.fewestReady)
			w.isClean()
		})
	}
}

func TestCrashingPodIsRolledBackWithItsLog(t *testing.T) {
	w := newWorld(t, quick, "--set=replicas=2")
	w.deploy(0, web)
	before := w.uids(appPods)

	r := w.deploy(1, web, "--set=version=v2,fault=crash")

	w.Equal(report.PodFailed, r.Cause.Code)
	w.Contains(r.text, "fatal: cannot read the configuration")
	w.Equal(before, w.uids(appPods))
	w.isClean()
}

func TestPodThatNeverGetsReadyTimesOut(t *testing.T) {
	w := newWorld(t, quick, "--set=replicas=2")
	w.deploy(0, web)
	before := w.uids(appPods)

	r := w.deploy(1, web, "--set=version=v2,fault=never-ready", "--steps=1", "--timeout=12")

	w.Equal(report.Timeout, r.Cause.Code)
	w.Contains(r.text, "Readiness probe failed")
	w.isClean()
	w.Equal(before, w.uids(appPods))
}

func TestFailedHookIsRolledBack(t *testing.T) {
	w := newWorld(t)
	app := w.values(`workloads: {app: {}}`)
	w.deploy(0, fleet, app)
	before := w.uids(appPods)

	r := w.deploy(1, fleet, app, good, w.values(`hooks: {migrate: {script: "echo no such column; exit 3", annotations: {helm.sh/hook-delete-policy: hook-failed}}}`))
	w.Equal(report.HookFailed, r.Cause.Code)
	w.Contains(r.Cause.Log, "no such column")
	w.Equal(before, w.uids(""), "the same pods, and the hook's is deleted")

	w.deploy(1, fleet, app, good, w.values(`hooks: {notify: {script: "exit 3", annotations: {helm.sh/hook: post-upgrade}}}`))
	w.has(2, "v1")
	w.isClean()
}

// A rollback by the previous manifest would undo the hand edit, and leave the
// deprecated serviceAccount field behind. Either would restart every pod.
func TestRollbackRestoresTheTemplateThatWasRunning(t *testing.T) {
	w := newWorld(t)
	values := w.values(`{workloads: {app: {replicas: 3}}, tests: {check: {script: expect app}}}`)
	w.deploy(0, fleet, values)
	_, err := client.AppsV1().Deployments(w.namespace).Patch(t.Context(), "app", types.MergePatchType,
		[]byte(`{"spec":{"template":{"metadata":{"labels":{"version":"hotfix"}}}}}`), metav1.PatchOptions{})
	w.NoError(err)
	w.untilHas(map[string]int{"hotfix": 3})
	before := w.uids(appPods)

	w.deploy(1, fleet, values, good, "--steps=1", w.values(`
workloads: {app: {replicas: 1, before: rm index.html, podSpec: {serviceAccountName: app}}}
extra: [{apiVersion: v1, kind: ServiceAccount, metadata: {name: app}}]`))

	w.Equal(before, w.uids(appPods), "not even the scale-down may cost an old pod")
	accounts, err := client.CoreV1().ServiceAccounts(w.namespace).List(t.Context(), metav1.ListOptions{})
	w.NoError(err)
	w.Len(accounts.Items, 1, "what the run created is deleted")
}

func TestFailedInstallIsRemovedButNotItsData(t *testing.T) {
	w := newWorld(t)
	r := w.deploy(1, fleet, "--timeout=20", w.values(`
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

	w.Equal("Job/seed", r.Cause.Resource)
	w.Len(r.Rollback.Left, 3)
	w.ElementsMatch([]string{"ConfigMap/kube-root-ca.crt", "ConfigMap/kept", "PersistentVolumeClaim/data", "PersistentVolumeClaim/disk-db-0"},
		names(w.objects(append(chartKinds, resource("v1", "pods"), resource("v1", "secrets"))...)))
}
