package store_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/progressive-helm/progressive-helm/internal/report"
	"github.com/progressive-helm/progressive-helm/test/fakecluster"
	. "github.com/progressive-helm/progressive-helm/test/scenario"
)

var (
	first = Chart{Deployment("web", "v1")}
	next  = Chart{Deployment("web", "v2")}
)

// underWay returns a run that has the lock and has written its first hold. The run goes on once v2 works.
func underWay(t *testing.T) (*Scene, *Run) {
	s := Installed(t, first...)
	s.Treat("v2", fakecluster.Hangs)
	run := s.StartDeploy(next)
	s.AwaitPod("v2")
	return s, run
}

func TestTheRecordAndTheJournalSurroundEveryChange(t *testing.T) {
	s := Installed(t, first...)

	r := s.Deploy(next, "--description", "for the sale").Succeeds()

	// A ReplicaSet is tidied only if its watch still shows the hold.
	writes := slices.DeleteFunc(r.Writes, func(write string) bool { return strings.HasPrefix(write, "patch ReplicaSet/") })
	assert.Equal(t, []string{
		"create Secret/" + RecordName(2), "create Secret/" + Journal(2), "update Secret/" + RecordName(2), "patch Deployment/web",
		"update Secret/" + RecordName(2), "update Secret/" + RecordName(1), "delete Secret/" + Journal(2),
	}, slices.Compact(writes))
	assert.Equal(t, "for the sale", s.Record(2).Info.Description)
	assert.True(t, r.Locked)
	assert.True(t, !s.Has("Lease", Lease) || strings.Contains(r.Warned(), "lock"), "the lock is released, or the run says that it had no time to")
}

func TestALockedReleaseRefusesEveryOtherWriter(t *testing.T) {
	s, run := underWay(t)

	s.Deploy(first, "--lock-timeout", "0s").IsRefused(report.Locked)
	for _, command := range []string{"abort", "promote", "rollback", "uninstall"} {
		s.Run(command, "--lock-timeout", "0s").IsRefused(report.Locked)
	}
	s.Plan(first).Ends(report.PlanMade)

	s.Treat("v2", fakecluster.Works)
	run.Wait().Succeeds()
}

func TestARunWaitsItsTurnForTheLock(t *testing.T) {
	s, run := underWay(t)
	second := s.StartDeploy(Chart{Deployment("web", "v3")})
	s.Await("the second run waits", func() bool { return strings.Contains(second.Output(), "locked") })

	s.Treat("v2", fakecluster.Works)

	run.Wait().Succeeds()
	assert.Equal(t, 2, second.Wait().Succeeds().PreviousRevision)
	s.IsAtRest("superseded", "superseded", "deployed")
}

func TestARunThatLosesItsLockStopsWriting(t *testing.T) {
	s, run := underWay(t)

	s.Delete("Lease", Lease)

	r := run.Wait().Ends(report.Failed, report.Locked)
	assert.Equal(t, []string{"patch Deployment/web"}, r.WritesOf("Deployment/"))
	assert.Equal(t, "deployed, pending-upgrade", s.Statuses())
}

func TestARunStopsWhenSomeoneElseUsesHelm(t *testing.T) {
	t.Parallel()
	for name, meddle := range map[string]func(*Scene){
		"a newer revision":  func(s *Scene) { s.HelmStores(3, "deployed", 0, first...) },
		"a deleted pending": func(s *Scene) { s.Delete("Secret", RecordName(2)) },
	} {
		t.Run(name, func(t *testing.T) {
			s, run := underWay(t)

			meddle(s)

			r := run.Wait().Ends(report.Failed, report.Conflict)
			assert.Equal(t, []string{"patch Deployment/web"}, r.WritesOf("Deployment/"))
			assert.Empty(t, r.WritesOf("Secret/"+RecordName(3)))
		})
	}
}

func TestAHoldThatNoRecordTellsOfIsEndedByTheNextDeploy(t *testing.T) {
	s := Installed(t, first...)
	s.Deploy(next, "--steps", "1,pause").Ends(report.Paused)
	s.Delete("Secret", RecordName(2))

	assert.Contains(t, s.Run("abort").Ends(report.NothingToDo).Warned(), "Deployment/web")
	s.Deploy(next).Succeeds()

	assert.Equal(t, Images{"v2": 4}, s.Images("web"))
	s.IsAtRest("superseded", "deployed")
}

func TestARevisionsNumberIsNeverTakenFromHelm(t *testing.T) {
	s := Installed(t, first...)
	s.Before("create Secret/"+RecordName(2), func() { s.HelmStores(2, "pending-upgrade", 0, first...) })

	s.Deploy(next).IsRefused(report.Conflict)
}

func TestHelmsPendingRevisionIsTakenOverOnlyOnceItIsOld(t *testing.T) {
	s := Installed(t, first...)
	s.HelmStores(2, "pending-upgrade", time.Hour, Deployment("web", "v1"), ConfigMap("of-helm", ""))
	s.Create(ConfigMap("of-helm", "").OwnedBy(Release).Text)

	s.Deploy(next, "--timeout", "2h", "--lock-timeout", "0s").IsRefused(report.Locked)
	s.Run("promote").IsRefused(report.InvalidInput)
	s.Deploy(next, "--timeout", "30m").Succeeds()

	assert.False(t, s.Has("ConfigMap", "of-helm"))
	s.IsAtRest("superseded", "failed", "deployed")
}

