//go:build e2e

package steps

import (
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/progressive-helm/progressive-helm/e2e/charts"
	"github.com/progressive-helm/progressive-helm/e2e/harness"
	"github.com/progressive-helm/progressive-helm/internal/report"
)

func TestPausedWorkloadsStayHeld(t *testing.T) {
	harness.Parallel(t)
	for _, kind := range workloadKinds {
		for _, end := range []string{"promote", "abort"} {
			t.Run(kind+" then "+end, func(t *testing.T) {
				e := newGradualEnv(t, "--set=kind="+kind, "--set=replicas=4")
				size := e.CountPods()["v1"]
				held := map[string]map[string]int{"Deployment": {"v1": 4, "v2": 1}}[kind]
				if held == nil {
					held = map[string]int{"v1": size - 1, "v2": 1}
				}
				e.Equal(report.Paused, e.Deploy(0, charts.Gradual, charts.GoodV2, charts.PauseAtOnePod).Outcome)
				e.Equal(held, e.CountPods())
				e.Empty(e.Objects(harness.Resource("coordination.k8s.io/v1", "leases")))

				made := e.WatchPods(harness.AppPods)
				e.losePod("v1")
				e.Equal(held, e.CountPods())
				e.losePod("v2")
				if kind == "DaemonSet" {
					held = map[string]int{"v1": size} // it makes every pod from one template, and that is the old
				}
				e.Equal(held, e.CountPods())
				e.LessOrEqual(made().Made["v2"], 1)
				if kind == "Deployment" {
					for _, size = range []int{12, 2, 6} {
						e.scale("web", size)
						t.Log("at", size, "replicas:", e.CountPods())
						e.GreaterOrEqual(e.CountPods()["v1"], size*2/3)
						e.LessOrEqual(e.CountPods()["v2"], size/3+1)
					}
				}
				status := e.runElsewhere(1, "status")
				e.Equal(report.Paused, status.Outcome)
				e.Equal([]int{e.CountPods()["v2"], size}, []int{status.Pause.Workloads[0].NewPods, status.Pause.Workloads[0].Replicas})

				r := e.runElsewhere(0, end, "--revision=2")
				if end == "promote" {
					e.Contains(r.TestRuns(), "check pause passed steered", "a pod that was made during the pause is tested")
					e.RequirePods(size, "v2")
					e.Equal([]string{"superseded", "deployed"}, e.History())
				} else {
					e.RequirePods(size, "v1")
					e.Equal([]string{"superseded", "failed", "deployed"}, e.History())
				}
				e.RequireClean()
			})
		}
	}
}

