package report

import (
	"encoding/json"
	"encoding/xml"
	"io"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

// caught is a release that failed its test on one pod, with the given log.
func caught(log string) Report {
	r := Report{
		SchemaVersion: SchemaVersion, Outcome: RolledBack, Release: "shop", Namespace: "prod", Chart: "web 1.0.0",
		Revision: 9, PreviousRevision: 7, Changed: true, Span: Span{Seconds: 21},
		Cause:    &Cause{Code: TestFailed, Message: "test answers failed", Resource: "Pod/answers", Source: "web/templates/test.yaml", Log: log},
		Rollback: &Undo{From: 8, To: 7, Left: []string{"PersistentVolumeClaim/cache, which may contain data"}, Span: Span{Seconds: 4}},
		Warnings: []string{"the chart is deprecated"},
		Layers: []Layer{{
			Name: "release", Span: Span{Seconds: 17},
			Workloads: []Workload{{Resource: "Deployment/web", Replicas: 20, NewPods: 1, OldPods: new(20), Stepped: true}},
			Steps:     []Step{{Step: "preview", Result: Skip, Note: "no room"}, {Step: "1", Result: Fail, Span: Span{Seconds: 16}}},
		}},
		Tests: []Test{{
			Name: "answers", Step: "1", Pod: "answers-x", Targets: []string{"web-1"}, Result: Fail, Reach: Steered,
			Attempts: 1, Note: "exit code 1", Log: log, Span: Span{Seconds: 2.1},
		}},
		Requests: []Request{
			cart("1", Fail, Answers{{Status: 200, Count: 30}, {Status: 500, Count: 9}, {Silence: "timed out", Count: 1}}),
			{Kind: Comparison, Resource: "StatefulSet/db", Step: "preview", Result: Skip, Note: "it is not known to answer HTTP"},
		},
		NewErrors: []NewErrors{{Resource: "Deployment/web", Lines: strings.Split(log, "\n")}},
	}
	r.Summary = summarize(r)
	return r
}

// cart is a comparison with old pods that have always answered 200.
func cart(step string, result Result, answers Answers) Request {
	r := Request{Kind: Comparison, Resource: "Deployment/web", Step: step, Path: "/cart", Host: "shop.example.com", Port: 8080, Scheme: "http", Result: result}
	if answers != nil {
		r.Pod, r.Old, r.New = "web-1", Answers{{Status: 200, Count: answers.Total()}}, answers
	}
	return r
}

// atPause is a rollout that has passed a gate and a soak, and waits.
func atPause() Report {
	web := []Workload{{Resource: "Deployment/web", Replicas: 20, NewPods: 2, OldPods: new(19), Stepped: true}}
	r := Report{
		SchemaVersion: SchemaVersion, Command: "deploy", Outcome: Paused, Release: "shop", Namespace: "prod", Chart: "web 1.0.0",
		Revision: 8, PreviousRevision: 7, Changed: true, Warnings: []string{}, Tests: []Test{}, Span: Span{Seconds: 75},
		Next:  "to go on, run `progressive-helm promote shop --namespace prod --revision 8 --pause 1`",
		Pause: &Pause{Revision: 8, Number: 1, Since: time.Date(2030, 1, 1, 12, 0, 0, 0, time.UTC), Workloads: web},
		Layers: []Layer{{
			Name: "release", Result: AtPause, Workloads: web, Span: Span{Seconds: 74},
			Steps: []Step{{Step: "10%", Result: Pass, Span: Span{Seconds: 14}}, {Step: "1m", Result: Pass, Span: Span{Seconds: 60}}, {Step: PauseStep, Result: AtPause}},
		}},
		Requests: []Request{
			cart("10%", Pass, Answers{{Status: 200, Count: 20}}),
			{Kind: Check, Resource: "Deployment/web", Step: "10%", Path: "/health", Host: "web", Port: 8080, Scheme: "http", Expected: "2xx", New: Answers{{Status: 204, Count: 20}}, Result: Pass},
		},
		Gates: []Gate{
			{Name: "errors", Kind: Prometheus, Step: "1m", Result: Pass, Max: new(0.01), Value: new(0.002), Lowest: new(0.0), Highest: new(0.004), Measurements: 7},
			{Name: "smoke", Kind: Webhook, Step: "1m", Result: Pass, Measurements: 7, Note: "example.com answered 200 OK"},
		},
	}
	r.Summary = summarize(r)
	return r
}

// ailing is the status of a release whose web server has failed for the given reason.
func ailing(reason string) Report {
	since := time.Date(2030, 1, 1, 12, 0, 0, 0, time.UTC)
	r := Report{
		SchemaVersion: SchemaVersion, Outcome: Failed, Release: "shop", Namespace: "prod", Chart: "web 1.0.0", Revision: 7,
		Warnings: []string{}, Layers: []Layer{}, Tests: []Test{}, Span: Span{Seconds: 0.2},
		Cause: &Cause{
			Code: PodFailed, Message: "Deployment/web failed: " + reason, Resource: "Deployment/web", Log: "killed\n", Remedy: "raise its memory limit",
			Also: []*Cause{{Code: NotReady, Message: "Certificate/web is not ready: it has no status yet", Resource: "Certificate/web"}},
		},
		Status: Status{
			Conditions: []Condition{
				{Type: "Ready", Status: "False", Reason: "ResourceFailed", Message: "Deployment/web: " + reason, LastTransitionTime: since},
				{Type: "Progressing", Status: "True", Reason: "ResourceProgressing", Message: "Certificate/web: it has no status yet", LastTransitionTime: since},
				{Type: "Failed", Status: "True", Reason: "ResourceFailed", Message: "Deployment/web: " + reason, LastTransitionTime: since},
			},
			Resources: []Resource{
				{Resource: "Role/web", Namespace: "prod", State: IsUnknown, Reason: "it may not be read", Ignored: true},
				{Resource: "Service/web", Namespace: "prod", State: IsReady},
				{Resource: "Deployment/web", Namespace: "prod", Source: "web/templates/web.yaml", State: IsFailed, Reason: reason},
				{Resource: "Certificate/web", Namespace: "prod", State: IsProgressing, Reason: "it has no status yet"},
			},
		},
	}
	r.Summary = summarize(r)
	return r
}

// planned is the plan of two layers, the second of which has the given name and diff.
func planned(name, diff string) Report {
	web := Member{Resource: "Deployment/web", Namespace: "prod", Source: "web/templates/web.yaml"}
	r := Report{
		SchemaVersion: SchemaVersion, Command: "plan", Outcome: PlanMade, Release: "shop", Namespace: "prod", Chart: "web 1.0.0",
		Revision: 7, PreviousRevision: 7, Changed: true, Warnings: []string{"a rollback does not undo what is done by hook Job/seed"},
		Shared: []Dependency{{Release: "issuer", Namespace: "system", Chart: "issuer 1.3.0", Action: "reuse", Why: "web 1.0.0 needs issuer ^1.2.0"}},
		Layers: []Layer{
			{
				Name: "base", Result: Planned, Why: []string{"these run nothing"}, Workloads: []Workload{}, Steps: []Step{},
				Resources: []Member{{Resource: "PersistentVolumeClaim/data", Namespace: "prod", Source: "web/templates/data.yaml"}},
			},
			{
				Name: name, After: []string{"base"}, Result: Planned, Why: []string{"Deployment/web is in the group " + name},
				Resources: []Member{web}, Awaits: []string{"PersistentVolumeClaim/data"},
				Workloads: []Workload{{Resource: "Deployment/web", Replicas: 20, Stepped: true, Steps: []string{"10% (2 pods)", "100%"}}},
				Steps:     []Step{{Step: "preview", Result: Skip, Note: "no room"}, {Step: "10%", Result: Planned}, {Step: "100%", Result: Planned}},
			},
		},
		Tests: []Test{
			{Name: "answers", Layer: name, Step: "10%", Targets: []string{"Deployment/web"}, Result: Planned, Reach: Steered},
			{Name: "answers", Step: FinalStep, Targets: []string{}, Result: Planned, Reach: Shared},
		},
		Requests: []Request{cart("10%", Planned, nil), cart("50%", Planned, nil)},
		Plan: &Plan{
			Hooks:   []Hook{{Member: Member{Resource: "Job/seed", Namespace: "prod", Source: "web/templates/seed.yaml"}, Event: "post-upgrade"}},
			Changes: []Change{{Member: web, Action: Update, Diff: diff}},
		},
	}
	r.Summary, r.Plan.Mermaid = summarize(r), Mermaid(r)
	return r
}

// The files in testdata are the views as users see them. Scripts rely on the JSON.
func TestViews(t *testing.T) {
	views := map[string]string{}
	for name, r := range map[string]Report{
		"paused": atPause(),
		"caught": caught("HTTP/1.1 404 Not Found\n"), "status": ailing("out of memory"), "plan": planned("app", "@@ -1 +1 @@\n-image: web:1\n+image: web:2\n"),
	} {
		asJSON, err := JSON(r)
		require.NoError(t, err)
		junit, err := JUnit(r)
		require.NoError(t, err)
		maps.Copy(views, map[string]string{name + ".txt": Text(r, Style{}), name + ".md": Markdown(r), name + ".json": asJSON, name + ".xml": junit})
	}
	for name, got := range views {
		if os.Getenv("UPDATE_GOLDEN") != "" {
			require.NoError(t, os.WriteFile("testdata/"+name, []byte(got), 0o644))
		}
		want, err := os.ReadFile("testdata/" + name)
		require.NoError(t, err)
		assert.Equal(t, string(want), got, name)
	}
}

func TestExitCodes(t *testing.T) {
	for outcome, want := range map[Outcome]int{
		"deployed": 0, "planned": 0, "aborted": 0, "restored": 0, "uninstalled": 0, "nothing-to-do": 0,
		"rolled-back": 1, "refused": 2, "failed": 3, "held": 3, "interrupted": 3,
	} {
		assert.Equal(t, want, Report{Outcome: outcome}.ExitCode(), outcome)
	}
	status := ailing("")
	for outcome, want := range map[Outcome]int{"ready": 0, "progressing": 1, "failed": 1} {
		status.Outcome = outcome
		assert.Equal(t, want, status.ExitCode(), outcome)
	}
}

func TestSummaryClaimsOnlyWhatHappened(t *testing.T) {
	for want, change := range map[string]func(*Report){
		"Caught on 1 new pod beside 20 old, rolled back to revision 7 in 4.0 s": func(*Report) {},
		"Caught on 1 new pod beside 20 old, and kept there":                     func(r *Report) { r.Outcome = Kept },
		"old, and kept as it is":                                 func(r *Report) { r.Outcome, r.Layers[0].Steps[1].Step = Kept, "100%" },
		"Refused, after a rollback of the unfinished revision 8": func(r *Report) { r.Outcome = Refused },
		"Failed on 20 new pods, rolled back":                     func(r *Report) { r.Layers[0].Workloads[0].NewPods, r.Layers[0].Workloads[0].OldPods = 20, new(0) },
		"Failed on 20 new pods beside 20 old, rolled back":       func(r *Report) { r.Layers[0].Workloads[0].NewPods = 20 },
		"Caught at the preview step with 0 of 20 pods replaced": func(r *Report) {
			r.Layers[0].Workloads[0].NewPods, r.Layers[0].Steps[0].Result = 0, Fail
			r.Tests[0].Step, r.Tests[0].Reach = PreviewStep, Unknown
		},
		"Failed before any pod was replaced, rolled back":                  func(r *Report) { r.Layers = nil },
		"The install failed, and what it had created was removed in 4.0 s": func(r *Report) { r.PreviousRevision, r.Rollback.To = 0, 0 },
		"Deployed shop as revision 9 in 21 s; no test ran":                 func(r *Report) { r.Outcome, r.Tests[0].Result = Deployed, Skip },
		"1 test run passed, 1 only on a retry":                             func(r *Report) { r.Outcome, r.Tests[0].Result = Deployed, Flaky },
		"Caught on 1 new pod beside 20 old in layer app, rolled back": func(r *Report) {
			r.Layers[0].Name, r.Layers[0].Result = "app", Fail
			r.Layers = append(r.Layers, Layer{Name: "db", Result: Pass, Workloads: []Workload{{Replicas: 3, NewPods: 3}}})
		},
		"Deployment/web failed and had no ready pod, nor had StatefulSet/db, rolled back": func(r *Report) {
			r.Cause.Resource, r.Down = "Deployment/web", []string{"StatefulSet/db", "Deployment/web"}
		},
		"Deployment/web failed while StatefulSet/db had no ready pod":                       func(r *Report) { r.Cause.Resource, r.Down = "Deployment/web", []string{"StatefulSet/db"} },
		"Failed on 1 new pod beside 20 old, after every pod of StatefulSet/db was replaced": func(r *Report) { r.Replaced = []string{"StatefulSet/db"} },
		"Job/a completed, Job/b of revision 6 failed, and their work is not undone": func(r *Report) {
			r.Jobs = []Job{{Resource: "Job/a", Revision: 8, State: JobCompleted}, {Resource: "Job/b", Revision: 6, State: JobFailed}}
		},
		"Job/a was still running, and the work of these and 2 more is not undone": func(r *Report) {
			r.Jobs = slices.Repeat([]Job{{Resource: "Job/a", Revision: 8, State: JobRunning}}, 5)
		},
		"Cancelled, rolled back to revision 7":   func(r *Report) { r.Cause.Code = Cancelled },
		"in 4.0 s but for StatefulSet/db":        func(r *Report) { r.Outcome, r.Rollback.Kept = Failed, []string{"StatefulSet/db"} },
		"Failed: the release is not uninstalled": func(r *Report) { r.Outcome, r.Command = Failed, "uninstall" },
		"Caught on a preview pod with 0 of 20 pods replaced": func(r *Report) {
			r.Layers[0].Workloads[0].NewPods, r.Layers[0].Steps[0].Result = 0, Fail
		},
	} {
		r := caught("")
		change(&r)
		assert.Contains(t, summarize(r), want)
	}
}

var hostile = rapid.Custom(func(t *rapid.T) string {
	return strings.Join(rapid.SliceOfN(rapid.SampledFrom([]string{
		"::set-output name=x::y", "#", "##[error]", "\n", "\r", " ", ":", "\x1b[2J", "\x1b", "\x00", "`", "```", "````", "<b>", "@name", "|", "]]>", "word",
		"</details>", "<!--", "[a](b)", "![a](b)", "https://example.com", "WWW.example.com", "a@example.com", "#12", "GH-12", "    ", "~~~", "\\",
	}), 1, 8).Draw(t, "parts"), "")
})

func TestForeignTextStaysText(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		text := hostile.Draw(t, "text")
		r := caught(text)
		r.Notes, r.Warnings[0], r.Cause.Message, r.Tests[0].Note = text, text, text, text
		r.Next, r.Cause.Remedy = text, text
		r.Jobs = []Job{{Resource: "Job/a", State: JobCompleted, Log: "done " + text}}
		r.Resources, r.Cause.Also = ailing(text).Resources, []*Cause{{Message: text, Log: text}}

		var live strings.Builder
		progress := NewProgress(&live, Style{})
		progress.Info("%s", text)
		progress.Quote(text)
		progress.Changes(Report{}, r)
		asJSON, err := JSON(r)
		require.NoError(t, err)
		for _, view := range []string{Text(r, Style{}), Text(planned(text, text), Style{}), live.String(), asJSON} {
			assert.NotRegexp(t, `(?m)^\s*::|##\[|[\r\x1b\x00]`, view)
		}

		var read Report
		require.NoError(t, json.Unmarshal([]byte(asJSON), &read))
		assert.Equal(t, text, read.Cause.Log)

		junit, err := JUnit(r)
		require.NoError(t, err)
		require.NoError(t, xml.Unmarshal([]byte(junit), &junitSuites{}))

		for _, r := range []Report{r, planned(text, text)} {
			assert.Contains(t, rendered(t, Markdown(r)), "Tests", "no fence swallows the rest")
		}
		assert.Regexp(t, `\n  n1\["([\w ./-]|#\d+;)*"\]\n  n0 --> n1\n$`, Mermaid(planned(text, "")))
	})
}

