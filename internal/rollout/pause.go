package rollout

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	utiljson "k8s.io/apimachinery/pkg/util/json"

	"github.com/progressive-helm/progressive-helm/internal/lists"
	"github.com/progressive-helm/progressive-helm/internal/manifest"
	"github.com/progressive-helm/progressive-helm/internal/plan"
	"github.com/progressive-helm/progressive-helm/internal/readiness"
	"github.com/progressive-helm/progressive-helm/internal/report"
)

// Paused is a workload as a pause leaves it, which is all that another process needs to go
// on. It is stored in the cluster: add fields, but never change one.
type Paused struct {
	Key manifest.Key `json:"key"`
	plan.Stepping
	// Hold is nil unless the workload has its new template, and is held.
	Hold *PausedHold `json:"hold,omitempty"`
}

// PausedHold is the part of a Paused that is about a live hold.
type PausedHold struct {
	// Own has the chart's values of the spec's fields that the hold has taken over.
	Own map[string]json.RawMessage `json:"own"`
	// Template is the one that the workload has during the pause. If that is the old template, Parked is the new.
	Template json.RawMessage `json:"template"`
	Parked   json.RawMessage `json:"parked,omitempty"`
	// Revision is the hash of the new template, and Pods the restarts of each of its ready pods.
	Revision string            `json:"revision"`
	Pods     map[types.UID]int `json:"pods"`
}

// Pause leaves the workload so that it stays where it is, and says where that is. The
// snapshot is how the run found the workload.
//
// A DaemonSet makes every pod from its present template, so each lost pod and each new node would
// take the rollout further. It gets its old template back, which under OnDelete leaves the new
// pods running. That will not do for a DaemonSet that may not be downgraded, for one whose routes count on its new pods, or for a StatefulSet.
func (r *Rollout) Pause(ctx context.Context, snapshot Snapshot) (Paused, error) {
	s := Paused{Key: r.Key(), Stepping: r.Stepping}
	if err := r.endPreview(ctx); err != nil || r.held == nil {
		return s, err
	}
	f, err := r.driver.Cluster.Fleet(ctx, r.Key())
	if err != nil {
		return s, err
	}
	live, err := r.driver.Cluster.Get(ctx, r.Key())
	if err != nil || live == nil {
		return s, cmp.Or(err, fmt.Errorf("%s was deleted meanwhile", r.Key()))
	}
	s.Hold, err = r.pausedHold(f, live)
	if err != nil || r.Method != plan.ByReplacement && r.Method != plan.ByEviction {
		return s, err
	}

	var before struct{ Template json.RawMessage }
	if !r.Key().Is(manifest.DaemonSet) || r.OnFailure == plan.Keep || r.Split != nil || !snapshot.Replaced(f.Workload) || json.Unmarshal(snapshot.Spec, &before) != nil {
		r.driver.Report.Warn("%s has the update strategy OnDelete for now, so an old pod that is lost during the pause comes back new", r.Key())
		return s, nil
	}
	s.Hold.Template, s.Hold.Parked = before.Template, s.Hold.Template
	return s, r.driver.set(ctx, r.Key(), spec{"template": before.Template})
}

func (r *Rollout) pausedHold(f readiness.Fleet, live *unstructured.Unstructured) (h *PausedHold, err error) {
	h = &PausedHold{Own: map[string]json.RawMessage{}, Revision: f.Revision, Pods: map[types.UID]int{}}
	for _, pod := range lists.Filter(f.New, readiness.Serving) {
		h.Pods[pod.UID] = readiness.Restarts(pod)
	}
	for name := range r.held {
		if h.Own[name], err = json.Marshal(manifest.SpecField(r.After, name)); err != nil {
			return nil, err
		}
	}
	h.Template, err = json.Marshal(manifest.SpecField(live, "template"))
	return h, err
}

// After returns what the live workload will be once its rollout has ended. If someone has
// scaled it, that overrules the scale-down that the hold has put off.
func (h *PausedHold) After(live *unstructured.Unstructured, scaled bool) (*unstructured.Unstructured, error) {
	after, fields := live.DeepCopy(), maps.Clone(h.Own)
	if scaled {
		delete(fields, "replicas")
	}
	if h.Parked != nil {
		fields["template"] = h.Parked
	}
	var errs []error
	for name, data := range fields {
		var value any
		errs = append(errs, utiljson.Unmarshal(data, &value))
		manifest.Section(after.Object, "spec")[name] = value
	}
	return after, errors.Join(errs...)
}

// Altered says why the rollout cannot go on from the live workload, which is nil if it has gone, or returns "".
func (p Paused) Altered(live *readiness.Fleet) string {
	var left corev1.PodTemplateSpec
	switch {
	case live == nil:
		return "it has been deleted"
	case p.Hold == nil:
	case json.Unmarshal(p.Hold.Template, &left) != nil || !readiness.SameTemplate(left, live.Spec.Template):
		return "its pod template was changed during the pause"
	case live.Spec.Paused:
		return "someone has set its spec.paused"
	}
	return ""
}

// NewPods returns the staying pods that have the rollout's template.
func (h *PausedHold) NewPods(f readiness.Fleet) []*corev1.Pod {
	return lists.Filter(f.Pods(), func(pod *corev1.Pod) bool { return readiness.Staying(pod) && f.RevisionOf(pod.Labels) == h.Revision })
}

// Recount returns a paused workload's entry with the pods that it has now. With a nil hold, none of those is new.
func (h *PausedHold) Recount(w report.Workload, f readiness.Fleet) report.Workload {
	if h != nil {
		w.NewPods, w.Replicas = len(h.NewPods(f)), f.Desired()
	}
	w.OldPods = new(readiness.Count(f.Pods(), readiness.Staying) - w.NewPods)
	return w
}

