//go:build e2e

package e2e

import (
	"syscall"
	"testing"
	"time"

	"github.com/progressive-helm/progressive-helm/internal/report"
)

func TestKeepHoldsAFailedReleaseUntilItIsUndone(t *testing.T) {
	t.Parallel()
	for _, tc := range []struct{ kind, undoneBy string }{
		{"Deployment", "abort"}, {"Deployment", "helm 4"}, {"StatefulSet", "helm 3"}, {"DaemonSet", "helm 3"}, {"DaemonSet", "a fix"},
	} {
		t.Run(tc.kind+" "+tc.undoneBy, func(t *testing.T) {
			w := newWorld(t, quick, "--set=replicas=2,kind="+tc.kind)
			w.deploy(0, web, "--no-tests")
			replicas, objects, pods := w.census()["v1"], w.objects(chartKinds...), w.watchPods(appPods)

			r := w.deploy(3, web, bad, "--steps=1", "--on-failure=keep")

			w.Equal(report.Kept, r.Outcome)
			w.Contains(r.Next, "progressive-helm abort r")
			w.Equal(1, w.census()["v2"])
			w.Equal([]string{"deployed", "pending-upgrade"}, w.history())

			switch tc.undoneBy {
			case "abort":
				w.abort(2, "--revision=1")
				w.Equal(report.Aborted, w.abort(0, "--revision=2").Outcome)
				w.has(replicas, "v1")
				w.Equal([]string{"superseded", "failed", "deployed"}, w.history())
				w.NotRegexp(ourTraces, w.helm(helm3, "get", "manifest", "r", "--revision=2"))
				w.Equal(report.NothingToDo, w.abort(0).Outcome)
				w.isClean()
			case "a fix":
				w.deploy(0, web, "--set=version=v3")
				w.has(replicas, "v3")
				w.isClean()
			default:
				w.helm(map[string]string{"helm 3": helm3, "helm 4": helm4}[tc.undoneBy], "rollback", "r", "1")
				w.untilHas(map[string]int{"v1": replicas})
				w.Equal(withoutRevision(objects), withoutRevision(w.objects(chartKinds...)))
			}
			w.Equal(1, pods().made["v2"], "the hold held with no process")
		})
	}
}

func TestKilledRunIsClearedByTheNext(t *testing.T) {
	const chart = "testdata/killed-upgrade"
	w := newWorld(t)
	w.deploy(0, chart)
	doomed := w.startDeploy(chart, "--set=version=v2,startupSeconds=200")
	w.until("there is a new pod", func() bool { return len(w.pods("version=v2")) > 0 })

	r := w.deploy(2, chart, "--set=version=v3", "--lock-timeout=1")
	w.Equal(report.Locked, r.Cause.Code, "a live run is never taken over")

	w.NoError(doomed.Process.Kill())
	doomed.wait()
	w.deploy(0, chart, "--set=version=v3")
	w.has(2, "v3")
	w.Equal([]string{"superseded", "failed", "superseded", "deployed"}, w.history())
	w.isClean()
}

func TestCancelledRunWritesItsRollback(t *testing.T) {
	w := newWorld(t, quick, "--set=replicas=2")
	w.deploy(0, web, "--no-tests")
	before := w.uids(appPods)
	run := w.startDeploy(web, good, "--steps=1,4m", "--no-tests")
	w.untilHas(map[string]int{"v1": 2, "v2": 1})

	asked := time.Now()
	w.NoError(run.Process.Signal(syscall.SIGTERM))
	w.Equal(report.Interrupted, run.expect(3).Outcome)
	w.Less(time.Since(asked), 7*time.Second)

	w.untilHas(map[string]int{"v1": 2})
	w.abort(0)
	w.Equal(before, w.uids(appPods))
	w.isClean()
}

func TestDeadlineRollsBack(t *testing.T) {
	w := newWorld(t)
	values := w.values(`workloads: {app: {}}`)
	w.deploy(0, fleet, values)

	r := w.deploy(1, fleet, values, good, "--steps=1,4m", "--deadline=10s")

	w.Equal(report.Deadline, r.Cause.Code)
	w.has(2, "v1")
	w.isClean()
}
