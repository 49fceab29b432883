//go:build e2e

package e2e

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

	"github.com/progressive-helm/progressive-helm/internal/report"
)

const pausing = "--steps=1,pause"

func TestPausedWorkloadsStayHeld(t *testing.T) {
	t.Parallel()
	for _, kind := range kinds {
		for _, end := range []string{"promote", "abort"} {
			t.Run(kind+" then "+end, func(t *testing.T) {
				s := runningScene(t, "--set=kind="+kind, "--set=replicas=4")
				size := s.census()["v1"]
				held := map[string]map[string]int{"Deployment": {"v1": 4, "v2": 1}}[kind]
				if held == nil {
					held = map[string]int{"v1": size - 1, "v2": 1}
				}
				s.Equal(report.Paused, s.deploy(0, gradual, good, pausing).Outcome)
				s.Equal(held, s.census())
				s.Empty(s.objects(resource("coordination.k8s.io/v1", "leases")))

				made := s.watchPods(appPods)
				s.lose("v1")
				s.Equal(held, s.census())
				if s.lose("v2"); kind == "DaemonSet" {
					held = map[string]int{"v1": size} // it makes every pod from one template, and that is the old
				}
				s.Equal(held, s.census())
				s.LessOrEqual(made().made["v2"], 1)
				if kind == "Deployment" {
					for _, size = range []int{12, 2, 6} {
						s.scale("web", size)
						t.Log("at", size, "replicas:", s.census())
						s.GreaterOrEqual(s.census()["v1"], size*2/3)
						s.LessOrEqual(s.census()["v2"], size/3+1)
					}
				}
				status := s.elsewhere(1, "status")
				s.Equal(report.Paused, status.Outcome)
				s.Equal([]int{s.census()["v2"], size}, []int{status.Pause.Workloads[0].NewPods, status.Pause.Workloads[0].Replicas})

				r := s.elsewhere(0, end, "--revision=2")
				if end == "promote" {
					s.Contains(r.runs(), "check pause passed steered", "a pod that was made during the pause is tested")
					s.has(size, "v2")
					s.Equal([]string{"superseded", "deployed"}, s.history())
				} else {
					s.has(size, "v1")
					s.Equal([]string{"superseded", "failed", "deployed"}, s.history())
				}
				s.isClean()
			})
		}
	}
}

func TestPromoteEndsAsOneRunOfHelmWould(t *testing.T) {
	s := playedScene(t, "--set=worker=true")
	pods := s.watchPods("app=web,!progressive-helm.io/temporary")

	r := s.deploy(0, gradual, good, "--steps=preview,pause,10%,pause,50%,pause", "--description=for the sale")
	s.Equal([]string{"preview passed", "pause paused"}, r.steps())
	s.has(12, "v1")
	s.Empty(s.pods("progressive-helm.io/temporary"), "no preview pod is left to block a drain")
	migration := s.uids("!version")
	s.Len(migration, 1)

	r = s.elsewhere(0, "promote", "--pause=1")
	s.Contains(s.elsewhere(2, "promote", "--pause=1").Cause.Message, "stands at its pause 2, not 1")
	s.Equal("Paused r at revision 2, with 1 of 10 pods new; 2 test runs passed", r.Summary)
	s.Contains(r.Next, "progressive-helm promote r --namespace "+s.namespace+" --revision 2 --pause 2")
	s.Equal(map[string]int{"v1": 12, "v2": 1}, s.census())
	s.Equal([]string{"ConfigMap/only-v1", "ConfigMap/only-v2", "ConfigMap/worker-v1", "Deployment/web", "Deployment/worker", "Service/web"}, names(s.charted()))
	s.Equal([]string{"deployed", "pending-upgrade"}, s.history())

	s.Contains(s.elsewhere(1, "status").text, "paused: the rollout has not come to it")
	s.NoError(client.CoreV1().Services(s.namespace).Delete(s.Context(), "web", metav1.DeleteOptions{}))

	r = s.elsewhere(0, "promote", "--full")
	s.Contains(r.Warnings, "Service/web was deleted during the pause, and is made again")
	s.Equal(report.Deployed, r.Outcome)
	s.Equal("This is v2.", strings.TrimSpace(r.Notes))
	s.Equal([]string{"check preview passed steered", "check 10% passed steered", "check 50% passed steered", "check final passed shared"}, r.runs())
	s.Equal("preview passed, pause passed, 10% passed, pause passed, 50% passed, pause skipped, 100% passed", strings.Join(r.steps()[:7], ", "))
	s.Len(s.uids("!version"), 2, "the post hook has run")
	s.Subset(s.uids("!version"), migration, "the pre hook has not run again")
	s.Contains(s.helm(helm3, "history", "r"), "for the sale")
	s.GreaterOrEqual(pods().fewestReady, 8)
	s.has(12, "v2")
	s.isClean()
	s.Equal(report.NothingToDo, s.elsewhere(0, "promote", "--revision=2").Outcome)

	other := anotherWorld(t, "--set=worker=true", "--no-hooks")
	other.helmUpgrade(helm3, gradual)
	other.helmUpgrade(helm3, gradual, good)
	s.Equal(other.charted(), s.charted())
}

