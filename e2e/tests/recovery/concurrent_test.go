//go:build e2e

package recovery

import (
	"fmt"
	"net/http"
	"path"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/progressive-helm/progressive-helm/e2e/charts"
	"github.com/progressive-helm/progressive-helm/e2e/harness"
	"github.com/progressive-helm/progressive-helm/internal/report"
)

func TestFiveRunsTakeTurns(t *testing.T) {
	e := harness.NewChaosEnv(t, "v1")
	budget := watchBudget(e)
	var mu sync.Mutex
	var writers []int // who began or ended a write
	var runs []*harness.Subprocess
	for i := range 5 {
		note := func() {
			mu.Lock()
			defer mu.Unlock()
			writers = append(writers, i)
		}
		proxyFlag := e.InterceptWithLogsFlag(func(rw http.ResponseWriter, r *http.Request, cluster http.Handler) {
			if harness.IsWrite(r) && !harness.IsAboutLock(r) {
				note()
				defer note()
			}
			cluster.ServeHTTP(rw, r)
		})
		runs = append(runs, e.StartDeploy(charts.Chaos, proxyFlag, fmt.Sprintf("--set=version=run%d", i), "--steps=1", "--no-tests", "--lock-timeout=5m"))
	}
	var revisions []int
	for _, run := range runs {
		revisions = append(revisions, run.ExpectReport(0).Revision)
	}

	turns := slices.Compact(writers)
	e.Len(turns, 5, "each run made all of its writes before the next made any")
	e.ElementsMatch([]int{2, 3, 4, 5, 6}, revisions)
	e.RequireChaosAt(fmt.Sprint("run", turns[4]))
	budget()
}

func TestRunThatHasLostItsLockWritesNoMore(t *testing.T) {
	e := harness.NewChaosEnv(t, "v1")
	var woken atomic.Bool
	var late atomic.Int32
	sleeper := e.Command(harness.Program, "deploy", "r", charts.Chaos, "-o=json", charts.GoodV2, "--steps=1,10s", e.InterceptWithLogsFlag(func(rw http.ResponseWriter, r *http.Request, cluster http.Handler) {
		if woken.Load() && harness.IsWrite(r) && !harness.IsAboutLock(r) {
			late.Add(1)
		}
		cluster.ServeHTTP(rw, r)
	}))
	sleeper.Env = append(sleeper.Env, "GITHUB_RUN_ID=", "CI_JOB_URL=https://ci.example.com/jobs/7")
	e.NoError(sleeper.Start())
	sleeper.UntilSays("Step 10s")
	e.NoError(sleeper.Process.Signal(syscall.SIGSTOP))

	r := e.Deploy(2, charts.Chaos, "--set=version=v3", "--lock-timeout=2")
	e.Equal(report.Locked, r.Cause.Code)
	e.Contains(r.Cause.Message, "locked by https://ci.example.com/jobs/7")
	e.GreaterOrEqual(r.Seconds, 2.0)
	e.Deploy(0, charts.Chaos, "--set=version=v3", "--steps=1")

	// The frozen run's soak is over, so the run would go on at once.
	woken.Store(true)
	e.NoError(sleeper.Process.Signal(syscall.SIGCONT))
	e.Equal(report.Locked, sleeper.ExpectReport(3).Cause.Code)
	e.Zero(late.Load())
	e.RequireChaosAt("v3")
}

func TestHelmRollbackInMidRunIsNotWrittenOver(t *testing.T) {
	harness.Parallel(t)
	for name, helm := range map[string]string{"Helm 3": harness.Helm3, "Helm 4": harness.Helm4} {
		t.Run(name, func(t *testing.T) {
			e := harness.NewChaosEnv(t, "v1")
			run := e.StartDeploy(charts.Chaos, charts.GoodV2, charts.SoakAtOnePod)
			e.UntilChaosSoaks()

			refused := e.StartCommand(helm, "upgrade", "r", charts.Chaos, "--set=version=v3")
			e.NotZero(refused.WaitForExit(), "Helm does not upgrade a pending release")
			e.Helm(helm, "rollback", "r", "1")

			r := run.ExpectReport(3)
			e.Equal(report.Conflict, r.Cause.Code)
			e.Contains(r.Cause.Message, "revision 3")
			e.UntilPods(map[string]int{"v1": 7})
			e.Equal([]string{"superseded", "pending-upgrade", "deployed"}, e.History())
			e.RequireClean()
		})
	}
}

