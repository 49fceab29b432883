// Package readiness decides whether an object is ready, on its way, or failed.
// It reads no cluster and no clock, and never waits.
package readiness

import (
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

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
	// Short stands for Reason in a progress line. It is "" unless pods are only starting, with nothing overdue.
	Short string
	// Gist, if set, names the trouble in a few words, with no pod.
	Gist string
	// PullError is the part of Reason that a node has said of an image which it cannot pull.
	PullError string
	// Pod and Container say where to look for evidence, if anywhere.
	Pod, Container string
	// Remedy is what a user can do about it, besides reading the evidence.
	Remedy string
	// Fault is the same for pods that have the same trouble, and "" for one that is
	// only starting.
	Fault string
	// Others has an entry for each different trouble among the object's other pods.
	Others []Verdict

	// Progress grows as the object gets nearer to ready.
	Progress int
	// Allowance is how long the object may rightly show no progress. A Wait keeps it until there is some.
	Allowance Allowance
	// Steady marks a workload that is not ready yet, but whose pods have all entered or left service.
	Steady bool
	// Follows marks an object that only waits for pods, so that no pod can be
	// waiting for it.
	Follows bool
	// Mendable marks a failure that could yet clear, as when a database comes up.
	// It counts only once it has lasted for Grace. It began no sooner than Onset.
	Mendable bool
	Grace    time.Duration
	Onset    time.Time
	// Late marks a pod that lacks what someone else may yet provide, such as a Secret. Even if
	// that has lasted long enough to be a failure, a wait gives it the whole timeout.
	Late bool
	// Outlived marks a Job or a hook whose own containers have ended, while an injected one runs on.
	Outlived bool
	// Caveat says what a resource that is ready has been let off.
	Caveat string
}

// Counting puts a count of pods before the reason. While they are only starting, the count says enough.
func (v Verdict) Counting(count string) Verdict {
	if v.Reason = because(count, v.Reason); v.Short != "" {
		v.Short = count
	}
	return v
}

// Brief is the reason for a progress line. It leaves a pull's long error to the report.
func (v Verdict) Brief() string {
	if v.PullError == "" {
		return v.Reason
	}
	return strings.Replace(v.Reason, ": "+v.PullError, "", 1)
}

// Subject is an object together with what bears on its verdict.
type Subject struct {
	// Object is nil if it does not exist.
	Object metav1.Object
	// Deleted says that Object is the last state of something that has gone.
	Deleted bool

	// Pods lists those that it controls or, for a claim, those that mount it.
	Pods        []*corev1.Pod
	ReplicaSets []*appsv1.ReplicaSet
	Revisions   []*appsv1.ControllerRevision
	// Events has what has been said of the object and its pods.
	Events Events

	// Declared lists the containers that a hook has in the chart. Any others were injected.
	Declared []corev1.Container
	// BindsLate is set for a claim whose class is known to wait for a consumer.
	BindsLate bool
	// DeclaresStatus is set for a custom resource whose CRD gives it a status.
	DeclaresStatus bool
}

// Clock gives a verdict its sense of time.
type Clock struct {
	Now time.Time
	// Since is when the object's surroundings last changed for the better. A
	// crash from before then proves nothing.
	Since time.Time
}

// counts reports whether something that the cluster has timed, to the second,
// happened late enough to prove anything.
func (c Clock) counts(at time.Time) bool { return !at.Before(c.Since.Truncate(time.Second)) }

// Judge gives the verdict on any object. A Job is ready once it has completed.
func Judge(s Subject, p Policy, clock Clock) Verdict {
	if s.Object == nil {
		if p.Expires {
			return Verdict{State: Ready, Reason: "it is gone, and is taken to have ended"}
		}
		return Verdict{State: Failed, Reason: "it does not exist", Remedy: "find out what deleted the resource"}
	}
	return unlessDeleted(s, p.overrule(s.Object, judgeKind(s, p, clock)))
}

func judgeKind(s Subject, p Policy, clock Clock) Verdict {
	switch o := s.Object.(type) {
	case *manifest.Workload:
		return p.awaitAutoscaler(NewFleet(s).Judge(p, clock), o.Desired(), clock)
	case *appsv1.ReplicaSet:
		return p.awaitAutoscaler(judgeReplicaSet(o, s, clock), int(*o.Spec.Replicas), clock)
	case *batchv1.Job:
		if o.Spec.Suspend != nil && *o.Spec.Suspend {
			return Verdict{State: Ready, Reason: "it is suspended"}
		}
		return judgeJob(o, s, clock)
	case *corev1.Pod:
		return judgePod(o, s.Events, clock)
	case *corev1.Service:
		return judgeService(o, s.Events)
	case *corev1.PersistentVolumeClaim:
		return judgeClaim(o, s)
	case *unstructured.Unstructured:
		switch key := manifest.KeyOf(o); {
		case key.Is(manifest.CRD):
			return judgeCRD(o)
		case key.Is(manifest.APIService):
			return judgeAPIService(o)
		case key.Custom():
			return judgeCustom(o, s.DeclaresStatus)
		}
	}
	return Verdict{State: Ready}
}

// JudgeRun gives the verdict on a hook or test, which must run to its end.
func JudgeRun(s Subject) Verdict {
	switch o := s.Object.(type) {
	case *corev1.Pod:
		return unlessDeleted(s, judgeOwn(o, s.Declared, s.Events, Clock{}))
	case *batchv1.Job:
		return unlessDeleted(s, judgeJob(o, s, Clock{}))
	}
	return Judge(s, Policy{}, Clock{})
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
	return Verdict{State: Failed, Pod: v.Pod, Reason: "it was deleted meanwhile", Remedy: "find out what deleted the resource"}
}

// recent is how far back a glance looks for crashes. The kubelet forgives a
// container after as long.
const recent = 10 * time.Minute

// Glance is Judge for someone who has not been following the object, and asks
// whether it works now. So the pods that a rollout leaves alone count too, old pods
// that are stopping do not, and a failure's grace runs from its onset.
func Glance(s Subject, p Policy, now time.Time) Verdict {
	p.LetsStop, p.glancing = true, true
	return Glancing(now, func(clock Clock) Verdict {
		v := Judge(s, p, clock)
		if _, isWorkload := s.Object.(*manifest.Workload); isWorkload && v.State == Ready && len(p.Success) == 0 {
			if service := NewFleet(s).judgeService(p.Required, clock); service.State != Ready {
				return service
			}
		}
		return v
	})
}

// Glancing gives any judge the sense of time that Glance has.
func Glancing(now time.Time, judge func(Clock) Verdict) Verdict {
	v := judge(Clock{Now: now, Since: now.Add(-recent)})
	if v.Mendable && now.Sub(v.Onset) < v.Grace {
		v.State = Progressing
	}
	return v
}