func TestPromoteEndsAsOneRunOfHelmWould(t *testing.T) {
	e := newFakeGradualEnv(t, "--set=worker=true")
	pods := e.WatchPods("app=web,!progressive-helm.io/temporary")

	r := e.Deploy(0, charts.Gradual, charts.GoodV2, "--steps=preview,pause,10%,pause,50%,pause", "--description=for the sale")
	e.Equal([]string{"preview passed", "pause paused"}, r.StepResults())
	e.RequirePods(12, "v1")
	e.Empty(e.Pods("progressive-helm.io/temporary"), "no preview pod is left to block a drain")
	migration := e.PodUIDs("!version")
	e.Len(migration, 1)

	r = e.runElsewhere(0, "promote", "--pause=1")
	e.Contains(e.runElsewhere(2, "promote", "--pause=1").Cause.Message, "stands at its pause 2, not 1")
	e.Equal("Paused r at revision 2, with 1 new pod and 10 old; 2 test runs passed", r.Summary)
	e.Contains(r.Next, "progressive-helm promote r --namespace "+e.Namespace+" --revision 2 --pause 2")
	e.Equal(map[string]int{"v1": 12, "v2": 1}, e.CountPods())
	e.Equal([]string{"ConfigMap/only-v1", "ConfigMap/only-v2", "ConfigMap/worker-v1", "Deployment/web", "Deployment/worker", "Service/web"}, harness.Names(e.ChartObjects()))
	e.Equal([]string{"deployed", "pending-upgrade"}, e.History())

	e.Contains(e.runElsewhere(1, "status").Text, "paused: not updated yet")
	e.NoError(harness.Client.CoreV1().Services(e.Namespace).Delete(e.Context(), "web", metav1.DeleteOptions{}))

	r = e.runElsewhere(0, "promote", "--full")
	e.Contains(r.Warnings, "Service/web was deleted during the pause, and is made again")
	e.Equal(report.Deployed, r.Outcome)
	e.Equal("This is v2.", strings.TrimSpace(r.Notes))
	e.Equal([]string{"check preview passed steered", "check 10% passed steered", "check 50% passed steered", "check final passed shared"}, r.TestRuns())
	e.Equal("preview passed, pause passed, 10% passed, pause passed, 50% passed, pause skipped, 100% passed", strings.Join(r.StepResults()[:7], ", "))
	e.Len(e.PodUIDs("!version"), 2, "the post hook has run")
	e.Subset(e.PodUIDs("!version"), migration, "the pre hook has not run again")
	e.Contains(e.Helm(harness.Helm3, "history", "r"), "for the sale")
	e.GreaterOrEqual(pods().FewestReady, 8)
	e.RequirePods(12, "v2")
	e.RequireClean()
	e.Equal(report.NothingToDo, e.runElsewhere(0, "promote", "--revision=2").Outcome)

	other := harness.NewExtraEnv(t, "--set=worker=true", "--no-hooks")
	other.HelmUpgrade(harness.Helm3, charts.Gradual)
	other.HelmUpgrade(harness.Helm3, charts.Gradual, charts.GoodV2)
	e.Equal(other.ChartObjects(), e.ChartObjects())
}

func TestAPauseStopsARunOnceAndNotOnceALayer(t *testing.T) {
	e := newFakeGradualEnv(t, "--set=worker=true,replicas=2")
	e.Equal([]string{"1 planned", "pause planned", "100% planned", "1 planned", "pause skipped", "100% planned"},
		e.RunOnRelease(0, "plan", charts.Gradual, charts.GoodV2, charts.PauseAtOnePod, "--reuse-values").StepResults())
	e.Deploy(0, charts.Gradual, charts.GoodV2, charts.PauseAtOnePod)
	e.Equal(report.Deployed, e.runElsewhere(0, "promote").Outcome)
	e.RequirePods(4, "v2")

	// A list of a workload's own is another pause.
	config := e.WriteFile("own.yaml", `resources: [{match: {name: worker}, annotations: {progressive-helm.io/steps: "50%,pause"}}]`)
	e.Deploy(0, charts.Gradual, "--set=version=v3", charts.PauseAtOnePod, "--config", config)
	e.Equal("Deployment/worker", e.runElsewhere(0, "promote").Pause.Workloads[0].Resource)
	e.Equal(map[string]int{"v2": 2, "v3": 3}, e.CountPods())
	e.runElsewhere(0, "abort")
	e.RequirePods(4, "v2")
	e.RequireClean()
}

