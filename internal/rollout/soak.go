package rollout

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/progressive-helm/progressive-helm/internal/plan"
	"github.com/progressive-helm/progressive-helm/internal/readiness"
	"github.com/progressive-helm/progressive-helm/internal/report"
)

// Soak is the goal that the new pods stay ready for a time, with no restart, and on from
// then for as long as gates are being asked.
func (r *Rollout) Soak(d time.Duration, asking func() bool) Goal {
	s := soak{length: d, pods: map[types.UID]*soaking{}}
	return r.goal(func(ctx context.Context, clock readiness.Clock) (readiness.Verdict, error) {
		ready, starting, err := r.Pods(ctx)
		if err != nil {
			return readiness.Verdict{}, err
		}
		v := s.judge(ready, starting, clock.Now)
		switch {
		case v.State == readiness.Progressing && len(starting) > 0:
			subject, err := r.driver.Cluster.Look(ctx, r.Key())
			trouble := readiness.Diagnose(starting[0], subject.Events, clock)
			trouble.Allowance += v.Allowance + readiness.Allowance(starting[0].Spec) + r.Warmup
			return trouble, err
		case v.State == readiness.Ready && asking():
			v = readiness.Verdict{Reason: "watching the new pods while the gates are asked", Allowance: clock.Now.Sub(s.began)}
		case v.State == readiness.Ready && len(ready) == 0 && d > 0:
			r.driver.Report.Warn("%s had no new pod left at the end of a hold", r.Key())
		}
		return v, nil
	})
}

// soak follows the new pods through a hold. Its methods only decide.
type soak struct {
	length time.Duration
	began  time.Time
	pods   map[types.UID]*soaking
}

// soaking is a pod as the hold first saw it.
type soaking struct {
	restarts int
	// readySince is when it was first seen ready, and turn the time that the cluster gave for that.
	readySince, turn time.Time
}

// judge does not blame the release for a pod that is deleted, as in a drain. But the hold
// then lasts until some pod has been ready for all of its length.
func (s *soak) judge(ready, starting []*corev1.Pod, now time.Time) readiness.Verdict {
	s.began = cmp.Or(s.began, now)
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
			seen.restarts = readiness.Restarts(pod) // outside a hold, only the steps judge how pods start
		case readiness.Restarts(pod) > seen.restarts:
			return disturbed(pod, "restarted "+s.during())
		case !seen.readySince.IsZero() && (!isReady || !readiness.LastTurn(pod).Equal(seen.turn)):
			return disturbed(pod, "turned unready "+s.during())
		}
		lasted = lasted || isReady && now.Sub(seen.readySince) >= s.length
	}
	switch length := (plan.Step{Kind: plan.Hold, For: s.length}); {
	case s.length == 0:
		return readiness.Verdict{State: readiness.Ready}
	case lasted && len(starting) == 0:
		return readiness.Verdict{State: readiness.Ready, Reason: fmt.Sprintf("%s still ready after %s", report.Count(len(ready), "new pod"), length)}
	default:
		// It may begin again twice before that counts as no progress.
		return readiness.Verdict{Reason: fmt.Sprintf("watching the new pods for %s", length), Allowance: 3 * s.length}
	}
}

func (s *soak) during() string {
	if s.length == 0 {
		return "while the gates were asked"
	}
	return fmt.Sprintf("during the %s hold", plan.Step{Kind: plan.Hold, For: s.length})
}

// disturbed is the verdict on a new pod that had been well.
func disturbed(pod *corev1.Pod, how string) readiness.Verdict {
	return readiness.Verdict{
		State: readiness.Failed, Pod: pod.Name, Container: readiness.Suspect(pod),
		Reason: fmt.Sprintf("pod %s %s", pod.Name, how), Remedy: "read its log and its events",
	}
}
