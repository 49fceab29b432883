package undo_test

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/progressive-helm/progressive-helm/internal/report"
	"github.com/progressive-helm/progressive-helm/test/fakecluster"
	. "github.com/progressive-helm/progressive-helm/test/scenario"
)

// underTest returns a run that stays at its first early test, with one pod of web at v2.
func underTest(s *Scene) *Run {
	s.Install(App("v1", ConfigMap("settings", "old"))...)
	s.Treat("smoke", fakecluster.Hangs)
	run := s.StartDeploy(App("v2", ConfigMap("settings", "new"), ConfigMap("added", "new")), "--steps", "1")
	s.AwaitPod("smoke")
	return run
}

func assertUndone(t *testing.T, s *Scene) {
	t.Helper()
	assert.Equal(t, Images{"v1": 4}, s.Images("web"))
	assert.Equal(t, "old", s.Value("settings"))
	assert.False(t, s.Has("ConfigMap", "added"))
	s.IsAtRest("superseded", "failed", "deployed")
}

func TestACancelledRunWritesItsRollbackAndAbortFinishesIt(t *testing.T) {
	s := Alone(t)
	run := underTest(s)

	run.Cancel()
	run.Wait().Ends(report.Interrupted, report.Cancelled)
	assert.Equal(t, Images{"v1": 4}, s.Images("web"))
	assert.Equal(t, "deployed, pending-upgrade", s.Statuses())

	s.Run("abort").Ends(report.Aborted)
	assertUndone(t, s)
}

func TestAbortUndoesADeadRun(t *testing.T) {
	s := New(t)
	underTest(s).Kill()
	require.Equal(t, Images{"v1": 4, "v2": 1}, s.Images("web"))

	s.Run("abort").Ends(report.Aborted)

	assertUndone(t, s)
}

func TestAbortUndoesADeadRunThatHasLostItsJournal(t *testing.T) {
	s := New(t)
	underTest(s).Kill()
	s.Delete("Secret", Journal(2))

	s.Run("abort").Ends(report.Aborted)

	assertUndone(t, s)
	assert.NotContains(t, s.Record(2).Manifest, "minReadySeconds")
}

func TestTheNextDeployPutsRightARunThatDiedAtAnyWrite(t *testing.T) {
	t.Parallel()
	next := Chart{Deployment("web", "v2"), ConfigMap("settings", "new"), ConfigMap("added", "new")}
	for _, write := range []string{
		"create Secret/" + RecordName(2), "create Secret/" + Journal(2), "update Secret/" + RecordName(2), "patch ConfigMap/settings",
		"patch Deployment/web", "delete ConfigMap/dropped", "delete PersistentVolumeClaim/old", "update Secret/" + RecordName(1), "delete Secret/" + Journal(2),
	} {
		t.Run(write, func(t *testing.T) {
			s := Installed(t, Deployment("web", "v1"), ConfigMap("settings", "old"), ConfigMap("dropped", "old"), Claim("old", "1Gi"))
			s.DeployAndDieAt(write, next)

			s.Deploy(next).Succeeds()

			assert.Equal(t, Images{"v2": 4}, s.Images("web"))
			assert.Equal(t, "new", s.Value("settings"))
			assert.False(t, s.Has("ConfigMap", "dropped"))
			assert.False(t, s.Has("PersistentVolumeClaim", "old"))
			assert.Regexp(t, `^((superseded|failed), )+deployed$`, s.Statuses())
			assert.Empty(t, s.Leftovers())
		})
	}
}

func TestAbortWaitsForTheHookOfADeadRun(t *testing.T) {
	s := Installed(t, Deployment("web", "v1"))
	s.Treat("migration", fakecluster.Hangs)
	dead := s.StartDeploy(Chart{Deployment("web", "v2"), Hook("migrate", "pre-upgrade", "migration").Annotated("helm.sh/hook-delete-policy", "hook-succeeded")})
	s.AwaitPod("migration")
	dead.Kill()

	run := s.Start("abort")
	s.Await("abort waits for the hook", func() bool { return strings.Contains(run.Output(), "Job/migrate") })
	assert.True(t, s.Has("Job", "migrate"))
	s.Treat("migration", fakecluster.Works)

	run.Wait().Ends(report.Aborted)
	assert.False(t, s.Has("Job", "migrate"))
}

func TestAbortEndsAPauseButKeepsWhatOthersHaveDoneMeanwhile(t *testing.T) {
	chart := func(version string) Chart {
		return Chart{Deployment("api", version).InLayer("api"), Deployment("web", version).InLayer("web", "api")}
	}
	s := Installed(t, chart("v1")...)
	s.Deploy(chart("v2"), "--steps", "1,pause").Ends(report.Paused)
	s.Edit("Deployment", "api", `spec: {replicas: 6}`)
	s.Edit("Deployment", "web", `spec: {template: {spec: {containers: [{name: app, image: hotfix}]}}}`)

	assert.Empty(t, s.Run("abort", "--unless-paused").Ends(report.NothingToDo).Writes)
	r := s.Run("abort").Ends(report.Aborted)

	assert.Equal(t, "update Secret/"+Journal(2), r.Writes[0], "the first write ends the pause")
	assert.Equal(t, Images{"v1": 6}, s.Images("api"))
	assert.Equal(t, Images{"hotfix": 4}, s.Images("web"))
	s.IsAtRest("superseded", "failed", "deployed")
}

func TestAFailedPromotionLeavesTheLayersThatItHasNotBegun(t *testing.T) {
	chart := func(api, web string) Chart {
		return Chart{Deployment("api", api).InLayer("api"), Deployment("web", web).InLayer("web", "api")}
	}
	s := Installed(t, chart("v1", "v1")...)
	s.Deploy(chart("bad", "v2"), "--steps", "1,pause").Ends(report.Paused)
	s.Treat("bad", fakecluster.Crashes)

	r := s.Run("promote").Ends(report.RolledBack, report.PodFailed)

	assert.Empty(t, r.WritesOf("Deployment/web"))
	assert.Equal(t, Images{"v1": 4}, s.Images("api"))
}

func TestAbortUndoesARevisionThatHelmHasLeftPending(t *testing.T) {
	s := Installed(t, Deployment("web", "v1"))
	s.Create(ConfigMap("older", "").OwnedBy(Release).Text)
	s.Backdate(time.Minute)
	s.HelmStores(2, "pending-upgrade", 0, Deployment("web", "v2"), ConfigMap("added", ""), ConfigMap("older", ""))
	s.Create(ConfigMap("added", "").OwnedBy(Release).Text)
	s.Patch("Deployment", "web", Deployment("web", "v2").Text)

	s.Run("abort").Ends(report.Aborted)

	assert.Equal(t, Images{"v1": 4}, s.Images("web"))
	assert.False(t, s.Has("ConfigMap", "added"))
	assert.True(t, s.Has("ConfigMap", "older"), "an object from before the revision is not the revision's")
	s.IsAtRest("superseded", "failed", "deployed")
}

func TestAbortHasNothingToDoWithoutARelease(t *testing.T) {
	s := New(t)

	assert.Empty(t, s.Run("abort").Ends(report.NothingToDo).Writes)
	s.Run("abort", "--namespace", "missing").Ends(report.NothingToDo)
}
