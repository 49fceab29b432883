package readiness

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
)

const (
	// crashLimit is how often a container may crash before we give up on it.
	crashLimit = 3
	// grace is how long a pull may fail, or a Secret be missing.
	grace = 30 * time.Second
	// overdue is how long after its grace period a pod is still waited for. One
	// on a lost node stays for ever.
	overdue = 10 * time.Second
)

func condition(pod *corev1.Pod, kind corev1.PodConditionType) corev1.PodCondition {
	for _, c := range pod.Status.Conditions {
		if c.Type == kind {
			return c
		}
	}
	return corev1.PodCondition{}
}

// Terminating reports whether the pod is being deleted.
func Terminating(pod *corev1.Pod) bool { return pod.DeletionTimestamp != nil }

func ended(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
}

// Gone reports whether a deleted pod is no longer worth waiting for.
func Gone(pod *corev1.Pod, now time.Time) bool {
	return Terminating(pod) && now.After(pod.DeletionTimestamp.Add(overdue))
}

// Serving reports whether the pod is Ready and staying.
func Serving(pod *corev1.Pod) bool { return Lasted(pod, corev1.PodReady, 0, time.Time{}) }

// Lasted reports whether the pod is staying and has met the condition for at
// least d.
func Lasted(pod *corev1.Pod, kind corev1.PodConditionType, d time.Duration, now time.Time) bool {
	c := condition(pod, kind)
	return !Terminating(pod) && c.Status == corev1.ConditionTrue && (d == 0 || now.Sub(c.LastTransitionTime.Time) >= d)
}

// UnreadyFor reports whether the pod has been out of service for at least d.
func UnreadyFor(pod *corev1.Pod, d time.Duration, now time.Time) bool {
	since := cmp.Or(condition(pod, corev1.PodReady).LastTransitionTime, pod.CreationTimestamp)
	return !Serving(pod) && now.Sub(since.Time) >= d
}

