package readiness

import (
	"cmp"
	"fmt"
	"slices"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
)

// judgeCompletion lets a pod crash as often as its restart policy allows: that
// is how hooks retry.
func judgeCompletion(pod *corev1.Pod, events Events, clock Clock) Verdict {
	switch {
	case pod.Status.Phase == corev1.PodSucceeded:
		return Verdict{State: Ready, Pod: pod.Name}
	case pod.Status.Phase == corev1.PodFailed && pod.Status.Message != "":
		return Verdict{State: Failed, Pod: pod.Name, Reason: pod.Status.Message, Remedy: "read its events"}
	}
	// One container that has failed for good decides it, whatever the others do.
	decisive := pod.Status.ContainerStatuses
	if pod.Status.Phase == corev1.PodFailed {
		decisive = slices.Concat(decisive, pod.Status.InitContainerStatuses)
	} else if pod.Spec.RestartPolicy != corev1.RestartPolicyNever {
		decisive = nil
	}
	for _, status := range decisive {
		if t := status.State.Terminated; t != nil && t.ExitCode != 0 {
			c := newContainer(pod, status, events)
			how, remedy := c.ending(t)
			return Verdict{State: Failed, Pod: pod.Name, Container: c.Name, Reason: fmt.Sprintf("%s ended with %s", c, how), Remedy: remedy}
		}
	}
	if pod.Status.Phase == corev1.PodFailed {
		return Verdict{State: Failed, Pod: pod.Name, Reason: "its pod failed", Remedy: "read its events"}
	}
	v := diagnoseStart(pod, events, clock)
	if v.State == Progressing && pod.Status.Phase == corev1.PodRunning {
		v = Verdict{Reason: fmt.Sprintf("pod %s is running", pod.Name), Pod: pod.Name, Container: Suspect(pod)}
	}
	return v
}

func judgeJob(job *batchv1.Job, s Subject, clock Clock) Verdict {
	var v Verdict
	if len(s.Pods) > 0 {
		v = judgeCompletion(slices.MaxFunc(s.Pods, func(a, b *corev1.Pod) int {
			return cmp.Or(a.CreationTimestamp.Compare(b.CreationTimestamp.Time), cmp.Compare(a.Name, b.Name))
		}), s.Events, clock)
	}
	for _, c := range job.Status.Conditions {
		switch {
		case c.Status != corev1.ConditionTrue:
		case c.Type == batchv1.JobComplete:
			return Verdict{State: Ready, Pod: v.Pod, Reason: "it has completed"}
		case c.Type == batchv1.JobFailed:
			if v.State != Failed {
				v.Reason, v.Remedy = "", "check its backoffLimit and activeDeadlineSeconds, and read its events"
			}
			return Verdict{State: Failed, Pod: v.Pod, Container: v.Container, Reason: because(cmp.Or(c.Message, c.Reason), v.Reason), Remedy: v.Remedy}
		}
	}
	if Count(s.Pods, ended) == len(s.Pods) {
		if refusal := s.Events.refusal(job, s.Pods, clock); refusal.Fault != "" {
			v = refusal
		}
	}
	if !v.Mendable {
		// The Job, and not its latest pod, says when it is over.
		v.State, v.Reason = Progressing, cmp.Or(v.Reason, "it has not completed yet")
	}
	v.Progress = int(job.Status.Succeeded)
	return v
}
