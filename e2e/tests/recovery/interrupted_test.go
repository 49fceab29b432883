//go:build e2e

package recovery

import (
	"syscall"
	"testing"
	"time"

	"github.com/progressive-helm/progressive-helm/e2e/charts"
	"github.com/progressive-helm/progressive-helm/e2e/harness"
	"github.com/progressive-helm/progressive-helm/internal/report"
)

func TestKeepLeavesAFailedReleaseUntilItIsUndone(t *testing.T) {
	harness.Parallel(t)
	for _, tc := range []struct{ kind, undoneBy string }{
		{"Deployment", "abort"}, {"Deployment", "helm 4"}, {"StatefulSet", "helm 3"}, {"DaemonSet", "helm 3"}, {"DaemonSet", "a fix"},
	} {
		t.Run(tc.kind+" "+tc.undoneBy, func(t *testing.T) {
			e := harness.NewEnv(t, charts.QuickStart, "--set=replicas=2,kind="+tc.kind)
			e.Deploy(0, charts.Web, "--no-tests")
			replicas, objects, pods := e.CountPods()["v1"], e.Objects(harness.ChartKinds...), e.WatchPods(harness.AppPods)

			r := e.Deploy(3, charts.Web, charts.BadV2, "--steps=1", "--on-failure=keep")

			e.Equal(report.Kept, r.Outcome)
			e.Contains(r.Next, "progressive-helm abort r")
			e.Equal(1, e.CountPods()["v2"])
			e.Equal([]string{"deployed", "pending-upgrade"}, e.History())

			switch tc.undoneBy {
			case "abort":
				e.Abort(2, "--revision=1")
				e.Equal(report.Aborted, e.Abort(0, "--revision=2").Outcome)
				e.RequirePods(replicas, "v1")
				e.Equal([]string{"superseded", "failed", "deployed"}, e.History())
				e.NotRegexp(harness.OurTraces, e.Helm(harness.Helm3, "get", "manifest", "r", "--revision=2"))
				e.Equal(report.NothingToDo, e.Abort(0).Outcome)
				e.RequireClean()
			case "a fix":
				e.Deploy(0, charts.Web, "--set=version=v3")
				e.RequirePods(replicas, "v3")
				e.RequireClean()
			default:
				e.Helm(map[string]string{"helm 3": harness.Helm3, "helm 4": harness.Helm4}[tc.undoneBy], "rollback", "r", "1")
				e.UntilPods(map[string]int{"v1": replicas})
				e.Equal(harness.WithoutRevision(objects), harness.WithoutRevision(e.Objects(harness.ChartKinds...)))
			}
			e.Equal(1, pods().Made["v2"], "the hold held with no process")
		})
	}
}

func TestKilledRunIsClearedByTheNext(t *testing.T) {
	const chart = "testdata/killed-upgrade"
	e := harness.NewEnv(t)
	e.Deploy(0, chart)
	killed := e.StartDeploy(chart, "--set=version=v2,startupSeconds=200")
	e.Until("there is a new pod", func() bool { return len(e.Pods("version=v2")) > 0 })

	r := e.Deploy(2, chart, "--set=version=v3", "--lock-timeout=1")
	e.Equal(report.Locked, r.Cause.Code, "a live run is never taken over")

	e.NoError(killed.Process.Kill())
	killed.WaitForExit()
	e.Deploy(0, chart, "--set=version=v3")
	e.RequirePods(2, "v3")
	e.Equal([]string{"superseded", "failed", "superseded", "deployed"}, e.History())
	e.RequireClean()
}

func TestCancelledRunWritesItsRollback(t *testing.T) {
	e := harness.NewEnv(t, charts.QuickStart, "--set=replicas=2")
	e.Deploy(0, charts.Web, "--no-tests")
	before := e.PodUIDs(harness.AppPods)
	run := e.StartDeploy(charts.Web, charts.GoodV2, "--steps=1,4m", "--no-tests")
	e.UntilPods(map[string]int{"v1": 2, "v2": 1})

	asked := time.Now()
	e.NoError(run.Process.Signal(syscall.SIGTERM))
	e.Equal(report.Interrupted, run.ExpectReport(3).Outcome)
	e.Less(time.Since(asked), 7*time.Second)

	e.UntilPods(map[string]int{"v1": 2})
	e.Abort(0)
	e.Equal(before, e.PodUIDs(harness.AppPods))
	e.RequireClean()
}

func TestDeadlineRollsBack(t *testing.T) {
	e := harness.NewEnv(t)
	values := e.ValuesFlag(`workloads: {app: {}}`)
	e.Deploy(0, charts.Fleet, values)

	r := e.Deploy(1, charts.Fleet, values, charts.GoodV2, "--steps=1,4m", "--deadline=10s")

	e.Equal(report.Deadline, r.Cause.Code)
	e.RequirePods(2, "v1")
	e.RequireClean()
}
