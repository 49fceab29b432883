//go:build e2e

package steps

import (
	"strings"
	"testing"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/progressive-helm/progressive-helm/e2e/charts"
	"github.com/progressive-helm/progressive-helm/e2e/harness"
	"github.com/progressive-helm/progressive-helm/internal/report"
)

// eachOnDelete runs a test on a release that has the OnDelete workload app, once
// for each kind. A StatefulSet has three pods.
func eachOnDelete(t *testing.T, test func(e *harness.Env, pods int)) {
	harness.Parallel(t)
	for _, kind := range []string{"StatefulSet", "DaemonSet"} {
		t.Run(kind, func(t *testing.T) {
			e := newOnDelete(t, kind)
			test(e, e.CountPods()["v1"])
		})
	}
}

func newOnDelete(t *testing.T, kind string) *harness.Env {
	e := harness.NewEnv(t, "--set=workloads.app.replicas=3,workloads.app.spec.updateStrategy.type=OnDelete,workloads.app.kind="+kind)
	e.Deploy(0, charts.Fleet)
	return e
}

func TestOnDeleteIsSkippedOrWaitedFor(t *testing.T) {
	eachOnDelete(t, func(e *harness.Env, pods int) {
		before := e.PodUIDs(harness.AppPods)
		r := e.Deploy(0, charts.Fleet, charts.GoodV2)
		e.Equal(before, e.PodUIDs(harness.AppPods))
		e.Contains(strings.Join(r.Warnings, "\n"), "its pods are not replaced and tests see the old ones")
		e.Status(0)
		e.Status(1, "--on-delete=wait")

		r = e.Deploy(1, charts.Fleet, charts.GoodV2, "--on-delete=wait", "--timeout=2")
		e.Contains(r.Cause.Message, "it waits for someone to delete its old pods")
		e.Equal(before, e.PodUIDs(harness.AppPods))

		run := e.StartDeploy(charts.Fleet, "--set=version=v3", e.ValuesFlag(`workloads: {app: {annotations: {krane.shopify.io/required-rollout: full}}}`))
		run.UntilSays("it waits for someone")
		for _, pod := range e.Pods(harness.AppPods) {
			e.NotContains(run.StderrText.String(), "Deployed")
			want := e.CountPods()["v3"] + 1
			e.Evict(pod.Name)
			e.Until("it is replaced", func() bool { return e.CountPods()["v3"] == want })
		}
		run.ExpectReport(0)
		e.RequirePods(pods, "v3")
	})
}

func TestDriveIsSteppedTestedAndRolledBack(t *testing.T) {
	eachOnDelete(t, func(e *harness.Env, pods int) {
		e.Flags = append(e.Flags, "--on-delete=drive", "--set=tests.check.script=expect app", e.AsEditor())
		watch := e.WatchPods(harness.AppPods)

		r := e.Deploy(1, charts.Fleet, charts.GoodV2, "--set=workloads.app.before=rm index.html")

		e.Equal([]string{"check 10% failed steered"}, r.TestRuns())
		e.RequirePods(pods, "v1")

		r = e.Deploy(0, charts.Fleet, "--set=version=v3")

		e.Equal([]string{"check 10% passed steered", "check final passed shared"}, r.TestRuns())
		e.RequirePods(pods, "v3")
		tally := watch()
		e.Equal(map[string]int{"v2": 1, "v1": 1, "v3": pods}, tally.Made)
		e.Equal(pods-1, tally.FewestReady)
	})
}

func TestDriveHonoursADisruptionBudget(t *testing.T) {
	e := newOnDelete(t, "StatefulSet")
	budget := e.ValuesFlag(`
workloads: {app: {annotations: {progressive-helm.io/on-delete: drive}}}
extra: [{apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: all}, spec: {minAvailable: 3, selector: {matchLabels: {app: app}}}}]`)
	before := e.PodUIDs(harness.AppPods)

	r := e.Deploy(1, charts.Fleet, budget, charts.GoodV2, "--timeout=6")
	e.Equal(report.Timeout, r.Cause.Code)
	e.Contains(r.Cause.Message, "pod app-2 may not be evicted: The disruption budget all needs 3 healthy pods")
	e.Equal(before, e.PodUIDs(harness.AppPods))

	run := e.StartDeploy(charts.Fleet, budget, charts.GoodV2, "--steps=100%")
	run.UntilSays("may not be evicted")
	_, err := harness.Client.PolicyV1().PodDisruptionBudgets(e.Namespace).Patch(t.Context(), "all", types.MergePatchType, []byte(`{"spec": {"minAvailable": 2}}`), metav1.PatchOptions{})
	e.NoError(err)
	run.ExpectReport(0)

	e.RequirePods(3, "v2")
	pods := e.Pods(harness.AppPods)
	e.True(pods[2].CreationTimestamp.Before(&pods[1].CreationTimestamp) && pods[1].CreationTimestamp.Before(&pods[0].CreationTimestamp), "the highest ordinal goes first")
}

func TestDriveRemovesACrashingPodThatItsBudgetWouldKeep(t *testing.T) {
	e := newOnDelete(t, "StatefulSet")
	budget := e.ValuesFlag(`extra: [{apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: most}, spec: {minAvailable: 2, selector: {matchLabels: {app: app}}}}]`)
	before := e.PodUIDs(harness.AppPods)

	r := e.Deploy(1, charts.Fleet, budget, charts.GoodV2, "--on-delete=drive", "--set=workloads.app.before=echo bad build; exit 1")

	e.Contains(r.Cause.Log, "bad build")
	e.RequirePods(3, "v1")
	e.Equal(before[:2], e.PodUIDs(harness.AppPods)[:2])
}

// asNonEvictor returns the flag that acts as a user who may deploy, but not evict.
func asNonEvictor(e *harness.Env) string {
	_, err := harness.Client.RbacV1().Roles(e.Namespace).Create(e.Context(), &rbacv1.Role{
		ObjectMeta: metav1.ObjectMeta{Name: "deployer"},
		Rules: []rbacv1.PolicyRule{
			{Verbs: []string{"*"}, APIGroups: []string{""}, Resources: []string{"pods", "services", "secrets"}},
			{Verbs: []string{"*"}, APIGroups: []string{"apps", "coordination.k8s.io"}, Resources: []string{"*"}},
		},
	}, metav1.CreateOptions{})
	e.NoError(err)
	return e.AsUser("deployer", "Role", "deployer")
}

func TestDriveIsRefusedToSomeoneWhoMayNotEvict(t *testing.T) {
	e := newOnDelete(t, "StatefulSet")
	deployer := asNonEvictor(e)

	r := e.Deploy(2, charts.Fleet, charts.GoodV2, "--on-delete=drive", deployer)

	e.Equal(report.NoAccess, r.Cause.Code)
	e.Contains(r.Cause.Message, "pods/eviction")
	e.Equal([]string{"deployed"}, e.History())
	e.Deploy(0, charts.Fleet, charts.GoodV2, deployer) // events may not be read either
}

func TestSomeoneWhoMayNotEvictCanAbortADrive(t *testing.T) {
	e := newOnDelete(t, "StatefulSet")
	e.Deploy(3, charts.Fleet, charts.GoodV2, "--on-delete=drive", "--on-failure=keep", "--set=tests.check.script=expect app,workloads.app.before=rm index.html")
	e.Equal(map[string]int{"v1": 2, "v2": 1}, e.CountPods())

	e.Abort(0, asNonEvictor(e))

	e.RequirePods(3, "v1")
}
