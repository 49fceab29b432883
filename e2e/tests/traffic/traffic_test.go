//go:build e2e

package traffic

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/progressive-helm/progressive-helm/e2e/charts"
	"github.com/progressive-helm/progressive-helm/e2e/harness"
	"github.com/progressive-helm/progressive-helm/internal/report"
)

// The subtests share one gateway, as two would each write the status of every route.
func TestTrafficSteps(t *testing.T) {
	harness.Parallel(t)
	g := startGateway(t)
	t.Run("a header, then a share, then all", g.headerThenShareThenAll)
	t.Run("a release that only a gate can see", g.badRelease)
	t.Run("helm rollback at a pause, and abort of a StatefulSet", g.rollbackAndAbort)
	t.Run("killed", g.killed)
}

func (g gateway) headerThenShareThenAll(t *testing.T) {
	s := g.openShop(t, harness.Helm3)

	paused := s.Deploy(0, routed, charts.GoodV2, "--steps=preview,traffic:0%,pause,traffic:5%,pause")
	s.Equal(map[string]int{"v1": 3, "v2": 1}, s.CountPods())
	s.Contains(strings.Join(paused.Warnings, "\n"), "callers inside the cluster")
	line := paused.Pause.Workloads[0].Traffic.Curl
	s.Equal(fmt.Sprintf("curl -H 'X-Progressive-Helm-Revision: 2' 'http://%s.example.com:8000/'", s.Namespace), line)
	s.Equal("v2", s.Command("sh", "-c", line+" --silent --noproxy '*' --connect-to ::"+g.address).MustRun())
	s.Equal(answers{"v2": 200}, s.sample(200, http.Header{"X-Progressive-Helm-Revision": {"2"}}))
	s.Equal(answers{"v1": 200}, s.sample(200, http.Header{"X-Progressive-Helm-Revision": {"1"}}))
	s.Equal(answers{"v1": 1000}, s.sample(1000, nil))
	s.Zero(s.soFar()["v2"], "answers of the new pod to users")

	s.Contains(s.RunOnRelease(0, "promote").Summary, "with 1 new pod (5% of the routed requests) and 3 old")
	s.Equal(map[string]int{"v1": 3, "v2": 1}, s.CountPods())
	got := s.sample(10000, nil)
	s.Log("of 10,000 requests at traffic:5%:", got)
	s.InDelta(500, got["v2"], 100)
	s.Empty(got.failed())

	done := s.RunOnRelease(0, "promote")
	s.Equal(report.Deployed, done.Outcome)
	s.Equal(fmt.Sprintf("http://%s.example.com:8000", s.Namespace), done.URL)
	s.requireUnharmed("v2")
	s.Equal(s.serviceVersion, s.versionOfService(), "the chart's Service was never written")
}

func (g gateway) badRelease(t *testing.T) {
	s := g.openShop(t, harness.Helm3)
	const bad = "500 from v2"
	// The gate has no verdict until users have been harmed.
	judge := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		if s.soFar()[bad] < 20 {
			w.WriteHeader(http.StatusServiceUnavailable)
		} else {
			w.WriteHeader(http.StatusConflict)
		}
	}))
	defer judge.Close()
	config := s.WriteFile("gates.yaml", fmt.Sprintf("gates: [{name: sales, webhook: {url: %q}}]", judge.URL))

	failed := s.Deploy(1, routed, charts.GoodV2, "--set=buy=500", "--steps=traffic:5%", "--config="+config)

	s.Equal(report.GateFailed, failed.Cause.Code)
	s.Contains(failed.Summary, "Caught on 1 new pod (5% of the routed requests) beside 3 old")
	s.requireAtRest("v1")
	seen := s.soFar()
	s.Log("the users' answers:", seen, "and the most bad ones among 200 in a row:", s.mostAmong(200, bad))
	s.Equal(answers{bad: seen[bad]}, seen.failed())
	s.LessOrEqual(s.mostAmong(200, bad), 12, "at no time did the new pod have more than its share")
}

func (g gateway) rollbackAndAbort(t *testing.T) {
	s := g.openShop(t, harness.Helm3, "--set=kind=StatefulSet")

	s.Deploy(0, routed, charts.GoodV2, "--steps=traffic:20%,pause")
	s.InDelta(100, s.sample(500, nil)["v2"], 20)
	s.Abort(0)
	s.requireUnharmed("v1")

	s.Deploy(0, routed, charts.GoodV2, "--steps=traffic:20%,pause")
	s.Empty(s.soFar().failed())
	s.Helm(harness.Helm4, "rollback", "r")
	s.Equal(s.byHelm["HTTPRoute/web"], s.routing()["HTTPRoute/web"])
	s.Abort(0)
	s.requireAtRest("v1")
	// Helm writes the workload before the route, so the gateway may learn first that the only new pod is stopping.
	const noPod = "503 from no available server"
	failed := s.soFar().failed()
	s.Log("the failed answers since helm rollback:", failed)
	s.LessOrEqual(s.mostAmong(20, noPod), 6, "only the new pod's share has failed")
	delete(failed, noPod)
	s.Empty(failed)
}

var splitWrite = regexp.MustCompile(`/(httproutes|services|deployments)\b`)

// killed kills a run at a write to a route, a Service or the workload: with CHAOS=all at each of them, and otherwise at the one
// that gives the new pod its share. The fake cluster's scenarios kill runs at every write.
func (g gateway) killed(t *testing.T) {
	harness.Parallel(t)
	points := map[int][]string{5: {"deploy"}}
	if os.Getenv("CHAOS") == "all" {
		for write := range 9 {
			points[write+1] = []string{"abort", "deploy"}
		}
	}
	for write, recoveries := range points {
		for _, recovery := range recoveries {
			t.Run(fmt.Sprintf("%d then %s", write, recovery), func(t *testing.T) {
				s, landed := g.openShop(t, harness.Helm4), 0
				exit := s.RunUntilWrite(func(r *http.Request) bool {
					if splitWrite.MatchString(r.URL.Path) {
						landed++
						t.Log(r.Method, r.URL.Path)
					}
					return landed == write
				}, append([]string{"deploy", "r", routed, charts.GoodV2, "--steps=traffic:5%"}, s.Flags...)...)
				s.Equal(-1, exit, "it was killed")

				if recovery == "abort" {
					s.Abort(0)
					s.requireUnharmed("v1")
				} else {
					s.Deploy(0, routed, "--set=version=v3", "--steps=100%")
					s.requireUnharmed("v3")
				}
				// Helm 4 applies on the server side, and would find a conflict in any rule that is still ours.
				s.HelmUpgrade(harness.Helm4, routed, "--reuse-values", "--set=rule=renamed")
			})
		}
	}
}
