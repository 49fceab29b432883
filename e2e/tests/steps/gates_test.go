//go:build e2e

package steps

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"regexp"
	"strings"
	"sync"
	"testing"

	"github.com/progressive-helm/progressive-helm/e2e/charts"
	"github.com/progressive-helm/progressive-helm/e2e/harness"
	"github.com/progressive-helm/progressive-helm/internal/gate"
	"github.com/progressive-helm/progressive-helm/internal/lists"
	"github.com/progressive-helm/progressive-helm/internal/report"
)

// errorShare is the share of some pods' requests that fail.
func errorShare(pods string) string {
	return fmt.Sprintf(`sum(rate(requests_total{pod=~"%s",code="500"}[10s])) / sum(rate(requests_total{pod=~"%[1]s"}[10s]))`, pods)
}

// gatesFlag returns the flag for some gates, each of which is asked once a second.
func gatesFlag(e *harness.Env, gates ...string) string {
	text := "gates:\n  - {interval: 1s, " + strings.Join(gates, "}\n  - {interval: 1s, ") + "}"
	return "--config=" + strings.TrimPrefix(e.ValuesFlag(text), "--values=")
}

// manualsQuery returns the first query of the manual, for the metric of the gradual chart.
func manualsQuery(e *harness.Env) string {
	manual, err := os.ReadFile("../docs/how-to/gate.md")
	e.NoError(err)
	query := regexp.MustCompile(`(?s)query: \|\n(.*?)\n +min: 0.99`).FindSubmatch(manual)[1]
	return strings.ReplaceAll(strings.Join(strings.Fields(string(query)), " "), "http_requests_total", "requests_total")
}

func gateResults(r harness.Result) (gates []string) {
	for _, g := range r.Gates {
		gates = append(gates, strings.TrimSpace(fmt.Sprint(g.Name, " ", g.Step, " ", g.Result, " ", g.Reason)))
	}
	return gates
}

func TestPrometheusCatchesWhatTheTestsPass(t *testing.T) {
	e := newGradualEnv(t)
	e.SendTraffic("web/cgi-bin/work")
	address := startPrometheus(e.Env)
	manual := fmt.Sprintf(`name: errors, prometheus: {url: %q, query: '%s', min: 0.99}`, address, manualsQuery(e.Env))
	misspelt := strings.NewReplacer("name: errors", "name: misspelt, warnOnly: true, failureLimit: 1", "code=", "cod=").Replace(manual)
	worse := fmt.Sprintf(`name: worse, prometheus: {url: %q, query: '%s - %s', max: 0.05}`, address, errorShare("$NEW_PODS"), errorShare("$OLD_PODS"))

	// This query has no data until the new pod has had ten requests, as its first four succeed.
	const query = `sum(requests_total{pod=~"$NEW_PODS",code="500"}) / (sum(requests_total{pod=~"$NEW_PODS"}) >= 10)`
	ofTen := fmt.Sprintf(`name: errors, prometheus: {url: %q, query: '%s', max: 0.05}`, address, query)

	old, pods := e.PodUIDs(harness.AppPods), e.WatchPods(harness.AppPods)
	r := e.Deploy(1, charts.Gradual, charts.GoodV2, "--set=failing=5", "--steps=10%,50%", gatesFlag(e.Env, ofTen))
	e.Equal([]string{"check 10% passed steered"}, r.TestRuns())
	e.Equal([]string{"errors 10% failed out-of-range"}, gateResults(r))
	e.Equal(report.GateFailed, r.Cause.Code)
	e.InDelta(0.2, *r.Gates[0].Value, 0.1)
	e.Contains(r.Cause.Message, "it measured "+report.Number(*r.Gates[0].Value)+", and allows at most 0.05")
	e.Equal(map[string]int{"v2": 1}, pods().Made)
	e.Equal(old, e.PodUIDs(harness.AppPods))

	r = e.Deploy(0, charts.Gradual, charts.GoodV2, "--steps=10%,3s", gatesFlag(e.Env, manual, worse, misspelt))
	e.ElementsMatch([]string{
		"errors 10% passed", "worse 10% passed", "errors 3s passed", "worse 3s passed", "errors 100% passed",
		"misspelt 10% warned out-of-range", "misspelt 3s warned out-of-range", "misspelt 100% warned out-of-range",
	}, gateResults(r))
	soaked, _ := lists.Find(r.Gates, func(g report.Gate) bool { return g.Name == "errors" && g.Step == "3s" })
	e.Greater(soaked.Measurements, 1, "it is asked all through the soak")
	e.InDelta(1, *soaked.Lowest, 0)
	e.Contains(strings.Join(r.Warnings, "\n"), "gate misspelt failed at step 10%: it measured 0, and allows at least 0.99; that is failure 2, and its failureLimit is 1")
	e.RequirePods(10, "v2")
	e.RequireClean()
}