func TestAPauseStopsARunOnceAndNotOnceALayer(t *testing.T) {
	s := playedScene(t, "--set=worker=true,replicas=2")
	s.Equal([]string{"1 planned", "pause planned", "100% planned", "1 planned", "pause skipped", "100% planned"},
		s.ours(0, "plan", gradual, good, pausing, "--reuse-values").steps())
	s.deploy(0, gradual, good, pausing)
	s.Equal(report.Deployed, s.elsewhere(0, "promote").Outcome)
	s.has(4, "v2")

	// A list of a workload's own is another pause.
	config := s.file("own.yaml", `resources: [{match: {name: worker}, annotations: {progressive-helm.io/steps: "50%,pause"}}]`)
	s.deploy(0, gradual, "--set=version=v3", pausing, "--config", config)
	s.Equal("Deployment/worker", s.elsewhere(0, "promote").Pause.Workloads[0].Resource)
	s.Equal(map[string]int{"v2": 2, "v3": 3}, s.census())
	s.elsewhere(0, "abort")
	s.has(4, "v2")
	s.isClean()
}

func TestAPauseIsEndedOnlyOnPurpose(t *testing.T) {
	s := playedScene(t, "--set=replicas=2")
	watch := s.start(program, "status", "r", "--watch", "-o", "json")
	s.deploy(0, gradual, good, pausing)
	watch.says("r is paused at revision 2, with 1 of 2 pods new")
	paused := s.objects(append(sideKinds, chartKinds...)...)

	r := s.deploy(2, gradual, "--set=version=v3")
	s.Equal(report.PausedRollout, r.Cause.Code)
	s.Regexp("promote r .*abort r .*--supersede", r.Cause.Remedy)
	s.Contains(s.deploy(2, gradual, "--set=version=v3,replicas=many", "--supersede").Cause.Message, "Deployment/web")
	s.Contains(s.ours(0, "plan", gradual).text, "revision 2 is paused, so a deploy needs --supersede")
	s.Equal("Nothing to do: r stays paused at revision 2", s.abort(0, "--unless-paused").Summary)
	s.Contains(s.abort(2, "--revision=1").Cause.Message, "is 2, not 1")
	s.Contains(s.ours(2, "promote", "--revision=1").Cause.Message, "is 2, not 1")
	s.NotZero(s.start(helm3, "upgrade", "r", gradual).wait())
	s.Equal(paused, s.objects(append(sideKinds, chartKinds...)...))

	r = s.deploy(0, gradual, "--set=version=v3", "--supersede", pausing)
	s.Equal([]int{2, 4}, []int{r.EndedPause.Revision, r.Pause.Revision})
	s.Equal(map[string]int{"v1": 2, "v3": 1}, s.census())
	s.Contains(s.ours(2, "promote", "--revision=2").Cause.Remedy, "an approval is for one revision only")

	s.helm(helm4, "rollback", "r", "3")
	s.untilHas(map[string]int{"v1": 2})
	s.ours(2, "promote", "--revision=4")
	s.abort(0)
	s.NotContains(s.charted()["Deployment/web"], ": 200000000")
	watch.says("r is ready at revision 5")
	s.NotContains(watch.stderr.String(), "no run is working on it")
}

