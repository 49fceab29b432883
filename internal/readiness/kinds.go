package readiness

import (
	"fmt"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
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
	v.Progress = min(ready, want) - max(len(pods)-want, 0)
	v.Allowance = v.Allowance.With(toReplace(s.Pods, time.Duration(set.Spec.MinReadySeconds)*time.Second, clock.Now))
	return v
}

func judgeService(service *corev1.Service, events Events) Verdict {
	if service.Spec.Type != corev1.ServiceTypeLoadBalancer || len(service.Status.LoadBalancer.Ingress)+len(service.Spec.ExternalIPs) > 0 {
		return Verdict{State: Ready}
	}
	return Verdict{
		Reason: because("its load balancer has no address yet", events.latest(service, isWarning).Message),
		Remedy: `check that the cluster can make load balancers, or annotate the Service "` + manifest.WaitAnnotation + `: never"`,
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
		Remedy: "check that the claim's storage class exists and can make volumes, or that a volume fits the claim",
	}
}

func judgeCRD(o metav1.Object) Verdict {
	if names, _ := findCondition(o, "NamesAccepted"); names.is(metav1.ConditionFalse) {
		return Verdict{State: Failed, Reason: names.String(), Remedy: "give the CRD names that no other CRD of its group has"}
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
			Remedy: "check the APIService's caBundle, and the pods behind its Service",
		}
	}
	return Verdict{State: Ready}
}
