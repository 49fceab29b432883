package readiness

import (
	"cmp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/progressive-helm/progressive-helm/internal/lists"
)

// overdue is how long after its grace period a pod is still waited for. One on a
// lost node stays for ever.
const overdue = 10 * time.Second

// UnprobedUptime is how long a container must stay up to count as ready, where no
// probe says that it is.
const UnprobedUptime = 10 * time.Second

func condition(pod *corev1.Pod, kind corev1.PodConditionType) corev1.PodCondition {
	c, _ := lists.Find(pod.Status.Conditions, func(c corev1.PodCondition) bool { return c.Type == kind })
	return c
}

// Terminating reports whether the pod is being deleted.
func Terminating(pod *corev1.Pod) bool { return pod.DeletionTimestamp != nil }

func ended(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
}

// Staying reports whether the pod is not being deleted.
func Staying(pod *corev1.Pod) bool { return !Terminating(pod) }

func active(pod *corev1.Pod) bool { return Staying(pod) && !ended(pod) }

// Gone reports whether a deleted pod is no longer worth waiting for.
func Gone(pod *corev1.Pod, now time.Time) bool {
	return Terminating(pod) && now.After(pod.DeletionTimestamp.Add(overdue))
}

// Serving reports whether the pod is Ready and staying.
func Serving(pod *corev1.Pod) bool { return Lasted(pod, corev1.PodReady, 0, time.Time{}) }

// Ailing reports whether the pod is staying and is not Ready.
func Ailing(pod *corev1.Pod) bool { return Staying(pod) && !Serving(pod) }

// Lasted reports whether the pod is staying and has met the condition for at
// least d.
func Lasted(pod *corev1.Pod, kind corev1.PodConditionType, d time.Duration, now time.Time) bool {
	c := condition(pod, kind)
	return !Terminating(pod) && c.Status == corev1.ConditionTrue && (d == 0 || now.Sub(c.LastTransitionTime.Time) >= d)
}

// UnreadyFor reports whether the pod has been out of service for at least d.
func UnreadyFor(pod *corev1.Pod, d time.Duration, now time.Time) bool {
	return !Serving(pod) && now.Sub(LastTurn(pod)) >= d
}

// LastTurn returns when the pod last turned ready or unready.
func LastTurn(pod *corev1.Pod) time.Time {
	return cmp.Or(condition(pod, corev1.PodReady).LastTransitionTime, pod.CreationTimestamp).Time
}

// Lost reports whether the pod is unready only because its node does not answer.
func Lost(pod *corev1.Pod) bool {
	return Ailing(pod) && len(pod.Spec.ReadinessGates) == 0 && condition(pod, corev1.ContainersReady).Status == corev1.ConditionTrue
}

// steady reports whether the pod serves, and is not merely between two crashes.
func (c Clock) steady(pod *corev1.Pod) bool { return Serving(pod) && !JustRestarted(pod, c.Now) }

// JustRestarted reports whether the pod is Ready only because nothing probes a
// container that has crashed and has just been started again.
func JustRestarted(pod *corev1.Pod, now time.Time) bool {
	return Serving(pod) && slices.ContainsFunc(pod.Status.ContainerStatuses, func(status corev1.ContainerStatus) bool {
		running := status.State.Running
		return status.RestartCount > 0 && running != nil && now.Sub(running.StartedAt.Time) < UnprobedUptime &&
			newContainer(pod, status, nil).spec.ReadinessProbe == nil
	})
}

// Restarts counts the restarts of all of the pod's containers.
func Restarts(pod *corev1.Pod) int {
	total := 0
	for _, c := range statuses(pod) {
		total += int(c.RestartCount)
	}
	return total
}

// Relapsing reports whether a number of restarts that nobody has watched are a fault that lasts:
// they are as many as a crash loop has, or the kubelet has not yet forgiven the last.
func Relapsing(pod *corev1.Pod, restarts int, now time.Time) bool {
	return slices.ContainsFunc(statuses(pod), func(c corev1.ContainerStatus) bool {
		last := c.LastTerminationState.Terminated
		// One reboot of its node restarts each of its containers.
		return min(restarts, int(c.RestartCount)) >= crashLimit || last != nil && now.Sub(last.FinishedAt.Time) < recent
	})
}

// Suspect names the container to look at when a pod has been disturbed: one that
// is not ready, else the one that has restarted most.
func Suspect(pod *corev1.Pod) string {
	var worst corev1.ContainerStatus
	for _, c := range pod.Status.ContainerStatuses {
		if !c.Ready {
			return c.Name
		}
		if c.RestartCount >= worst.RestartCount {
			worst = c
		}
	}
	return worst.Name
}

// Unschedulable returns why no node takes the pod, or "".
func Unschedulable(pod *corev1.Pod) string {
	if c := condition(pod, corev1.PodScheduled); c.Status == corev1.ConditionFalse {
		return c.Message
	}
	return ""
}

func statuses(pod *corev1.Pod) []corev1.ContainerStatus {
	return slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses)
}

// Count returns how many pods pass the test.
func Count(pods []*corev1.Pod, test func(*corev1.Pod) bool) int { return len(lists.Filter(pods, test)) }
