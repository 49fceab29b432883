//go:build e2e

package recovery

// A rollout that the previous release's program has paused, or died in, is finished by today's program.
// Only what is stored in the cluster passes between the two.

import (
	"context"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/progressive-helm/progressive-helm/e2e/charts"
	"github.com/progressive-helm/progressive-helm/e2e/harness"
	"github.com/progressive-helm/progressive-helm/internal/report"
)

func TestRolloutOfThePreviousReleaseIsFinished(t *testing.T) {
	previous, err := harness.ToolOutput(context.Background(), "../hack/previous-release")
	require.NoError(t, err, "this test needs the previous release's program, which is built from the repository's history")
	harness.Parallel(t)

	for name, tc := range map[string]struct {
		leave   func(e *harness.Env, previous string)
		finish  func(e *harness.Env)
		version string
		history []string
	}{
		"paused then promote": {
			leavePaused, func(e *harness.Env) { e.RunOnRelease(0, "promote", append(e.Flags, "--revision=2", "--pause=1")...) },
			"v2", []string{"superseded", "deployed"},
		},
		"paused then abort": {
			leavePaused, func(e *harness.Env) { e.Abort(0, e.Flags...) },
			"v1", []string{"superseded", "failed", "deployed"},
		},
		"killed then abort": {
			leaveKilled, func(e *harness.Env) { e.Abort(0, e.Flags...) },
			"v1", []string{"superseded", "failed", "deployed"},
		},
		"killed then deploy": {
			leaveKilled, func(e *harness.Env) { e.Deploy(0, charts.Chaos, "--set=version=v3", "--steps=1") },
			"v3", []string{"superseded", "failed", "superseded", "deployed"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			e := harness.NewChaosEnv(t)
			startDeployWith(e, previous, "--steps=100%", "--no-tests").ExpectReport(0)
			budget := watchBudget(e)

			tc.leave(e, previous)
			tc.finish(e)

			untilDroppedClaimIsGone(e)
			e.Equal(objectsByHelm(t, tc.version), e.ChartObjects())
			e.RequireChaosAt(tc.version)
			e.Equal(tc.history, e.History())
			budget()
		})
	}
}

// startDeployWith starts a deploy of the chaos chart by the program at the path.
func startDeployWith(e *harness.Env, path string, flags ...string) *harness.Subprocess {
	return e.StartCommand(path, append(append([]string{"deploy", "r", charts.Chaos, "-o", "json"}, e.Flags...), flags...)...)
}

// leavePaused has the previous program pause at one new pod of the database, and checks that today's `status` reads the pause.
func leavePaused(e *harness.Env, previous string) {
	e.Equal(report.Paused, startDeployWith(e, previous, charts.GoodV2, charts.PauseAtOnePod).ExpectReport(0).Outcome)
	e.Equal(map[string]int{"v1": 6, "v2": 1}, e.CountPods())

	status := e.Status(1, e.Flags...)
	e.Equal(report.Paused, status.Outcome)
	e.Equal([]int{2, 1}, []int{status.Pause.Revision, status.Pause.Number})
	database := status.Pause.Workloads[0]
	e.Equal("StatefulSet/db", database.Resource)
	e.Equal([]int{1, 3}, []int{database.NewPods, database.Replicas})
}

// leaveKilled kills the previous program during a test of the web server's first new pod.
// The database is then all new, the web server has a hold, and a route to the pod is open.
func leaveKilled(e *harness.Env, previous string) {
	run := startDeployWith(e, previous, charts.GoodV2, "--steps=1", "--set=verdict=hang")
	e.Until("the test has begun", func() bool { return len(e.Pods("!version,progressive-helm.io/temporary")) > 0 })
	e.NoError(run.Process.Kill())
	e.Equal(-1, run.WaitForExit(), "it was killed")

	e.Equal(map[string]int{"v1": 4, "v2": 4}, e.CountPods())
	e.EqualValues(2_000_000_000, e.Deployment("web").Spec.MinReadySeconds, "the hold is live")
	e.Equal([]string{"deployed", "pending-upgrade"}, e.History())
}
