package deploy_test

import (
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

	for _, target := range []string{"2", "4"} {
		r := s.Run("rollback").Ends(report.Restored)
		assert.Equal(t, "Nothing changed: "+Release+" already had the objects of revision "+target+"; to go further back, ask for revision 1", r.Summary)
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

	assert.NotContains(t, r.Summary, "Nothing changed")
	assert.Contains(t, r.Warned(), "ask for revision 1")
}
