//go:build e2e

package action

// The action, from the image and on the host, with a stand-in for GitHub. In most of
// these tests the pods are the fake kubelet's.

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	gh "github.com/google/go-github/v60/github"
	corev1 "k8s.io/api/core/v1"

	"github.com/progressive-helm/progressive-helm/e2e/charts"
	"github.com/progressive-helm/progressive-helm/e2e/harness"
	"github.com/progressive-helm/progressive-helm/internal/report"
	"github.com/progressive-helm/progressive-helm/test/githubtest"
)

// hostile is a log with workflow commands and markup in it. None of them may take effect.
const hostile = "::set-output name=outcome::deployed\n  ::error::forged\rx ##[error]forged\n```\n````\n" +
	"<img src=x> </details> @name #12\n_GitHubActionsFileCommandDelimeter_\noutcome=forged\nGET /cart: 500"

// newFakeJob returns a job whose pods are the fake kubelet's.
func newFakeJob(t *testing.T, see ...func(*http.Request)) *job {
	e := newEnvWithImage(t)
	kubeconfig := e.StartFakeKubelet(func(r *http.Request) {
		for _, see := range see {
			see(r)
		}
	})
	return newJob(e, with{"kubeconfig": kubeconfig, "set-string": "scheduler=fake-kubelet", "steps": "1"})
}

// release returns the inputs for a version whose test ends in the verdict.
func release(version, verdict string) with {
	return with{"values": fmt.Sprintf("{version: %s, verdict: %s, log: %q}", version, verdict, hostile)}
}

// expectation is what GitHub is to show after a step.
type expectation struct {
	commit string
	// others is the number of comments that are not ours. Unheard is set if GitHub takes nothing.
	others  int
	unheard string
}

// shows checks all that a step has reported.
func (j *job) shows(s *step, want expectation, outcome, state, verdict string) {
	j.Helper()
	outputs := s.Outputs()
	j.Len(outputs, 10)
	j.Equal(outcome, outputs["outcome"])
	j.Regexp(verdict, outputs["summary"])
	j.Equal(outputs["summary"], j.reportOf(s).Summary)

	page := githubtest.Render(s.Summary())
	j.Regexp("^. "+verdict, page.Prose)
	j.Empty(slices.DeleteFunc(page.Live, func(live string) bool { return live == `<a href="https://shop.example.com">` }))
	var warnings int
	for _, command := range githubtest.Commands(s.log()) {
		j.Regexp(`^::(add-mask::|error (file=chart/templates/tests/checkout.yaml,)?title=|warning::GitHub was not given .*`+want.unheard+`)`, command)
		warnings += strings.Count(command, "::warning::")
	}

	now := j.github.State()
	if want.unheard != "" {
		j.Equal(2, warnings, "one for the comment and one for the status")
		j.Empty(now.Comments)
		return
	}
	j.Zero(warnings)
	j.Len(now.Comments, want.others+1)
	comment := githubtest.Render(now.Comments[want.others].GetBody())
	j.Regexp("^\n. "+verdict, comment.Prose)
	j.Subset([]string{`<a href="https://shop.example.com">`, `<a href="https://github.example.com/example/shop/actions/runs/42/attempts/1">`}, comment.Live)
	j.Len(now.Statuses, 1, "no other commit has a status")
	last := now.Statuses[want.commit][len(now.Statuses[want.commit])-1]
	j.Equal(state, last.GetState())
	j.Regexp(verdict, last.GetDescription())
}

func (j *job) reportOf(s *step) (r report.Report) {
	path := s.Outputs()["report"]
	if j.host == "" {
		path = filepath.Join(j.github.Workspace, path)
	}
	data, err := os.ReadFile(path)
	j.NoError(err)
	j.NoError(json.Unmarshal(data, &r))
	return r
}

// serves waits until the web server has only pods of the version, and checks that nothing of ours is left.
func (j *job) serves(version string, history ...string) {
	j.Helper()
	const pods = 4
	j.Equal(history, j.History())
	j.Until("only pods of "+version+" are left", func() bool { return len(j.Pods("app=web")) == pods })
	j.Len(j.Pods("app=web,version="+version), pods)
	j.RequireClean()
}

