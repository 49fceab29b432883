package rollout

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/progressive-helm/progressive-helm/internal/lists"
	"github.com/progressive-helm/progressive-helm/internal/plan"
	"github.com/progressive-helm/progressive-helm/internal/readiness"
	"github.com/progressive-helm/progressive-helm/internal/report"
)

// Soak is the goal that the new pods are seen to stay ready for a time, with no restart. Once the time is
// over, it calls lasted, and goes on watching for as long as lasted says that gates are being asked.
func (r *Rollout) Soak(d time.Duration, lasted func() (asking bool)) Goal {
	s := soak{length: d, pods: map[types.UID]*soaking{}}
	outOfReachBefore := r.driver.Cluster.OutOfReach()
	return r.goal(r.confirmed(func(ctx context.Context, clock readiness.Clock) (readiness.Verdict, []Write, error) {
		ready, starting, err := r.Pods(ctx)
		if err != nil {
			return readiness.Verdict{}, nil, err
		}
		unseen := r.driver.Cluster.OutOfReach() - outOfReachBefore
		v := s.judge(ready, starting, time.Now().Add(-unseen))
		v.Allowance[readiness.Outage] = unseen
		if v.State != readiness.Failed && d > 0 {
			trouble, writes, err := r.replacing(ctx, ready, starting, clock)
			trouble.Allowance = trouble.Allowance.With(readiness.Allowance{readiness.Soak: soakPatience * d, readiness.Outage: unseen})
			if err != nil || trouble.State != readiness.Ready {
				return trouble, writes, err
			}
		}
		switch {
		case v.State != readiness.Ready:
		case lasted():
			v = readiness.Verdict{Reason: "watching the new pods while the gates are asked", Allowance: readiness.Allowance{readiness.Soak: clock.Now.Sub(s.began)}}
		case len(ready) == 0 && d > 0:
			r.driver.Report.Warn("%s had no new pod left at the end of a soak", r.Key())
		case unseen > 0 && d > 0:
			v.Reason += fmt.Sprintf(", not counting %s in which the cluster did not answer", unseen.Round(time.Second))
		}
		return v, nil, nil
	}))
}

// soakPatience is how many times its length a soak may take before that is no progress.
const soakPatience = 3

// replacing is Ready unless a new pod is on its way. If no new pod is left, it asks for the writes that make another.
func (r *Rollout) replacing(ctx context.Context, ready, starting []*corev1.Pod, clock readiness.Clock) (readiness.Verdict, []Write, error) {
	starting = slices.DeleteFunc(starting, readiness.Lost)
	switch {
	case len(starting) > 0:
		subject, err := r.driver.Cluster.Look(ctx, r.Key())
		v := readiness.Diagnose(starting[0], subject.Events, clock)
		v.Allowance = v.Allowance.With(readiness.Allowance{readiness.Uptime: r.Warmup})
		return v, nil, err
	case len(ready) == 0 && r.written:
		v, writes, err := r.Reach(r.count).Check(ctx, clock)
		v.Progress = 0 // or a pod that is lost again and again would keep the run going
		return v, writes, err
	}
	return readiness.Verdict{State: readiness.Ready}, nil, nil
}

// soak follows the new pods through a soak. Its methods only decide.
type soak struct {
	length time.Duration
	began  time.Time
	pods   map[types.UID]*soaking
}

// soaking is a pod as the soak first saw it.
type soaking struct {
	restarts int
	// readySince is when it was first seen ready, and turn the time that the cluster gave for that.
	readySince, turn time.Time
}

// judge does not blame the release for a pod that is deleted, as in a drain, or whose node is
// lost. But the soak then lasts until some pod has been ready for all of its length.
func (s *soak) judge(ready, starting []*corev1.Pod, now time.Time) readiness.Verdict {
	s.began = cmp.Or(s.began, now)
	for _, pod := range lists.Filter(starting, readiness.Lost) {
		delete(s.pods, pod.UID)
	}
	starting = slices.DeleteFunc(slices.Clone(starting), readiness.Lost)
	lasted := len(ready)+len(starting) == 0 && now.Sub(s.began) >= s.length
	for i, pod := range slices.Concat(ready, starting) {
		if s.pods[pod.UID] == nil {
			s.pods[pod.UID] = &soaking{restarts: readiness.Restarts(pod)}
		}
		seen, isReady := s.pods[pod.UID], i < len(ready)
		if isReady && seen.readySince.IsZero() {
			seen.readySince, seen.turn = now, readiness.LastTurn(pod)
		}
		switch {
		case s.length == 0 && seen.readySince.IsZero():
			seen.restarts = readiness.Restarts(pod) // outside a soak, only the steps judge how pods start
		case readiness.Restarts(pod) > seen.restarts:
			return disturbed(pod, "restarted "+s.during())
		case !seen.readySince.IsZero() && (!isReady || !readiness.LastTurn(pod).Equal(seen.turn)):
			return disturbed(pod, "turned unready "+s.during())
		}
		lasted = lasted || isReady && now.Sub(seen.readySince) >= s.length
	}
	switch length := (plan.Step{Kind: plan.Soak, For: s.length}); {
	case s.length == 0:
		return readiness.Verdict{State: readiness.Ready}
	case lasted && len(starting) == 0:
		return readiness.Verdict{State: readiness.Ready, Reason: fmt.Sprintf("%s still ready after %s", report.Count(len(ready), "new pod"), length)}
	default:
		return readiness.Verdict{Reason: fmt.Sprintf("watching the new pods for %s", length), Allowance: readiness.Allowance{readiness.Soak: soakPatience * s.length}}
	}
}

func (s *soak) during() string {
	if s.length == 0 {
		return "while the gates were asked"
	}
	return fmt.Sprintf("during the %s soak", plan.Step{Kind: plan.Soak, For: s.length})
}

// disturbed is the verdict on a new pod that had been well.
func disturbed(pod *corev1.Pod, how string) readiness.Verdict {
	return readiness.Verdict{
		State: readiness.Failed, Pod: pod.Name, Container: readiness.Suspect(pod),
		Reason: fmt.Sprintf("pod %s %s", pod.Name, how), Remedy: "find out what has disturbed the pod",
	}
}