func TestAGateWithNoVerdictIsNeverAPass(t *testing.T) {
	e := newGradualEnv(t, "--set=replicas=2")
	address, old := startPrometheus(e.Env), e.PodUIDs(harness.AppPods)
	gate := func(address, query string) string {
		return gatesFlag(e.Env, fmt.Sprintf(`name: g, timeout: 2s, prometheus: {url: %q, query: '%s', max: 1}`, address, query))
	}
	for _, tc := range []struct{ address, query, reason, says string }{
		{address, `absent_total{pod=~"$NEW_PODS"}`, "no-data", "the query gives no data"},
		{address, `vector(0) / 0`, "nan", "the query gives NaN"},
	} {
		r := e.Deploy(1, charts.Gradual, charts.GoodV2, "--steps=1", "--no-tests", gate(tc.address, tc.query))
		e.Equal([]string{"g 1 failed " + tc.reason}, gateResults(r))
		e.Contains(r.Cause.Message, tc.says)
		e.GreaterOrEqual(r.Gates[0].Seconds, 2.0, "it is asked again for as long as its timeout")
		e.Equal(old, e.PodUIDs(harness.AppPods))
	}

	revisions := e.History()
	e.Contains(e.Deploy(2, charts.Gradual, charts.GoodV2, gate(address, `sum(`)).Cause.Message, "parse error")
	e.Contains(e.Deploy(2, charts.Gradual, charts.GoodV2, gate(address, `up[1m]`)).Cause.Message, "one number for each series")
	e.Contains(e.Deploy(2, charts.Gradual, charts.GoodV2, gate(address+"/graph", `up`)).Cause.Remedy, "without /graph")
	e.Contains(e.Deploy(2, charts.Gradual, charts.GoodV2, gate("http://"+freeAddress(e.Env), `up`)).Cause.Message, "is unreachable (dial tcp")
	e.Equal(revisions, e.History())
}

func TestAGateDoesNotBlameAStatefulSetsPodForItsNamesake(t *testing.T) {
	e := newGradualEnv(t, "--set=kind=StatefulSet,replicas=2,failing=2")
	e.SendTraffic("web/cgi-bin/work")
	address := startPrometheus(e.Env)
	e.Until("Prometheus has seen the old pod fail", func() bool {
		answer, err := http.Get(address + "/api/v1/query?query=" + url.QueryEscape(errorShare("web-1")+" > 0.4"))
		e.NoError(err)
		defer answer.Body.Close()
		body, _ := io.ReadAll(answer.Body)
		return strings.Contains(string(body), `"value"`)
	})
	gate := gatesFlag(e.Env, fmt.Sprintf(`name: errors, prometheus: {url: %q, query: '%s', max: 0.05}`, address, errorShare("$NEW_PODS")))
	r := e.Deploy(0, charts.Gradual, charts.GoodV2, "--set=failing=0", "--steps=1,pause", gate)
	e.Equal([]string{"errors 1 passed"}, gateResults(r))
}

func TestPrometheusByItsServiceOnEitherRoad(t *testing.T) {
	e := newGradualEnv(t, "--set=replicas=2")
	startPrometheus(e.Env)
	gate := func(service string) string {
		return gatesFlag(e.Env, fmt.Sprintf(`name: g, timeout: 2s, prometheus: {service: %q, query: 'vector(0.5)', min: 0.4, max: 0.6}`, service))
	}
	editor := []string{e.AsEditor(), "--steps=1", "--no-tests"}

	r := e.Deploy(0, charts.Gradual, asUserWith(e.Env, "proxy", "services/proxy"), "--steps=1,pause", "--no-tests", charts.GoodV2, gate(e.Namespace+"/prometheus:9090"))
	e.Equal([]string{"g 1 passed"}, gateResults(r))
	r = e.runElsewhere(0, "promote", asUserWith(e.Env, "forward", "pods/portforward"))
	e.Equal([]string{"g 1 passed", "g pause passed", "g 100% passed"}, gateResults(r))
	e.InDelta(0.5, *r.Gates[2].Value, 0)

	r = e.Deploy(2, charts.Gradual, append(editor, "--set=version=v3", gate("absent:web"))...)
	e.Contains(r.Cause.Message, `"absent" not found`)

	r = e.Deploy(2, charts.Gradual, append(editor, "--set=version=v3", gate("monitoring/prometheus:9090"))...)
	e.Equal(report.NoAccess, r.Cause.Code)
	e.Contains(r.Cause.Remedy, "services/proxy")
	hook := gatesFlag(e.Env, `name: g, webhook: {service: "monitoring/verdict:80"}`)
	e.Contains(e.Deploy(2, charts.Gradual, append(editor, "--set=version=v3", hook)...).Cause.Message, "create pods/portforward or services/proxy in monitoring")
	e.RequirePods(2, "v2")
}