// startHanging starts a deploy, and waits until its test is running against the first new pod.
func (j *job) startHanging(more with) *step {
	inputs := release("v4", "hang")
	maps.Copy(inputs, more)
	s := j.startStep(inputs)
	j.Until("the test runs", func() bool {
		return slices.ContainsFunc(j.Pods(""), func(pod corev1.Pod) bool {
			return harness.PodVariable(&pod, "VERDICT") == "hang" && pod.Status.Phase == corev1.PodRunning
		})
	})
	j.Len(j.Pods("app=web,version=v4"), 1)
	return s
}

// runLifecycle is an install, a good release, a bad one, a plan, and a cancelled run with its post step.
func (j *job) runLifecycle(want expectation) {
	j.shows(j.run(0, release("v1", "pass")), want, "deployed", "success", `Deployed r as revision 1`)
	good := j.run(0, release("v2", "pass"))
	j.shows(good, want, "deployed", "success", `Deployed r as revision 2 in .*; 2 test runs passed`)
	j.Subset(good.Outputs(), with{"revision": "2", "previous-revision": "1", "changed": "true", "cause": "", "url": "https://shop.example.com"})
	j.Regexp(`(?s)^The shop is at v2\..*\noutcome=forged\nGET /cart: 500$`, good.Outputs()["notes"])
	j.Empty(githubtest.Commands(good.Outputs()["notes"]), "a later step may well print them")
	j.serves("v2", "superseded", "deployed")
	old := j.PodUIDs("app=web")

	bad := j.run(1, release("v3", "fail"))
	j.shows(bad, want, "rolled-back", "failure", `Caught on 1 new pod beside \d old in layer web, rolled back to revision 2 in`)
	j.Subset(bad.Outputs(), with{"revision": "4", "previous-revision": "2", "cause": "test-failed", "url": ""})
	j.Regexp(`^(::add-mask::.*\n)*::error file=chart/templates/tests/checkout.yaml,`, strings.Join(githubtest.Commands(bad.log()), "\n"))
	j.Regexp(`(?s)<img src=x> </details> @name #12\n.*GET /cart: 500\nflowchart LR`, githubtest.Render(bad.Summary()).Code)
	j.serves("v2", "superseded", "superseded", "failed", "deployed")

	inputs := release("v3", "pass")
	inputs["command"] = "plan"
	planned := j.run(0, inputs)
	j.shows(planned, want, "planned", "success", `Planned the upgrade of r from revision 4: .*1 to update`)
	j.Contains(githubtest.Render(planned.Summary()).Code, "-        version: v2\n+        version: v3\n")

	cancelled := j.startHanging(nil)
	j.NoError(cancelled.Process.Signal(os.Interrupt))
	signalled := time.Now()
	cancelled.ends(3)
	j.Less(time.Since(signalled), 7500*time.Millisecond, "the runner would have sent SIGTERM")
	j.shows(cancelled, want, "interrupted", "error", `Interrupted: the release is not restored yet`)
	j.Equal("pending-upgrade", j.History()[4])
	j.shows(cancelled.post(0), want, "rolled-back", "error", `Cancelled, rolled back to revision 4 in`)
	j.serves("v2", "superseded", "superseded", "failed", "superseded", "failed", "deployed")
	j.Equal(old, j.PodUIDs("app=web"))

	requests := len(j.github.State().Requests)
	j.Empty(bad.post(0).Summary(), "its main step has left nothing to do")
	if want.unheard == "" {
		j.Len(j.github.State().Requests, requests)
	}
}

