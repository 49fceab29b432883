package execute_test

import (
	"regexp"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/progressive-helm/progressive-helm/internal/report"
	"github.com/progressive-helm/progressive-helm/test/fakecluster"
	. "github.com/progressive-helm/progressive-helm/test/scenario"
)

// temporary fits the writes of temporary objects, and of the label that routes a test to a pod.
var temporary = regexp.MustCompile(`^patch Pod/| (Pod/(smoke|pull|web-preview)|ConfigMap/settings|Service/[\w-]+)-`)

func TestATestDuringAPauseReachesNewPodsAndChangesNothing(t *testing.T) {
	t.Parallel()
	for _, tc := range []struct{ kind, steps string }{{"Deployment", "1,pause"}, {"StatefulSet", "1,pause"}, {"DaemonSet", "1,pause"}, {"Deployment", "preview,pause"}} {
		t.Run(tc.kind+" "+tc.steps, func(t *testing.T) {
			chart := func(version string) Chart {
				return Chart{Workload(tc.kind, "web", version).Mounting("settings"), ConfigMap("settings", version), Service("web"), Test("smoke", "web")}
			}
			s := Installed(t, chart("v1")...)
			s.Deploy(chart("v2"), "--steps", tc.steps).Ends(report.Paused)
			before := s.Images("web")

			good := s.Run("test").Ends(report.Tested)
			assert.Equal(t, []string{"smoke at pause passed"}, good.TestRuns())
			assert.Equal(t, report.Steered, good.Tests[0].Reach)

			s.Treat("v2", fakecluster.Lies)
			bad := s.Run("test").Ends(report.Failed, report.TestFailed)
			assert.Equal(t, 2, bad.Pause.Revision)
			assert.Empty(t, slices.DeleteFunc(slices.Concat(good.Writes, bad.Writes), temporary.MatchString))
			assert.Equal(t, before, s.Images("web"))

			s.Run("abort").Ends(report.Aborted)
			s.IsAtRest("superseded", "failed", "deployed")
		})
	}
}

func TestATestDuringAPauseFindsACrashAndKeepsThePause(t *testing.T) {
	s := paused(t)
	s.Run("test").Ends(report.NothingToDo)
	s.Treat("v2", fakecluster.Crashes)

	assert.Empty(t, s.Run("test").Ends(report.Failed, report.PodFailed).Writes)
}

func TestATestOfAReleaseAtRestIsHelms(t *testing.T) {
	s := New(t)
	s.Run("test").IsRefused(report.InvalidInput)
	s.Install(App("v1")...)

	assert.Equal(t, []string{"smoke at final passed"}, s.Run("test").Ends(report.Tested).TestRuns())
	s.Treat("v1", fakecluster.Lies)
	s.Run("test").Ends(report.Failed, report.TestFailed)
	s.Run("test", "--skip-test", "smoke").Ends(report.NothingToDo)
	assert.Equal(t, "deployed", s.Statuses())

	s.DeployAndDieAt("patch Deployment/web", App("v2"), "--steps", "1", "--no-tests")
	s.Run("test").IsRefused(report.InvalidInput)
}
