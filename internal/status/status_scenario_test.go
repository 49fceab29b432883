package status_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/progressive-helm/progressive-helm/internal/report"
	"github.com/progressive-helm/progressive-helm/test/fakecluster"
	. "github.com/progressive-helm/progressive-helm/test/scenario"
)

// look runs `status`, which must neither write nor lock.
func look(t *testing.T, s *Scene) Result {
	t.Helper()
	r := s.Run("status")
	assert.Empty(t, r.Writes)
	assert.False(t, r.Locked)
	return r
}

func states(r Result) map[string]report.State {
	byResource := map[string]report.State{}
	for _, resource := range r.Resources {
		byResource[resource.Resource] = resource.State
	}
	return byResource
}

func reason(r Result) string { return r.Conditions[0].Reason }

func TestStatusFollowsThePods(t *testing.T) {
	s := Installed(t, Deployment("web", "v1"), ConfigMap("settings", ""))

	ready := look(t, s).Ends(report.Ready)
	assert.Equal(t, map[string]report.State{"Deployment/web": report.IsReady, "ConfigMap/settings": report.IsReady}, states(ready))

	s.Treat("v1", fakecluster.Hangs)
	assert.Equal(t, "ResourceProgressing", reason(look(t, s).Ends(report.Progressing, report.NotReady)))

	s.Treat("v1", fakecluster.Crashes)
	failed := look(t, s).Ends(report.Failed, report.PodFailed)
	assert.Equal(t, "Deployment/web", failed.Cause.Resource)
	assert.Contains(t, failed.Cause.Log, "started v1")
	assert.Contains(t, strings.Join(failed.Cause.Events, "\n"), "BackOff")
}

func TestStatusNeedsARelease(t *testing.T) {
	look(t, New(t)).IsRefused(report.InvalidInput)
}

func TestAMissingResourceFailsTheReleaseUnlessItIsNotWaitedFor(t *testing.T) {
	s := Installed(t, ConfigMap("settings", ""), Deployment("spare", "v1").Annotated("wait", "never"))

	s.Delete("Deployment", "spare")
	look(t, s).Ends(report.Ready)

	s.Delete("ConfigMap", "settings")
	assert.Equal(t, "ConfigMap/settings", look(t, s).Ends(report.Failed, report.ResourceFailed).Cause.Resource)
}

func TestWhatMayNotBeReadIsNotCalledReady(t *testing.T) {
	s := Installed(t, Deployment("web", "v1"))
	s.Deny("deployments", "get", "list", "watch")

	r := look(t, s).Ends(report.Progressing, report.NotReady)

	assert.Equal(t, report.IsUnknown, states(r)["Deployment/web"])
}

func TestStatusTellsALiveRolloutFromAnAbandonedOne(t *testing.T) {
	s := Installed(t, Deployment("web", "v1"))
	run := s.StartDeploy(Chart{Deployment("web", fakecluster.Hangs)})
	s.AwaitPod(fakecluster.Hangs)

	look(t, s).Ends(report.Progressing, report.NotReady)

	run.Kill()
	abandoned := look(t, s).Ends(report.Failed, report.NotReady)
	assert.Equal(t, "RolloutAbandoned", reason(abandoned))
	assert.Contains(t, abandoned.Next, "abort")
}

func TestStatusOfHelmsOwnRevisions(t *testing.T) {
	s := Installed(t, Deployment("web", "v1"))

	s.HelmStores(2, "failed", 0, Deployment("web", "v1"))
	assert.Equal(t, "RevisionFailed", reason(look(t, s).Ends(report.Failed, report.NotReady)))

	s.HelmStores(3, "pending-upgrade", 0, Deployment("web", "v1"))
	assert.Equal(t, "RevisionPending", reason(look(t, s).Ends(report.Progressing, report.NotReady)))
}

func TestAPodThatIsNotReadyDoesNotHideWhyTheRevisionHasFailed(t *testing.T) {
	s := Installed(t, Deployment("web", "v1"))
	s.HelmStores(2, "failed", 0, Deployment("web", "v1"))
	s.Treat("v1", fakecluster.Hangs)

	r := look(t, s).Ends(report.Failed, report.NotReady)

	assert.Contains(t, r.Summary, "revision 2 is failed")
	assert.Equal(t, "Deployment/web", r.Cause.Resource)
}

func TestStatusOfAPause(t *testing.T) {
	chart := func(version string) Chart {
		return Chart{Deployment("api", version).InLayer("api"), Deployment("web", version).InLayer("web", "api")}
	}
	s := Installed(t, chart("v1")...)
	s.Deploy(chart("v2"), "--steps", "1,pause").Ends(report.Paused)

	r := look(t, s).Ends(report.Paused, report.NotReady)
	assert.Equal(t, map[string]report.State{"Deployment/api": report.IsPaused, "Deployment/web": report.IsPaused}, states(r))
	assert.Equal(t, 1, r.Pause.Workloads[0].NewPods)
	assert.Contains(t, r.Next, "promote")

	s.Treat("v2", fakecluster.Crashes)
	look(t, s).Ends(report.Failed, report.PodFailed)
}

func TestAWatchTellsEachChangeAndEndsWithItsLastVerdict(t *testing.T) {
	s := Installed(t, Deployment("web", "v1"))
	watcher := s.Start("status", "--watch", "--output", "json")
	sees := func(outcome report.Outcome, revision int) {
		t.Helper()
		s.Await(fmt.Sprint("the watch says ", outcome, " at revision ", revision), func() bool {
			var last report.Report
			for line := range strings.Lines(watcher.Output()) {
				_ = json.Unmarshal([]byte(line), &last) // the other lines are progress
			}
			return last.Outcome == outcome && last.Revision == revision
		})
	}

	sees(report.Ready, 1)
	s.Deploy(Chart{Deployment("web", "v2")}, "--steps", "1,pause").Ends(report.Paused)
	sees(report.Paused, 2)
	s.Run("promote").Succeeds()
	sees(report.Ready, 2)
	s.Treat("v2", fakecluster.Crashes)
	sees(report.Failed, 2)

	watcher.Cancel()
	r := watcher.Wait()
	assert.Equal(t, report.Failed, r.Outcome)
	assert.Equal(t, 1, r.ExitCode())
	assert.Empty(t, r.Writes)
}
