package execute_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/progressive-helm/progressive-helm/internal/report"
	. "github.com/progressive-helm/progressive-helm/test/scenario"
)

// silentWebhook returns a settings file with a gate that gives no verdict at the step that is stored.
func silentWebhook(t *testing.T, s *Scene) (config string, at *atomic.Value) {
	at = &atomic.Value{}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var q question
		if assert.NoError(t, json.NewDecoder(r.Body).Decode(&q)) && q.Step == at.Load() {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	}))
	t.Cleanup(server.Close)
	return s.File(fmt.Sprintf(`gates: [{name: verdict, timeout: 2s, webhook: {url: %q}}]`, server.URL)), at
}

func TestAPromotionKeepsThePauseIfAGateDoesNotAnswer(t *testing.T) {
	t.Parallel()
	for _, kind := range workloadKinds {
		t.Run(kind, func(t *testing.T) {
			s := Installed(t, Workload(kind, "web", "v1"))
			config, silentAt := silentWebhook(t, s)
			first := s.Deploy(Chart{Workload(kind, "web", "v2")}, "--steps", "1,pause,2", "--config", config).Ends(report.Paused)
			silentAt.Store("pause")

			r := s.Run("promote").Ends(report.Refused, report.GateFailed)

			assert.Equal(t, first.Pause, r.Pause)
			assert.Nil(t, r.EndedPause)
			assert.Equal(t, first.Next, r.Next)
			assert.Contains(t, s.Record(2).Manifest, "trategy", "the record still shows the hold")
			s.Delete("Pod", s.PodOf("web", "v1"))
			assert.Equal(t, 1, s.EverMade("web")["v2"], "a lost pod takes the rollout no further")

			silentAt.Store("")
			again := s.Run("promote", "--pause", "1").Succeeds()
			assert.Equal(t, []string{"1 passed", "pause passed", "2 passed", "100% passed"}, again.Steps())
			s.IsAtRest("superseded", "deployed")
		})
	}
}

func TestAPromotionThatHasAddedPodsIsRolledBackIfAGateDoesNotAnswer(t *testing.T) {
	t.Parallel()
	for _, step := range []string{"2", "100%"} {
		t.Run(step, func(t *testing.T) {
			s := Installed(t, Deployment("web", "v1"))
			config, silentAt := silentWebhook(t, s)
			s.Deploy(Chart{Deployment("web", "v2")}, "--steps", "1,pause,"+step, "--config", config).Ends(report.Paused)
			silentAt.Store(step)

			s.Run("promote").Ends(report.RolledBack, report.GateFailed)
		})
	}
}

func TestACancelledPromotionKeepsThePauseUntilAStepAddsPods(t *testing.T) {
	t.Parallel()
	for steps, want := range map[string]report.Outcome{"1,pause,1h": report.Refused, "1,pause,2,1h": report.Interrupted} {
		t.Run(steps, func(t *testing.T) {
			s := Installed(t, tiers("v1", "v1")...)
			s.Deploy(tiers("v2", "v2"), "--steps", steps).Ends(report.Paused)
			run := s.Start("promote")
			s.Await("the soak has begun", func() bool { return strings.Contains(run.Output(), "Step 1h") })

			run.Cancel()

			assert.Equal(t, want == report.Refused, run.Wait().Ends(want, report.Cancelled).Pause != nil)
			assert.Equal(t, want == report.Refused, s.Run("abort", "--unless-paused").Pause != nil)
			s.Run("abort")
			assert.Equal(t, Images{"v1": 4}, s.Images("db"))
			assert.Equal(t, Images{"v1": 4}, s.EverMade("web"))
			s.IsAtRest("superseded", "failed", "deployed")
		})
	}
}
