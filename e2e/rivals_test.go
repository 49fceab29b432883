//go:build e2e

package e2e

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

	"github.com/progressive-helm/progressive-helm/internal/report"
)

func TestFiveRunsTakeTurns(t *testing.T) {
	w := staged(t, "v1")
	budget := w.keepsBudget()
	var mu sync.Mutex
	var writers []int // who began or ended a write
	var runs []*process
	for i := range 5 {
		note := func() {
			mu.Lock()
			defer mu.Unlock()
			writers = append(writers, i)
		}
		way := w.through(func(rw http.ResponseWriter, r *http.Request, cluster http.Handler) {
			if writes(r) && !ofLock(r) {
				note()
				defer note()
			}
			cluster.ServeHTTP(rw, r)
		})
		runs = append(runs, w.startDeploy(chaos, way, fmt.Sprintf("--set=version=run%d", i), "--steps=1", "--no-tests", "--lock-timeout=5m"))
	}
	var revisions []int
	for _, run := range runs {
		revisions = append(revisions, run.expect(0).Revision)
	}

	turns := slices.Compact(writers)
	w.Len(turns, 5, "each run made all of its writes before the next made any")
	w.ElementsMatch([]int{2, 3, 4, 5, 6}, revisions)
	w.isAt(fmt.Sprint("run", turns[4]))
	budget()
}

func (w *world) untilHeld() { w.untilHas(map[string]int{"v1": 6, "v2": 1}) }

func TestRunThatHasLostItsLockWritesNoMore(t *testing.T) {
	w := staged(t, "v1")
	var woken atomic.Bool
	var late atomic.Int32
	sleeper := w.command(program, "deploy", "r", chaos, "-o=json", good, "--steps=1,10s", w.through(func(rw http.ResponseWriter, r *http.Request, cluster http.Handler) {
		if woken.Load() && writes(r) && !ofLock(r) {
			late.Add(1)
		}
		cluster.ServeHTTP(rw, r)
	}))
	sleeper.Env = append(sleeper.Env, "GITHUB_RUN_ID=", "CI_JOB_URL=https://ci.example.com/jobs/7")
	w.NoError(sleeper.Start())
	sleeper.says("Step 10s")
	w.NoError(sleeper.Process.Signal(syscall.SIGSTOP))

	r := w.deploy(2, chaos, "--set=version=v3", "--lock-timeout=2")
	w.Equal(report.Locked, r.Cause.Code)
	w.Contains(r.Cause.Message, "locked by https://ci.example.com/jobs/7")
	w.GreaterOrEqual(r.Seconds, 2.0)
	w.deploy(0, chaos, "--set=version=v3", "--steps=1")

	// Its hold is over, so it would go on at once.
	woken.Store(true)
	w.NoError(sleeper.Process.Signal(syscall.SIGCONT))
	w.Equal(report.Locked, sleeper.expect(3).Cause.Code)
	w.Zero(late.Load())
	w.isAt("v3")
}

func TestHelmRollbackInMidRunIsNotWrittenOver(t *testing.T) {
	t.Parallel()
	for name, helm := range map[string]string{"Helm 3": helm3, "Helm 4": helm4} {
		t.Run(name, func(t *testing.T) {
			w := staged(t, "v1")
			run := w.startDeploy(chaos, good, holding)
			w.untilHeld()

			refused := w.start(helm, "upgrade", "r", chaos, "--set=version=v3")
			w.NotZero(refused.wait(), "Helm does not upgrade a pending release")
			w.helm(helm, "rollback", "r", "1")

			r := run.expect(3)
			w.Equal(report.Conflict, r.Cause.Code)
			w.Contains(r.Cause.Message, "revision 3")
			w.untilHas(map[string]int{"v1": 7})
			w.Equal([]string{"superseded", "pending-upgrade", "deployed"}, w.history())
			w.isClean()
		})
	}
}

