// Package readiness decides whether an object is ready, on its way, or failed.
// It reads no cluster and no clock, and never waits.
package readiness

import (
	"fmt"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/cli-utils/pkg/kstatus/status"

	"github.com/progressive-helm/progressive-helm/internal/manifest"
)

// State is one of the three answers.
type State int

// The states.
const (
	Progressing State = iota
	Ready
	Failed
)

// Verdict is the state of one object, with the reason.
type Verdict struct {
	State  State
	Reason string
	// Pod and Container say where to look for evidence, if anywhere.
	Pod, Container string
	// Remedy is what a user can do about it.
	Remedy string

	// Progress grows as the object gets nearer to ready.
	Progress int
	// Allowance is how long the object may rightly show no progress.
	Allowance time.Duration
	// Mendable marks a failure that could yet clear, as when a database comes up.
	// It counts only once it has lasted for Grace.
	Mendable bool
	Grace    time.Duration
}

// Subject is an object together with what it controls.
type Subject struct {
	// Object is nil if it does not exist.
	Object metav1.Object
	// Deleted says that Object is the last state of something that has gone.
	Deleted bool

	Pods        []*corev1.Pod
	ReplicaSets []*appsv1.ReplicaSet
	Revisions   []*appsv1.ControllerRevision
}

// Clock gives a verdict its sense of time.
type Clock struct {
	Now time.Time
	// Since is when the object's surroundings last changed for the better. A
	// crash from before then proves nothing.
	Since time.Time
}

// Instant reports whether an object is ready as soon as it is written, so that
// nobody needs to watch it.
func Instant(key manifest.Key) bool {
	return !key.Custom() && !key.RunsPods() && !key.Is(manifest.Service, manifest.Claim, manifest.CRD)
}

// Judge gives the verdict on any object. A Job is ready once it has completed.
func Judge(s Subject, clock Clock) Verdict {
	var v Verdict
	switch o := s.Object.(type) {
	case nil:
		return Verdict{State: Failed, Reason: "it does not exist", Remedy: "find out what deleted it"}
	case *manifest.Workload:
		v = NewFleet(s).Judge(clock)
	case *batchv1.Job:
		v = judgeJob(o, s.Pods)
		if o.Spec.Suspend != nil && *o.Spec.Suspend {
			v = Verdict{State: Ready, Reason: "it is suspended"}
		}
	case *corev1.Pod:
		v = judgePod(o, clock)
	case *corev1.Service:
		v = judgeService(o)
	default:
		v = judgeByConvention(o)
	}
	return unlessDeleted(s, v)
}

// JudgeRun gives the verdict on a hook or test, which must run to its end.
func JudgeRun(s Subject) Verdict {
	switch o := s.Object.(type) {
	case *corev1.Pod:
		return unlessDeleted(s, judgeCompletion(o))
	case *batchv1.Job:
		return unlessDeleted(s, judgeJob(o, s.Pods))
	}
	return Judge(s, Clock{})
}

// unlessDeleted fails an object that is gone. A Job that had ended keeps its
// verdict, since its TTL may remove it at once. A pod does not: one that is
// deleted often exits with 0.
func unlessDeleted(s Subject, v Verdict) Verdict {
	_, isJob := s.Object.(*batchv1.Job)
	gone := s.Deleted || s.Object.GetDeletionTimestamp() != nil
	if !gone || isJob && v.State != Progressing && !v.Mendable {
		return v
	}
	return Verdict{State: Failed, Pod: v.Pod, Reason: "it was deleted meanwhile", Remedy: "find out what deleted it"}
}

func judgeService(service *corev1.Service) Verdict {
	if service.Spec.Type == corev1.ServiceTypeLoadBalancer &&
		len(service.Status.LoadBalancer.Ingress) == 0 && len(service.Spec.ExternalIPs) == 0 {
		return Verdict{Reason: "its load balancer has no address yet", Remedy: "check that the cluster can make load balancers"}
	}
	return Verdict{State: Ready}
}

// judgeByConvention leaves the kinds that have no rule here to kstatus.
func judgeByConvention(o metav1.Object) Verdict {
	object, err := manifest.From(o)
	var result *status.Result
	if err == nil {
		result, err = status.Compute(object)
	}
	switch {
	case err != nil:
		// Charts ship resources whose status follows no convention. Helm 3 passes them.
		return Verdict{State: Ready, Reason: fmt.Sprintf("its status cannot be read: %v", err)}
	case result.Status == status.CurrentStatus:
		return Verdict{State: Ready}
	case result.Status == status.FailedStatus:
		return Verdict{State: Failed, Reason: result.Message, Mendable: true, Grace: grace}
	default:
		return Verdict{Reason: result.Message}
	}
}
