//go:build e2e

package steps

import (
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/progressive-helm/progressive-helm/e2e/charts"
	"github.com/progressive-helm/progressive-helm/e2e/harness"
	"github.com/progressive-helm/progressive-helm/e2e/testcluster"
	"github.com/progressive-helm/progressive-helm/internal/report"
)

func TestFlagsAndAnnotationsChooseWhenATestRuns(t *testing.T) {
	e := harness.NewEnv(t)
	values := e.ValuesFlag(`
workloads: {app: {}}
tests:
	early: {script: expect app, annotations: {helm.sh/hook-delete-policy: hook-succeeded}}
	late-by-annotation: {script: expect app, annotations: {progressive-helm.io/test: final}}
	late-by-flag: {script: expect app}
	never-by-annotation: {script: exit 1, annotations: {progressive-helm.io/test: never}}
	never-by-flag: {script: exit 1}
hooks:
	migrate: {script: exit 1}`)
	r := e.Deploy(2, charts.Fleet, values, "--require-tests", "--skip-test=templates/*")
	e.Equal(report.NoTests, r.Cause.Code)
	e.Deploy(0, charts.Fleet, values, "--no-tests")
	e.Len(e.Pods(""), 2, "no test pod was made")

	r = e.Deploy(0, charts.Fleet, values, charts.GoodV2, "--steps=1", "--no-hooks", "--skip-test=never-*-flag", "--final-test=late-by-flag")

	e.Equal([]string{
		"early 1 passed steered",
		"never-by-annotation final skipped unknown", "never-by-flag final skipped unknown",
		"early final passed shared", "late-by-annotation final passed shared", "late-by-flag final passed shared",
	}, r.TestRuns())
	var left []string
	for _, pod := range e.Pods("!" + harness.AppPods) {
		left = append(left, pod.Name)
	}
	e.Equal([]string{"late-by-annotation", "late-by-flag"}, left)
}

func TestRetriedTestIsReportedAsFlaky(t *testing.T) {
	e := harness.NewEnv(t)
	// The server's script fails the first request that each pod gets.
	values := e.ValuesFlag(`
workloads:
	app:
		replicas: 1
		before: mkdir cgi-bin; printf '#!/bin/sh\necho; cat /tmp/seen 2>/dev/null; echo warm > /tmp/seen' > cgi-bin/state; chmod +x cgi-bin/state
tests:
	warm: {script: 'wget -qO- app/cgi-bin/state | grep warm || { echo cold; exit 1; }'}`)
	e.Deploy(0, charts.Fleet, values, "--no-tests")

	e.Deploy(1, charts.Fleet, values, charts.GoodV2, "--steps=1")
	r := e.Deploy(0, charts.Fleet, values, charts.GoodV2, "--steps=1", "--test-retries=1")

	e.Equal([]string{"warm 1 flaky steered", "warm final passed shared"}, r.TestRuns())
	e.Contains(strings.Join(r.Warnings, "\n"), "test warm is flaky")
}

// Helm takes a test that is deleted for one that has passed.
func TestDeletedTestIsNotAPass(t *testing.T) {
	e := harness.NewEnv(t)
	run := e.StartDeploy(charts.Fleet, e.ValuesFlag(`tests: {slow: {script: "echo begun; sleep 200"}}`))
	e.Until("the test runs", func() bool { return len(e.Pods("")) == 1 && testcluster.Serving(&e.Pods("")[0]) })
	e.NoError(harness.Client.CoreV1().Pods(e.Namespace).Delete(t.Context(), "slow", metav1.DeleteOptions{}))

	e.Contains(run.ExpectReport(1).Cause.Message, "deleted")
}

func TestAnotherPodIsTestedIfTheFirstGoes(t *testing.T) {
	e := harness.NewEnv(t)
	values := e.ValuesFlag(`{workloads: {app: {}}, tests: {check: {script: "sleep 6; expect app"}}}`)
	e.Deploy(0, charts.Fleet, values, "--no-tests")

	run := e.StartDeploy(charts.Fleet, values, charts.GoodV2, "--steps=1")
	e.Until("the test has begun", func() bool { return len(e.Pods("progressive-helm.io/temporary")) == 1 })
	first := e.Pods("version=v2")[0].Name
	e.NoError(harness.Client.CoreV1().Pods(e.Namespace).Delete(t.Context(), first, metav1.DeleteOptions{}))

	r := run.ExpectReport(0)
	e.Equal([]string{"check 1 passed steered", "check final passed shared"}, r.TestRuns())
	e.NotEqual([]string{first}, r.Tests[0].Targets)
	e.RequireClean()
}
