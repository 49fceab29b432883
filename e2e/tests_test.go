//go:build e2e

package e2e

import (
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/progressive-helm/progressive-helm/e2e/testcluster"
	"github.com/progressive-helm/progressive-helm/internal/report"
)

func TestFlagsAndAnnotationsChooseWhenATestRuns(t *testing.T) {
	w := newWorld(t)
	values := w.values(`
workloads: {app: {}}
tests:
	early: {script: expect app, annotations: {helm.sh/hook-delete-policy: hook-succeeded}}
	late-by-annotation: {script: expect app, annotations: {progressive-helm.io/test: final}}
	late-by-flag: {script: expect app}
	never-by-annotation: {script: exit 1, annotations: {progressive-helm.io/test: never}}
	never-by-flag: {script: exit 1}
hooks:
	migrate: {script: exit 1}`)
	r := w.deploy(2, fleet, values, "--require-tests", "--skip-test=templates/*")
	w.Equal(report.NoTests, r.Cause.Code)
	w.deploy(0, fleet, values, "--no-tests")
	w.Len(w.pods(""), 2, "no test pod was made")

	r = w.deploy(0, fleet, values, good, "--steps=1", "--no-hooks", "--skip-test=never-*-flag", "--final-test=late-by-flag")

	w.Equal([]string{
		"early 1 passed steered",
		"never-by-annotation final skipped unknown", "never-by-flag final skipped unknown",
		"early final passed shared", "late-by-annotation final passed shared", "late-by-flag final passed shared",
	}, r.runs())
	var left []string
	for _, pod := range w.pods("!" + appPods) {
		left = append(left, pod.Name)
	}
	w.Equal([]string{"late-by-annotation", "late-by-flag"}, left)
}

func TestRetriedTestIsReportedAsFlaky(t *testing.T) {
	w := newWorld(t)
	// The server's script fails the first request that each pod gets.
	values := w.values(`
workloads:
	app:
		replicas: 1
		before: mkdir cgi-bin; printf '#!/bin/sh\necho; cat /tmp/seen 2>/dev/null; echo warm > /tmp/seen' > cgi-bin/state; chmod +x cgi-bin/state
tests:
	warm: {script: 'wget -qO- app/cgi-bin/state | grep warm || { echo cold; exit 1; }'}`)
	w.deploy(0, fleet, values, "--no-tests")

	w.deploy(1, fleet, values, good, "--steps=1")
	r := w.deploy(0, fleet, values, good, "--steps=1", "--test-retries=1")

	w.Equal([]string{"warm 1 flaky steered", "warm final passed shared"}, r.runs())
	w.Contains(strings.Join(r.Warnings, "\n"), "test warm is flaky")
}

// Helm takes a test that is deleted for one that has passed.
func TestDeletedTestIsNotAPass(t *testing.T) {
	w := newWorld(t)
	run := w.startDeploy(fleet, w.values(`tests: {slow: {script: "echo begun; sleep 200"}}`))
	w.until("the test runs", func() bool { return len(w.pods("")) == 1 && testcluster.Serving(&w.pods("")[0]) })
	w.NoError(client.CoreV1().Pods(w.namespace).Delete(t.Context(), "slow", metav1.DeleteOptions{}))

	w.Contains(run.expect(1).Cause.Message, "deleted")
}

func TestAnotherPodIsTestedIfTheFirstGoes(t *testing.T) {
	w := newWorld(t)
	values := w.values(`{workloads: {app: {}}, tests: {check: {script: "sleep 6; expect app"}}}`)
	w.deploy(0, fleet, values, "--no-tests")

	run := w.startDeploy(fleet, values, good, "--steps=1")
	w.until("the test has begun", func() bool { return len(w.pods("progressive-helm.io/temporary")) == 1 })
	first := w.pods("version=v2")[0].Name
	w.NoError(client.CoreV1().Pods(w.namespace).Delete(t.Context(), first, metav1.DeleteOptions{}))

	r := run.expect(0)
	w.Equal([]string{"check 1 passed steered", "check final passed shared"}, r.runs())
	w.NotEqual([]string{first}, r.Tests[0].Targets)
	w.isClean()
}
