// Package fakekubelet writes what a kubelet would say of a pod, and runs nothing. Tests
// that are about writes to the API use it with the real API server and controllers.
package fakekubelet

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
)

// State is what has become of a pod of one container.
type State struct {
	Phase corev1.PodPhase
	// Address is left as it was if it is "". Nothing answers there.
	Address string
	// Ready is the container's readiness since Since, which is also when it last restarted.
	Ready    bool
	Since    time.Time
	Restarts int32
}

// Set gives the state to that very pod, and does nothing if it has gone.
func Set(ctx context.Context, client kubernetes.Interface, pod *corev1.Pod, s State) {
	patch, _ := json.Marshal(map[string]any{"metadata": metav1.ObjectMeta{UID: pod.UID}, "status": s.status(pod)})
	// Whoever waits for a pod that gets no status fails by their own checks.
	_, _ = client.CoreV1().Pods(pod.Namespace).Patch(ctx, pod.Name, types.MergePatchType, patch, metav1.PatchOptions{}, "status")
}

func (s State) status(pod *corev1.Pod) corev1.PodStatus {
	since := metav1.NewTime(s.Since)
	container := corev1.ContainerStatus{Name: pod.Spec.Containers[0].Name, Image: "none", Ready: s.Ready, RestartCount: s.Restarts, Started: new(s.Phase == corev1.PodRunning)}
	switch s.Phase {
	case corev1.PodSucceeded:
		container.State.Terminated = &corev1.ContainerStateTerminated{Reason: "Completed"}
	case corev1.PodFailed:
		container.State.Terminated = &corev1.ContainerStateTerminated{ExitCode: 1, Reason: "Error"}
	default:
		container.State.Running = &corev1.ContainerStateRunning{}
	}
	if s.Restarts > 0 {
		container.LastTerminationState.Terminated = &corev1.ContainerStateTerminated{ExitCode: 1, Reason: "Error", FinishedAt: since}
	}
	condition := func(kind corev1.PodConditionType, isTrue bool) corev1.PodCondition {
		if isTrue {
			return corev1.PodCondition{Type: kind, Status: corev1.ConditionTrue, LastTransitionTime: since}
		}
		return corev1.PodCondition{Type: kind, Status: corev1.ConditionFalse, LastTransitionTime: since}
	}
	return corev1.PodStatus{
		Phase: s.Phase, PodIP: s.Address, ContainerStatuses: []corev1.ContainerStatus{container},
		Conditions: []corev1.PodCondition{
			condition(corev1.ContainersReady, s.Ready),
			condition(corev1.PodReady, s.Ready && len(pod.Spec.ReadinessGates) == 0),
		},
	}
}

// Sleep returns how long the pod's script sleeps before it does anything else.
func Sleep(pod *corev1.Pod) time.Duration {
	var seconds float64
	_, _ = fmt.Sscanf(strings.Join(pod.Spec.Containers[0].Args, " "), "sleep %g", &seconds)
	return time.Duration(seconds * float64(time.Second))
}
