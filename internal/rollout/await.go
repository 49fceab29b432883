// Package rollout takes one workload through its steps, and back: it holds it,
// advances the hold, lifts it, previews it, and restores what was there before.
package rollout

import (
	"context"
	"fmt"
	"time"

	"github.com/progressive-helm/progressive-helm/internal/cluster"
	"github.com/progressive-helm/progressive-helm/internal/manifest"
	"github.com/progressive-helm/progressive-helm/internal/readiness"
	"github.com/progressive-helm/progressive-helm/internal/release"
	"github.com/progressive-helm/progressive-helm/internal/report"
)

// Driver is what the rollouts of one run share.
type Driver struct {
	Cluster *cluster.Client
	Release *release.Release
	Report  *report.Recorder
	// Timeout is how long a wait may go without progress.
	Timeout time.Duration
	// Tag marks the preview pods.
	Tag string
}

// Goal is a state that a resource is to reach.
type Goal struct {
	Key    manifest.Key
	Source string
	// Check judges the resource by what the watches show, and may make a write
	// that helps it on. It does not wait.
	Check func(ctx context.Context, clock readiness.Clock) (readiness.Verdict, error)
	// Quiet keeps its arrival out of the progress lines.
	Quiet bool
	// Aside marks a goal that need not be reached, and only excuses the crashes of
	// others while it is on its way.
	Aside bool
}

// roomPatience is how long a pod may lack room before room is made for it. Pods
// that are stopping, or a new node, may yet bring some.
const roomPatience = 10 * time.Second

// IfNoRoom returns the goal, with something to do, once, if other pods keep its
// pods from starting.
func (g Goal) IfNoRoom(makeRoom func(context.Context) error) Goal {
	check, done := g.Check, false
	var since time.Time
	g.Check = func(ctx context.Context, clock readiness.Clock) (readiness.Verdict, error) {
		v, err := check(ctx, clock)
		switch {
		case err != nil || done || v.State == readiness.Ready || !readiness.NoRoom(v.Reason):
			since = time.Time{}
		case since.IsZero():
			since = clock.Now
		case clock.Now.Sub(since) >= roomPatience:
			done, err = true, makeRoom(ctx)
		}
		return v, err
	}
	return g
}

// Ready is the goal that a resource is ready, with no help from us.
func (d Driver) Ready(r manifest.Resource) Goal {
	return Goal{Key: r.Key(), Source: r.Source, Quiet: !r.Key().Is(manifest.Job),
		Check: func(ctx context.Context, clock readiness.Clock) (readiness.Verdict, error) {
			subject, err := d.Cluster.Look(ctx, r.Key())
			return readiness.Judge(subject, clock), err
		}}
}

// Await waits until all of the goals are reached at once. If one fails or time
// runs out, the error is a cause with the evidence.
func (d Driver) Await(ctx context.Context, goals []Goal) error {
	wait := readiness.NewWait(d.Timeout, time.Now())
	verdicts := make([]readiness.Verdict, len(goals))
	announced := make([]bool, len(goals))
	return d.Cluster.Until(ctx, func() (bool, error) {
		now, unready := time.Now(), 0
		for i, goal := range goals {
			v, err := goal.Check(ctx, wait.Clock(now))
			if err != nil {
				return false, fmt.Errorf("%s: %w", goal.Key, err)
			}
			if goal.Aside && v.State == readiness.Failed {
				v.State = readiness.Ready
			}
			if verdicts[i] = v; v.State != readiness.Ready && !goal.Aside {
				unready++
			} else if !goal.Quiet && !goal.Aside && !announced[i] && v.Reason != "" {
				announced[i] = true
				d.Report.Good("%s: %s", goal.Key, v.Reason)
			}
		}
		if unready == 0 {
			return true, nil
		}
		standing := wait.Observe(verdicts, now)
		goal, v := goals[standing.Culprit], verdicts[standing.Culprit]
		if standing.State == readiness.Failed {
			return false, d.explain(ctx, goal, v, standing.TimedOut)
		}
		status := fmt.Sprintf("%s: %s", goal.Key, v.Reason)
		if unready > 1 {
			status += fmt.Sprintf(" (and %d more)", unready-1)
		}
		d.Report.Waiting(status)
		return false, nil
	})
}

func (d Driver) explain(ctx context.Context, goal Goal, v readiness.Verdict, timedOut bool) *report.Cause {
	cause := &report.Cause{
		Code: report.ResourceFailed, Message: fmt.Sprintf("%s failed: %s", goal.Key, v.Reason),
		Resource: goal.Key.String(), Source: goal.Source, Remedy: v.Remedy,
	}
	switch {
	case timedOut:
		cause.Code, cause.Message = report.Timeout, fmt.Sprintf("%s made no progress for %s: %s", goal.Key, d.Timeout+v.Allowance, v.Reason)
		cause.Try("if it is only slow, raise --timeout")
	case v.Pod != "":
		cause.Code = report.PodFailed
	}
	d.Report.Bad("%s", cause.Message)
	d.Cluster.Explain(ctx, cause, goal.Key, v)
	return cause
}