// Restarts counts the restarts of all of the pod's containers.
func Restarts(pod *corev1.Pod) int {
	total := 0
	for _, c := range statuses(pod) {
		total += int(c.RestartCount)
	}
	return total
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

var crowded = regexp.MustCompile(`Insufficient |Too many pods|anti-affinity|free ports|topology spread|ReadWriteOncePod|exceeded quota`)

// NoRoom reports whether a message from the scheduler or the API server says
// that other pods are in the way, and not that the pod itself is wrong.
func NoRoom(message string) bool { return crowded.MatchString(message) }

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

// Diagnose explains a pod that is not ready. It is Failed if the pod keeps
// crashing or cannot start, and Progressing otherwise.
func Diagnose(pod *corev1.Pod, clock Clock) Verdict {
	for _, c := range statuses(pod) {
		if v, failed := crashing(pod, c, clock.Since); failed {
			return v
		}
	}
	return diagnoseStart(pod)
}

func crashing(pod *corev1.Pod, c corev1.ContainerStatus, since time.Time) (Verdict, bool) {
	last, crashes := cmp.Or(c.State.Terminated, c.LastTerminationState.Terminated), int(c.RestartCount)
	if c.State.Running == nil {
		crashes++
	}
	if c.Ready || last == nil || crashes < crashLimit {
		return Verdict{}, false
	}
	// A container that could not be started has no start time.
	began := last.StartedAt.Time
	if began.Unix() <= 0 {
		began = last.FinishedAt.Time
	}
	return Verdict{
		State: Failed, Mendable: true, Pod: pod.Name, Container: c.Name,
		Reason: fmt.Sprintf("container %s of pod %s has crashed %d times (%s)", c.Name, pod.Name, crashes, exit(last)),
		Remedy: "read its log, and fix the image or its configuration",
	}, !began.Before(since.Truncate(time.Second))
}

func exit(t *corev1.ContainerStateTerminated) string {
	switch t.Reason {
	case "OOMKilled":
		return "out of memory"
	case "StartError":
		return t.Message
	default:
		return fmt.Sprintf("exit code %d", t.ExitCode)
	}
}

// diagnoseStart is Diagnose without the count of crashes.
func diagnoseStart(pod *corev1.Pod) Verdict {
	v := Verdict{Pod: pod.Name, Reason: fmt.Sprintf("pod %s is starting", pod.Name)}
	if why := Unschedulable(pod); why != "" {
		v.Reason = fmt.Sprintf("no node takes pod %s: %s", pod.Name, why)
		v.Remedy = "check its requests, node selector and affinity against the nodes"
		if strings.Contains(why, "PersistentVolumeClaim") || strings.Contains(why, "volume") {
			v.Remedy = "check its claims and their storage class"
		}
		return v
	}
	for _, c := range statuses(pod) {
		who := fmt.Sprintf("container %s of pod %s", c.Name, pod.Name)
		if what, remedy := cannotStart(c); what != "" {
			return Verdict{State: Failed, Mendable: true, Grace: grace, Pod: pod.Name, Reason: who + " " + what, Remedy: remedy}
		}
		last := cmp.Or(c.State.Terminated, c.LastTerminationState.Terminated)
		switch {
		case c.Ready || v.Container != "":
		case c.State.Running != nil:
			v.Container, v.Reason = c.Name, who+" is running but not ready"
			v.Remedy = "check its readiness probe and its log"
		case last != nil && last.ExitCode != 0:
			v.Container, v.Reason = c.Name, fmt.Sprintf("%s has stopped (%s)", who, exit(last))
		}
	}
	return v
}

func cannotStart(c corev1.ContainerStatus) (what, remedy string) {
	if c.State.Waiting == nil {
		return "", ""
	}
	switch w := c.State.Waiting; w.Reason {
	case "ErrImagePull", "ImagePullBackOff", "InvalidImageName", "ErrImageNeverPull":
		return fmt.Sprintf("cannot pull image %s: %s", c.Image, w.Message), "check the image's name and tag, and the pull secret"
	case "CreateContainerConfigError", "CreateContainerError":
		return "cannot start: " + w.Message, "create what it refers to, or correct the pod's spec"
	}
	return "", ""
}

func judgePod(pod *corev1.Pod, clock Clock) Verdict {
	switch {
	case ended(pod):
		return judgeCompletion(pod)
	case Serving(pod):
		return Verdict{State: Ready}
	}
	return Diagnose(pod, clock)
}

// judgeCompletion lets a pod crash as often as its restart policy allows: that
// is how hooks retry.
func judgeCompletion(pod *corev1.Pod) Verdict {
	switch {
	case pod.Status.Phase == corev1.PodSucceeded:
		return Verdict{State: Ready, Pod: pod.Name}
	case pod.Status.Phase == corev1.PodFailed && pod.Status.Message != "":
		return Verdict{State: Failed, Pod: pod.Name, Reason: pod.Status.Message}
	}
	// One container that has failed for good decides it, whatever the others do.
	decisive := pod.Status.ContainerStatuses
	if pod.Status.Phase == corev1.PodFailed {
		decisive = slices.Concat(decisive, pod.Status.InitContainerStatuses)
	} else if pod.Spec.RestartPolicy != corev1.RestartPolicyNever {
		decisive = nil
	}
	for _, c := range decisive {
		if t := c.State.Terminated; t != nil && t.ExitCode != 0 {
			return Verdict{State: Failed, Pod: pod.Name, Container: c.Name, Reason: fmt.Sprintf("container %s ended with %s", c.Name, exit(t))}
		}
	}
	if pod.Status.Phase == corev1.PodFailed {
		return Verdict{State: Failed, Pod: pod.Name, Reason: "its pod failed"}
	}
	v := diagnoseStart(pod)
	if v.State == Progressing && pod.Status.Phase == corev1.PodRunning {
		v.Reason, v.Container, v.Remedy = fmt.Sprintf("pod %s is running", pod.Name), Suspect(pod), ""
	}
	return v
}

func judgeJob(job *batchv1.Job, pods []*corev1.Pod) Verdict {
	v := Verdict{Reason: "it has no pod yet"}
	if len(pods) > 0 {
		v = judgeCompletion(slices.MaxFunc(pods, func(a, b *corev1.Pod) int {
			return cmp.Or(a.CreationTimestamp.Compare(b.CreationTimestamp.Time), cmp.Compare(a.Name, b.Name))
		}))
	}
	for _, c := range job.Status.Conditions {
		switch {
		case c.Status != corev1.ConditionTrue:
		case c.Type == batchv1.JobComplete:
			return Verdict{State: Ready, Pod: v.Pod, Reason: "it has completed"}
		case c.Type == batchv1.JobFailed:
			reason := cmp.Or(c.Message, c.Reason)
			if v.State == Failed {
				reason += ": " + v.Reason
			}
			return Verdict{State: Failed, Pod: v.Pod, Container: v.Container, Reason: reason}
		}
	}
	if !v.Mendable {
		// The Job, and not its latest pod, says when it is over.
		v.State, v.Reason = Progressing, cmp.Or(v.Reason, "it has not completed yet")
	}
	v.Progress = int(job.Status.Succeeded)
	return v
}
