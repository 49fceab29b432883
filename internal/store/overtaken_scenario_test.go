package store_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/progressive-helm/progressive-helm/internal/report"
	. "github.com/progressive-helm/progressive-helm/test/scenario"
)

// overtaken returns a release whose revision 2 was paused when `helm rollback` stored revision 3.
// The workload still has the hold.
func overtaken(t *testing.T, kind string) *Scene {
	s := Installed(t, Workload(kind, "web", "v1"))
	s.Deploy(Chart{Workload(kind, "web", "v2")}, "--steps", "1,pause").Ends(report.Paused)
	s.HelmCopies(1, 3, "deployed")
	return s
}

const holds = "minReadySeconds|partition|OnDelete"

func TestARevisionThatHelmHasOvertakenIsEndedByTheNextRun(t *testing.T) {
	t.Parallel()
	for name, run := range map[string]func(*Scene) Result{
		"abort":  func(s *Scene) Result { return s.Run("abort").Ends(report.NothingToDo) },
		"deploy": func(s *Scene) Result { return s.Deploy(Chart{Deployment("web", "v3")}).Succeeds() },
	} {
		for _, hasJournal := range []bool{true, false} {
			t.Run(fmt.Sprint(name, ", with a journal: ", hasJournal), func(t *testing.T) {
				s := overtaken(t, "Deployment")
				s.Patch("Deployment", "web", `spec: {minReadySeconds: null, progressDeadlineSeconds: null, strategy: null}`)
				if !hasJournal {
					s.Delete("Secret", Journal(2))
				}

				r := run(s)

				assert.Equal(t, "failed", s.Record(2).Info.Status)
				assert.Contains(t, s.Record(2).Manifest, "image: v2")
				assert.NotRegexp(t, holds, s.Record(2).Manifest)
				assert.Equal(t, hasJournal, r.EndedPause != nil)
				assert.False(t, s.Has("Secret", Journal(2)))
			})
		}
	}
}

func TestAHoldThatHelmHasDeployedIsRolledBack(t *testing.T) {
	t.Parallel()
	for _, tc := range []struct{ kind, status string }{{"Deployment", "deployed"}, {"StatefulSet", "deployed"}, {"Deployment", "failed"}, {"Deployment", "pending-rollback"}} {
		t.Run(tc.kind+" "+tc.status, func(t *testing.T) {
			s := overtaken(t, tc.kind)
			s.HelmCopies(2, 4, tc.status)

			s.Run("abort").Ends(report.Aborted)

			assert.Equal(t, Images{"v1": 4}, s.Images("web"))
			assert.Equal(t, 1, s.EverMade("web")["v2"])
			assert.NotRegexp(t, holds, s.Record(2).Manifest+s.Record(4).Manifest)
			s.IsAtRest("superseded", "failed", "superseded", "failed", "deployed")
		})
	}
}

func TestADeployOverAHoldThatHelmHasDeployedRollsItBackFirst(t *testing.T) {
	s := overtaken(t, "StatefulSet")
	s.HelmCopies(2, 4, "deployed")

	s.Deploy(Chart{StatefulSet("web", "v3").Annotated("steps", "soon")}).IsRefused(report.InvalidInput)
	s.Deploy(Chart{StatefulSet("web", "v3")}).Succeeds()

	assert.Equal(t, Images{"v3": 4}, s.Images("web"))
	s.IsAtRest("superseded", "failed", "superseded", "failed", "superseded", "deployed")
}

func TestACopyWhoseHoldSomeoneHasLiftedStaysDeployed(t *testing.T) {
	s := overtaken(t, "StatefulSet")
	s.HelmCopies(2, 4, "deployed")
	s.Edit("StatefulSet", "web", `spec: {updateStrategy: null}`)

	s.Run("abort").Ends(report.NothingToDo)

	assert.Equal(t, Images{"v2": 4}, s.Images("web"))
	assert.NotRegexp(t, holds, s.Record(4).Manifest)
	s.IsAtRest("superseded", "failed", "superseded", "deployed")
}
