//go:build e2e

package e2e

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"sync"
	"testing"

	"github.com/progressive-helm/progressive-helm/internal/gate"
	"github.com/progressive-helm/progressive-helm/internal/report"
)

// errorShare is the share of some pods' requests that fail.
func errorShare(pods string) string {
	return fmt.Sprintf(`sum(rate(requests_total{pod=~"%s",code="500"}[10s])) / sum(rate(requests_total{pod=~"%[1]s"}[10s]))`, pods)
}

// gates returns the flag for some gates, each of which is asked once a second.
func (w *world) gates(gates ...string) string {
	text := "gates:\n  - {interval: 1s, " + strings.Join(gates, "}\n  - {interval: 1s, ") + "}"
	return "--config=" + strings.TrimPrefix(w.values(text), "--values=")
}

func (r result) gates() (gates []string) {
	for _, g := range r.Gates {
		gates = append(gates, strings.TrimSpace(fmt.Sprint(g.Name, " ", g.Step, " ", g.Result, " ", g.Reason)))
	}
	return gates
}

func TestPrometheusCatchesWhatTheTestsPass(t *testing.T) {
	s := runningScene(t)
	s.sendTraffic("web/cgi-bin/work")
	address := s.prometheus()
	errors := fmt.Sprintf(`name: errors, prometheus: {url: %q, query: '%s', max: 0.05}`, address, errorShare("$NEW_PODS"))
	worse := fmt.Sprintf(`name: worse, prometheus: {url: %q, query: '%s - %s', max: 0.05}`, address, errorShare("$NEW_PODS"), errorShare("$OLD_PODS"))

	// This query has no data until the new pod has had ten requests, as its first four succeed.
	const query = `sum(requests_total{pod=~"$NEW_PODS",code="500"}) / (sum(requests_total{pod=~"$NEW_PODS"}) >= 10)`
	ofTen := fmt.Sprintf(`name: errors, prometheus: {url: %q, query: '%s', max: 0.05}`, address, query)

	old, pods := s.uids(appPods), s.watchPods(appPods)
	r := s.deploy(1, gradual, good, "--set=failing=5", "--steps=10%,50%", s.gates(ofTen))
	s.Equal([]string{"check 10% passed steered"}, r.runs())
	s.Equal([]string{"errors 10% failed out-of-range"}, r.gates())
	s.Equal(report.GateFailed, r.Cause.Code)
	s.InDelta(0.2, *r.Gates[0].Value, 0.1)
	s.Contains(r.Cause.Message, "it measured "+report.Number(*r.Gates[0].Value)+", and allows at most 0.05")
	s.Equal(map[string]int{"v2": 1}, pods().made)
	s.Equal(old, s.uids(appPods))

	r = s.deploy(0, gradual, good, "--steps=10%,3s", s.gates(errors, worse))
	s.ElementsMatch([]string{"errors 10% passed", "worse 10% passed", "errors 3s passed", "worse 3s passed", "errors 100% passed"}, r.gates())
	s.Greater(r.Gates[2].Measurements, 1, "it is asked all through the hold")
	s.Zero(*r.Gates[2].Highest)
	s.has(10, "v2")
	s.isClean()
}

func TestAGateWithNoVerdictIsNeverAPass(t *testing.T) {
	s := runningScene(t, "--set=replicas=2")
	address, old := s.prometheus(), s.uids(appPods)
	gate := func(address, query string) string {
		return s.gates(fmt.Sprintf(`name: g, timeout: 2s, prometheus: {url: %q, query: '%s', max: 1}`, address, query))
	}
	for _, tc := range []struct{ address, query, reason, says string }{
		{address, `absent_total{pod=~"$NEW_PODS"}`, "no-data", "the query gives no data"},
		{address, `vector(0) / 0`, "nan", "the query gives NaN"},
		{"http://" + freeAddress(s.world), `vector(0)`, "unreachable", "is unreachable (dial tcp"},
	} {
		r := s.deploy(1, gradual, good, "--steps=1", "--no-tests", gate(tc.address, tc.query))
		s.Equal([]string{"g 1 failed " + tc.reason}, r.gates())
		s.Contains(r.Cause.Message, tc.says)
		s.GreaterOrEqual(r.Gates[0].Seconds, 2.0, "it is asked again for as long as its timeout")
		s.Equal(old, s.uids(appPods))
	}

	revisions := s.history()
	s.Contains(s.deploy(2, gradual, good, gate(address, `sum(`)).Cause.Message, "parse error")
	s.Contains(s.deploy(2, gradual, good, gate(address, `up[1m]`)).Cause.Message, "one number for each series")
	s.Contains(s.deploy(2, gradual, good, gate(address+"/graph", `up`)).Cause.Remedy, "without /graph")
	s.Equal(revisions, s.history())
}