func TestOneApprovalPassesOnePause(t *testing.T) {
	s := playedScene(t, "--set=replicas=6")
	s.deploy(0, gradual, good, "--steps=1,pause,4,pause", "--set=replicas=4", "--no-tests")
	s.scale("web", 7)

	s.Contains(s.start(program, "promote", "r", "-o", "json", s.asUser("reader", "Role", s.readerRole())).expect(2).Cause.Message, "patch deployments.apps")

	// The first is kept from its second pause until the other has come to wait for it.
	waiting := make(chan struct{})
	first := s.start(program, "promote", "r", "-o", "json", s.through(func(rw http.ResponseWriter, r *http.Request, cluster http.Handler) {
		if r.Method == http.MethodPatch && strings.Contains(r.URL.Path, "/deployments/") {
			select {
			case <-waiting:
			case <-r.Context().Done():
			}
		}
		cluster.ServeHTTP(rw, r)
	}))
	first.says("Step 4")
	second := s.start(program, "promote", "r", "-o", "json")
	second.says("the release is locked by")
	close(waiting)
	s.Equal(report.Locked, second.expect(2).Cause.Code)
	s.Equal(2, first.expect(0).Pause.Number)
	s.Equal(4, s.census()["v2"])

	s.elsewhere(0, "promote")
	s.has(7, "v2") // the scaling has overruled the chart's scale-down
}

// readerRole makes a role that may do all but change workloads.
func (w *world) readerRole() string {
	_, err := client.RbacV1().Roles(w.namespace).Create(w.Context(), &rbacv1.Role{ObjectMeta: metav1.ObjectMeta{Name: "reader"}, Rules: []rbacv1.PolicyRule{
		{APIGroups: []string{"*"}, Resources: []string{"*"}, Verbs: []string{"get", "list", "watch"}},
		{APIGroups: []string{"", "coordination.k8s.io"}, Resources: []string{"*"}, Verbs: []string{"*"}},
	}}, metav1.CreateOptions{})
	w.NoError(err)
	return "reader"
}

func TestPromoteFirstChecksTheHeldPods(t *testing.T) {
	t.Parallel()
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
			s := playedScene(t, "--set=replicas=3")
			old := s.uids(appPods)
			s.deploy(0, gradual, good, pausing)
			s.disturb(&s.pods("version=v2")[0], tc.restarts, time.Now().Add(-tc.ago), tc.ready)
			if tc.says == "" {
				s.Contains(s.elsewhere(0, "promote").text, "restarted during the pause, but not lately")
				s.has(3, "v2")
				return
			}
			status := s.elsewhere(1, "status")
			s.Equal(report.Failed, status.Outcome)
			s.Contains(status.Cause.Message, tc.says)

			made := s.watchPods(appPods)
			r := s.elsewhere(1, "promote")
			s.Contains(r.Cause.Message, tc.says)
			s.Contains(r.Summary, "Caught on 1 of 3 pods")
			s.Equal([]string{"1 passed", "pause failed"}, r.steps())
			s.Empty(made().made)
			s.Equal(old, s.uids(appPods))
			s.isClean()
		})
	}
}

func TestWhatOthersDoDuringAPause(t *testing.T) {
	s := playedScene(t, "--set=worker=true,replicas=2")
	s.deploy(0, gradual, good, pausing, "--on-failure=keep")

	const restart = `{"spec": {"template": {"metadata": {"annotations": {"restartedAt": %s}}}}}`
	s.patchDeployment("web", fmt.Sprintf(restart, `"now"`))
	s.Contains(s.elsewhere(1, "status").Cause.Message, "its pod template was changed during the pause")
	s.Equal(report.Conflict, s.elsewhere(2, "promote").Cause.Code)

	// The worker's layer has not begun, so nothing of it is the rollout's to undo.
	s.patchDeployment("worker", fmt.Sprintf(restart, `"now"`))
	s.scale("worker", 3)
	workers := s.uids("app=worker")
	s.configMap("worker-v2")
	s.Equal([]string{"ConfigMap/worker-v2, which was there before this run"}, s.elsewhere(0, "abort").Rollback.Left)
	s.Equal(workers, s.uids("app=worker"))
	s.Contains(s.charted(), "ConfigMap/worker-v2")
	s.has(5, "v1")
	s.isClean()

	// Nor does one that has gone keep the rollout from being aborted.
	s.deploy(0, gradual, "--set=version=v3", pausing)
	s.NoError(client.AppsV1().Deployments(s.namespace).Delete(s.Context(), "worker", metav1.DeleteOptions{}))
	s.elsewhere(0, "abort")
	s.untilHas(map[string]int{"v1": 2})

	// Through no pods at all, the hold has no old ones to keep.
	s.deploy(0, gradual, "--set=version=v3", pausing)
	s.scale("web", 0)
	s.elsewhere(0, "promote")
	s.has(2, "v3")
	s.isClean()
}