func progressAt(out io.Writer, style Style, second *int) *Progress {
	p := NewProgress(out, style)
	p.now = func() time.Time { return p.start.Add(time.Duration(*second) * time.Second) }
	return p
}

func TestALogMentionsAWaitNowAndThen(t *testing.T) {
	var out strings.Builder
	var second int
	p := progressAt(&out, Style{}, &second)
	for second = range 70 {
		p.Waiting(map[bool]string{true: "0 of 2", false: "1 of 2"}[second < 35])
	}
	assert.Equal(t, " 0:03   … 0 of 2\n 0:33   … 0 of 2\n 0:36   … 1 of 2\n 1:06   … 1 of 2\n", out.String())
}

func TestWaitsOfLayersThatRunAtOnceDoNotFloodALog(t *testing.T) {
	var out strings.Builder
	var second int
	p := progressAt(&out, Style{}, &second)
	for second = range 30 {
		p.Waiting("db")
		p.Waiting("cache")
	}
	assert.Equal(t, " 0:03   … db\n 0:06   … cache\n", out.String())
}

func TestATerminalShowsAWaitInPlace(t *testing.T) {
	var out strings.Builder
	p := progressAt(&out, Style{Width: 16}, new(int))
	p.Waiting("one")
	p.Waiting("two, and too long")
	p.Good("done")
	assert.Equal(t, " 0:00   … one\r\x1b[K 0:00   … two,…\r\x1b[K 0:00   ✓ done\n", out.String())
}

func TestNoViewPassesAnUntestedStep(t *testing.T) {
	for _, outcome := range []Outcome{Deployed, Paused, RolledBack, Kept, Failed, Interrupted} {
		r := Amend(atPause(), func(r *Report) {
			r.Outcome, r.Rollback = outcome, &Undo{To: 7}
			r.Layers[0].Steps = []Step{{Step: PreviewStep, Result: Skip, Untested: true}, {Step: "10%", Result: Pass, Untested: true, Note: "no room"}}
		})
		assert.Regexp(t, "; 2 steps were untested$", r.Summary)
		assert.Contains(t, Markdown(r), "| 10% | untested |")
		suite := suiteOf(t, r)
		assert.Equal(t, 2, suite.Skipped)
		assert.Contains(t, suite.Cases, junitCase{Class: "shop", Name: "tests of step 10%", Skipped: &junitDetail{Message: "untested: no room"}})

		parent := Report{Outcome: Deployed, Shared: []Dependency{{Release: "issuer", Report: &r}}}
		assert.Contains(t, summarize(parent), "untested")
	}
}