func TestAWebhookIsAskedAcrossAPauseAndItsHeaderIsNotStored(t *testing.T) {
	const token = "a-token-for-the-gate"
	var mu sync.Mutex
	var asked []gate.Subject
	hook := httptest.NewServer(http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) {
		var subject gate.Subject
		mu.Lock()
		defer mu.Unlock()
		if json.NewDecoder(r.Body).Decode(&subject) != nil || !strings.HasPrefix(r.Header.Get("Authorization"), "Bearer "+token) {
			http.Error(rw, "who is that?", http.StatusUnauthorized)
		} else if asked = append(asked, subject); subject.Step == "50%" {
			http.Error(rw, "too slow, says "+r.Header.Get("Authorization"), http.StatusConflict)
		}
	}))
	t.Cleanup(hook.Close)
	e := newFakeGradualEnv(t, "--set=worker=true,replicas=4")
	config := gatesFlag(e.Env, fmt.Sprintf(`name: smoke, match: {name: web}, webhook: {url: %q, headers: {Authorization: Bearer $GATE_TOKEN}}`, hook.URL))
	withToken := func(token string, exit int, args ...string) harness.Result {
		p := e.Command(harness.Program, append(args, "-o", "json", e.kubeconfigFlag)...)
		p.Env = append(p.Env, "GATE_TOKEN="+token)
		e.NoError(p.Start())
		r := p.ExpectReport(exit)
		e.NotContains(r.Text+p.StdoutText.String(), "token-for")
		return r
	}

	e.Contains(e.Deploy(2, charts.Gradual, charts.GoodV2, config).Cause.Message, "needs the variable GATE_TOKEN, which is not set")
	withToken(token, 0, "deploy", "r", charts.Gradual, "--reuse-values", charts.GoodV2, config, "--steps=1,pause,50%")
	pod := e.Pods("version=v2")[0]
	e.Len(asked[0].OldPods, 4)
	asked[0].OldPods = nil
	e.Equal([]gate.Subject{{
		Gate: "smoke", Release: "r", Namespace: e.Namespace, Revision: 2, Chart: "gradual 1.0.0", Layer: "web", Step: "1",
		NewPods: []gate.Pod{{Name: pod.Name, Namespace: e.Namespace, Workload: "Deployment/web", IP: pod.Status.PodIP}},
	}}, asked)
	e.Contains(editJournal(e.Env), "Bearer $GATE_TOKEN")
	e.NotContains(editJournal(e.Env)+e.Helm(harness.Helm3, "get", "all", "r"), token)

	e.Contains(e.runElsewhere(2, "promote").Cause.Message, "needs the variable GATE_TOKEN")
	r := withToken(token+"-renewed", 1, "promote", "r")
	e.Equal([]string{"smoke 1 passed", "smoke pause passed", "smoke 50% failed denied"}, gateResults(r))
	e.Contains(r.Cause.Message, "answered 409 Conflict")
	e.Equal("too slow, says Bearer [redacted]", r.Cause.Log)
	e.RequirePods(6, "v1")
	e.RequireClean()
}

func TestAGateThatPassesDoesNotKeepAStuckSoakGoing(t *testing.T) {
	hook := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	t.Cleanup(hook.Close)
	e := newFakeGradualEnv(t, "--set=kind=StatefulSet,worker=true,replicas=2")
	oneLayer := e.WriteFile("one.yaml", `resources: [{match: {name: "worker*"}, annotations: {helm.sh/resource-group: web, progressive-helm.io/depends-on: ""}}]`)
	p := e.StartDeploy(charts.Gradual, charts.GoodV2, "--steps=1,4s", "--no-tests", "--timeout=10s", "--on-failure=keep", "--config", oneLayer,
		gatesFlag(e.Env, fmt.Sprintf(`name: g, match: {name: worker}, webhook: {url: %q}`, hook.URL)))
	p.UntilSays("Step 4s")
	defer e.stallDeletion("web-1")()

	r := p.ExpectReport(3)
	e.Equal([]string{string(report.Timeout), "StatefulSet/web"}, []string{string(r.Cause.Code), r.Cause.Resource})
	e.Equal([]string{"g 1 passed", "g 4s stopped"}, gateResults(r))
}
