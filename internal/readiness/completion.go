package readiness

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/progressive-helm/progressive-helm/internal/lists"
)

// SidecarGrace is how long an injected container is given to end by itself, where its end would matter.
const SidecarGrace = 30 * time.Second

// Completing reports whether the kubelet has found that a pod has succeeded, but keeps the phase
// back until it has taken the pod's sandbox down.
func Completing(pod *corev1.Pod) bool {
	return !ended(pod) && condition(pod, corev1.ContainersReady).Reason == "PodCompleted"
}

// judgeCompletion lets a pod crash as often as its restart policy allows: that
// is how hooks retry.
func judgeCompletion(pod *corev1.Pod, events Events, clock Clock) Verdict {
	switch {
	case pod.Status.Phase == corev1.PodSucceeded:
		return Verdict{State: Ready, Pod: pod.Name}
	case pod.Status.Phase == corev1.PodFailed && pod.Status.Message != "":
		return Verdict{State: Failed, Pod: pod.Name, Reason: pod.Status.Message, Remedy: "find out why the pod was stopped"}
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
		return Verdict{State: Failed, Pod: pod.Name, Reason: "its pod failed", Remedy: "find out why the pod was stopped"}
	}
	v := diagnoseStart(pod, events, clock)
	if v.State == Progressing && pod.Status.Phase == corev1.PodRunning {
		v = Verdict{Reason: fmt.Sprintf("pod %s is running", pod.Name), Pod: pod.Name, Container: Suspect(pod)}
	}
	return v
}

// judgeOwn is judgeCompletion, but does not wait for a container that the chart has not declared,
// such as a mesh's proxy, which may never end.
func judgeOwn(pod *corev1.Pod, declared []corev1.Container, events Events, clock Clock) Verdict {
	own := lists.Filter(pod.Status.ContainerStatuses, func(status corev1.ContainerStatus) bool {
		return slices.ContainsFunc(declared, func(c corev1.Container) bool { return c.Name == status.Name })
	})
	failed := func(status corev1.ContainerStatus) bool { return status.State.Terminated.ExitCode != 0 }
	goesOn := func(status corev1.ContainerStatus) bool {
		policy := pod.Spec.RestartPolicy
		return status.State.Terminated == nil || policy == corev1.RestartPolicyAlways || policy == corev1.RestartPolicyOnFailure && failed(status)
	}
	// A container that is told to stop often exits with 0.
	stopped := !active(pod) || condition(pod, corev1.DisruptionTarget).Status == corev1.ConditionTrue
	outlived := !stopped && len(own) > 0 && !slices.ContainsFunc(own, goesOn) && slices.ContainsFunc(pod.Status.ContainerStatuses, goesOn)

	v := judgeCompletion(pod, events, clock)
	if outlived && !slices.ContainsFunc(own, failed) {
		v = Verdict{State: Ready, Pod: pod.Name, Reason: "its own containers have passed, and an injected one runs on"}
	}
	v.Outlived = outlived
	return v
}

func judgeJob(job *batchv1.Job, s Subject, clock Clock) Verdict {
	pods := slices.SortedFunc(slices.Values(s.Pods), func(a, b *corev1.Pod) int {
		return cmp.Or(a.CreationTimestamp.Compare(b.CreationTimestamp.Time), cmp.Compare(a.Name, b.Name))
	})
	if s.Declared == nil {
		s.Declared = job.Spec.Template.Spec.Containers
	}
	ofPods := lists.Map(pods, func(pod *corev1.Pod) Verdict { return judgeOwn(pod, s.Declared, s.Events, clock) })
	var v Verdict
	if len(ofPods) > 0 {
		v = ofPods[len(ofPods)-1]
	}
	for _, c := range job.Status.Conditions {
		switch {
		case c.Status != corev1.ConditionTrue:
		case c.Type == batchv1.JobComplete:
			return Verdict{State: Ready, Pod: v.Pod, Reason: "it has completed"}
		case c.Type == batchv1.JobFailed:
			if v.State != Failed {
				v.Reason, v.Remedy = "", "check the Job's backoffLimit and activeDeadlineSeconds"
			}
			return Verdict{State: Failed, Pod: v.Pod, Container: v.Container, Reason: because(cmp.Or(c.Message, c.Reason), v.Reason), Remedy: v.Remedy}
		}
	}
	if outlived, decided := judgeOutlived(job, ofPods); decided {
		return outlived
	}
	if Count(s.Pods, ended) == len(s.Pods) {
		if refusal := s.Events.refusal(job, s.Pods, clock); refusal.Fault != "" {
			v = refusal
		}
	}
	if !v.Mendable {
		// The Job, and not its latest pod, says when it is over.
		v.State, v.Outlived, v.Reason = Progressing, false, cmp.Or(v.Reason, "it has not completed yet")
	}
	v.Progress = int(job.Status.Succeeded)
	return v
}

// judgeOutlived decides for a Job that cannot, since injected containers keep its pods from ending.
func judgeOutlived(job *batchv1.Job, ofPods []Verdict) (_ Verdict, decided bool) {
	if v, failed := lists.Find(ofPods, func(v Verdict) bool { return v.Outlived && v.State == Failed }); failed {
		// If the injected container ends after all, the Job tries again.
		if limit := job.Spec.BackoffLimit; limit == nil || job.Status.Failed < *limit {
			v.Mendable, v.Grace = true, SidecarGrace
		}
		return v, true
	}
	passed := lists.Filter(ofPods, func(v Verdict) bool { return v.State == Ready })
	v, outlived := lists.Find(passed, func(v Verdict) bool { return v.Outlived })
	return v, outlived && len(passed) >= int(*cmp.Or(job.Spec.Completions, job.Spec.Parallelism, new(int32(1))))
}
