package rollout

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"pgregory.net/rapid"

	"github.com/progressive-helm/progressive-helm/internal/lists"
	"github.com/progressive-helm/progressive-helm/internal/manifest"
	"github.com/progressive-helm/progressive-helm/internal/plan"
	"github.com/progressive-helm/progressive-helm/internal/readiness"
	"github.com/progressive-helm/progressive-helm/test/fixture"
)

func fleet(kind, spec, pods string, sets ...*appsv1.ReplicaSet) readiness.Fleet {
	s := readiness.Subject{Object: fixture.Workload(kind, spec), Pods: fixture.Pods(pods), ReplicaSets: sets}
	if kind == "DaemonSet" {
		s.Revisions = fixture.Revisions()
	}
	return readiness.NewFleet(s)
}

func budget(replicas, surge, unavailable int) string {
	return fmt.Sprintf("replicas: %d, strategy: {rollingUpdate: {maxSurge: %d, maxUnavailable: %d}}", replicas, surge, unavailable)
}

// heldDeployment is a model of Kubernetes' Deployment controller under our hold,
// where no new pod is ever available.
type heldDeployment struct {
	replicas                           int
	strategy                           *appsv1.RollingUpdateDeployment
	oldReady, oldDown, newReady, newUp int // newUp counts those still starting
	// room is how many pods the nodes can take. The others stay pending.
	room int
}

func (d *heldDeployment) set(fields spec) {
	if strategy, ok := fields["strategy"].(appsv1.DeploymentStrategy); ok {
		d.strategy = strategy.RollingUpdate
	}
}

func (d *heldDeployment) fleet() readiness.Fleet {
	pods := strings.Repeat("O", d.oldReady) + strings.Repeat("o", d.oldDown) + strings.Repeat("N", d.newReady) + strings.Repeat("n", d.newUp)
	f := fleet("Deployment", fmt.Sprintf("replicas: %d", d.replicas), pods, fixture.ReplicaSet("new", 0))
	f.Spec.Strategy.RollingUpdate = manifest.RollingUpdate{MaxSurge: *d.strategy.MaxSurge, MaxUnavailable: *d.strategy.MaxUnavailable}
	starting := lists.Filter(f.New, func(pod *corev1.Pod) bool { return !readiness.Serving(pod) })
	for _, pod := range starting[:d.pending()] {
		pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodScheduled, Status: corev1.ConditionFalse, Message: "Insufficient cpu"}}
	}
	return f
}

func (d *heldDeployment) pods() int    { return d.oldReady + d.oldDown + d.newReady + d.newUp }
func (d *heldDeployment) pending() int { return max(d.pods()-d.room, 0) }

// reconcile removes what old pods it may, unready ones first, and fills the room.
func (d *heldDeployment) reconcile() {
	surge, unavailable := d.fleet().Budget(d.replicas)
	excess := max(d.oldReady+d.oldDown-(d.replicas-unavailable), 0)
	down := min(excess, d.oldDown)
	d.oldDown, d.oldReady = d.oldDown-down, d.oldReady-(excess-down)
	made := d.newReady + d.newUp
	d.newUp += max(min(d.replicas+surge-d.oldReady-d.oldDown-made, d.replicas-made), 0)
}

