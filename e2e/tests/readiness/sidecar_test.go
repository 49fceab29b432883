//go:build e2e

package readiness

// Hooks and tests in a mesh.

import (
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/progressive-helm/progressive-helm/e2e/charts"
	"github.com/progressive-helm/progressive-helm/e2e/harness"
	"github.com/progressive-helm/progressive-helm/internal/report"
)

// meshFlag leads through a proxy that does a mesh's part: it adds a container that never ends to each hook and test.
func meshFlag(e *harness.Env) string {
	const sidecar = `{"name": "istio-proxy", "image": "busybox:1.35", "command": ["sh", "-c", "echo proxying; sleep 9999"]},`
	_, flag := e.ObservingProxy(func(r *http.Request) {
		if harness.IsCreateOf(r, `"helm.sh/hook":`) {
			body := strings.Replace(harness.BodyOf(r), `"containers":[`, `"containers":[`+sidecar, 1)
			r.Body, r.ContentLength = io.NopCloser(strings.NewReader(body)), int64(len(body))
		}
	})
	return flag
}

func TestTestsAreJudgedWithoutAnInjectedSidecar(t *testing.T) {
	e := harness.NewEnv(t)
	values := e.ValuesFlag(`
workloads: {app: {replicas: 1}}
tests: {check: {script: "expect app; echo answered"}}
extra: [{apiVersion: batch/v1, kind: Job, metadata: {name: job, annotations: {helm.sh/hook: test}}, spec: {template: {spec: {
	restartPolicy: Never, terminationGracePeriodSeconds: 1, containers: [{name: c, image: "busybox:1.35", command: [echo, answered, "http://app"]}]}}}}]`)
	e.Deploy(0, charts.Fleet, values, "--no-tests")
	nothingRunsOn := func() bool { return len(e.Pods("!"+harness.AppPods)) == 0 }

	r := e.Deploy(0, charts.Fleet, values, charts.GoodV2, "--steps=1", "--timeout=1m", meshFlag(e))

	e.Equal([]string{"check 1 passed unknown", "job 1 passed unknown", "check final passed shared", "job final passed shared"}, r.TestRuns())
	for _, test := range r.Tests {
		e.Contains(test.Log, "answered")
		e.NotContains(test.Log, "proxying")
	}
	e.Until("no test runs on", nothingRunsOn)

	r = e.Deploy(1, charts.Fleet, values, charts.GoodV2, "--set=tests.check.script=echo wrong; exit 7", meshFlag(e))

	e.Equal(report.TestFailed, r.Cause.Code)
	e.Contains(r.Cause.Message, "container main ended with exit code 7")
	e.Until("no failed test runs on", nothingRunsOn)
}
