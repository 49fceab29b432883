package execute_test

import (
	"fmt"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/progressive-helm/progressive-helm/internal/lists"
	"github.com/progressive-helm/progressive-helm/internal/report"
	"github.com/progressive-helm/progressive-helm/test/fakecluster"
	. "github.com/progressive-helm/progressive-helm/test/scenario"
)

// answering is a workload named web that answers as for fakecluster.AnswersVariable, and logs a line.
func answering(kind, image, answers, logs string) Part {
	return Workload(kind, "web", image).With(`spec: {template: {spec: {containers: [{name: app, image: %s, readinessProbe: {tcpSocket: {port: 8080}},
  env: [{name: %s, value: %q}, {name: %s, value: %q}]}]}}}`, image, fakecluster.AnswersVariable, answers, fakecluster.PrintsVariable, logs)
}

// untested is a chart with a web server, and no test.
func untested(image, answers string, more ...Part) Chart {
	return append(Chart{answering("Deployment", image, answers, ""), Service("web")}, more...)
}

func requests(r Result) []string {
	return lists.Map(r.Requests, func(q report.Request) string { return fmt.Sprint(q.Kind, " ", q.Path, " at ", q.Step, " ", q.Result) })
}

func TestAnUntestedChartIsCaughtOnItsFirstPod(t *testing.T) {
	t.Parallel()
	for kind, step := range map[string]string{"Deployment": "preview", "StatefulSet": "10%", "DaemonSet": "10%"} {
		t.Run(kind, func(t *testing.T) {
			s := Installed(t, answering(kind, "v1", "", "ERROR: 3 mails are late"), Service("web"))

			r := s.Deploy(Chart{answering(kind, "v2", "/=500", "ERROR: 7 mails are late\nERROR: no table carts"), Service("web")}).Ends(report.RolledBack, report.ComparisonFailed)

			assert.Equal(t, []string{"comparison / at " + step + " failed"}, requests(r))
			assert.Contains(t, r.Cause.Message, "GET /: old 200 (20 of 20), new 500 (20 of 20)")
			assert.Contains(t, r.Cause.Log, "started v2")
			assert.Equal(t, []report.NewErrors{{Resource: kind + "/web", Lines: []string{"ERROR: no table carts"}}}, r.NewErrors)
			assert.Equal(t, map[string]int{"preview": 0, "10%": 1}[step], s.EverMade("web")["v2"])
			assert.Equal(t, Images{"v1": 4}, s.Images("web"))
		})
	}
}

func TestAWorkloadThatCannotBeComparedGetsNoPreviewPod(t *testing.T) {
	t.Parallel()
	for name, tc := range map[string]struct {
		old, next Chart
		flags     []string
		denied    bool
		want      []string
		warning   string
	}{
		"a worker":      {old: untested("v1", "")[:1], next: untested("v2", "/=500")[:1], want: []string{"comparison  at preview skipped"}, warning: "only readiness is checked"},
		"failing pods":  {old: untested("v1", "/=503"), next: untested("v2", "/=500"), want: []string{"comparison / at preview skipped"}, warning: "not compared on GET /: the old pods give 503"},
		"a small role":  {old: untested("v1", ""), next: untested("v2", "/=500"), denied: true, want: []string{"comparison / at preview skipped"}, warning: "pods/portforward"},
		"the flag":      {old: untested("v1", ""), next: untested("v2", "/=500"), flags: []string{"--no-compare"}, warning: "only readiness is checked"},
		"an annotation": {old: untested("v1", ""), next: Chart{untested("v2", "/=500")[0].Annotated("compare", "False"), Service("web")}, warning: "only readiness is checked"},
	} {
		t.Run(name, func(t *testing.T) {
			s := Installed(t, tc.old...)
			if tc.denied {
				s.Deny("pods", "portforward", "proxy")
			}

			r := s.Deploy(tc.next, tc.flags...).Succeeds()

			assert.Equal(t, tc.want, requests(r))
			assert.Empty(t, r.WritesOf("Pod/web-preview"))
			assert.Contains(t, r.Warned(), tc.warning)
			assert.Regexp(t, "no test ran(; 1 comparison could not be made)?$", r.Summary)
		})
	}
}

func TestABadWorkloadDoesNotWaitForOneThatIsStillStarting(t *testing.T) {
	chart := func(image, web, api string) Chart {
		return untested(image, web, Service("api"),
			answering("Deployment", image, api, "").With(`{metadata: {name: api}, spec: {selector: {matchLabels: {app: api}}, template: {metadata: {labels: {app: api}}}}}`).In("templates/api"))
	}
	s := Installed(t, chart("v1", "", "")...)

	r := s.Deploy(chart("v2", "/=500", "/=503"), "--timeout", "1h").Ends(report.RolledBack, report.ComparisonFailed)

	assert.Equal(t, "Deployment/web", r.Cause.Resource)
	assert.ElementsMatch(t, []string{"comparison / at preview failed", "comparison / at preview stopped"}, requests(r))
}