func TestDeploymentReachesEachStepWithinItsBudget(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		replicas := rapid.IntRange(1, 30).Draw(t, "replicas")
		chart := fixture.Workload("Deployment", budget(replicas, rapid.IntRange(0, 4).Draw(t, "surge"), rapid.IntRange(0, min(4, replicas)).Draw(t, "unavailable")))
		surge, unavailable := chart.Budget(replicas)
		hold := minReadyHold{Workload: &plan.Workload{Next: chart, Replicas: replicas, Stepping: plan.Stepping{Method: plan.ByMinReady, NoSurge: surge == 0}}}
		hold.Resource, hold.Fleet = fixture.Resource(`{apiVersion: apps/v1, kind: Deployment, metadata: {name: app}}`), &readiness.Fleet{Workload: chart}
		down := rapid.IntRange(0, replicas).Draw(t, "unready old pods")
		d := &heldDeployment{replicas: replicas, oldReady: replicas - down, oldDown: down}
		// The least room in which the chart could roll at all is one pod's, or none.
		d.room = replicas + rapid.IntRange(1-min(unavailable, 1), surge+1).Draw(t, "room")
		floor := min(d.oldReady, replicas-unavailable)

		for pods := 0; pods < replicas; {
			first := pods == 0
			pods = rapid.IntRange(pods+1, replicas).Draw(t, "step")
			if first {
				d.set(hold.begin(pods))
			}
			for turns := 0; d.newReady < pods; turns++ {
				require.Less(t, turns, 3*replicas, "stuck at %+v", d)
				if d.newUp > 0 && d.pending() == d.newUp {
					hold.conceded = hold.conceded.concede(hold.Workload, NoRoom)
				}
				d.set(hold.advance(d.fleet(), pods, fixture.Now).set)
				d.reconcile()
				require.GreaterOrEqual(t, d.oldReady+d.newReady, floor)
				require.LessOrEqual(t, d.pods(), replicas+surge)
				require.LessOrEqual(t, d.newReady+d.newUp, pods)
				if d.newReady == 0 && surge > 0 && d.room >= replicas+surge {
					require.Equal(t, replicas-down, d.oldReady, "no ready pod goes before a new one has started")
				}
				started := rapid.IntRange(min(1, d.newUp-d.pending()), d.newUp-d.pending()).Draw(t, "pods that turn ready")
				d.newReady, d.newUp = d.newReady+started, d.newUp-started
			}
		}
	})
}

func TestShareResolvesToItsPods(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		replicas := rapid.IntRange(1, 1000).Draw(t, "replicas")
		pods := rapid.IntRange(0, replicas).Draw(t, "pods")
		written := share(pods, replicas)
		resolved, err := intstr.GetScaledValueFromIntOrPercent(&written, replicas, false)
		require.NoError(t, err)
		assert.Equal(t, pods, resolved)
		assert.True(t, replicas > 100 || written.Type == intstr.String, "up to 100 replicas there is always a percentage")
	})
}

func TestReplacementChoosesItsPods(t *testing.T) {
	const inOrder = "replicas: 4, podManagementPolicy: OrderedReady"
	const two = "replicas: 4, updateStrategy: {rollingUpdate: {maxUnavailable: 2}}"
	for _, tc := range []struct {
		kind, spec, pods string
		step             int
		want             []string
	}{
		{"DaemonSet", two, "OOOO", 1, []string{"app-3"}},
		{"DaemonSet", two, "OOOO", 3, []string{"app-3", "app-2"}},
		{"DaemonSet", two, "OOOT", 1, nil},
		{"DaemonSet", two, "OO.n", 3, nil},
		{"DaemonSet", two, "OONn", 3, []string{"app-1"}},
		{"DaemonSet", two, "OoOO", 1, []string{"app-1"}},
		{"DaemonSet", two, "oooO", 4, []string{"app-0", "app-1", "app-2"}},
		{"StatefulSet", inOrder, "o...", 1, []string{"app-0"}},
		{"StatefulSet", inOrder, ".ooo", 1, nil},
		{"StatefulSet", inOrder, "Nooo", 2, []string{"app-1"}},
		{"StatefulSet", inOrder, "NOOO", 3, []string{"app-3"}},
	} {
		hold := replacementHold{&plan.Workload{Next: fixture.Workload(tc.kind, tc.spec)}}
		assert.Equal(t, tc.want, fixture.Names(hold.advance(fleet(tc.kind, tc.spec, tc.pods), tc.step, fixture.Now).delete...), "%+v", tc)
	}
}

func TestUnblockActsOnlyWhenNothingIsUnderWay(t *testing.T) {
	for pods, want := range map[string][]string{"ooN": {"app-0"}, "oon": nil, "ooT": nil, "OOO": nil} {
		assert.Equal(t, want, fixture.Names(unblock(fleet("StatefulSet", "replicas: 3", pods), fixture.Now).delete...), pods)
	}
	held := fleet("StatefulSet", "replicas: 3, updateStrategy: {rollingUpdate: {partition: 2}}", "ooN")
	assert.Empty(t, unblock(held, fixture.Now).delete, "the chart holds those pods back")
}

