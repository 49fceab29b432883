package execute_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/progressive-helm/progressive-helm/internal/report"
	"github.com/progressive-helm/progressive-helm/test/fakecluster"
	. "github.com/progressive-helm/progressive-helm/test/scenario"
)

func TestTheFlagsSayWhenATestRuns(t *testing.T) {
	t.Parallel()
	for flag, want := range map[string][]string{
		"--no-tests":         {"smoke at final skipped"},
		"--skip-test=smo*":   {"smoke at final skipped"},
		"--final-test=smoke": {"smoke at final passed"},
	} {
		t.Run(flag, func(t *testing.T) {
			s := Installed(t, App("v1")...)

			r := s.Deploy(App("v2"), flag, "--no-compare").Succeeds()

			assert.Equal(t, want, r.TestRuns())
			assert.Empty(t, r.WritesOf("Pod/web-preview"), "no preview pod is made without a test for it")
		})
	}
}

func TestAFailedFinalTestRollsEveryPodBack(t *testing.T) {
	s := Installed(t, App("v1")...)

	s.Deploy(App(fakecluster.Lies), "--final-test", "smoke").Ends(report.RolledBack, report.TestFailed)

	assert.Equal(t, 4, s.EverMade("web")[fakecluster.Lies])
	assert.Equal(t, Images{"v1": 4}, s.Images("web"))
}

func TestParallelTestsEveryNewPodOnce(t *testing.T) {
	s := Installed(t, App("v1")...)

	r := s.Deploy(App("v2"), "--steps", "2", "--parallel").Succeeds()

	var tested, pods []string
	for _, test := range r.Tests {
		tested = append(tested, test.Targets...)
	}
	for _, pod := range s.Pods("web") {
		pods = append(pods, pod.Name)
	}
	assert.ElementsMatch(t, pods, tested)
}

func TestATestThatPassesOnARetryIsFlaky(t *testing.T) {
	s := Installed(t, App("v1")...)
	s.Treat("smoke", fakecluster.Crashes)
	s.Before("delete Pod/smoke", func() { s.Treat("smoke", fakecluster.Works) })

	r := s.Deploy(App("v2"), "--steps", "1", "--test-retries", "1").Succeeds()

	assert.Equal(t, []string{"smoke at 1 flaky", "smoke at final passed"}, r.TestRuns())
	assert.Equal(t, 2, r.Tests[0].Attempts)
}

func TestATestIsRunAgainIfItsPodGoesAway(t *testing.T) {
	s := Installed(t, App("v1")...)
	s.Treat("smoke", fakecluster.Hangs)
	run := s.StartDeploy(App("v2"), "--steps", "1")
	s.AwaitPod("smoke")
	drained := s.PodOf("web", "v2")

	s.Delete("Pod", drained)
	s.Treat("smoke", fakecluster.Works)

	r := run.Wait().Succeeds()
	assert.Equal(t, []string{"smoke at 1 passed", "smoke at final passed"}, r.TestRuns())
	assert.NotContains(t, r.Tests[0].Targets, drained)
}

func TestATestThatCannotBeSteeredIsNotCalledAPass(t *testing.T) {
	s := Installed(t, App("v1")...)
	s.Fail("create Service/web-steered", ErrForbidden)

	r := s.Deploy(App("v2"), "--no-compare").Succeeds()

	assert.Equal(t, []string{"preview skipped", "10% passed", "100% passed"}, r.Steps())
	assert.Equal(t, []string{"smoke at final passed"}, r.TestRuns())
	assert.Contains(t, r.Warned(), "10%")
}

func TestARenamedWorkloadIsTestedBeforeTheOldOneGoes(t *testing.T) {
	s := Installed(t, App("v1")...)
	renamed := func(image string) Chart {
		return Chart{Deployment("web", image).With(`metadata: {name: front}`), Service("web"), Test("smoke", "web")}
	}

	failed := s.Deploy(renamed(fakecluster.Lies)).Ends(report.RolledBack, report.TestFailed)
	assert.Equal(t, []string{"renamed failed"}, failed.Steps())
	assert.Equal(t, 4, s.EverMade("web")["v1"])
	assert.False(t, s.Has("Deployment", "front"))

	s.Deploy(renamed("v2")).Succeeds().WroteInOrder("create Deployment/front", "create Pod/smoke-", "delete Deployment/web")
	assert.Equal(t, Images{"v2": 4}, s.Images("web"))
}

func TestHooksRunAroundTheRollout(t *testing.T) {
	s := Installed(t, App("v1")...)
	chart := App("v2", Hook("migrate", "pre-upgrade", "job"), Hook("announce", "post-upgrade", "job"), Hook("seed", "pre-install", "job"))

	r := s.Deploy(chart, "--steps", "1", "--final-test", "smoke").Succeeds()

	r.WroteInOrder("create Job/migrate", "patch Deployment/web", "create Job/announce", "create Pod/smoke")
	assert.Empty(t, r.WritesOf("Job/seed"))
	assert.Empty(t, s.Deploy(chart, "--no-hooks", "--no-tests").Succeeds().WritesOf("Job/"))
}

func TestAFailedHookFailsTheRelease(t *testing.T) {
	t.Parallel()
	for event, newPods := range map[string]int{"pre-upgrade": 0, "post-upgrade": 4} {
		t.Run(event, func(t *testing.T) {
			s := Installed(t, Deployment("web", "v1"))

			r := s.Deploy(Chart{Deployment("web", "v2"), Hook("migrate", event, fakecluster.Crashes)}).Ends(report.RolledBack, report.HookFailed)

			assert.Equal(t, "Job/migrate", r.Cause.Resource)
			assert.Contains(t, strings.Join(r.Rollback.Left, "\n"), "Job/migrate", "a rollback does not undo a migration")
			assert.Equal(t, newPods, s.EverMade("web")["v2"])
			assert.Equal(t, Images{"v1": 4}, s.Images("web"))
		})
	}
}

func TestAWorkloadCanWaitForThePostHooks(t *testing.T) {
	s := New(t)
	s.Treat("v1", fakecluster.Hangs)
	s.Before("create Job/setup", func() { s.Treat("v1", fakecluster.Works) })

	s.Deploy(Chart{Deployment("web", "v1").Annotated("wait", "after-hooks"), Hook("setup", "post-install", "job")}).Succeeds()

	late := Deployment("web", fakecluster.Crashes).Annotated("wait", "after-hooks")
	s.Deploy(Chart{late, Hook("setup", "post-upgrade", "job")}).Ends(report.RolledBack, report.PodFailed).WroteInOrder("create Job/setup")
	assert.Equal(t, Images{"v1": 4}, s.Images("web"))
}

func TestAJobRunsAgainOnlyWhenItChanges(t *testing.T) {
	migration := func(image string) Chart { return Chart{Job("migrate", image).Annotated("recreate", "true")} }
	s := Installed(t, migration("v1")...)

	assert.Empty(t, s.Deploy(migration("v1")).Succeeds().WritesOf("Job/"))
	assert.Equal(t, []string{"delete Job/migrate", "create Job/migrate"}, s.Deploy(migration("v2")).Succeeds().WritesOf("Job/"))

	failed := s.Deploy(migration(fakecluster.Crashes)).Ends(report.RolledBack, report.PodFailed)
	assert.Equal(t, []string{"delete Job/migrate", "create Job/migrate", "delete Job/migrate"}, failed.WritesOf("Job/"), "the old Job does not run again")
}