func TestAStepThatLeavesNoOldPodIsNotCalledCompared(t *testing.T) {
	s := Installed(t, answering("StatefulSet", "v1", "", ""), Service("web"))

	r := s.Deploy(Chart{answering("StatefulSet", "v2", "/=500", ""), Service("web")}, "--steps", "4").Succeeds()

	assert.Equal(t, []string{"StatefulSet/web was not compared on GET /: no old pod is ready"}, r.Warnings)
}

func TestAPodThatMayNeedItsMigrationIsJudgedAfterTheHook(t *testing.T) {
	t.Parallel()
	for answers, want := range map[string]string{"/=500:migrate": "passed", "/=500": "failed"} {
		t.Run(want, func(t *testing.T) {
			s := Installed(t, untested("v1", "")...)
			s.Deploy(untested("v2", answers, Hook("migrate", "post-upgrade", "v2")), "--steps", "preview,1,pause").Ends(report.Paused)

			r := s.Run("promote")

			assert.Equal(t, []string{"comparison / at preview skipped", "comparison / at final " + want}, requests(r))
			assert.Equal(t, map[string]Images{"passed": {"v2": 4}, "failed": {"v1": 4}}[want], s.Images("web"))
		})
	}
}

func TestRequestsGoOnThroughASoakAndAfterAPause(t *testing.T) {
	s := Installed(t, untested("v1", "")...)
	flags := []string{"--steps", "1,4s,pause,2", "--check", "/cart"}
	var want []string
	for _, step := range []string{"1", "4s", "pause", "2"} {
		want = append(want, "comparison / at "+step+" passed", "check /cart at "+step+" passed")
	}
	assert.Contains(t, s.Plan(untested("v2", ""), flags...).Output, "GET /cart to Deployment/web (http, port 8080, Host web), expecting 2xx, at 1, 4s, 2, final")

	s.Deploy(untested("v2", ""), flags...).Ends(report.Paused)
	r := s.Run("promote").Succeeds()

	assert.Equal(t, append(want, "check /cart at final passed"), requests(r))
	assert.Contains(t, r.Summary, "4 comparisons passed; 5 checks passed")
}

func TestACheckMustHoldOnAFirstInstall(t *testing.T) {
	s := New(t)
	s.Deploy(untested("v1", ""), "--require-tests").IsRefused(report.NoTests)
	s.Deploy(untested("v1", ""), "--check", "cart").IsRefused(report.InvalidInput)

	r := s.Deploy(untested("v1", ""), "--require-tests", "--config", s.File("checks: [{path: /cart, text: v2}]")).Ends(report.RolledBack, report.CheckFailed)

	assert.Contains(t, r.Cause.Message, `GET /cart: expected 2xx with "v2", new 200 without the text (20 of 20)`)
	assert.False(t, s.Has("Deployment", "web"))
	s.Deny("pods", "portforward", "proxy")
	s.Deploy(untested("v1", ""), "--check", "/cart").IsRefused(report.NoAccess)
}

func TestOnlyACheckSendsItsHeaders(t *testing.T) {
	s := Alone(t).Install(untested("v1", "")...)
	const check = "checks: [{path: /cart, headers: {X-Key: $CART_KEY}}]"
	s.Deploy(untested("v2", ""), "--config", s.File(check)).IsRefused(report.InvalidInput)
	t.Setenv("CART_KEY", "the-cart-key")
	assert.Contains(t, s.Deploy(untested("v2", "", File("progressive-helm.yaml", check))).IsRefused(report.InvalidInput).Cause.Message, "may not have headers")
	var keyed atomic.Int32
	s.Intercept(func(r fakecluster.Request) error {
		if sent := r.Header.Get("X-Key") == "the-cart-key"; r.Verb == "proxy" && assert.Equal(t, r.Path == "/cart", sent) && sent {
			keyed.Add(1)
		}
		return nil
	})

	r := s.Deploy(Chart{answering("Deployment", "v2", "", "error: bad key the-cart-key"), Service("web")}, "--config", s.File(check)).Succeeds()

	assert.EqualValues(t, 3*20, keyed.Load())
	require.Len(t, r.NewErrors, 1)
	assert.Equal(t, []string{"error: bad key [redacted]"}, r.NewErrors[0].Lines)
}
