// Package rollout takes one workload through its steps, and back: it holds it,
// advances the hold, lifts it, previews it, and restores what was there before.
package rollout

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/progressive-helm/progressive-helm/internal/cluster"
	"github.com/progressive-helm/progressive-helm/internal/manifest"
	"github.com/progressive-helm/progressive-helm/internal/plan"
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
	readiness.Terms

	Key    manifest.Key
	Source string
	// Check judges the resource by what the watches show, and may make a write
	// that helps it on. It does not wait.
	Check func(ctx context.Context, clock readiness.Clock) (readiness.Verdict, error)
	// Quiet keeps its arrival out of the progress lines.
	Quiet bool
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

// Stirring returns the goal, which keeps in last the latest moment at which the pods that it
// brings into service may have changed.
func (g Goal) Stirring(last *time.Time) Goal {
	check, moving := g.Check, true
	g.Check = func(ctx context.Context, clock readiness.Clock) (readiness.Verdict, error) {
		v, err := check(ctx, clock)
		wasMoving := moving
		if moving = v.State != readiness.Ready && !v.Steady; moving || wasMoving {
			*last = clock.Now
		}
		return v, err
	}
	return g
}

// Ready is the goal that a resource is ready, with no help from us.
func (d Driver) Ready(c plan.Change) Goal {
	return Goal{
		Key: c.Key(), Source: c.Source, Terms: readiness.Terms{Timeout: c.Policy.Timeout}, Quiet: !c.Key().Is(manifest.Job),
		Check: func(ctx context.Context, clock readiness.Clock) (readiness.Verdict, error) {
			subject, err := d.Cluster.Look(ctx, c.Key())
			return readiness.Judge(subject, c.Policy, clock), err
		},
	}
}

// Await waits until all of the goals are reached at once, but for those aside. If
// one fails or time runs out, the error is a cause with the evidence.
func (d Driver) Await(ctx context.Context, goals []Goal) error {
	terms := make([]readiness.Terms, len(goals))
	for i, goal := range goals {
		terms[i] = goal.Terms
	}
	wait := readiness.NewWait(d.Timeout, time.Now(), terms...)
	verdicts := make([]readiness.Verdict, len(goals))
	announced := make([]bool, len(goals))
	var unready []cluster.Finding
	var standing readiness.Standing
	err := d.Cluster.Until(ctx, func() (done bool, err error) {
		now := time.Now()
		for i, goal := range goals {
			if verdicts[i], err = goal.Check(ctx, wait.Clock(now)); err != nil {
				return false, fmt.Errorf("%s: %w", goal.Key, err)
			}
			if v := verdicts[i]; v.State == readiness.Ready && v.Reason != "" && !goal.Quiet && !goal.Aside && !announced[i] {
				announced[i] = true
				d.Report.Good("%s: %s", goal.Key, v.Reason)
			}
		}
		if standing = wait.Observe(verdicts, now); standing.State == readiness.Ready {
			return true, nil
		}
		unready = findings(goals, verdicts, standing.Culprit)
		if standing.State == readiness.Failed {
			return false, d.explain(ctx, unready, standing.Stalled, goals[standing.Culprit].Timeout > 0)
		}
		d.Report.Waiting(cluster.Brief(unready))
		return false, nil
	})
	if err != nil && ctx.Err() != nil && standing.State != readiness.Failed {
		return d.Cluster.Overdue(ctx, unready...)
	}
	return err
}

// findings lists what is not ready, from the culprit on.
func findings(goals []Goal, verdicts []readiness.Verdict, culprit int) []cluster.Finding {
	var found []cluster.Finding
	for i, v := range verdicts {
		if f := (cluster.Finding{Verdict: v, Key: goals[i].Key, Source: goals[i].Source}); i == culprit {
			found = slices.Insert(found, 0, f)
		} else if v.State != readiness.Ready {
			found = append(found, f)
		}
	}
	return found
}

// explain tells of all that is unready after a timeout, as any of it may be what
// the culprit waits for. Otherwise it leaves out what is merely on its way.
func (d Driver) explain(ctx context.Context, unready []cluster.Finding, stalled time.Duration, ownTimeout bool) *report.Cause {
	culprit := unready[0]
	if stalled == 0 {
		d.Report.Bad("%s failed: %s", culprit.Key, culprit.Reason)
		return d.Cluster.Explain(ctx, slices.DeleteFunc(unready, func(f cluster.Finding) bool { return f.State != readiness.Failed })...)
	}
	unready[0].Headline = fmt.Sprintf("%s made no progress for %s", culprit.Key, stalled)
	d.Report.Bad("%s: %s", unready[0].Headline, culprit.Reason)
	cause := d.Cluster.Explain(ctx, unready...)
	cause.Code = report.Timeout
	return cause.Try("if it is only slow, raise %s", report.TimeoutSetting(ownTimeout))
}
