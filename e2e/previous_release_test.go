//go:build e2e

package e2e

// A rollout that the previous release's program has paused, or died in, is finished by today's program.
// Only what is stored in the cluster passes between the two.

import (
	"context"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/progressive-helm/progressive-helm/internal/report"
)

func TestRolloutOfThePreviousReleaseIsFinished(t *testing.T) {
	previous, err := setUp(context.Background(), "../hack/previous-release")
	require.NoError(t, err, "this test needs the previous release's program, which is built from the repository's history")
	t.Parallel()

	for name, tc := range map[string]struct {
		leave   func(w *world, previous string)
		finish  func(w *world)
		version string
		history []string
	}{
		"paused then promote": {
			leavePaused, func(w *world) { w.ours(0, "promote", append(w.standing, "--revision=2", "--pause=1")...) },
			"v2", []string{"superseded", "deployed"},
		},
		"paused then abort": {
			leavePaused, func(w *world) { w.abort(0, w.standing...) },
			"v1", []string{"superseded", "failed", "deployed"},
		},
		"killed then abort": {
			leaveKilled, func(w *world) { w.abort(0, w.standing...) },
			"v1", []string{"superseded", "failed", "deployed"},
		},
		"killed then deploy": {
			leaveKilled, func(w *world) { w.deploy(0, chaos, "--set=version=v3", "--steps=1") },
			"v3", []string{"superseded", "failed", "superseded", "deployed"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := staged(t)
			startDeployWith(w, previous, "--steps=100%", "--no-tests").expect(0)
			budget := w.keepsBudget()

			tc.leave(w, previous)
			tc.finish(w)

			untilDroppedClaimIsGone(w)
			w.Equal(asHelmHasIt(t, tc.version), w.charted())
			w.isAt(tc.version)
			w.Equal(tc.history, w.history())
			budget()
		})
	}
}

// startDeployWith starts a deploy of the chaos chart by the program at the path.
func startDeployWith(w *world, path string, flags ...string) *process {
	return w.start(path, append(append([]string{"deploy", "r", chaos, "-o", "json"}, w.standing...), flags...)...)
}

// leavePaused has the previous program pause at one new pod of the database, and checks that today's `status` reads the pause.
func leavePaused(w *world, previous string) {
	w.Equal(report.Paused, startDeployWith(w, previous, good, pausing).expect(0).Outcome)
	w.Equal(map[string]int{"v1": 6, "v2": 1}, w.census())

	status := w.status(1, w.standing...)
	w.Equal(report.Paused, status.Outcome)
	w.Equal([]int{2, 1}, []int{status.Pause.Revision, status.Pause.Number})
	database := status.Pause.Workloads[0]
	w.Equal("StatefulSet/db", database.Resource)
	w.Equal([]int{1, 3}, []int{database.NewPods, database.Replicas})
}

// leaveKilled kills the previous program during a test of the web server's first new pod.
// The database is then all new, the web server has a hold, and a route to the pod is open.
func leaveKilled(w *world, previous string) {
	run := startDeployWith(w, previous, good, "--steps=1", "--set=verdict=hang")
	w.until("the test has begun", func() bool { return len(w.pods("!version,progressive-helm.io/temporary")) > 0 })
	w.NoError(run.Process.Kill())
	w.Equal(-1, run.wait(), "it was killed")

	w.Equal(map[string]int{"v1": 4, "v2": 4}, w.census())
	w.EqualValues(2_000_000_000, w.deployment("web").Spec.MinReadySeconds, "the hold is live")
	w.Equal([]string{"deployed", "pending-upgrade"}, w.history())
}
