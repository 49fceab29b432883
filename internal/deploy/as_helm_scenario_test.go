package deploy_test

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/progressive-helm/progressive-helm/internal/report"
	. "github.com/progressive-helm/progressive-helm/test/scenario"
)

func TestUpgradeAndInstallHaveHelmsMeaning(t *testing.T) {
	s := New(t)
	chart := Chart{ConfigMap("settings", "one")}.Write(t)

	assert.Contains(t, s.Run("upgrade", chart).IsRefused(report.InvalidInput).Cause.Remedy, "--install")
	assert.Equal(t, "deploy", s.Run("install", chart).Succeeds().Command)
	s.Run("install", chart).IsRefused(report.InvalidInput)
	s.Run("install", chart, "--replace").IsRefused(report.InvalidInput)
	s.Run("upgrade", chart).Succeeds()

	s.Run("delete", "--keep-history").Ends(report.Uninstalled)
	s.Run("upgrade", chart).IsRefused(report.InvalidInput)
	s.Run("install", chart).IsRefused(report.InvalidInput)
	s.Run("install", chart, "--replace").Succeeds()

	s.Run("delete").Ends(report.Uninstalled)
	s.Run("upgrade", "-i", chart).Succeeds()
	assert.Regexp(t, `^\d+-\d{10}$`, s.StartOn(chart, "install", "--generate-name", "--take-ownership").Wait().Succeeds().Release)
}

func TestADetailedExitCodeTellsWhetherADeployHasWork(t *testing.T) {
	s := New(t)
	exitCode := func(chart Chart, flags ...string) int {
		return s.Plan(chart, append(flags, "--detailed-exitcode")...).ExitCode()
	}
	hooks := Chart{Hook("migrate", "pre-upgrade", "v1"), Test("smoke", "web")}
	deployed := append(Chart{Deployment("web", "v1")}, hooks...)
	assert.Equal(t, 4, exitCode(hooks), "an install, though it has no object")
	s.Install(deployed...)

	assert.Zero(t, exitCode(deployed))
	assert.Zero(t, exitCode(deployed[:2]), "as in helm-diff, a test does not count")
	assert.Equal(t, 4, exitCode(hooks), "a dropped object")
	assert.Equal(t, 4, exitCode(append(slices.Clone(deployed), ConfigMap("new", ""))))
	assert.Equal(t, 4, exitCode(Chart{deployed[0], Hook("migrate", "pre-upgrade", "v2")}))
	assert.Zero(t, exitCode(Chart{deployed[0], Hook("migrate", "pre-upgrade", "v2")}, "--no-hooks"))
	assert.Equal(t, 2, exitCode(Chart{File("templates/broken.yaml", "{{")}))
	assert.False(t, s.Plan(hooks).Ends(report.PlanMade).Plan.UpToDate, "with no flag, the exit code stays 0")

	next := append(Chart{Deployment("web", "v2")}, hooks...)
	s.Deploy(next, "--steps", "1,pause", "--no-tests").Ends(report.Paused)
	assert.Equal(t, 4, exitCode(next), "an unfinished revision")
}

func TestAPostRendererThatMeetsHooksIsWarnedOf(t *testing.T) {
	s := New(t)
	assert.NotContains(t, s.Plan(Chart{ConfigMap("settings", "")}, "--post-renderer", "cat").Warned(), "post-renderer")
	assert.NotContains(t, s.Plan(Chart{Hook("migrate", "pre-install", "job")}).Warned(), "post-renderer")
	assert.Regexp(t, "the post-renderer does not see .*: Job/migrate", s.Deploy(Chart{Hook("migrate", "pre-install", "job")}, "--post-renderer", "cat").Succeeds().Warned())
}