// That is the usual advice for "another operation is in progress".
func TestHelmUpgradeAfterOurRecordWasDeleted(t *testing.T) {
	w := staged(t, "v1")
	var once sync.Once
	way := w.through(func(rw http.ResponseWriter, r *http.Request, cluster http.Handler) {
		if startsTest(r) {
			once.Do(func() {
				_ = client.CoreV1().Secrets(w.namespace).Delete(w.Context(), "sh.helm.release.v1.r.v2", metav1.DeleteOptions{})
			})
		}
		cluster.ServeHTTP(rw, r)
	})
	r := w.deploy(3, chaos, way, good, "--steps=1", "--set=verdict=hang")
	w.Equal(report.Conflict, r.Cause.Code)
	w.Equal([]string{"deployed"}, w.history())
	w.Contains(w.abort(0).Warnings[0], "Deployment/web is held")
	w.helmUpgrade(helm3, chaos, "--set=version=v3", "--no-hooks")
	w.EqualValues(2_000_000_000, w.deployment("web").Spec.MinReadySeconds, "no record tells Helm of the hold")

	w.deploy(0, chaos, "--set=version=v4", "--steps=1")
	w.has(7, "v4")
	w.isClean()
}

func TestHelmUpgradeJustBeforeOursIsNotWrittenOver(t *testing.T) {
	w := staged(t, "v1")
	rival := w.command(helm3, "upgrade", "r", chaos, "--set=version=v3", "--no-hooks")
	way := w.through(func(rw http.ResponseWriter, r *http.Request, cluster http.Handler) {
		if creates(r, "sh.helm.release.v1.r.v2") {
			_ = rival.Run() // the history tells
		}
		cluster.ServeHTTP(rw, r)
	})

	w.Equal(report.Conflict, w.deploy(2, chaos, way, good).Cause.Code)
	w.untilHas(map[string]int{"v3": 7})
	w.isAt("v3")
}

// editing returns a way to the cluster on which someone edits an object, just before the first request that fits.
func (w *world) editing(when func(*http.Request) bool, kind, name, patch string) string {
	var once sync.Once
	return w.through(func(rw http.ResponseWriter, r *http.Request, cluster http.Handler) {
		if when(r) {
			once.Do(func() { w.edit("kubectl-edit", kind, name, patch) })
		}
		cluster.ServeHTTP(rw, r)
	})
}

func (w *world) edit(tool, kind, name, patch string) {
	version := map[string]string{"configmaps": "v1", "deployments": "apps/v1"}[kind]
	_, err := anyKind.Resource(resource(version, kind)).Namespace(w.namespace).
		Patch(w.Context(), name, types.StrategicMergePatchType, []byte(patch), metav1.PatchOptions{FieldManager: tool})
	if err != nil {
		w.T.Error(err)
	}
}

func TestEditInMidRunIsNotWrittenOver(t *testing.T) {
	t.Parallel()
	storing := func(r *http.Request) bool { return creates(r, "sh.helm.release.v1.r.v2") }
	for name, tc := range map[string]struct {
		when                       func(*http.Request) bool
		kind, object, patch, stays string
		verdict                    string
		cause                      report.Code
	}{
		"before it is written": {storing, "configmaps", "ConfigMap/settings", `{"data": {"colour": "red"}}`, "colour: red", "pass", report.Conflict},
		"before a rollback":    {startsTest, "configmaps", "ConfigMap/settings", `{"data": {"colour": "red"}}`, "colour: red", "fail", report.TestFailed},
		"scaling":              {startsTest, "deployments", "Deployment/web", `{"spec": {"replicas": 5}}`, "replicas: 5", "fail", report.TestFailed},
	} {
		t.Run(name, func(t *testing.T) {
			w := staged(t, "v1")
			way := w.editing(tc.when, tc.kind, path.Base(tc.object), tc.patch)

			r := w.deploy(1, chaos, way, good, "--steps=1", "--set=verdict="+tc.verdict)

			w.Equal(tc.cause, r.Cause.Code)
			w.Contains(w.charted()[tc.object], tc.stays)
			w.Contains(w.charted()[tc.object], "version: v1")
			w.Contains(strings.Join(r.Rollback.Left, "\n"), "the edit of "+tc.object)
			w.Empty(w.pods("version=v2"))
			w.isClean()

			// The edit is now older than the run, and the chart has the last word, as with Helm.
			w.deploy(0, chaos, good, "--steps=1")
			w.isAt("v2")
			w.Contains(w.charted()["ConfigMap/settings"], "colour: blue")
		})
	}
}