// Deleting the pending record is the usual advice for "another operation is in progress".
func TestHelmUpgradeAfterOurRecordWasDeleted(t *testing.T) {
	e := harness.NewChaosEnv(t, "v1")
	var once sync.Once
	proxyFlag := e.InterceptWithLogsFlag(func(rw http.ResponseWriter, r *http.Request, cluster http.Handler) {
		if harness.StartsChaosTest(r) {
			once.Do(func() {
				_ = harness.Client.CoreV1().Secrets(e.Namespace).Delete(e.Context(), "sh.helm.release.v1.r.v2", metav1.DeleteOptions{})
			})
		}
		cluster.ServeHTTP(rw, r)
	})
	r := e.Deploy(3, charts.Chaos, proxyFlag, charts.GoodV2, "--steps=1", "--set=verdict=hang")
	e.Equal(report.Conflict, r.Cause.Code)
	e.Equal([]string{"deployed"}, e.History())
	e.Contains(e.Abort(0).Warnings[0], "Deployment/web is held")
	e.HelmUpgrade(harness.Helm3, charts.Chaos, "--set=version=v3", "--no-hooks")
	e.EqualValues(2_000_000_000, e.Deployment("web").Spec.MinReadySeconds, "no record tells Helm of the hold")

	e.Deploy(0, charts.Chaos, "--set=version=v4", "--steps=1")
	e.RequirePods(7, "v4")
	e.RequireClean()
}

func TestHelmUpgradeJustBeforeOursIsNotWrittenOver(t *testing.T) {
	e := harness.NewChaosEnv(t, "v1")
	rival := e.Command(harness.Helm3, "upgrade", "r", charts.Chaos, "--set=version=v3", "--no-hooks")
	proxyFlag := e.InterceptWithLogsFlag(func(rw http.ResponseWriter, r *http.Request, cluster http.Handler) {
		if harness.IsCreateOf(r, "sh.helm.release.v1.r.v2") {
			_ = rival.Run() // the history tells
		}
		cluster.ServeHTTP(rw, r)
	})

	e.Equal(report.Conflict, e.Deploy(2, charts.Chaos, proxyFlag, charts.GoodV2).Cause.Code)
	e.UntilPods(map[string]int{"v3": 7})
	e.RequireChaosAt("v3")
}

// editingProxy returns the flag of a proxy at which someone edits an object, just before the first request that fits.
func editingProxy(e *harness.Env, when func(*http.Request) bool, kind, name, patch string) string {
	var once sync.Once
	return e.InterceptWithLogsFlag(func(rw http.ResponseWriter, r *http.Request, cluster http.Handler) {
		if when(r) {
			once.Do(func() { editObject(e, "kubectl-edit", kind, name, patch) })
		}
		cluster.ServeHTTP(rw, r)
	})
}

func editObject(e *harness.Env, tool, kind, name, patch string) {
	version := map[string]string{"configmaps": "v1", "deployments": "apps/v1"}[kind]
	_, err := harness.Dynamic.Resource(harness.Resource(version, kind)).Namespace(e.Namespace).
		Patch(e.Context(), name, types.StrategicMergePatchType, []byte(patch), metav1.PatchOptions{FieldManager: tool})
	if err != nil {
		e.T.Error(err)
	}
}

func TestEditInMidRunIsNotWrittenOver(t *testing.T) {
	harness.Parallel(t)
	storing := func(r *http.Request) bool { return harness.IsCreateOf(r, "sh.helm.release.v1.r.v2") }
	for name, tc := range map[string]struct {
		when                       func(*http.Request) bool
		kind, object, patch, stays string
		verdict                    string
		cause                      report.Code
	}{
		"before it is written": {storing, "configmaps", "ConfigMap/settings", `{"data": {"colour": "red"}}`, "colour: red", "pass", report.Conflict},
		"before a rollback":    {harness.StartsChaosTest, "configmaps", "ConfigMap/settings", `{"data": {"colour": "red"}}`, "colour: red", "fail", report.TestFailed},
		"scaling":              {harness.StartsChaosTest, "deployments", "Deployment/web", `{"spec": {"replicas": 5}}`, "replicas: 5", "fail", report.TestFailed},
	} {
		t.Run(name, func(t *testing.T) {
			e := harness.NewChaosEnv(t, "v1")
			proxyFlag := editingProxy(e, tc.when, tc.kind, path.Base(tc.object), tc.patch)

			r := e.Deploy(1, charts.Chaos, proxyFlag, charts.GoodV2, "--steps=1", "--set=verdict="+tc.verdict)

			e.Equal(tc.cause, r.Cause.Code)
			e.Contains(e.ChartObjects()[tc.object], tc.stays)
			e.Contains(e.ChartObjects()[tc.object], "version: v1")
			e.Contains(strings.Join(r.Rollback.Left, "\n"), "the edit of "+tc.object)
			e.Empty(e.Pods("version=v2"))
			e.RequireClean()

			// The edit is now older than the run, and the chart has the last word, as with Helm.
			e.Deploy(0, charts.Chaos, charts.GoodV2, "--steps=1")
			e.RequireChaosAt("v2")
			e.Contains(e.ChartObjects()["ConfigMap/settings"], "colour: blue")
		})
	}
}

