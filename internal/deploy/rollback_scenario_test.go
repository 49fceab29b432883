package deploy_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/progressive-helm/progressive-helm/internal/report"
	"github.com/progressive-helm/progressive-helm/test/fakecluster"
	. "github.com/progressive-helm/progressive-helm/test/scenario"
)

func TestARollbackThatChangesNothingNamesTheRevisionToAskFor(t *testing.T) {
	s := Installed(t, Deployment("web", "v1"))
	s.Deploy(Chart{Deployment("web", "v2")}).Succeeds()
	s.Deploy(Chart{Deployment("web", fakecluster.Crashes)}).Ends(report.RolledBack, report.PodFailed)

	for i, target := range []string{"2", "4"} {
		r := s.Run("rollback").Ends(report.Restored)
		assert.Equal(t, fmt.Sprintf("No object changed: %s was already as in revision %s, which is now stored again as revision %d; to go further back, ask for revision 1",
			Release, target, 5+i), r.Summary)
		assert.Regexp(t, "progressive-helm rollback .* 1`$", r.Next)
		assert.Equal(t, Images{"v2": 4}, s.Images("web"))
	}

	assert.Contains(t, s.Run("rollback", "1").Ends(report.Restored).Summary, "back to revision 1")
	assert.Contains(t, s.Run("rollback", "1").Ends(report.Restored).Summary, "; no earlier revision that worked has others")
}

func TestARollbackNamesNoRevisionThatItHasPruned(t *testing.T) {
	s := Installed(t, Deployment("web", "v1"))
	s.Deploy(Chart{Deployment("web", "v2")}).Succeeds()

	assert.Zero(t, s.Run("rollback", "2", "--history-max", "2").Ends(report.Restored).EarlierRevision)
}

func TestARollbackThatOnlyMendsAnObjectIsNoStepBack(t *testing.T) {
	s := Installed(t, ConfigMap("settings", "1"))
	s.Deploy(Chart{ConfigMap("settings", "2")}).Succeeds()
	s.Delete("ConfigMap", "settings")

	r := s.Run("rollback", "2").Ends(report.Restored)

	assert.NotContains(t, r.Summary, "No object changed")
	assert.Contains(t, r.Warned(), "ask for revision 1")
}

func TestARollbackSaysThatItsRevisionWasPruned(t *testing.T) {
	s := Installed(t, Deployment("web", "v1"))
	s.Deploy(Chart{Deployment("web", "v2")}).Succeeds()
	s.Deploy(Chart{Deployment("web", "v3")}, "--history-max=2").Succeeds()

	assert.Contains(t, s.Run("rollback", "1").Ends(report.Refused, report.InvalidInput).Cause.Message, "no longer has revision 1")
	assert.Contains(t, s.Run("rollback", "9").Ends(report.Refused, report.InvalidInput).Cause.Message, "has no finished revision 9")
}