// Health judges the new pods after a time in which nobody has watched them. That may be days, so
// a restart fails them only if it is recent, or one of several. A pod that replaces a lost one
// gets its time to start.
func (h *PausedHold) Health(f readiness.Fleet, clock readiness.Clock) readiness.Verdict {
	pods := h.NewPods(f)
	for _, pod := range pods {
		before, wasReady := h.Pods[pod.UID]
		switch since := readiness.Restarts(pod) - before; {
		case since > 0 && readiness.Relapsing(pod, since, clock.Now):
			return disturbed(pod, fmt.Sprintf("has had %s during the pause", report.Count(since, "restart")))
		case wasReady && !readiness.Lost(pod) && readiness.UnreadyFor(pod, stuckAfter, clock.Now):
			return disturbed(pod, "turned unready during the pause")
		}
	}
	share := report.Pods(h.Recount(report.Workload{}, f))
	if ailing := lists.Filter(pods, readiness.Ailing); len(ailing) > 0 {
		v := f.Trouble(ailing, clock)
		v.Reason = share + "; " + v.Reason
		return v
	}
	return readiness.Verdict{State: readiness.Ready, Reason: share}
}

// Glance says what `promote` would find now.
func (h *PausedHold) Glance(f readiness.Fleet, now time.Time) readiness.Verdict {
	if why := (Paused{Hold: h}).Altered(&f); why != "" {
		return readiness.Verdict{State: readiness.Failed, Reason: why, Remedy: "abort the rollout, or put the spec back as it was"}
	}
	return readiness.Glancing(now, func(clock readiness.Clock) readiness.Verdict { return h.Health(f, clock) })
}

// Resume takes up a workload that was written before a pause. It writes nothing.
func (r *Rollout) Resume(s Paused) {
	r.written, r.paused = true, s.Hold
	if s.Hold != nil {
		r.held, r.proven = firstHold(r.Workload, nothing), true
	}
}

// Unpark gives a workload its new template again, if the pause has taken that away.
func (r *Rollout) Unpark(ctx context.Context) error {
	if r.paused == nil || r.paused.Parked == nil {
		return nil
	}
	return r.driver.set(ctx, r.Key(), spec{"template": r.paused.Parked})
}

// Repark is the reverse of Unpark.
func (r *Rollout) Repark(ctx context.Context) error {
	if r.paused == nil || r.paused.Parked == nil {
		return nil
	}
	return r.driver.set(ctx, r.Key(), spec{"template": r.paused.Template})
}

// StillHealthy is the goal that the new pods are well after a pause. Once they are, it replaces any
// that were lost, up to the count that the first nth steps had reached.
func (r *Rollout) StillHealthy(nth int) Goal {
	if r.paused == nil {
		goal := r.Complete()
		goal.Quiet = true
		return goal
	}
	var last plan.Step
	for _, step := range r.Steps[:min(nth, len(r.Steps))] {
		if step.Counts() && (!last.Counts() || step.Of(r.Replicas) > last.Of(r.Replicas)) {
			last = step
		}
	}
	goal := r.Reach(last)
	healthy, reach, passed := r.HealthyAtPause().Check, goal.Check, false
	goal.Quiet, goal.Check = true, func(ctx context.Context, clock readiness.Clock) (readiness.Verdict, []Write, error) {
		if !passed {
			if v, _, err := healthy(ctx, clock); err != nil || v.State != readiness.Ready {
				return v, nil, err
			}
			passed = true
		}
		return reach(ctx, clock)
	}
	return goal
}

// HealthyAtPause is the goal that a workload which was written before a pause is ready, or if it is held, that
// the new pods which it still has are well. It asks for no write.
func (r *Rollout) HealthyAtPause() Goal {
	if r.paused == nil {
		return r.driver.Ready(r.Change)
	}
	told := false
	check := func(ctx context.Context, clock readiness.Clock) (readiness.Verdict, []Write, error) {
		f, err := r.driver.Cluster.Fleet(ctx, r.Key())
		if err != nil {
			return readiness.Verdict{}, nil, err
		}
		v := r.paused.Health(f, clock)
		if v.State == readiness.Ready && !told {
			told = true
			r.tell(f, v)
		}
		return v, nil, nil
	}
	return Goal{Key: r.Key(), Source: r.Source, Terms: readiness.Terms{Timeout: r.Policy.Timeout}, Check: check, Quiet: true}
}

// fleet has as new the pods of the rollout's template, even while a pause has given the workload its old template back.
func (r *Rollout) fleet(ctx context.Context) (readiness.Fleet, error) {
	f, err := r.driver.Cluster.Fleet(ctx, r.Key())
	if err == nil && r.paused != nil && r.paused.Parked != nil {
		isNew := func(pod *corev1.Pod) bool { return f.RevisionOf(pod.Labels) == r.paused.Revision }
		f.New, f.Old = lists.Filter(f.Pods(), isNew), slices.DeleteFunc(f.Pods(), isNew)
	}
	return f, err
}

// tell reports the real share of a workload that has passed, and any restart that was overlooked.
func (r *Rollout) tell(f readiness.Fleet, v readiness.Verdict) {
	r.driver.Report.Good("%s is still healthy, with %s", r.Key(), v.Reason)
	pods := r.paused.NewPods(f)
	if i := slices.IndexFunc(pods, func(pod *corev1.Pod) bool { return readiness.Restarts(pod) > r.paused.Pods[pod.UID] }); i >= 0 {
		r.driver.Report.Warn("pod %s restarted during the pause, but not lately", pods[i].Name)
	}
}