func TestAGateDoesNotBlameAStatefulSetsPodForItsNamesake(t *testing.T) {
	s := runningScene(t, "--set=kind=StatefulSet,replicas=2,failing=2")
	s.sendTraffic("web/cgi-bin/work")
	address := s.prometheus()
	s.until("Prometheus has seen the old pod fail", func() bool {
		answer, err := http.Get(address + "/api/v1/query?query=" + url.QueryEscape(errorShare("web-1")+" > 0.4"))
		s.NoError(err)
		defer answer.Body.Close()
		body, _ := io.ReadAll(answer.Body)
		return strings.Contains(string(body), `"value"`)
	})
	gate := s.gates(fmt.Sprintf(`name: errors, prometheus: {url: %q, query: '%s', max: 0.05}`, address, errorShare("$NEW_PODS")))
	r := s.deploy(0, gradual, good, "--set=failing=0", "--steps=1,pause", gate)
	s.Equal([]string{"errors 1 passed"}, r.gates())
}

func TestPrometheusThroughTheServiceProxy(t *testing.T) {
	s := runningScene(t, "--set=replicas=2")
	s.prometheus()
	gate := func(service string) string {
		return s.gates(fmt.Sprintf(`name: g, timeout: 2s, prometheus: {service: %q, query: 'vector(0.5)', min: 0.4, max: 0.6}`, service))
	}
	editor := []string{s.asEditor(), "--steps=1", "--no-tests"}

	r := s.deploy(0, gradual, append(editor, good, gate(s.namespace+"/prometheus:9090"))...)
	s.Equal([]string{"g 1 passed", "g 100% passed"}, r.gates())
	s.InDelta(0.5, *r.Gates[0].Value, 0)

	r = s.deploy(1, gradual, append(editor, "--set=version=v3", gate("absent:web"))...)
	s.Equal([]string{"g 1 failed unreachable"}, r.gates())
	s.Contains(r.Cause.Log, `\"absent\" not found`)

	r = s.deploy(2, gradual, append(editor, "--set=version=v3", gate("monitoring/prometheus:9090"))...)
	s.Equal(report.NoAccess, r.Cause.Code)
	s.Contains(r.Cause.Remedy, "services/proxy")
	hook := s.gates(`name: g, webhook: {service: "monitoring/verdict:80"}`)
	s.Contains(s.deploy(2, gradual, append(editor, "--set=version=v3", hook)...).Cause.Message, "create services/proxy in monitoring")
	s.has(2, "v2")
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
	s := playedScene(t, "--set=worker=true,replicas=4")
	config := s.gates(fmt.Sprintf(`name: smoke, match: {name: web}, webhook: {url: %q, headers: {Authorization: Bearer $GATE_TOKEN}}`, hook.URL))
	withToken := func(token string, exit int, args ...string) result {
		p := s.command(program, append(args, "-o", "json", s.way)...)
		p.Env = append(p.Env, "GATE_TOKEN="+token)
		s.NoError(p.Start())
		r := p.expect(exit)
		s.NotContains(r.text+p.stdout.String(), "token-for")
		return r
	}

	s.Contains(s.deploy(2, gradual, good, config).Cause.Message, "needs the variable GATE_TOKEN, which is not set")
	withToken(token, 0, "deploy", "r", gradual, "--reuse-values", good, config, "--steps=1,pause,50%")
	pod := s.pods("version=v2")[0]
	s.Len(asked[0].OldPods, 4)
	asked[0].OldPods = nil
	s.Equal([]gate.Subject{{
		Gate: "smoke", Release: "r", Namespace: s.namespace, Revision: 2, Chart: "gradual 1.0.0", Layer: "web", Step: "1",
		NewPods: []gate.Pod{{Name: pod.Name, Namespace: s.namespace, Workload: "Deployment/web", IP: pod.Status.PodIP}},
	}}, asked)
	s.Contains(s.journal(), "Bearer $GATE_TOKEN")
	s.NotContains(s.journal()+s.helm(helm3, "get", "all", "r"), token)

	s.Contains(s.elsewhere(2, "promote").Cause.Message, "needs the variable GATE_TOKEN")
	r := withToken(token+"-renewed", 1, "promote", "r")
	s.Equal([]string{"smoke 1 passed", "smoke pause passed", "smoke 50% failed denied"}, r.gates())
	s.Contains(r.Cause.Message, "answered 409 Conflict")
	s.Equal("too slow, says Bearer [redacted]", r.Cause.Log)
	s.has(6, "v1")
	s.isClean()
}

func TestAGateThatPassesDoesNotKeepAStuckHoldGoing(t *testing.T) {
	hook := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	t.Cleanup(hook.Close)
	s := playedScene(t, "--set=kind=StatefulSet,worker=true,replicas=2")
	oneLayer := s.file("one.yaml", `resources: [{match: {name: "worker*"}, annotations: {helm.sh/resource-group: web, progressive-helm.io/depends-on: ""}}]`)
	p := s.startDeploy(gradual, good, "--steps=1,4s", "--no-tests", "--timeout=10s", "--on-failure=keep", "--config", oneLayer,
		s.gates(fmt.Sprintf(`name: g, match: {name: worker}, webhook: {url: %q}`, hook.URL)))
	p.says("Step 4s")
	defer s.stall("web-1")()

	r := p.expect(3)
	s.Equal([]string{string(report.Timeout), "StatefulSet/web"}, []string{string(r.Cause.Code), r.Cause.Resource})
	s.Equal([]string{"g 1 passed", "g 4s stopped"}, r.gates())
}
