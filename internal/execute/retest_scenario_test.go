package execute_test

import (
	"regexp"
	"slices"
	"strings"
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

func TestATestDuringAPauseFindsACrashInAnyWorkloadThatHasBeenRolledOut(t *testing.T) {
	t.Parallel()
	for _, image := range []string{"v2", "beside", "earlier"} {
		t.Run(image, func(t *testing.T) {
			s := Installed(t, Deployment("web", "v1"))
			chart := Chart{Deployment("web", "v2").InLayer("app", "data"), Deployment("worker", "beside").InLayer("app", "data"), Deployment("db", "earlier").InLayer("data")}
			s.Deploy(chart, "--steps", "1,pause").Ends(report.Paused)
			s.Run("test").Ends(report.NothingToDo)
			s.Treat(image, fakecluster.Crashes)

			assert.Empty(t, s.Run("test").Ends(report.Failed, report.PodFailed).Writes)
		})
	}
}

func TestATestMakesNoPreviewPodWhereTheDeployWouldNot(t *testing.T) {
	t.Parallel()
	for name, workload := range map[string]func(image string) Part{
		"a StatefulSet": func(image string) Part { return StatefulSet("web", image) },
		"no surge": func(image string) Part {
			return Deployment("web", image).With(`spec: {strategy: {type: RollingUpdate, rollingUpdate: {maxSurge: 0, maxUnavailable: 1}}}`)
		},
		"the node's ports": func(image string) Part {
			return Deployment("web", image).With(`spec: {template: {spec: {hostNetwork: true}}}`)
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := Installed(t, workload("v1"), Service("web"))
			s.Deploy(Chart{workload("v2"), Service("web"), Test("smoke", "web")}, "--steps", "preview,pause").Ends(report.Paused)

			assert.Empty(t, s.Run("test").Ends(report.NothingToDo).Writes)
		})
	}
}

func TestATestThatTheClusterKeepsOutIsNoPass(t *testing.T) {
	t.Parallel()
	for steps, denied := range map[string]string{"1,pause": "create Pod/smoke", "preview,pause": "create Pod/web-preview"} {
		t.Run(steps, func(t *testing.T) {
			s := Installed(t, App("v1")...)
			s.Deploy(App("v2"), "--steps", steps).Ends(report.Paused)
			s.Fail(denied, ErrForbidden)

			s.Run("test").Ends(report.Refused, report.NoTests)
		})
	}
}

func TestAKilledTestLeavesThePauseWhole(t *testing.T) {
	s := Installed(t, App("v1")...)
	s.Deploy(App("v2"), "--steps", "preview,pause").Ends(report.Paused)
	s.Treat("smoke", fakecluster.Hangs)
	test := s.Start("test")
	s.Await("the test runs", func() bool {
		return slices.ContainsFunc(s.Writes(), func(r fakecluster.Request) bool {
			return r.User == "run-3" && strings.HasPrefix(r.String(), "create Pod/smoke")
		})
	})
	test.Kill()

	assert.NotEmpty(t, s.Run("abort", "--unless-paused").Ends(report.NothingToDo).WritesOf("Pod/web-preview"))
	s.Treat("smoke", fakecluster.Works)
	s.Run("promote").Succeeds()
	s.IsAtRest("superseded", "deployed")
}

func TestATestOfAReleaseAtRestIsHelms(t *testing.T) {
	s := New(t)
	s.Run("test").IsRefused(report.InvalidInput)
	s.Install(App("v1")...)

	passed := s.Run("test", "--logs").Ends(report.Tested)
	assert.Equal(t, []string{"smoke at final passed"}, passed.TestRuns())
	assert.Empty(t, passed.Warnings)
	assert.Contains(t, passed.Output, "reached v1")
	s.Treat("v1", fakecluster.Lies)
	s.Run("test").Ends(report.Failed, report.TestFailed)
	s.Run("test", "--skip-test", "smoke").Ends(report.NothingToDo)
	assert.Equal(t, "deployed", s.Statuses())

	s.DeployAndDieAt("patch Deployment/web", App("v2"), "--steps", "1", "--no-tests")
	s.Run("test").IsRefused(report.InvalidInput)
}

func TestATestDuringAPauseHasItsOwnWarningsAndNotThePauses(t *testing.T) {
	s := Installed(t, App("v1")...)
	assert.Contains(t, s.Deploy(App("v2"), "--steps", "1,pause").Ends(report.Paused).Warned(), "until the rollout ends")

	warned := s.Run("test", "--skip-test", "absent").Ends(report.Tested).Warned()

	assert.Contains(t, warned, `"absent" matches no test`)
	assert.NotContains(t, warned, "until the rollout ends")
}