func TestARunWaitsForALiveHelm(t *testing.T) {
	s := Installed(t, first...)
	s.HelmStores(2, "pending-upgrade", 0, first...)
	run := s.StartDeploy(next)
	s.Await("the run waits for Helm", func() bool { return strings.Contains(run.Output(), "pending-upgrade") })

	s.Delete("Secret", RecordName(2))

	assert.Equal(t, 2, run.Wait().Succeeds().Revision)
}

func TestAReleaseOfHelmsIsUpgradedAndRolledBackTo(t *testing.T) {
	s := New(t)
	s.HelmStores(1, "deployed", time.Hour, first...)
	s.Create(first[0].OwnedBy(Release).Text)

	assert.Equal(t, []string{"1 passed", "100% passed"}, s.Deploy(next, "--steps", "1").Succeeds().Steps())
	s.Run("rollback").Ends(report.Restored)

	assert.Equal(t, Images{"v1": 4}, s.Images("web"))
}

func TestARunThatCannotStoreItsJournalChangesNothing(t *testing.T) {
	s := Installed(t, first...)
	s.Fail("create Secret/"+Journal(2), ErrForbidden)

	r := s.Deploy(next).Ends(report.Refused, report.NoAccess)
	assert.Empty(t, r.WritesOf("Deployment/"))
	s.IsAtRest("deployed")

	s.Fail("delete Secret/"+RecordName(2), ErrForbidden)
	assert.Contains(t, s.Deploy(next).Ends(report.Failed, report.NoAccess).Next, "abort", "the revision is left pending")
}

func TestARunThatCannotRecordItsSuccessDoesNotClaimIt(t *testing.T) {
	s := Installed(t, first...)
	s.Before("patch Deployment/web", func() { s.Deny("secrets", "update") })

	s.Deploy(next).Ends(report.Failed, report.NoAccess)

	assert.Equal(t, Images{"v2": 4}, s.Images("web"))
	assert.Equal(t, "deployed, pending-upgrade", s.Statuses())
}

func TestALostAnswerDoesNotFailARun(t *testing.T) {
	s := Installed(t, first...)
	for _, write := range []string{"create Lease/", "create Secret/" + RecordName(2), "create Secret/" + Journal(2), "create ConfigMap/", "patch Deployment/", "delete Secret/"} {
		s.Once(write, func() error { return fakecluster.ErrLoseAnswer })
	}

	s.Deploy(Chart{Deployment("web", "v2"), ConfigMap("added", "")}).Succeeds()

	s.IsAtRest("superseded", "deployed")
}

func TestADamagedJournalIsNotGuessedAt(t *testing.T) {
	s := Installed(t, first...)
	s.Deploy(next, "--steps", "1,pause").Ends(report.Paused)
	s.Patch("Secret", Journal(2), `stringData: {journal.json.gz: damaged}`)

	s.Run("abort").IsRefused(report.InvalidInput)
	s.Run("promote").IsRefused(report.InvalidInput)
	s.Deploy(next).IsRefused(report.InvalidInput)
}

func TestTheHistoryIsPruned(t *testing.T) {
	s := Installed(t, ConfigMap("settings", "1"))

	s.Deploy(Chart{ConfigMap("settings", "2")}, "--history-max", "2").Succeeds()
	s.Deploy(Chart{ConfigMap("settings", "3")}, "--history-max", "2").Succeeds()

	assert.False(t, s.Has("Secret", RecordName(1)))
	s.IsAtRest("superseded", "deployed")
}

func TestTheOrderFromASettingsFileIsStoredForLaterCommands(t *testing.T) {
	s := New(t)
	config := s.File(`resources:
- {match: {name: web}, annotations: {helm.sh/resource-group: web}}
- {match: {name: db}, annotations: {helm.sh/resource-group: db, progressive-helm.io/depends-on: web}}`)
	s.Deploy(Chart{Deployment("web", "v1"), StatefulSet("db", "v1")}, "--config", config).Succeeds()

	s.Run("uninstall").Ends(report.Uninstalled).WroteInOrder("delete StatefulSet/db", "delete Deployment/web")
}

func TestARevisionInDoubtDoesNotReportAnEarlierRollbackAsItsOwn(t *testing.T) {
	s := Installed(t, first...)
	s.Deploy(next, "--steps", "1,pause").Ends(report.Paused)
	s.Fail("create Secret/"+Journal(4), ErrForbidden)
	s.Fail("delete Secret/"+RecordName(4), ErrForbidden)

	r := s.Deploy(next, "--supersede").Ends(report.Failed, report.NoAccess)

	assert.Equal(t, "superseded, failed, deployed, pending-upgrade", s.Statuses())
	assert.Nil(t, r.Rollback)
}
