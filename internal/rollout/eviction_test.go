package rollout

import (
	"testing"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/progressive-helm/progressive-helm/internal/plan"
	"github.com/progressive-helm/progressive-helm/internal/readiness"
	"github.com/progressive-helm/progressive-helm/test/fixture"
)

const (
	onDelete = "replicas: 3, updateStrategy: {type: OnDelete}"
	ordered  = onDelete + ", podManagementPolicy: OrderedReady"
	parallel = onDelete + ", podManagementPolicy: Parallel"
)

// drive names the next move of a run that found the workload with the given pods.
func drive(f readiness.Fleet, found string, step int) string {
	hold := evictionHold{&plan.Workload{Next: f.Workload, Change: plan.Change{Fleet: &readiness.Fleet{Old: fixture.Pods(found)}}}}
	switch m := hold.advance(f, step, fixture.Now); {
	case m.evict != nil && m.delete == nil:
		return "evict " + m.evict.Name
	case m.evict == nil && len(m.delete) == 1:
		return "delete " + m.delete[0].Name
	case m.evict == nil && m.delete == nil:
		return ""
	}
	return "more than one pod"
}

func TestDriveTakesOnePodAtATime(t *testing.T) {
	for _, tc := range []struct {
		spec, found, pods string
		step              int
		want              string
	}{
		{ordered, "OOO", "OOO", 3, "evict app-2"},
		{ordered, "OOO", "OON", 3, "evict app-1"},
		{ordered, "OOO", "OON", 1, ""},
		{ordered, "OOO", "OOT", 3, ""},
		{ordered, "OOO", "OO.", 3, ""},
		{ordered, "OOO", "OOn", 3, ""},
		{ordered, "OOOOO", "OOON", 3, ""},
		{parallel, "OOOOO", "Oo.N", 3, ""},
		// A quorum that suffers from the restart of one member keeps the others.
		{ordered, "OOO", "oo.", 3, ""},
		{parallel, "OOO", "oo.", 3, ""},
		{parallel, "OOO", "oon", 3, ""},
		{parallel, "OOO", "ooN", 3, "evict app-0"},
		// Only a pod that was broken all along goes without its budget's leave.
		{ordered, "ooo", "ooo", 3, "delete app-0"},
		{ordered, "ooo", ".oo", 3, ""},
		{ordered, "ooo", "Noo", 3, "delete app-1"},
		{ordered, "o..", "o..", 1, "delete app-0"},
		{parallel, "ooo", "oo.", 3, ""},
		{ordered, "OoO", "OoO", 1, "delete app-1"},
		{ordered, "OOO", "OoO", 1, "evict app-1"},
	} {
		assert.Equal(t, tc.want, drive(fleet("StatefulSet", tc.spec, tc.pods), tc.found, tc.step), "%+v", tc)
	}
}

func TestDriveGivesAnUnreadyPodTime(t *testing.T) {
	blip := fleet("StatefulSet", parallel, "OoO")
	blip.Old[1].Status.Conditions[0].LastTransitionTime.Time = fixture.Now
	assert.Empty(t, drive(blip, "OoO", 3), "it may only have missed a probe")

	quorum := fleet("StatefulSet", parallel, "ooN")
	quorum.New[0].Status.Conditions[0].LastTransitionTime.Time = fixture.Now
	assert.Empty(t, drive(quorum, "OOO", 3), "its peer has only just come back")
}

func TestDriveOfPodsThatTurnReadyBetweenCrashes(t *testing.T) {
	up := fleet("StatefulSet", parallel, "OOO")
	up.Old[0].Status.ContainerStatuses = []corev1.ContainerStatus{{
		RestartCount: 1, State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: metav1.NewTime(fixture.Now)}},
	}}
	assert.Empty(t, drive(up, "oOO", 3), "a healthy pod must not go first")

	down := fleet("StatefulSet", parallel, "oOO")
	down.Old[0].Status.Conditions[0].LastTransitionTime.Time = fixture.Now.Add(-stuckAfter)
	assert.Equal(t, "evict app-0", drive(down, "oOO", 3), "it has served since it was found")
	down.Old[0].Status.ContainerStatuses = []corev1.ContainerStatus{{RestartCount: 1}}
	assert.Equal(t, "delete app-0", drive(down, "oOO", 3), "but only until its next crash")
}

func TestDriveOfADaemonSet(t *testing.T) {
	const leftover = "replicas: 3, updateStrategy: {type: OnDelete, rollingUpdate: "
	for _, tc := range []struct {
		spec, pods   string
		strays, step int
		want         string
	}{
		{leftover + "{maxUnavailable: 100%}}", "OO.", 0, 3, ""},
		{leftover + "{maxSurge: 1, maxUnavailable: 0}}", "OOO", 0, 3, "evict app-2"},
		{onDelete, "OOOn", 1, 1, ""},
		{onDelete, "OOO.", 1, 3, ""},
		{onDelete, "OOON", 1, 1, ""},
		{onDelete, "OOON", 1, 3, "evict app-2"},
		{onDelete, "ONNN", 1, 3, "evict app-0"},
	} {
		f := fleet("DaemonSet", tc.spec, tc.pods)
		f.Status.NumberMisscheduled = tc.strays
		assert.Equal(t, tc.want, drive(f, "OOOO", tc.step), "%+v", tc)
	}

	f := fleet("DaemonSet", onDelete, "OOOn")
	f.Status.NumberMisscheduled = 1
	f.New[0].Status.Conditions = append(f.New[0].Status.Conditions, corev1.PodCondition{Type: corev1.ContainersReady, Status: corev1.ConditionTrue})
	assert.Equal(t, "evict app-2", drive(f, "OOOO", 3), "the new pod is on a lost node")
}
