//go:build e2e

package steps

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/progressive-helm/progressive-helm/e2e/charts"
	"github.com/progressive-helm/progressive-helm/e2e/harness"
	"github.com/progressive-helm/progressive-helm/internal/report"
)

func TestAGateThatIsDownIsARefusalUnlessTheReleaseBringsItsServer(t *testing.T) {
	const chart = "testdata/gate-down"
	e := harness.NewEnv(t, "--set=replicas=1")
	e.Deploy(0, chart, "--config", chart+"/gates.yaml")
	e.Create(harness.Resource("v1", "services"), e.Namespace, `{apiVersion: v1, kind: Service, metadata: {name: prom}, spec: {selector: {app: prom}, ports: [{port: 9090}]}}`)
	editor, webhook := e.AsEditor(), gatesFlag(e, `name: verdict, webhook: {service: "prom:9090/cgi-bin/verdict"}`)
	objects, pods := e.ChartObjects(), e.WatchPods("")

	e.Contains(e.Deploy(2, chart, editor, "--set=answer=bad", "--config", chart+"/gates.yaml").Cause.Message, "gate errors cannot work")
	e.Contains(e.Deploy(2, chart, editor, "--set=answer=bad", webhook).Cause.Message, "it has no ready pod")
	e.Equal(objects, e.ChartObjects())
	e.Equal([]string{"deployed"}, e.History())
	e.Empty(pods().Made)

	r := e.Deploy(0, chart, editor, "--set=answer=better,server=true", "--steps=100%", webhook)
	e.Equal([]string{"verdict 100% passed"}, gateResults(r))
}

func TestPromoteKeepsThePauseUntilItAddsAPod(t *testing.T) {
	var silent atomic.Bool
	hook := httptest.NewServer(http.HandlerFunc(func(rw http.ResponseWriter, _ *http.Request) {
		if silent.Load() {
			rw.WriteHeader(http.StatusServiceUnavailable)
		}
	}))
	t.Cleanup(hook.Close)
	e := newGradualEnv(t, "--set=kind=DaemonSet", "--no-tests")
	size := e.CountPods()["v1"]
	e.Deploy(0, charts.Gradual, charts.GoodV2, "--steps=1,pause,4m", gatesFlag(e.Env, fmt.Sprintf(`name: g, timeout: 3s, webhook: {url: %q}`, hook.URL)))
	objects, pods := e.ChartObjects(), e.WatchPods(harness.AppPods)
	requireStillPaused := func(r harness.Result, cause report.Code) {
		e.Helper()
		e.Equal(cause, r.Cause.Code)
		e.Nil(r.EndedPause)
		e.Equal(1, e.runElsewhere(1, "status").Pause.Number)
		e.Equal(objects, e.ChartObjects())
	}

	silent.Store(true)
	requireStillPaused(e.runElsewhere(2, "promote"), report.GateFailed)

	silent.Store(false)
	run := e.StartCommand(harness.Program, "promote", "r", "-o", "json")
	run.UntilSays("Step 4m")
	e.NoError(run.Process.Signal(syscall.SIGTERM))
	requireStillPaused(run.ExpectReport(2), report.Cancelled)

	e.losePod("v1")
	e.Zero(pods().Made["v2"], "the DaemonSet has its old template again")
	e.runElsewhere(0, "abort")
	e.RequirePods(size, "v1")
	e.RequireClean()
}