const hotfix = `{"spec": {"template": {"spec": {"containers": [{"name": "main", "env": [{"name": "HOTFIX", "value": "on"}]}]}}}}`

func TestEditOfAWorkloadLeavesItKept(t *testing.T) {
	e := harness.NewChaosEnv(t, "v1")
	installed, budget := e.ChartObjects(), watchBudget(e)

	r := e.Deploy(3, charts.Chaos, charts.GoodV2, "--steps=1", "--set=verdict=hang", editingProxy(e, harness.StartsChaosTest, "deployments", "web", hotfix))

	e.Equal(report.Kept, r.Outcome)
	e.Equal(report.Conflict, r.Cause.Code)
	e.Equal("Deployment/web", r.Cause.Resource)
	e.NotContains(r.Summary, "pod", "an edit changes which pods count as new")
	e.Contains(e.ChartObjects()["Deployment/web"], "HOTFIX")
	e.Len(e.Pods("app=web,version=v1"), 4)
	e.Abort(0, e.Flags...)
	e.Equal(installed, e.ChartObjects())
	budget()
}

func TestChartThatRunsKubectlIsNoRival(t *testing.T) {
	harness.Parallel(t)
	for _, flag := range []string{"--overwrite-edits", "--set=colour=kubectl rollout restart"} {
		t.Run(flag, func(t *testing.T) {
			e := harness.NewChaosEnv(t, "v1")
			e.Deploy(0, charts.Chaos, charts.GoodV2, flag, "--steps=100%", editingProxy(e, func(r *http.Request) bool {
				return r.Method == http.MethodPatch && harness.IsWrite(r) && strings.Contains(r.URL.Path, "/statefulsets/")
			}, "deployments", "web", hotfix))
			e.RequireChaosAt("v2")
		})
	}
}

func TestWriteThatAnOutageDelayedDoesNotFollowHelmsRollback(t *testing.T) {
	e := harness.NewChaosEnv(t, "v1")
	var away, back atomic.Bool
	proxyFlag := e.InterceptWithLogsFlag(func(rw http.ResponseWriter, r *http.Request, cluster http.Handler) {
		if r.Method == http.MethodPatch && harness.IsWrite(r) && strings.Contains(r.URL.Path, "/deployments/") {
			away.Store(true)
		}
		// No watch tells of Helm's revision.
		if away.Load() && !back.Load() || r.URL.Query().Has("watch") && strings.HasSuffix(r.URL.Path, "/secrets") {
			hangUp(rw, r, cluster)
		}
		cluster.ServeHTTP(rw, r)
	})
	run := e.StartDeploy(charts.Chaos, proxyFlag, charts.GoodV2, "--steps=1")
	e.Until("the cluster is away", away.Load)
	e.Helm(harness.Helm3, "rollback", "r", "1")
	back.Store(true)

	e.Equal(report.Conflict, run.ExpectReport(3).Cause.Code)
	e.Equal("v1", e.Deployment("web").Spec.Template.Labels["version"])
	e.UntilPods(map[string]int{"v1": 7})
	e.RequireClean()
}

func TestEditThatIsInNobodysWayIsAWarning(t *testing.T) {
	e := harness.NewChaosEnv(t, "v1")
	r := e.Deploy(0, charts.Chaos, charts.GoodV2, "--steps=1", editingProxy(e, harness.StartsChaosTest, "configmaps", "settings", `{"data": {"colour": "red"}}`))
	e.Equal([]string{"someone has edited ConfigMap/settings (.data.colour, by kubectl-edit) during the run; the edit stays"}, r.UnexpectedWarnings())
	e.Contains(e.ChartObjects()["ConfigMap/settings"], "colour: red")
}

func TestHooksAndControllersAreNoRivals(t *testing.T) {
	e := harness.NewChaosEnv(t, "v1")
	proxyFlag := e.InterceptWithLogsFlag(func(rw http.ResponseWriter, r *http.Request, cluster http.Handler) {
		if harness.IsCreateOf(r, `"name":"migrate"`) {
			editObject(e, "kubectl-patch", "configmaps", "settings", `{"data": {"colour": "grey"}}`)
		} else if harness.StartsChaosTest(r) {
			editObject(e, "Reloader", "deployments", "web", `{"spec": {"revisionHistoryLimit": 3}}`)
		}
		cluster.ServeHTTP(rw, r)
	})
	e.Empty(e.Deploy(0, charts.Chaos, proxyFlag, charts.GoodV2, "--steps=1").UnexpectedWarnings())
	e.Contains(e.ChartObjects()["ConfigMap/settings"], "colour: blue")
}
