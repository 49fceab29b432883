package rollout

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/progressive-helm/progressive-helm/internal/manifest"
	"github.com/progressive-helm/progressive-helm/internal/readiness"
)

// Complete is the goal that the rollout has ended. It follows Lift.
func (r *Rollout) Complete() Goal {
	tidying := false
	goal := r.goal(func(ctx context.Context, clock readiness.Clock) (readiness.Verdict, []Write, error) {
		s, err := r.driver.Cluster.Look(ctx, r.Key())
		if err != nil || s.Object == nil || s.Deleted {
			return readiness.Judge(s, r.Policy, clock), nil, err
		}
		f := readiness.NewFleet(s)
		if v, writes, err := r.emptied(ctx, f, clock); v.State != readiness.Ready {
			return v, writes, err
		}
		clock = r.afterOldPods(f, clock)
		policy := r.Policy
		policy.LetsStop = r.oldPodsHaveLeft(ctx, f)
		v := readiness.Judge(s, policy, clock)
		// A Service that publishes unready addresses leads to a pod until the pod has gone.
		publishes := slices.ContainsFunc(r.Services, func(s *corev1.Service) bool { return s.Spec.PublishNotReadyAddresses })
		v.Steady = v.Steady && !publishes && r.letsStop == policy.LetsStop
		switch surging := r.surgeWrites(f, v.State == readiness.Ready, clock.Now); {
		case surging != nil:
			v.State, v.Steady = readiness.Progressing, false
			return v, surging, nil
		case r.resizing && (v.State == readiness.Ready || v.State == readiness.Progressing && f.Current() && !slices.ContainsFunc(f.Old, readiness.Staying)):
			v.State, v.Steady = readiness.Progressing, false
			return v, []Write{Do(r.endResizing)}, nil
		case r.Driven() && f.Current() && slices.ContainsFunc(f.Old, readiness.Staying):
			if v.State == readiness.Ready {
				v = f.Judge(r.Policy, clock) // no check of the chart's ends the drive half-way
			}
			v.Allowance = v.Allowance.With(readiness.Allowance{readiness.Uptime: r.Warmup})
			if v.State == readiness.Failed {
				return v, nil, nil
			}
			return v, evictionHold{r.Workload}.advance(f, f.Desired(), clock.Now).on(r.Key()), nil
		case v.State != readiness.Ready:
			v.Steady = v.Steady || tidying && !f.Observed() // tidying changes no pod
			return v, unblock(f, clock.Now).on(r.Key()), nil
		case r.stillHeld(f):
			return readiness.Verdict{Reason: "its spec still has the settings that stopped its rollout between steps", Remedy: "find out what undoes changes to the workload's spec, such as a mutating webhook"}, nil, nil
		default:
			v.Steady, tidying = true, true
			v, writes := tidy(f, v, r.Next.Spec.ProgressDeadlineSeconds)
			return v, writes, nil
		}
	})
	return r.switching(goal.OrYielding(r.yieldSurge), false)
}

// LetOldPodsStop has Complete wait for old pods only until they have left the Services' endpoints.
func (r *Rollout) LetOldPodsStop() { r.letsStop = true }

// OldPodsAreStopping reports whether Complete has left old pods that still run.
func (r *Rollout) OldPodsAreStopping(ctx context.Context) bool {
	f, err := r.driver.Cluster.Fleet(ctx, r.Key())
	return r.letsStop && err == nil && slices.ContainsFunc(f.Old, readiness.Terminating)
}

// oldPodsHaveLeft reports whether the old pods need not be waited for any more.
func (r *Rollout) oldPodsHaveLeft(ctx context.Context, f readiness.Fleet) bool {
	if !r.letsStop || slices.ContainsFunc(f.Old, readiness.Staying) {
		return false
	}
	listed, err := r.driver.Cluster.InEndpoints(ctx, f.Namespace, f.Old)
	r.letsStop = err == nil // someone who may not see the endpoints waits until the pods have gone
	return r.letsStop && !listed
}

// stillHeld reports whether the live workload has a hold of this rollout. A held StatefulSet or
// DaemonSet looks ready, though some of its pods are old.
func (r *Rollout) stillHeld(f readiness.Fleet) bool {
	return r.Stepped() && HasHold(f.Workload, r.Next)
}

// tidy returns the writes that remove the last traces of a hold from a Deployment that has settled.
// The verdict stands only once the Deployment has its own deadline back.
func tidy(f readiness.Fleet, v readiness.Verdict, deadline int) (_ readiness.Verdict, writes []Write) {
	for _, set := range f.ReplicaSets {
		if set.Spec.MinReadySeconds == heldMinReady {
			key := manifest.NewKey(manifest.ReplicaSet, set.Namespace, set.Name)
			writes = append(writes, move{set: spec{"minReadySeconds": f.Spec.MinReadySeconds}}.on(key)...)
		}
	}
	if f.Spec.ProgressDeadlineSeconds != heldDeadline || deadline == heldDeadline {
		return v, writes
	}
	v.State = readiness.Progressing
	return v, append(writes, move{set: spec{deadlineField: deadline}}.on(f.Key())...)
}