func TestAPauseIsEndedOnlyOnPurpose(t *testing.T) {
	e := newFakeGradualEnv(t, "--set=replicas=2")
	watch := e.StartCommand(harness.Program, "status", "r", "--watch", "-o", "json")
	e.Deploy(0, charts.Gradual, charts.GoodV2, charts.PauseAtOnePod)
	watch.UntilSays("r is paused at revision 2, with 1 new pod and 2 old")
	paused := e.Objects(append(harness.SideKinds, harness.ChartKinds...)...)

	r := e.Deploy(2, charts.Gradual, "--set=version=v3")
	e.Equal(report.PausedRollout, r.Cause.Code)
	e.Regexp("promote r .*abort r .*--supersede", r.Cause.Remedy)
	e.Contains(e.Deploy(2, charts.Gradual, "--set=version=v3,replicas=many", "--supersede").Cause.Message, "Deployment/web")
	e.Contains(e.RunOnRelease(0, "plan", charts.Gradual).Text, "revision 2 is paused, so a deploy needs --supersede")
	e.Equal("Nothing to do: r stays paused at revision 2", e.Abort(0, "--unless-paused").Summary)
	e.Contains(e.Abort(2, "--revision=1").Cause.Message, "is 2, not 1")
	e.Contains(e.RunOnRelease(2, "promote", "--revision=1").Cause.Message, "is 2, not 1")
	e.NotZero(e.StartCommand(harness.Helm3, "upgrade", "r", charts.Gradual).WaitForExit())
	e.Equal(paused, e.Objects(append(harness.SideKinds, harness.ChartKinds...)...))

	r = e.Deploy(0, charts.Gradual, "--set=version=v3", "--supersede", charts.PauseAtOnePod)
	e.Equal([]int{2, 4}, []int{r.EndedPause.Revision, r.Pause.Revision})
	e.Equal(map[string]int{"v1": 2, "v3": 1}, e.CountPods())
	e.Contains(e.RunOnRelease(2, "promote", "--revision=2").Cause.Remedy, "an approval is for one revision only")

	e.Helm(harness.Helm4, "rollback", "r", "3")
	e.UntilPods(map[string]int{"v1": 2})
	e.RunOnRelease(2, "promote", "--revision=4")
	e.Abort(0)
	e.NotContains(e.ChartObjects()["Deployment/web"], ": 200000000")
	watch.UntilSays("r is ready at revision 5")
	e.NotContains(watch.StderrText.String(), "no run is working on it")
}

func TestOneApprovalPassesOnePause(t *testing.T) {
	e := newFakeGradualEnv(t, "--set=replicas=6")
	e.Deploy(0, charts.Gradual, charts.GoodV2, "--steps=1,pause,4,pause", "--set=replicas=4", "--no-tests")
	e.scale("web", 7)

	e.Contains(e.StartCommand(harness.Program, "promote", "r", "-o", "json", e.AsUser("reader", "Role", readerRole(e.Env))).ExpectReport(2).Cause.Message, "patch deployments.apps")

	// The first promote may not reach its second pause until the other promote waits for the lock.
	waiting := make(chan struct{})
	first := e.StartCommand(harness.Program, "promote", "r", "-o", "json", e.InterceptWithLogsFlag(func(rw http.ResponseWriter, r *http.Request, cluster http.Handler) {
		if r.Method == http.MethodPatch && strings.Contains(r.URL.Path, "/deployments/") {
			select {
			case <-waiting:
			case <-r.Context().Done():
			}
		}
		cluster.ServeHTTP(rw, r)
	}))
	first.UntilSays("Step to 4 new pods")
	second := e.StartCommand(harness.Program, "promote", "r", "-o", "json")
	second.UntilSays("the release is locked by")
	close(waiting)
	e.Equal(report.Locked, second.ExpectReport(2).Cause.Code)
	e.Equal(2, first.ExpectReport(0).Pause.Number)
	e.Equal(4, e.CountPods()["v2"])

	e.runElsewhere(0, "promote")
	e.RequirePods(7, "v2") // the scaling has overruled the chart's scale-down
}

// readerRole makes a role that may do all but change workloads.
func readerRole(e *harness.Env) string {
	_, err := harness.Client.RbacV1().Roles(e.Namespace).Create(e.Context(), &rbacv1.Role{ObjectMeta: metav1.ObjectMeta{Name: "reader"}, Rules: []rbacv1.PolicyRule{
		{APIGroups: []string{"*"}, Resources: []string{"*"}, Verbs: []string{"get", "list", "watch"}},
		{APIGroups: []string{"", "coordination.k8s.io"}, Resources: []string{"*"}, Verbs: []string{"*"}},
	}}, metav1.CreateOptions{})
	e.NoError(err)
	return "reader"
}