const hotfix = `{"spec": {"template": {"spec": {"containers": [{"name": "main", "env": [{"name": "HOTFIX", "value": "on"}]}]}}}}`

func TestEditOfAWorkloadLeavesItHeld(t *testing.T) {
	w := staged(t, "v1")
	installed, budget := w.charted(), w.keepsBudget()

	r := w.deploy(3, chaos, good, "--steps=1", "--set=verdict=hang", w.editing(startsTest, "deployments", "web", hotfix))

	w.Equal(report.Kept, r.Outcome)
	w.Equal(report.Conflict, r.Cause.Code)
	w.Equal("Deployment/web", r.Cause.Resource)
	w.NotContains(r.Summary, "pod", "an edit changes which pods count as new")
	w.Contains(w.charted()["Deployment/web"], "HOTFIX")
	w.Len(w.pods("app=web,version=v1"), 4)
	w.abort(0, w.standing...)
	w.Equal(installed, w.charted())
	budget()
}

func TestChartThatRunsKubectlIsNoRival(t *testing.T) {
	t.Parallel()
	for _, flag := range []string{"--overwrite-edits", "--set=colour=kubectl rollout restart"} {
		t.Run(flag, func(t *testing.T) {
			w := staged(t, "v1")
			w.deploy(0, chaos, good, flag, "--steps=100%", w.editing(func(r *http.Request) bool {
				return r.Method == http.MethodPatch && writes(r) && strings.Contains(r.URL.Path, "/statefulsets/")
			}, "deployments", "web", hotfix))
			w.isAt("v2")
		})
	}
}

func TestWriteThatAnOutageHeldUpDoesNotFollowHelmsRollback(t *testing.T) {
	w := staged(t, "v1")
	var away, back atomic.Bool
	way := w.through(func(rw http.ResponseWriter, r *http.Request, cluster http.Handler) {
		if r.Method == http.MethodPatch && writes(r) && strings.Contains(r.URL.Path, "/deployments/") {
			away.Store(true)
		}
		// No watch tells of Helm's revision.
		if away.Load() && !back.Load() || r.URL.Query().Has("watch") && strings.HasSuffix(r.URL.Path, "/secrets") {
			hangUp(rw, r, cluster)
		}
		cluster.ServeHTTP(rw, r)
	})
	run := w.startDeploy(chaos, way, good, "--steps=1")
	w.until("the cluster is away", away.Load)
	w.helm(helm3, "rollback", "r", "1")
	back.Store(true)

	w.Equal(report.Conflict, run.expect(3).Cause.Code)
	w.Equal("v1", w.deployment("web").Spec.Template.Labels["version"])
	w.untilHas(map[string]int{"v1": 7})
	w.isClean()
}

func TestEditThatIsInNobodysWayIsAWarning(t *testing.T) {
	w := staged(t, "v1")
	r := w.deploy(0, chaos, good, "--steps=1", w.editing(startsTest, "configmaps", "settings", `{"data": {"colour": "red"}}`))
	w.Equal([]string{"someone has edited ConfigMap/settings (.data.colour, by kubectl-edit) during the run; the edit stays"}, r.surprises())
	w.Contains(w.charted()["ConfigMap/settings"], "colour: red")
}

func TestHooksAndControllersAreNoRivals(t *testing.T) {
	w := staged(t, "v1")
	way := w.through(func(rw http.ResponseWriter, r *http.Request, cluster http.Handler) {
		if creates(r, `"name":"migrate"`) {
			w.edit("kubectl-patch", "configmaps", "settings", `{"data": {"colour": "grey"}}`)
		} else if startsTest(r) {
			w.edit("Reloader", "deployments", "web", `{"spec": {"revisionHistoryLimit": 3}}`)
		}
		cluster.ServeHTTP(rw, r)
	})
	w.Empty(w.deploy(0, chaos, way, good, "--steps=1").surprises())
	w.Contains(w.charted()["ConfigMap/settings"], "colour: blue")
}
