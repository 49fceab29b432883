//go:build e2e

package steps

import (
	"testing"

	"github.com/progressive-helm/progressive-helm/e2e/charts"
	"github.com/progressive-helm/progressive-helm/e2e/harness"
)

// A dry run meets the rules that are in force now, and not those that the run will have by then.
func TestRulesThatTheRunChangesRefuseNothingBeforehand(t *testing.T) {
	e := harness.NewEnv(t)
	values := e.ValuesFlag(`{workloads: {app: {replicas: 1}}, tests: {check: {script: expect app}}}`)
	// No pod of the chart has a limit of its own, so this admits none.
	strict := e.ValuesFlag(`extra: [{apiVersion: v1, kind: LimitRange, metadata: {name: limits}, spec: {limits: [{type: Pod, max: {memory: 1Mi}}]}}]`)
	e.Deploy(0, charts.Fleet, values, "--no-tests")
	e.Deploy(3, charts.Fleet, values, strict, "--on-failure=keep")

	r := e.Deploy(0, charts.Fleet, values, charts.GoodV2, "--require-tests", "--steps=preview")

	e.Equal([]string{"check preview passed steered", "check final passed shared"}, r.TestRuns())
}
