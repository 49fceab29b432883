package execute_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/progressive-helm/progressive-helm/internal/report"
	. "github.com/progressive-helm/progressive-helm/test/scenario"
)

// question is what a webhook is asked.
type question struct {
	Step    string
	NewPods []struct{ Name string }
}

// webhook returns a settings file with a gate that says no at one step, and a list of the questions, such as "50%: 2 new".
func webhook(t *testing.T, s *Scene, refusesAt string) (config string, asked func() []string) {
	var mu sync.Mutex
	var questions []string
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var q question
		assert.NoError(t, json.NewDecoder(r.Body).Decode(&q))
		mu.Lock()
		defer mu.Unlock()
		questions = append(questions, fmt.Sprintf("%s: %d new", q.Step, len(q.NewPods)))
		if q.Step == refusesAt {
			w.WriteHeader(http.StatusConflict)
		}
	}))
	t.Cleanup(server.Close)
	return s.File(fmt.Sprintf(`gates: [{name: verdict, webhook: {url: %q}}]`, server.URL)), func() []string {
		mu.Lock()
		defer mu.Unlock()
		return slices.Compact(slices.Clone(questions))
	}
}

// prometheus returns a settings file with a gate that allows up to 1, and that gets this value for every query.
func prometheus(t *testing.T, s *Scene, query, value string) string {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprintf(w, `{"status": "success", "data": {"resultType": "vector", "result": [{"metric": {}, "value": [1, %q]}]}}`, value)
	}))
	t.Cleanup(server.Close)
	return s.File(fmt.Sprintf(`gates: [{name: errors, prometheus: {url: %q, query: %q, max: 1}}]`, server.URL, query))
}

func TestAGateIsAskedAtEachCountEachSoakAndTheEnd(t *testing.T) {
	s := Installed(t, Deployment("web", "v1"))
	config, asked := webhook(t, s, "")

	s.Deploy(Chart{Deployment("web", "v2")}, "--steps", "1,200ms,2", "--config", config).Succeeds()

	assert.Equal(t, []string{"1: 1 new", "200ms: 1 new", "2: 2 new", "100%: 4 new"}, asked())
}

func TestAGateThatSaysNoEndsTheSoakAndTheRelease(t *testing.T) {
	s := Installed(t, Deployment("web", "v1"))
	config, _ := webhook(t, s, "1h")

	r := s.Deploy(Chart{Deployment("web", "v2")}, "--steps", "1,1h", "--config", config).Ends(report.RolledBack, report.GateFailed)

	assert.Equal(t, []string{"1 passed", "1h failed"}, r.Steps())
	assert.Equal(t, Images{"v1": 4, "v2": 1}, s.EverMade("web"))
}

func TestAGateIsNotAskedAboutAFirstInstall(t *testing.T) {
	s := New(t)
	config, asked := webhook(t, s, "100%")

	s.Deploy(Chart{Deployment("web", "v1")}, "--config", config).Succeeds()

	assert.Empty(t, asked())
}

func TestAPromotionAsksTheDeploysGatesAgain(t *testing.T) {
	s := Installed(t, Deployment("web", "v1"))
	config, asked := webhook(t, s, "pause")
	s.Deploy(Chart{Deployment("web", "v2")}, "--steps", "1,pause", "--config", config).Ends(report.Paused)

	s.Run("promote").Ends(report.RolledBack, report.GateFailed)

	assert.Equal(t, []string{"1: 1 new", "pause: 1 new"}, asked())
	assert.Equal(t, Images{"v1": 4}, s.Images("web"))
}

func TestAPrometheusGateGoesByItsRange(t *testing.T) {
	s := Installed(t, Deployment("web", "v1"))
	const ratio = `errors{pod=~"$NEW_PODS"} / errors{pod=~"$OLD_PODS"}`

	failed := s.Deploy(Chart{Deployment("web", "v2")}, "--config", prometheus(t, s, ratio, "1.5")).Ends(report.RolledBack, report.GateFailed)
	assert.Equal(t, report.OutOfRange, failed.Gates[0].Reason)

	passed := s.Deploy(Chart{Deployment("web", "v2")}, "--config", prometheus(t, s, ratio, "0.5")).Succeeds()
	require.Len(t, passed.Gates, 1, "at 100% no old pod is left to compare with")
	assert.Equal(t, new(0.5), passed.Gates[0].Value)
}

func TestNoWarningSaysThatOnlyReadinessIsCheckedBesideAGate(t *testing.T) {
	s := Installed(t, App("v1")...)
	config, _ := webhook(t, s, "")
	want := "every test is skipped, so only readiness and the gates are checked"

	assert.Contains(t, s.Deploy(App("v2"), "--no-tests", "--no-compare", "--config", config, "--steps", "1,pause").Warnings, want)

	promoted := s.Run("promote").Succeeds()
	assert.Contains(t, promoted.Warnings, want)
	assert.NotContains(t, promoted.Warned(), "only readiness is checked")
}