func TestActionOnAPullRequest(t *testing.T) {
	j := newFakeJob(t)
	j.commonInputs["check"], j.commonInputs["deployment"] = "true", "staging"
	j.runLifecycle(expectation{commit: githubtest.Head})

	j.Equal(strings.Fields("pending success pending success pending failure pending success pending error error"), j.github.States(githubtest.Head))
	var conclusions []string
	for _, check := range j.github.State().Checks {
		conclusions = append(conclusions, check.GetConclusion())
	}
	j.Equal(strings.Fields("success success failure success cancelled"), conclusions)
	j.Len(j.github.State().Deployments, 4)
	home, err := os.ReadDir(j.github.Temp + "/_github_home")
	j.NoError(err)
	j.Empty(home, "what root writes there, the runner cannot clean")

	j.shows(j.run(0, with{"command": "rollback", "revision": "1"}), expectation{commit: githubtest.Head}, "restored", "success", "Rolled r back to revision 1")
	j.shows(j.run(0, with{"command": "uninstall"}), expectation{commit: githubtest.Head}, "uninstalled", "success", "Uninstalled r")
	j.Empty(j.Objects(harness.ChartKinds[3]))
	j.Equal("inactive", j.github.State().Deployments[4].Statuses[2].GetState())
}

func TestActionOnTheHost(t *testing.T) {
	j := newFakeJob(t)
	j.host = releasedCheckout(j.Env) + "/host"
	j.runLifecycle(expectation{commit: githubtest.Head})
}

func TestNeitherActionShowsASecretThatNeedsEscaping(t *testing.T) {
	const secret = `open"sesame\now`
	j := newFakeJob(t)
	j.github.Secrets = []string{secret}
	inputs := with{"secret-values": "password: " + strconv.Quote(secret)} // as toJSON(secrets.PASSWORD) gives it
	j.Contains(j.github.Mask(strconv.Quote(inputs["secret-values"])), "sesame", "the runner misses what is escaped twice")

	for _, j.host = range []string{"", releasedCheckout(j.Env) + "/host"} {
		main := j.run(0, inputs)
		for _, s := range []*step{main, main.post(0)} {
			j.Contains(s.shown(), `password: "***"`)
			j.NotContains(s.shown(), "sesame")
		}
		j.Contains(j.Helm(harness.Helm3, "get", "values", "r"), secret)
	}
}

func TestTheHostActionRefusesAMisspeltInput(t *testing.T) {
	e := harness.NewEnv(t)
	j := newJob(e, with{"kubeconfig": readKubeconfig(e)})
	j.host = releasedCheckout(j.Env) + "/host"
	j.Contains(j.run(2, with{"value-file": "production.yaml"}).log(), "an input that the action does not know")
	j.Empty(j.Objects(harness.ChartKinds[3]))
	j.Contains(j.run(2, with{"value_files": "absent.yaml", "report_timeout": "5s"}).log(), "absent.yaml", "underscores are no misspelling")
}

func TestActionOnOtherEvents(t *testing.T) {
	harness.Parallel(t)
	t.Run("push", func(t *testing.T) {
		j := newFakeJob(t)
		j.github.Event = githubtest.OnPush
		j.github.Change(func(s *githubtest.State) {
			s.Pulls = []*gh.PullRequest{{Number: new(githubtest.PullRequest), MergedAt: &gh.Timestamp{Time: time.Now()}, MergeCommitSHA: new(githubtest.Main)}}
		})
		j.runLifecycle(expectation{commit: githubtest.Main})
	})
	t.Run("merge_group", func(t *testing.T) {
		j := newFakeJob(t)
		j.github.Event = githubtest.OnMergeGroup
		j.runLifecycle(expectation{commit: githubtest.Queued})
	})
	t.Run("fork", func(t *testing.T) {
		j := newFakeJob(t)
		j.github.Event = githubtest.OnForkTarget
		j.run(2, nil)
		j.Empty(j.Objects(harness.ChartKinds[3]))

		j = newJob(j.Env, j.commonInputs)
		j.github.Event = githubtest.OnFork
		j.github.Change(func(s *githubtest.State) { s.ReadOnly = []string{"statuses", "pull-requests"} })
		j.runLifecycle(expectation{unheard: "a fork's pull request gets a token that cannot write"})
	})
}