func TestPromoteFirstChecksTheHeldPods(t *testing.T) {
	harness.Parallel(t)
	for name, tc := range map[string]struct {
		restarts int
		ago      time.Duration
		ready    bool
		says     string
	}{
		"a restart long ago": {1, time.Hour, true, ""},
		"a recent restart":   {1, time.Minute, true, "has had 1 restart during the pause"},
		"several restarts":   {3, time.Hour, true, "has had 3 restarts during the pause"},
		"unready":            {0, time.Minute, false, "turned unready during the pause"},
	} {
		t.Run(name, func(t *testing.T) {
			e := newFakeGradualEnv(t, "--set=replicas=3")
			old := e.PodUIDs(harness.AppPods)
			e.Deploy(0, charts.Gradual, charts.GoodV2, charts.PauseAtOnePod)
			e.SetRestarts(&e.Pods("version=v2")[0], tc.restarts, time.Now().Add(-tc.ago), tc.ready)
			if tc.says == "" {
				e.Contains(e.runElsewhere(0, "promote").Text, "restarted during the pause, but not lately")
				e.RequirePods(3, "v2")
				return
			}
			status := e.runElsewhere(1, "status")
			e.Equal(report.Failed, status.Outcome)
			e.Contains(status.Cause.Message, tc.says)

			made := e.WatchPods(harness.AppPods)
			r := e.runElsewhere(1, "promote")
			e.Contains(r.Cause.Message, tc.says)
			e.Contains(r.Summary, "Caught on 1 new pod beside")
			e.Equal([]string{"1 passed", "pause failed"}, r.StepResults())
			e.Empty(made().Made)
			e.Equal(old, e.PodUIDs(harness.AppPods))
			e.RequireClean()
		})
	}
}

func TestWhatOthersDoDuringAPause(t *testing.T) {
	e := newFakeGradualEnv(t, "--set=worker=true,replicas=2")
	e.Deploy(0, charts.Gradual, charts.GoodV2, charts.PauseAtOnePod, "--on-failure=keep")

	const restart = `{"spec": {"template": {"metadata": {"annotations": {"restartedAt": %s}}}}}`
	e.patchDeployment("web", fmt.Sprintf(restart, `"now"`))
	e.Contains(e.runElsewhere(1, "status").Cause.Message, "its pod template was changed during the pause")
	e.Equal(report.Conflict, e.runElsewhere(2, "promote").Cause.Code)

	// The worker's layer has not begun, so nothing of it is the rollout's to undo.
	e.patchDeployment("worker", fmt.Sprintf(restart, `"now"`))
	e.scale("worker", 3)
	workers := e.PodUIDs("app=worker")
	createConfigMap(e.Env, "worker-v2")
	e.Equal([]string{"ConfigMap/worker-v2, which was there before this run"}, e.runElsewhere(0, "abort").Rollback.Left)
	e.Equal(workers, e.PodUIDs("app=worker"))
	e.Contains(e.ChartObjects(), "ConfigMap/worker-v2")
	e.RequirePods(5, "v1")
	e.RequireClean()

	// Nor does one that has gone keep the rollout from being aborted.
	e.Deploy(0, charts.Gradual, "--set=version=v3", charts.PauseAtOnePod)
	e.NoError(harness.Client.AppsV1().Deployments(e.Namespace).Delete(e.Context(), "worker", metav1.DeleteOptions{}))
	e.runElsewhere(0, "abort")
	e.UntilPods(map[string]int{"v1": 2})

	// Through no pods at all, the hold has no old ones to keep.
	e.Deploy(0, charts.Gradual, "--set=version=v3", charts.PauseAtOnePod)
	e.scale("web", 0)
	e.runElsewhere(0, "promote")
	e.RequirePods(2, "v3")
	e.RequireClean()
}

func TestTheAbortOfAFailedPromotionLeavesTheLayersThatWereNotBegun(t *testing.T) {
	e := newFakeGradualEnv(t, "--set=worker=true,replicas=2")
	e.Deploy(0, charts.Gradual, charts.GoodV2, charts.PauseAtOnePod, "--on-failure=keep")
	e.SetRestarts(&e.Pods("version=v2")[0], 1, time.Now(), true)
	e.Equal(report.Kept, e.runElsewhere(3, "promote").Outcome)

	e.scale("worker", 3)
	e.runElsewhere(0, "abort")
	e.Len(e.Pods("app=worker"), 3)
	e.RequirePods(5, "v1")
	e.RequireClean()
}

func createConfigMap(e *harness.Env, name string) {
	_, err := harness.Client.CoreV1().ConfigMaps(e.Namespace).Create(e.Context(), &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: name}}, metav1.CreateOptions{})
	e.NoError(err)
}

