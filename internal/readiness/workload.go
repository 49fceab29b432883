package readiness

import (
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/progressive-helm/progressive-helm/internal/lists"
	"github.com/progressive-helm/progressive-helm/internal/manifest"
)

// Judge says whether the rollout is complete: every wanted pod is new and ready,
// no old one is left, and the controller agrees. Pods that the spec spares are not
// judged, unless the policy wants them replaced.
func (f Fleet) Judge(p Policy, clock Clock) Verdict {
	f.glancing = p.glancing
	fresh, outdated := f.words()
	switch {
	case f.Spec.Paused && f.Observed():
		return Verdict{State: Ready, Reason: "it is paused"}
	case p.Required.Partial:
		v := f.JudgeNew(p.Required.Of(f.Workload, f.Desired()), f.MinReady(), clock)
		if v.State == Ready {
			v.Reason += fmt.Sprintf(", which is as many of its %d as it requires", f.Desired())
		}
		return v
	}
	onDelete := f.Strategy().Type == manifest.OnDelete
	letsStop := p.LetsStop && !p.UntilStopped
	spared := lists.Filter(f.Old, func(pod *corev1.Pod) bool { return f.Spared(pod) && Staying(pod) && (!onDelete || p.OnDelete == Skip) })
	want := max(f.Desired()-len(spared), 0)
	if onDelete && Count(spared, Ailing) > 0 {
		// An unready pod that nobody replaces may keep the others from being made.
		want = min(want, len(f.New))
	}

	v := f.JudgeNew(want, 0, clock)
	present := func(pod *corev1.Pod) bool { return Staying(pod) || !letsStop && !Gone(pod, clock.Now) }
	left, surplus := Count(f.Old, present)-len(spared), max(Count(f.New, present)-f.Desired(), 0)
	v.Progress -= left + surplus
	v.Allowance = v.Allowance.With(f.Allowance(clock.Now))
	if idle := Count(f.Pods(), Serving) == len(f.Pods()); onDelete && p.OnDelete == WaitFor && f.Current() && left > 0 && idle {
		v.State, v.Reason = Progressing, fmt.Sprintf("%s; it waits for someone to delete its %s pods, such as %s", v.Reason, outdated, f.Old[len(f.Old)-1].Name)
		v.Remedy = "delete those pods one at a time, or use --on-delete drive"
	}
	if onDelete && len(f.Old) == 0 && f.Key().Is(manifest.StatefulSet) && v.State == Progressing && strings.HasSuffix(v.Fault, runsUnready) {
		// Helm does not wait for these, so a chart may count on a person to set them up.
		v.Remedy += fmt.Sprintf(`; if someone must set the pod up first, annotate the StatefulSet "%s: never", in the chart or with --config`, manifest.WaitAnnotation)
	}
	if v.State != Ready {
		return v
	}
	if len(spared) > 0 {
		v.Reason = fmt.Sprintf("%d %s ready, %d %s kept by its update strategy", want, fresh, len(spared), outdated)
	}
	if rest := f.unfinished(want, left, clock.Now); rest != "" {
		v.State, v.Reason = Progressing, v.Reason+", "+rest
		v.Steady = Count(f.Old, Staying) == len(spared) && Count(f.New, Staying) == want
		v.Remedy = "look for pods that are slow to stop, and check the workload's minReadySeconds"
	} else if stopping := Count(f.Old, Terminating); letsStop && stopping > 0 {
		v.Reason += fmt.Sprintf(", %d %s stopping", stopping, outdated)
	}
	return v
}

// unfinished says what remains to be done once want new pods are ready, or "".
func (f Fleet) unfinished(want, left int, now time.Time) string {
	s := f.Status
	// A DaemonSet's pod on a lost or tainted node is not wanted, and yet stays.
	strays := min(Count(f.Old, Ailing), s.NumberMisscheduled)
	counted := s.Replicas
	if f.Key().Is(manifest.StatefulSet) {
		counted -= Count(f.Pods(), func(pod *corev1.Pod) bool { return Gone(pod, now) })
	}
	done := min(s.UpdatedReplicas+s.UpdatedNumberScheduled, s.ReadyReplicas+s.NumberReady)
	if f.Spec.MinReadySeconds > 0 || !f.Key().Is(manifest.StatefulSet) { // an old cluster does not count those of a StatefulSet
		done = min(done, s.AvailableReplicas+s.NumberAvailable)
	}
	switch {
	case left > strays:
		_, outdated := f.words()
		return fmt.Sprintf("%d %s not gone yet", left, outdated)
	case Count(f.New, Staying)-s.NumberMisscheduled > f.Desired() || counted > f.Desired():
		return "but it has more pods than it wants"
	case done < want:
		return fmt.Sprintf("%d available", done)
	}
	return ""
}

// JudgeNew says whether at least want new pods have been ready for minReady. It
// ignores the live minReadySeconds, which may be a hold.
func (f Fleet) JudgeNew(want int, minReady time.Duration, clock Clock) Verdict {
	allowance := toReplace(f.Pods(), minReady, clock.Now)
	if !f.Current() {
		return Verdict{Reason: "its controller has not begun the new pods yet", Progress: -len(f.Old) - 1, Allowance: allowance}
	}
	ready := len(f.Settled(minReady, clock.Now))
	v := Verdict{State: Ready}
	if ready < want {
		v = f.Trouble(f.New, clock)
	}
	fresh, _ := f.words()
	v = v.Counting(fmt.Sprintf("%d of %d %s pods ready", min(ready, want), want, fresh))
	v.Progress, v.Allowance = min(ready, want), v.Allowance.With(allowance)
	return v
}

// judgeService says whether it has the pods that it requires in service, old or
// new, and at least one of any that it wants.
func (f Fleet) judgeService(required Required, clock Clock) Verdict {
	ready := Count(f.Pods(), clock.steady)
	if ready >= max(required.Of(f.Workload, f.Desired()), min(f.Desired(), 1)) {
		return Verdict{State: Ready}
	}
	return f.Trouble(f.Pods(), clock).Counting(fmt.Sprintf("%d of %d pods ready", ready, f.Desired()))
}

// Trouble gives the worst news about the pods, and about those that its controller
// cannot create. It is never Ready.
func (f Fleet) Trouble(pods []*corev1.Pod, clock Clock) Verdict {
	refusal := refused(f.CannotCreate(), true)
	if !f.Key().Is(manifest.Deployment) && len(f.Pods()) < f.Desired() {
		refusal = f.Events.refusal(f.Workload, f.Pods(), clock)
	}
	return worstOf(slices.Concat([]Verdict{refusal}, diagnoseAll(pods, f.Events, clock), []Verdict{diagnoseEvicted(f.remains, clock)})...)
}
