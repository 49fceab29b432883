package traffic_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/progressive-helm/progressive-helm/internal/report"
	"github.com/progressive-helm/progressive-helm/test/fakecluster"
	. "github.com/progressive-helm/progressive-helm/test/scenario"
)

func TestKilledAtAnyWrite(t *testing.T) {
	chart := func(image string) Chart {
		return Chart{Deployment("web", image).Annotated("compare", "false"), Service("web"), route("web")}
	}
	upgrade := func(s *shop, steps string) []string { return []string{chart("v2").Write(s.t), "--steps", steps} }
	for name, tc := range map[string]struct {
		// command is killed at each of so many writes to the route, the Services and the workload.
		command string
		writes  int
	}{"deploy": {"deploy", 10}, "abort": {"abort", 5}} {
		for write := 1; write <= tc.writes; write++ {
			for _, recovery := range []string{"abort", "deploy"} {
				t.Run(fmt.Sprintf("%s at %d, then %s", name, write, recovery), func(t *testing.T) {
					s := open(t, chart("v1")...)
					args := upgrade(s, "traffic:0%,traffic:5%")
					if tc.command == "abort" {
						s.Run("deploy", upgrade(s, "traffic:5%,pause")...).Ends(report.Paused)
						args = nil
					}
					seen := 0
					s.DieAt(func(r fakecluster.Request) bool {
						if text := r.String(); strings.Contains(text, " HTTPRoute/") || strings.Contains(text, " Service/") || strings.Contains(text, " Deployment/") {
							seen++
						}
						return seen == write
					}, tc.command, args...)

					if recovery == "abort" {
						s.Run("abort").Ends(report.Aborted)
						s.isWhole("v1")
					} else {
						s.Deploy(chart("v3"), "--steps", "traffic:5%").Succeeds()
						s.isWhole("v3")
					}
					if tc.command == "abort" || write <= 7 { // the seventh gives the route back, to go on to 100%
						assert.LessOrEqual(t, s.most("/web")["v2"], 5)
					}
				})
			}
		}
	}
}

func TestASplitEndsWithNoJournal(t *testing.T) {
	s := open(t, routed("v1")...)
	s.Deploy(routed("v2"), "--steps", "traffic:5%,pause").Ends(report.Paused)
	s.Delete("Secret", Journal(2))

	s.Run("abort").Ends(report.Aborted)

	assert.Equal(t, 5, s.most("/web")["v2"])
	s.isWhole("v1")
}

func TestTheNextDeployEndsASplitWhoseRevisionWasDeleted(t *testing.T) {
	s := open(t, routed("v1")...)
	s.Deploy(routed("v2"), "--steps", "traffic:5%,pause").Ends(report.Paused)
	s.Delete("Secret", RecordName(2))

	s.Deploy(routed("v3"), "--steps", "100%").Succeeds()

	s.isWhole("v3")
}

func TestTheNextDeployMendsARouteWhoseCopiesHaveGoneWithTheirWorkload(t *testing.T) {
	s := open(t, routed("v1")...)
	s.Deploy(routed("v2"), "--steps", "traffic:5%,pause").Ends(report.Paused)
	s.Delete("Secret", RecordName(2))
	s.Delete("Deployment", "web")

	s.Deploy(routed("v3")).Succeeds()

	assert.Equal(t, s.found, s.routeSpec())
}

func TestThePendingRevisionNamesNoCopyAndYetHasOtherRules(t *testing.T) {
	s := open(t, routed("v1")...)

	s.Deploy(routed("v2"), "--steps", "traffic:5%,pause").Ends(report.Paused)

	pending := s.Record(2).Manifest
	assert.NotRegexp(t, "web-(old|new)", pending)
	assert.Equal(t, 2, strings.Count(pending, "weight: 50"))
	s.Run("promote").Succeeds()
	assert.NotContains(t, s.Record(2).Manifest, "weight")
}

func TestARollbackThatCannotWriteTheRouteLeavesThePods(t *testing.T) {
	s := open(t, routed("v1")...)
	s.Deploy(routed("v2"), "--steps", "traffic:5%,pause").Ends(report.Paused)

	mend := s.Fail("patch HTTPRoute/shop", ErrForbidden)
	require.Equal(t, report.Failed, s.Run("abort").Outcome)
	assert.Equal(t, shares{"v1": 95, "v2": 5}, s.now().request("/web", false))

	mend()
	s.Run("abort").Ends(report.Aborted)
	s.isWhole("v1")
}

func TestUninstallAtATrafficStepLeavesNothing(t *testing.T) {
	s := open(t, routed("v1")...)
	s.Deploy(routed("v2"), "--steps", "traffic:5%,pause").Ends(report.Paused)

	s.Run("uninstall").Ends(report.Uninstalled)

	s.IsAtRest()
}
