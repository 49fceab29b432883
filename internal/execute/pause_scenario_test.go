package execute_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/progressive-helm/progressive-helm/internal/report"
	"github.com/progressive-helm/progressive-helm/test/fakecluster"
	. "github.com/progressive-helm/progressive-helm/test/scenario"
)

// paused returns a release that stands at a pause, with one pod of Deployment web at v2.
func paused(t *testing.T, flags ...string) *Scene {
	s := Installed(t, Deployment("web", "v1"))
	s.Deploy(Chart{Deployment("web", "v2")}, append([]string{"--steps", "1,pause"}, flags...)...).Ends(report.Paused)
	return s
}

func TestAPausedRolloutStaysUntilItIsPromoted(t *testing.T) {
	t.Parallel()
	for _, kind := range workloadKinds {
		t.Run(kind, func(t *testing.T) {
			s := Installed(t, Workload(kind, "web", "v1"), Service("web"))
			chart := Chart{Workload(kind, "web", "v2"), Service("web"), Test("smoke", "web"), Hook("before", "pre-upgrade", "job"), Hook("after", "post-upgrade", "job")}

			first := s.Deploy(chart, "--steps", "1,pause").Ends(report.Paused)
			assert.Equal(t, "update Secret/"+Journal(2), first.Writes[len(first.Writes)-1], "the last write begins the pause")
			assert.Equal(t, []string{"create Job/before"}, first.WritesOf("Job/"))
			assert.Equal(t, "deployed, pending-upgrade", s.Statuses())
			s.Delete("Pod", s.PodOf("web", "v1"))
			assert.Equal(t, 1, s.Images("web")["v2"], "a lost pod takes the rollout no further")

			second := s.Run("promote").Succeeds()
			second.WroteInOrder("update Secret/"+Journal(2), "patch "+kind+"/web")
			assert.Equal(t, []string{"create Job/after"}, second.WritesOf("Job/"))
			assert.Equal(t, []string{"1 passed", "pause passed", "100% passed"}, second.Steps())
			assert.Equal(t, []string{"smoke at 1 passed", "smoke at final passed"}, second.TestRuns())
			assert.Equal(t, Images{"v2": 4}, s.Images("web"))
			s.IsAtRest("superseded", "deployed")
		})
	}
}

func TestEachApprovalPassesOnePause(t *testing.T) {
	s := paused(t, "--steps", "1,pause,2,pause,3,pause")

	s.Run("promote", "--revision", "3").IsRefused(report.InvalidInput)
	r := s.Run("promote", "--revision", "2", "--pause", "1").Ends(report.Paused)
	assert.Equal(t, 2, r.Pause.Number)
	assert.Equal(t, 2, s.Images("web")["v2"])

	s.Run("promote", "--pause", "1").IsRefused(report.InvalidInput)
	s.Run("promote", "--full").Succeeds()
	assert.Empty(t, s.Run("promote").Ends(report.NothingToDo).Writes)
}

func TestAPromotionFailsIfANewPodHasCrashedMeanwhile(t *testing.T) {
	s := paused(t)
	s.Treat("v2", fakecluster.Crashes)

	s.Run("promote").Ends(report.RolledBack, report.PodFailed)

	assert.Equal(t, Images{"v1": 4, "v2": 1}, s.EverMade("web"))
	s.IsAtRest("superseded", "failed", "deployed")
}

func TestAPromotionKeepsToTheDeploysFlags(t *testing.T) {
	t.Parallel()
	t.Run("unless they are given again", func(t *testing.T) {
		s := paused(t, "--on-failure", "keep")
		s.Treat("v2", fakecluster.Crashes)

		s.Run("promote", "--on-failure", "rollback").Ends(report.RolledBack, report.PodFailed)
	})
	t.Run("and a failed one is no pause", func(t *testing.T) {
		s := paused(t, "--on-failure", "keep")
		s.Treat("v2", fakecluster.Crashes)

		s.Run("promote").Ends(report.Kept, report.PodFailed)
		s.Run("promote").IsRefused(report.InvalidInput)
	})
}

func TestAPromotionTestsAPodThatWasMadeDuringThePause(t *testing.T) {
	s := Installed(t, App("v1")...)
	s.Deploy(App("v2"), "--steps", "1,pause").Ends(report.Paused)
	s.Delete("Pod", s.PodOf("web", "v2"))
	s.Treat("v2", fakecluster.Lies)

	r := s.Run("promote").Ends(report.RolledBack, report.TestFailed)

	assert.Equal(t, []string{"smoke at 1 passed", "smoke at pause failed"}, r.TestRuns())
}

func TestAPromotionIsRefusedIfTheWorkloadHasChanged(t *testing.T) {
	t.Parallel()
	for name, change := range map[string]func(*Scene){
		"another template": func(s *Scene) {
			s.Edit("Deployment", "web", `spec: {template: {metadata: {annotations: {restarted: now}}}}`)
		},
		"spec.paused": func(s *Scene) { s.Edit("Deployment", "web", `spec: {paused: true}`) },
		"deleted":     func(s *Scene) { s.Delete("Deployment", "web") },
	} {
		t.Run(name, func(t *testing.T) {
			s := paused(t)
			change(s)

			r := s.Run("promote").IsRefused(report.Conflict)

			assert.Equal(t, "Deployment/web", r.Cause.Resource)
		})
	}
}

func TestAPromotionGoesOnToTheLaterLayers(t *testing.T) {
	s := Installed(t, tiers("v1", "v1", ConfigMap("settings", "old"))...)
	s.Deploy(tiers("v2", "v2", ConfigMap("settings", "new")), "--steps", "1,pause").Ends(report.Paused)
	assert.Equal(t, Images{"v1": 3, "v2": 1}, s.Images("db"))
	assert.Equal(t, Images{"v1": 4}, s.EverMade("web"))
	s.Delete("ConfigMap", "settings")

	s.Run("promote", "--full").Succeeds()

	assert.Equal(t, "new", s.Value("settings"), "what was deleted during the pause is made again")
	assert.Equal(t, Images{"v2": 4}, s.Images("db"))
	assert.Equal(t, Images{"v2": 4}, s.Images("web"))
	s.IsAtRest("superseded", "deployed")
}

func TestADeployOverAPauseMustSupersedeIt(t *testing.T) {
	s := paused(t)
	fix := Chart{Deployment("web", "v3")}

	s.Deploy(fix).IsRefused(report.PausedRollout)
	s.Deploy(append(fix, ConfigMap("bad", "").With(`metadata: {labels: {a: "not valid"}}`)), "--supersede").IsRefused(report.Rejected)
	r := s.Deploy(fix, "--supersede").Succeeds()

	assert.Equal(t, 2, r.EndedPause.Revision)
	assert.Equal(t, Images{"v3": 4}, s.Images("web"))
	s.IsAtRest("superseded", "failed", "superseded", "deployed")
}

func TestARefusedPromotionDoesNotPromiseToMakeAnObjectAgain(t *testing.T) {
	s := Installed(t, ConfigMap("settings", "old"), Deployment("web", "v1"))
	s.Deploy(Chart{ConfigMap("settings", "new"), Deployment("web", "v2")}, "--steps", "1,pause").Ends(report.Paused)
	s.Delete("ConfigMap", "settings")
	s.Delete("Deployment", "web")

	r := s.Run("promote").IsRefused(report.Conflict)

	assert.NotContains(t, r.Warned(), "made again")
}
