package execute_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/progressive-helm/progressive-helm/internal/report"
	"github.com/progressive-helm/progressive-helm/test/fakecluster"
	. "github.com/progressive-helm/progressive-helm/test/scenario"
)

// halfPreviewed has a first layer in which only one of two workloads can have a preview pod.
func halfPreviewed(image, db string) Chart {
	return Chart{
		Deployment("api", image).InLayer("first"), Service("api"), Test("call", "api").InLayer("first"),
		StatefulSet("db", db).InLayer("first"), Service("db"), Test("ping", "db").InLayer("first"),
		Deployment("web", image).InLayer("second", "first"),
	}
}

func TestATestThatHasWaitedRunsBeforeTheNextLayer(t *testing.T) {
	s := Installed(t, halfPreviewed("v1", "v1")...)

	r := s.Deploy(halfPreviewed("v2", fakecluster.Lies), "--steps", "preview").Ends(report.RolledBack, report.TestFailed)

	assert.Equal(t, []string{"call at preview passed", "ping at 100% failed"}, r.TestRuns())
	assert.Equal(t, Images{"v1": 4}, s.EverMade("web"))
}

func TestAPromotionKnowsWhichTestsHaveWaited(t *testing.T) {
	s := Installed(t, halfPreviewed("v1", "v1")...)
	s.Deploy(halfPreviewed("v2", fakecluster.Lies), "--steps", "preview,pause").Ends(report.Paused)

	r := s.Run("promote").Ends(report.RolledBack, report.TestFailed)

	assert.Equal(t, []string{"call at preview passed", "ping at 100% failed"}, r.TestRuns())
	assert.Equal(t, Images{"v1": 4}, s.EverMade("web"))
}
