package readiness

import (
	"cmp"
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/progressive-helm/progressive-helm/internal/lists"
	"github.com/progressive-helm/progressive-helm/internal/manifest"
)

func judgePod(pod *corev1.Pod, events Events, clock Clock) Verdict {
	switch {
	case ended(pod) || !Serving(pod) && pod.Spec.RestartPolicy == corev1.RestartPolicyNever:
		return judgeCompletion(pod, events, clock)
	case clock.steady(pod):
		return Verdict{State: Ready}
	}
	return Diagnose(pod, events, clock)
}

// judgeReplicaSet does not ask for new pods: a ReplicaSet never replaces one.
func judgeReplicaSet(set *appsv1.ReplicaSet, s Subject, clock Clock) Verdict {
	pods := lists.Filter(s.Pods, active)
	want, ready := int(*set.Spec.Replicas), Count(pods, clock.steady)
	v := Verdict{State: Ready}
	if set.Status.ObservedGeneration < set.Generation || ready != want || len(pods) != want || int(set.Status.AvailableReplicas) != want {
		v = worstOf(append(diagnoseAll(pods, s.Events, clock), refused(replicaFailure(set), true))...)
	}
	v.Reason = because(fmt.Sprintf("%d of %d pods ready", ready, want), v.Reason)
	v.Progress, v.Allowance = min(ready, want)-max(len(pods)-want, 0), v.Allowance+Allowance(set.Spec.Template.Spec)
	return v
}

func judgeService(service *corev1.Service, events Events) Verdict {
	if service.Spec.Type != corev1.ServiceTypeLoadBalancer || len(service.Status.LoadBalancer.Ingress)+len(service.Spec.ExternalIPs) > 0 {
		return Verdict{State: Ready}
	}
	return Verdict{
		Reason: because("its load balancer has no address yet", events.latest(service, isWarning).Message),
		Remedy: `check that the cluster can make load balancers, or annotate it "` + manifest.WaitAnnotation + `: never"`,
	}
}

func judgeClaim(claim *corev1.PersistentVolumeClaim, s Subject) Verdict {
	// Someone who may not read the class learns of it from this event.
	bindsLate := s.BindsLate || s.Events.latest(claim, reasonIs("WaitForFirstConsumer")).Reason != ""
	inUse := slices.ContainsFunc(s.Pods, active)
	switch {
	case claim.Status.Phase == corev1.ClaimBound:
		return Verdict{State: Ready}
	case claim.Status.Phase == corev1.ClaimLost:
		return Verdict{State: Failed, Reason: fmt.Sprintf("its volume %s is lost", claim.Spec.VolumeName), Remedy: "bring the volume back, or make a new claim"}
	case bindsLate && !inUse && claim.Spec.VolumeName == "":
		return Verdict{State: Ready, Reason: "it is bound once a pod uses it, and none does"}
	}
	return Verdict{
		Reason: because("it is not bound yet", s.Events.latest(claim, isWarning).Message),
		Remedy: "check that its storage class exists and can make volumes, or that a volume fits it",
	}
}

func judgeCRD(o metav1.Object) Verdict {
	if names, _ := findCondition(o, "NamesAccepted"); names.is(metav1.ConditionFalse) {
		return Verdict{State: Failed, Reason: names.String(), Remedy: "give it names that no other CRD of its group has"}
	}
	if established, _ := findCondition(o, "Established"); !established.is(metav1.ConditionTrue) {
		return Verdict{Reason: because("it is not established yet", established.why)}
	}
	return Verdict{State: Ready}
}

func judgeAPIService(o metav1.Object) Verdict {
	if available, _ := findCondition(o, "Available"); !available.is(metav1.ConditionTrue) {
		return Verdict{
			Reason: because("it is not available yet", available.why), Follows: true,
			Remedy: "check the pods behind its Service, and its caBundle",
		}
	}
	return Verdict{State: Ready}
}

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
