//go:build e2e

package e2e

import (
	"strings"
	"testing"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/progressive-helm/progressive-helm/internal/report"
)

// eachOnDelete runs a test on a release that has the OnDelete workload app, once
// for each kind. A StatefulSet has three pods.
func eachOnDelete(t *testing.T, test func(w *world, pods int)) {
	t.Parallel()
	for _, kind := range []string{"StatefulSet", "DaemonSet"} {
		t.Run(kind, func(t *testing.T) {
			w := newOnDelete(t, kind)
			test(w, w.census()["v1"])
		})
	}
}

func newOnDelete(t *testing.T, kind string) *world {
	w := newWorld(t, "--set=workloads.app.replicas=3,workloads.app.spec.updateStrategy.type=OnDelete,workloads.app.kind="+kind)
	w.deploy(0, fleet)
	return w
}

func TestOnDeleteIsSkippedOrWaitedFor(t *testing.T) {
	eachOnDelete(t, func(w *world, pods int) {
		before := w.uids(appPods)
		r := w.deploy(0, fleet, good)
		w.Equal(before, w.uids(appPods))
		w.Contains(strings.Join(r.Warnings, "\n"), "its pods are not replaced and tests see the old ones")
		w.status(0)
		w.status(1, "--on-delete=wait")

		r = w.deploy(1, fleet, good, "--on-delete=wait", "--timeout=2")
		w.Contains(r.Cause.Message, "it waits for someone to delete its old pods")
		w.Equal(before, w.uids(appPods))

		run := w.startDeploy(fleet, "--set=version=v3", w.values(`workloads: {app: {annotations: {krane.shopify.io/required-rollout: full}}}`))
		run.says("it waits for someone")
		for _, pod := range w.pods(appPods) {
			w.NotContains(run.stderr.String(), "Deployed")
			want := w.census()["v3"] + 1
			w.evict(pod.Name)
			w.until("it is replaced", func() bool { return w.census()["v3"] == want })
		}
		run.expect(0)
		w.has(pods, "v3")
	})
}

func TestDriveIsSteppedTestedAndRolledBack(t *testing.T) {
	eachOnDelete(t, func(w *world, pods int) {
		w.standing = append(w.standing, "--on-delete=drive", "--set=tests.check.script=expect app", w.asEditor())
		watch := w.watchPods(appPods)

		r := w.deploy(1, fleet, good, "--set=workloads.app.before=rm index.html")

		w.Equal([]string{"check 10% failed steered"}, r.runs())
		w.has(pods, "v1")

		r = w.deploy(0, fleet, "--set=version=v3")

		w.Equal([]string{"check 10% passed steered", "check final passed shared"}, r.runs())
		w.has(pods, "v3")
		tally := watch()
		w.Equal(map[string]int{"v2": 1, "v1": 1, "v3": pods}, tally.made)
		w.Equal(pods-1, tally.fewestReady)
	})
}

func TestDriveHonoursADisruptionBudget(t *testing.T) {
	w := newOnDelete(t, "StatefulSet")
	budget := w.values(`
workloads: {app: {annotations: {progressive-helm.io/on-delete: drive}}}
extra: [{apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: all}, spec: {minAvailable: 3, selector: {matchLabels: {app: app}}}}]`)
	before := w.uids(appPods)

	r := w.deploy(1, fleet, budget, good, "--timeout=6")
	w.Equal(report.Timeout, r.Cause.Code)
	w.Contains(r.Cause.Message, "pod app-2 may not be evicted: The disruption budget all needs 3 healthy pods")
	w.Equal(before, w.uids(appPods))

	run := w.startDeploy(fleet, budget, good, "--steps=100%")
	run.says("may not be evicted")
	_, err := client.PolicyV1().PodDisruptionBudgets(w.namespace).Patch(t.Context(), "all", types.MergePatchType, []byte(`{"spec": {"minAvailable": 2}}`), metav1.PatchOptions{})
	w.NoError(err)
	run.expect(0)

	w.has(3, "v2")
	pods := w.pods(appPods)
	w.True(pods[2].CreationTimestamp.Before(&pods[1].CreationTimestamp) && pods[1].CreationTimestamp.Before(&pods[0].CreationTimestamp), "the highest ordinal goes first")
}

func TestDriveRemovesACrashingPodThatItsBudgetWouldKeep(t *testing.T) {
	w := newOnDelete(t, "StatefulSet")
	budget := w.values(`extra: [{apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: most}, spec: {minAvailable: 2, selector: {matchLabels: {app: app}}}}]`)
	before := w.uids(appPods)

	r := w.deploy(1, fleet, budget, good, "--on-delete=drive", "--set=workloads.app.before=echo bad build; exit 1")

	w.Contains(r.Cause.Log, "bad build")
	w.has(3, "v1")
	w.Equal(before[:2], w.uids(appPods)[:2])
}

// asNonEvictor returns the flag that acts as a user who may deploy, but not evict.
func (w *world) asNonEvictor() string {
	_, err := client.RbacV1().Roles(w.namespace).Create(w.Context(), &rbacv1.Role{
		ObjectMeta: metav1.ObjectMeta{Name: "deployer"},
		Rules: []rbacv1.PolicyRule{
			{Verbs: []string{"*"}, APIGroups: []string{""}, Resources: []string{"pods", "services", "secrets"}},
			{Verbs: []string{"*"}, APIGroups: []string{"apps", "coordination.k8s.io"}, Resources: []string{"*"}},
		},
	}, metav1.CreateOptions{})
	w.NoError(err)
	return w.asUser("deployer", "Role", "deployer")
}

func TestDriveIsRefusedToSomeoneWhoMayNotEvict(t *testing.T) {
	w := newOnDelete(t, "StatefulSet")
	deployer := w.asNonEvictor()

	r := w.deploy(2, fleet, good, "--on-delete=drive", deployer)

	w.Equal(report.NoAccess, r.Cause.Code)
	w.Contains(r.Cause.Message, "pods/eviction")
	w.Equal([]string{"deployed"}, w.history())
	w.deploy(0, fleet, good, deployer) // events may not be read either
}

func TestSomeoneWhoMayNotEvictCanAbortADrive(t *testing.T) {
	w := newOnDelete(t, "StatefulSet")
	w.deploy(3, fleet, good, "--on-delete=drive", "--on-failure=keep", "--set=tests.check.script=expect app,workloads.app.before=rm index.html")
	w.Equal(map[string]int{"v1": 2, "v2": 1}, w.census())

	w.abort(0, w.asNonEvictor())

	w.has(3, "v1")
}