func TestHeldResourceKeepsTheChartsOtherSettings(t *testing.T) {
	chart := fixture.Resource(`{apiVersion: apps/v1, kind: StatefulSet, metadata: {name: app},
		spec: {replicas: 5, serviceName: s, updateStrategy: {rollingUpdate: {maxUnavailable: 2}}}}`)
	next, err := manifest.As[manifest.Workload](chart.Unstructured)
	require.NoError(t, err)
	r := Driver{}.New(&plan.Workload{
		Change: plan.Change{Resource: chart, After: chart.Unstructured}, Next: next, Replicas: 5,
		Stepping: plan.Stepping{Method: plan.ByPartition, Steps: []plan.Step{{Kind: plan.Preview}, {Kind: plan.Share, Amount: 30}}},
	})
	held, err := Held(r.Workload)
	require.NoError(t, err)
	assert.Equal(t, fixture.Resource(`{apiVersion: apps/v1, kind: StatefulSet, metadata: {name: app},
		spec: {replicas: 5, serviceName: s, updateStrategy: {type: RollingUpdate, rollingUpdate: {maxUnavailable: 2, partition: 3}}}}`), held)
}

func TestStatefulSetGrowsByNewPodsOnly(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		before := rapid.IntRange(1, 10).Draw(t, "replicas")
		after := rapid.IntRange(before+1, 20).Draw(t, "next replicas")
		policy := rapid.SampledFrom([]string{"OrderedReady", "Parallel"}).Draw(t, "policy")
		of := func(size, partition int) readiness.Fleet {
			return fleet("StatefulSet", fmt.Sprintf("replicas: %d, podManagementPolicy: %s, updateStrategy: {rollingUpdate: {partition: %d}}", size, policy, partition), "")
		}
		chart := fixture.Resource(`{apiVersion: apps/v1, kind: StatefulSet, metadata: {name: app}}`)
		hold := partitionHold{&plan.Workload{
			Change: plan.Change{Resource: chart, After: chart.Unstructured, Fleet: new(of(before, 0))},
			Next:   of(after, 0).Workload, Replicas: after, Stepping: plan.Stepping{Method: plan.ByPartition},
		}}
		var size, partition int
		for pods := 0; pods < after; {
			pods = rapid.IntRange(pods+1, after).Draw(t, "step")
			fields := hold.begin(pods)
			if size > 0 {
				fields = hold.advance(of(size, partition), pods, fixture.Now).set
			}
			if replicas, set := fields["replicas"].(int); set {
				size = replicas
			}
			if strategy, set := fields["updateStrategy"].(map[string]any); set {
				partition = strategy["rollingUpdate"].(map[string]any)["partition"].(int)
			}
			require.LessOrEqual(t, partition, before, "an added pod would be made from the old template")
			if policy == "Parallel" {
				require.Equal(t, []int{after, max(pods, after-before)}, []int{size, size - partition})
			} else {
				require.Equal(t, []int{min(before+pods, after), pods}, []int{size, size - partition})
			}
		}
	})
}

func TestWhenAServiceIsSwitched(t *testing.T) {
	for pods, want := range map[string][2]bool{ // in a step, and after the steps
		"OOn": {false, false}, "OON": {false, false}, "ON": {false, true}, "ONN": {true, true}, "n": {true, true}, "oon": {true, true},
	} {
		f := fleet("Deployment", "replicas: 2", pods, fixture.ReplicaSet("new", 1))
		assert.Equal(t, want, [2]bool{dueToSwitch(f, true, true), dueToSwitch(f, true, false)}, pods)
	}
	for pods, want := range map[string]bool{"nn": false, "Nn": false, "NN": true} {
		assert.Equal(t, want, dueToSwitch(fleet("Deployment", "replicas: 2", pods, fixture.ReplicaSet("new", 2)), false, false), "renamed, with %s", pods)
	}
}
