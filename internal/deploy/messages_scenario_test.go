package deploy_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/progressive-helm/progressive-helm/internal/report"
	"github.com/progressive-helm/progressive-helm/test/fakecluster"
	. "github.com/progressive-helm/progressive-helm/test/scenario"
)

func TestAPauseAndItsAbortTellOfThePodsThatAreThere(t *testing.T) {
	for steps, pods := range map[string]string{"1,pause": "1 new pod and 3 old", "preview,pause": "0 new pods and 3 old"} {
		t.Run(steps, func(t *testing.T) {
			chart := func(image string, replicas int) Chart {
				return Chart{Deployment("web", image).Replicas(replicas), Service("web"), Test("smoke", "web")}
			}
			s := Installed(t, chart("v1", 3)...)

			paused := s.Deploy(chart("v2", 6), "--steps", steps).Ends(report.Paused)
			assert.Contains(t, paused.Output, "Deployment/web: 6 pods to roll out in steps, in place of 3")
			assert.Contains(t, paused.Summary, "with "+pods+";")
			assert.Equal(t, 3, s.Images("web")["v1"])

			status := s.Run("status")
			assert.Contains(t, status.Summary, "with "+pods)
			assert.Regexp(t, "Deployment/web +paused: .*"+pods, status.Output)

			aborted := s.Run("abort").Ends(report.Aborted)
			assert.NotContains(t, aborted.Output, "failed")
			assert.Equal(t, `Upgrade "shop" failed: paused, then undone by abort`, s.Record(2).Info.Description)
		})
	}
}

func TestAFailedSurgeCountsThePodsThatFailed(t *testing.T) {
	s := Installed(t, App("v1")...)
	s.Before("patch Deployment/web", func() { s.Treat("v2", fakecluster.Crashes) })

	r := s.Deploy(App("v2"), "--steps", "preview", "--surge", "100%").Ends(report.RolledBack, report.PodFailed)

	assert.Contains(t, r.Summary, "Failed after a surge to 4 new pods, rolled back")
}

func TestAKilledRunIsNamedByStatusAndInTheHistory(t *testing.T) {
	s := Installed(t, Deployment("web", "v1"))
	run := s.StartDeploy(Chart{Deployment("web", fakecluster.Hangs)})
	s.AwaitPod(fakecluster.Hangs)
	assert.Regexp(t, "revision 2 is unfinished.* if it was killed, run .*abort", s.Run("status").Next, "the lock outlives a killed run")

	run.Kill()
	assert.Contains(t, s.Run("status").Summary, "is left unfinished at revision 2")

	s.Deploy(Chart{Deployment("web", "v2")}).Succeeds()
	assert.Equal(t, `Upgrade "shop" failed: left unfinished, then undone by a later deploy`, s.Record(2).Info.Description)
	assert.Contains(t, s.Run("status").Output, "4 of 4 up-to-date pods ready")
}

func TestARemedyPointsOnlyToALogThatThereIs(t *testing.T) {
	for _, tc := range []struct {
		image               string
		cause               report.Code
		remedy, description string
	}{
		{fakecluster.Crashes, report.PodFailed, "read the log, and fix the container's image", "Deployment/web: container app has crashed"},
		{fakecluster.Lies, report.TestFailed, "read the log, and fix what the test has found", "test smoke failed against web-preview-"},
		{fakecluster.Unpullable, report.Timeout, "check the image's name and tag", "Deployment/web: cannot pull image unpullable"},
	} {
		t.Run(tc.image, func(t *testing.T) {
			s := Installed(t, App("v1")...)
			chart := App(tc.image)
			if tc.cause == report.Timeout {
				chart[0] = chart[0].Annotated("timeout", "1s")
			}

			r := s.Deploy(chart).Ends(report.RolledBack, tc.cause)

			assert.Regexp(t, "^"+tc.remedy, r.Cause.Remedy)
			assert.Contains(t, s.Record(2).Info.Description, `Upgrade "shop" failed: `+tc.description)
			if _, pullError, found := strings.Cut(r.Cause.Message, "cannot pull image unpullable: "); tc.cause == report.Timeout && assert.True(t, found) {
				assert.Contains(t, r.Cause.Message, "made no progress for 1s: ", "no pod had to stop")
				assert.Equal(t, 1, strings.Count(r.Output, pullError))
			}
		})
	}
}

func TestAnAbortWithNothingToRollBackSaysWhatItRemoved(t *testing.T) {
	s := Installed(t, Deployment("web", "v1"))
	s.DeployAndDieAt("delete Secret/"+Journal(2), Chart{Deployment("web", "v2")})

	r := s.Run("abort").Ends(report.NothingToDo)

	assert.Equal(t, []string{"the journal Secret/" + Journal(2)}, r.CleanedUp)
	assert.Contains(t, r.Summary, "removed what an earlier run had left: the journal")
	assert.Equal(t, "Nothing to do: shop has no unfinished rollout", s.Run("abort").Summary)
	s.Run("uninstall").Ends(report.Uninstalled)
	assert.Equal(t, "Nothing to do: shop is not installed", s.Run("abort").Summary)
}
