package rollout

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/progressive-helm/progressive-helm/internal/readiness"
	"github.com/progressive-helm/progressive-helm/test/fixture"
)

func TestWhenASurgeHasNoRoom(t *testing.T) {
	const quota = "pods is forbidden: exceeded quota: pods"
	for _, tc := range []struct {
		kind, refusal string
		// The workload has two new pods, and has asked for so many.
		asked   int
		pending bool
		idle    time.Duration
		why     string
	}{
		{kind: "Deployment", asked: 4, idle: time.Hour},
		{kind: "Deployment", asked: 4, refusal: quota, why: "a quota has no room"},
		{kind: "Deployment", asked: 2, refusal: quota},
		{kind: "Deployment", asked: 2, pending: true, why: "the nodes have no room"},
		{kind: "Deployment", asked: 1, pending: true},
		{kind: "DaemonSet", idle: idleLimit - 1},
		{kind: "DaemonSet", idle: idleLimit, why: "makes no more new pods"},
		{kind: "DaemonSet", pending: true, why: "the nodes have no room"},
	} {
		f := readiness.Fleet{Workload: fixture.Workload(tc.kind, "replicas: 4"), Revision: "new", New: fixture.Pods("Nn")}
		if tc.kind == "Deployment" {
			f.ReplicaSets = []*appsv1.ReplicaSet{fixture.ReplicaSet("new", tc.asked)}
			f.ReplicaSets[0].Status.Conditions = []appsv1.ReplicaSetCondition{{Type: appsv1.ReplicaSetReplicaFailure, Status: corev1.ConditionTrue, Message: tc.refusal}}
		}
		if tc.pending {
			f.New[1].Status.Conditions = []corev1.PodCondition{{Type: corev1.PodScheduled, Status: corev1.ConditionFalse, Message: "2 Insufficient cpu"}}
		}

		why := whyNoRoom(f, tc.idle)

		assert.Equal(t, tc.why == "", why == "", "%+v", tc)
		assert.Contains(t, why, tc.why)
	}
}