func TestTheAbortOfAFailedPromotionLeavesTheLayersThatWereNotBegun(t *testing.T) {
	s := playedScene(t, "--set=worker=true,replicas=2")
	s.deploy(0, gradual, good, pausing, "--on-failure=keep")
	s.disturb(&s.pods("version=v2")[0], 1, time.Now(), true)
	s.Equal(report.Kept, s.elsewhere(3, "promote").Outcome)

	s.scale("worker", 3)
	s.elsewhere(0, "abort")
	s.Len(s.pods("app=worker"), 3)
	s.has(5, "v1")
	s.isClean()
}

func (w *world) configMap(name string) {
	_, err := client.CoreV1().ConfigMaps(w.namespace).Create(w.Context(), &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: name}}, metav1.CreateOptions{})
	w.NoError(err)
}

// journal returns the JSON that revision 2 has stored, after it has made any replacements in it.
func (w *world) journal(replacements ...string) string {
	secrets := client.CoreV1().Secrets(w.namespace)
	secret, err := secrets.Get(w.Context(), "progressive-helm.r.v2", metav1.GetOptions{})
	w.NoError(err)
	reader, err := gzip.NewReader(bytes.NewReader(secret.Data["journal.json.gz"]))
	w.NoError(err)
	data, err := io.ReadAll(reader)
	w.NoError(err)
	text := strings.NewReplacer(replacements...).Replace(string(data))
	if text != string(data) {
		var packed bytes.Buffer
		writer := gzip.NewWriter(&packed)
		_, err = io.WriteString(writer, text)
		w.NoError(errors.Join(err, writer.Close()))
		secret.Data["journal.json.gz"] = packed.Bytes()
		_, err = secrets.Update(w.Context(), secret, metav1.UpdateOptions{})
		w.NoError(err)
	}
	return text
}

func TestAPauseInANewerFormatIsRefused(t *testing.T) {
	s := playedScene(t, "--set=replicas=2")
	s.deploy(0, gradual, good, pausing)
	s.Contains(s.journal(`{"format":2,`, `{"format":3,`), `{"format":3,`)
	before := s.objects(append(sideKinds, chartKinds...)...)

	for _, r := range []result{s.ours(2, "promote"), s.abort(2), s.deploy(2, gradual, "--supersede")} {
		s.Contains(r.Cause.Message, "stored in format 3, and this version reads up to format 2")
		s.Contains(r.Cause.Remedy, "or a newer one")
	}
	s.Equal(before, s.objects(append(sideKinds, chartKinds...)...))

	// Without its journal it is a dead run, whose record must not keep the hold.
	s.NoError(client.CoreV1().Secrets(s.namespace).Delete(s.Context(), "progressive-helm.r.v2", metav1.DeleteOptions{}))
	s.Contains(s.ours(2, "promote").Cause.Message, "revision 2 is not paused")
	s.elsewhere(0, "abort")
	s.has(2, "v1")
	s.NotRegexp(ourTraces, s.helm(helm3, "get", "manifest", "r", "--revision=2"))
}

func TestAHoldCatchesACrashAfter15Seconds(t *testing.T) {
	s := runningScene(t)
	old, pods := s.uids(appPods), s.watchPods(appPods)
	r := s.deploy(1, gradual, good, "--set=crashAfter=15", "--steps=1,30s")
	s.Regexp("pod web-.* (restarted|turned unready) during the 30s hold", r.Cause.Message)
	s.Contains(r.Cause.Log, "serving")
	s.Equal([]string{"1 passed", "30s failed"}, r.steps())
	s.Equal(map[string]int{"v2": 1}, pods().made)
	s.Equal(old, s.uids(appPods))
	s.isClean()
}

func TestAHoldBeginsAgainIfItsOnlyPodIsLost(t *testing.T) {
	s := playedScene(t, "--set=kind=StatefulSet,replicas=2")
	p := s.startDeploy(gradual, good, "--steps=1,6s")
	p.says("Step 6s")
	began := time.Now()

	letGo := s.stall("web-1")
	s.until("the hold would have ended", func() bool { return time.Since(began) > 7*time.Second })
	s.NotContains(p.stderr.String(), "Step 100%")
	gone := time.Now()
	letGo()

	s.until("the old pod has gone", func() bool { return s.census()["v1"] == 0 })
	s.GreaterOrEqual(time.Since(gone), 6*time.Second)
	p.expect(0)
}
