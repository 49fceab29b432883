package readiness

import (
	"fmt"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/progressive-helm/progressive-helm/internal/lists"
	"github.com/progressive-helm/progressive-helm/internal/manifest"
)

// Policy is what the chart and the user ask of the wait for one resource. The
// zero value asks for nothing special.
type Policy struct {
	Wait Moment
	// Timeout replaces the run's, unless it is 0.
	Timeout  time.Duration
	OnDelete OnDelete
	Required Required
	// Success replaces the kind's own rule for being ready, and Failure adds to its
	// rule for having failed. One true check is enough for either.
	Success, Failure []Check
	// Expires is set for a Job that may rightly be missing: its TTL removes it, or a rollback does.
	Expires bool
	// MinReplicas is the size that an autoscaler is to give the workload at least, or 0.
	MinReplicas int
	// LetsStop is set if a workload can be ready while old pods are stopping. UntilStopped overrules it.
	LetsStop, UntilStopped bool

	// glancing is set for someone who has not been following the rollout.
	glancing bool
}

// Moment is when a resource is waited for.
type Moment int

// The moments.
const (
	WithItsLayer Moment = iota
	AfterHooks
	Never
)

// OnDelete is what is done about the old pods of a workload whose controller does
// not replace them.
type OnDelete int

// The choices.
const (
	Skip    OnDelete = iota // leave them
	WaitFor                 // wait until someone else has replaced them
	Drive                   // evict them
)

// OnDeleteWords names the choices, in their order.
var OnDeleteWords = []string{"skip", "wait", "drive"}

// MarshalText gives the choice's name, which is how a pause stores it.
func (o OnDelete) MarshalText() ([]byte, error) { return []byte(OnDeleteWords[o]), nil }

// UnmarshalText reads a choice's name.
func (o *OnDelete) UnmarshalText(text []byte) error {
	i := slices.Index(OnDeleteWords, string(text))
	if i < 0 {
		return fmt.Errorf("%q is no choice for on-delete", text)
	}
	*o = OnDelete(i)
	return nil
}

// Required is how much of a Deployment's rollout must be done. The zero value is
// all of it.
type Required struct {
	// Partial is set if Percent of the pods will do or, with WithinBudget, all but
	// as many as its maxUnavailable.
	Partial      bool
	Percent      int
	WithinBudget bool
}

// Of returns how many new pods are required when the workload has the given size.
func (r Required) Of(w *manifest.Workload, replicas int) int {
	switch {
	case !r.Partial:
		return replicas
	case r.WithinBudget:
		_, unavailable := w.Budget(replicas)
		return max(replicas-unavailable, 0)
	}
	return (r.Percent*replicas + 99) / 100
}

// Drives reports whether the workload's pods are to be evicted.
func (p Policy) Drives(w *manifest.Workload) bool {
	return p.OnDelete == Drive && w.Strategy().Type == manifest.OnDelete
}

// Instant reports whether an object is ready as soon as it is written, so that
// nobody needs to watch it.
func (p Policy) Instant(key manifest.Key) bool {
	hasRule := key.Custom() || key.RunsPods() || key.Is(manifest.Service, manifest.Claim, manifest.CRD, manifest.APIService)
	return !hasRule && len(p.Success)+len(p.Failure) == 0
}

// overrule puts the chart's own checks before the verdict of the object's kind,
// which still explains why they are not met, and still ends a hopeless wait.
func (p Policy) overrule(o metav1.Object, v Verdict) Verdict {
	if len(p.Success)+len(p.Failure) == 0 {
		return v
	}
	status := currentStatus(o)
	matches := func(c Check) bool { return c.matches(status) }
	if i := slices.IndexFunc(p.Failure, matches); i >= 0 {
		return Verdict{
			State: Failed, Pod: v.Pod, Container: v.Container,
			Reason: "its failure check is true: " + p.Failure[i].describe(status),
			Remedy: "read the resource's status; the check is in the annotation " + manifest.FailureAnnotation,
		}
	}
	if i := slices.IndexFunc(p.Success, matches); i >= 0 {
		return Verdict{State: Ready, Reason: fmt.Sprintf("its success check is true: %s", p.Success[i])}
	}
	if len(p.Success) == 0 {
		return v
	}
	unmet := lists.Map(p.Success, func(check Check) string { return check.describe(status) })
	reason := "no success check is true yet: " + strings.Join(unmet, ", ")
	if v.State == Ready || v.Pod == "" && v.State != Failed {
		v.State, v.Remedy = Progressing, "compare the resource's status with the annotation "+manifest.SuccessAnnotation
	} else if v.Reason != "" {
		reason += "; " + v.Reason
	}
	v.Reason = reason
	return v
}