// editJournal returns the JSON that revision 2 has stored, after it has made any replacements in it.
func editJournal(e *harness.Env, replacements ...string) string {
	secrets := harness.Client.CoreV1().Secrets(e.Namespace)
	secret, err := secrets.Get(e.Context(), "progressive-helm.r.v2", metav1.GetOptions{})
	e.NoError(err)
	reader, err := gzip.NewReader(bytes.NewReader(secret.Data["journal.json.gz"]))
	e.NoError(err)
	data, err := io.ReadAll(reader)
	e.NoError(err)
	text := strings.NewReplacer(replacements...).Replace(string(data))
	if text != string(data) {
		var packed bytes.Buffer
		writer := gzip.NewWriter(&packed)
		_, err = io.WriteString(writer, text)
		e.NoError(errors.Join(err, writer.Close()))
		secret.Data["journal.json.gz"] = packed.Bytes()
		_, err = secrets.Update(e.Context(), secret, metav1.UpdateOptions{})
		e.NoError(err)
	}
	return text
}

func TestAPauseInANewerFormatIsRefused(t *testing.T) {
	e := newFakeGradualEnv(t, "--set=replicas=2")
	e.Deploy(0, charts.Gradual, charts.GoodV2, charts.PauseAtOnePod)
	e.Contains(editJournal(e.Env, `{"format":2,`, `{"format":4,`), `{"format":4,`)
	before := e.Objects(append(harness.SideKinds, harness.ChartKinds...)...)

	for _, r := range []harness.Result{e.RunOnRelease(2, "promote"), e.Abort(2), e.Deploy(2, charts.Gradual, "--supersede")} {
		e.Contains(r.Cause.Message, "stored in format 4, and this version reads up to format 3")
		e.Contains(r.Cause.Remedy, "or a newer one")
	}
	e.Equal(before, e.Objects(append(harness.SideKinds, harness.ChartKinds...)...))

	// Without its journal the pause looks like a dead run, whose record must not keep the hold.
	e.NoError(harness.Client.CoreV1().Secrets(e.Namespace).Delete(e.Context(), "progressive-helm.r.v2", metav1.DeleteOptions{}))
	e.Contains(e.RunOnRelease(2, "promote").Cause.Message, "revision 2 is not paused")
	e.runElsewhere(0, "abort")
	e.RequirePods(2, "v1")
	e.NotRegexp(harness.OurTraces, e.Helm(harness.Helm3, "get", "manifest", "r", "--revision=2"))
}

func TestASoakCatchesACrashAfter15Seconds(t *testing.T) {
	e := newGradualEnv(t)
	old, pods := e.PodUIDs(harness.AppPods), e.WatchPods(harness.AppPods)
	r := e.Deploy(1, charts.Gradual, charts.GoodV2, "--set=crashAfter=15", "--steps=1,30s")
	e.Regexp("pod web-.* (restarted|turned unready) during the 30s soak", r.Cause.Message)
	e.Contains(r.Cause.Log, "serving")
	e.Equal([]string{"1 passed", "30s failed"}, r.StepResults())
	e.Equal(map[string]int{"v2": 1}, pods().Made)
	e.Equal(old, e.PodUIDs(harness.AppPods))
	e.RequireClean()
}

func TestASoakBeginsAgainIfItsOnlyPodIsLost(t *testing.T) {
	e := newFakeGradualEnv(t, "--set=kind=StatefulSet,replicas=2")
	p := e.StartDeploy(charts.Gradual, charts.GoodV2, "--steps=1,6s")
	p.UntilSays("Step 6s")
	began := time.Now()

	letGo := e.stallDeletion("web-1")
	e.Until("the soak would have ended", func() bool { return time.Since(began) > 7*time.Second })
	e.NotContains(p.StderrText.String(), "Step 100%")
	gone := time.Now()
	letGo()

	e.Until("the old pod has gone", func() bool { return e.CountPods()["v1"] == 0 })
	e.GreaterOrEqual(time.Since(gone), 6*time.Second)
	p.ExpectReport(0)
}