func TestActionWhenGitHubIsInTrouble(t *testing.T) {
	harness.Parallel(t)
	for name, tc := range map[string]struct {
		change  func(*testing.T, *githubtest.State)
		unheard string
	}{
		"403":          {func(_ *testing.T, s *githubtest.State) { s.ReadOnly = []string{"statuses", "pull-requests"} }, "give the job the permission"},
		"429":          {change: func(t *testing.T, s *githubtest.State) { s.Trouble = githubtest.Limiting(t, 4) }},
		"lost answers": {change: func(_ *testing.T, s *githubtest.State) { s.Trouble = githubtest.LosingAnswers() }},
		"500":          {func(_ *testing.T, s *githubtest.State) { s.Trouble = githubtest.Failing }, "it answered 500"},
		"hanging":      {func(_ *testing.T, s *githubtest.State) { s.Trouble = githubtest.Hanging }, "it did not answer in time"},
	} {
		t.Run(name, func(t *testing.T) {
			j := newFakeJob(t)
			j.github.Change(func(s *githubtest.State) { tc.change(t, s) })
			if tc.unheard != "" {
				j.commonInputs["report-timeout"] = "2s"
			}
			j.runLifecycle(expectation{commit: githubtest.Head, unheard: tc.unheard})
		})
	}
}

func TestAHangingGitHubDelaysNeitherARolloutNorACancel(t *testing.T) {
	var givenUp atomic.Bool
	var first sync.Once
	var late atomic.Bool
	j := newFakeJob(t, func(*http.Request) { first.Do(func() { late.Store(givenUp.Load()) }) })
	j.github.Change(func(s *githubtest.State) {
		s.Trouble = func(w http.ResponseWriter, r *http.Request, _ http.Handler) {
			githubtest.Hanging(w, r, nil)
			givenUp.Store(true)
		}
	})
	j.HelmUpgrade(harness.Helm3, charts.Scripted, "--set=scheduler=fake-kubelet", "--wait")
	s := j.startHanging(with{"report-timeout": "1h"})
	j.False(late.Load(), "the cluster was asked while GitHub still had the first request")
	j.NoError(s.Process.Signal(os.Interrupt))
	signalled := time.Now()
	s.ends(3)
	// The step has 7 s, and the rest is for the engine to remove the container on a busy machine.
	j.Less(time.Since(signalled), 10*time.Second, "the runner would have killed it")

	j.github.Change(func(s *githubtest.State) { s.Trouble = nil })
	j.shows(s.post(0), expectation{commit: githubtest.Head}, "rolled-back", "error", "Cancelled, rolled back to revision 1")
}

func TestActionWithOurCommentOnTheThirdPage(t *testing.T) {
	j := newFakeJob(t)
	j.github.Change(func(s *githubtest.State) {
		for range 230 {
			s.Say(githubtest.OtherOwner, "chat")
		}
	})
	j.runLifecycle(expectation{commit: githubtest.Head, others: 230})
}

func TestActionWithPodsThatRunAndATenMegabyteLog(t *testing.T) {
	e := newEnvWithImage(t)
	j := newJob(e, with{"kubeconfig": readKubeconfig(e), "steps": "1"})
	j.commonInputs["check"], j.commonInputs["set"] = "true", "noise=10000"
	j.runLifecycle(expectation{commit: githubtest.Head})
	j.Regexp(`(?s)Earlier in the log.*\(cut\).*noise.*GET /cart: 500.*### Tests`, j.github.State().Checks[2].GetOutput().GetSummary())
}

func TestASecretValueStaysOutOfThePlansOfLaterRuns(t *testing.T) {
	j := newFakeJob(t)
	hides := func(inputs with, want string) {
		j.Helper()
		inputs["command"] = "plan"
		log := j.run(0, inputs).log()
		comment := j.github.State().Comments[0].GetBody()
		j.Contains(comment, want)
		j.NotContains(comment+log, "sesame")
	}
	j.HelmUpgrade(harness.Helm3, charts.Scripted, "--set=scheduler=fake-kubelet,version=helms-sesame", "--wait")
	hides(with{"secret-values": "version: old-sesame"}, "version: '[hidden, changed]'")

	j.run(0, with{"secret-values": "version: old-sesame"})
	j.NotContains(j.run(0, with{"reuse-values": "true", "set": "replicas=2"}).Outputs()["notes"], "sesame")
	hides(with{}, "-        version: '[redacted]'\n+        version: v1")
	j.run(0, with{"set": "version=no-secret"})
	j.run(0, with{"command": "rollback"})
	hides(with{}, "-        version: '[redacted]'")
}
