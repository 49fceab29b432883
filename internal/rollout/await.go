// Package rollout takes one workload through its steps, and back: it holds it,
// advances the hold, lifts it, previews it, and restores what was there before.
package rollout

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/progressive-helm/progressive-helm/internal/cluster"
	"github.com/progressive-helm/progressive-helm/internal/lists"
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
	Check  Check
	// Yield, unless it is nil, is called before a wait gives up on pods that old ones may be keeping from getting ready.
	Yield Yield
	// Quiet keeps its arrival out of the progress lines.
	Quiet bool
}

// Check judges a resource by what the watches show. It neither waits nor writes, but returns the
// writes that would help the resource on, for Await to make.
type Check func(ctx context.Context, clock readiness.Clock) (readiness.Verdict, []Write, error)

// NotingChanges returns the goal, which keeps in last the latest moment at which the resource's
// serving pods may have changed.
func (g Goal) NotingChanges(last *time.Time) Goal {
	check, wasMoving := g.Check, true
	g.Check = func(ctx context.Context, clock readiness.Clock) (readiness.Verdict, []Write, error) {
		v, writes, err := check(ctx, clock)
		moving := v.State != readiness.Ready && !v.Steady
		if moving || wasMoving {
			*last = clock.Now
		}
		wasMoving = moving
		return v, writes, err
	}
	return g
}

// Ready is the goal that a resource is ready, with no help from us.
func (d Driver) Ready(c plan.Change) Goal {
	return Goal{
		Key: c.Key(), Source: c.Source, Terms: readiness.Terms{Timeout: c.Policy.Timeout}, Quiet: !c.Key().Is(manifest.Job),
		Check: func(ctx context.Context, clock readiness.Clock) (readiness.Verdict, []Write, error) {
			subject, err := d.Cluster.Look(ctx, c.Key())
			return readiness.Judge(subject, c.Policy, clock), nil, err
		},
	}
}

// Await makes the writes that the goals ask for, until all but the background goals are reached at once.
// If one fails or time runs out, the error is a cause with the evidence.
func (d Driver) Await(ctx context.Context, goals []Goal) error {
	terms := lists.Map(goals, func(g Goal) readiness.Terms { return g.Terms })
	wait := readiness.NewWait(d.Timeout, time.Now(), terms...)
	inTheWay := obstacles{cluster: d.Cluster, since: map[manifest.Key]time.Time{}}
	verdicts := make([]readiness.Verdict, len(goals))
	announced, toldLate := make([]bool, len(goals)), make([]bool, len(goals))
	var unready []cluster.Finding
	var standing readiness.Standing
	err := d.Cluster.Until(ctx, func() (done bool, err error) {
		now := time.Now()
		for i, goal := range goals {
			var writes []Write
			if verdicts[i], writes, err = goal.Check(ctx, wait.Clock(now)); err == nil {
				err = d.write(ctx, &verdicts[i], writes)
			}
			if err != nil {
				return false, fmt.Errorf("%s: %w", goal.Key, err)
			}
			if v := verdicts[i]; v.State == readiness.Ready && v.Reason != "" && !goal.Quiet && !goal.Background && !announced[i] {
				announced[i] = true
				d.Report.Good("%s: %s", goal.Key, v.Reason)
			} else if v.Late && !goal.Background && !toldLate[i] {
				toldLate[i] = true
				d.Report.Info("waiting for %s: %s", goal.Key, v.Reason)
			}
			if caveat := verdicts[i].Caveat; caveat != "" && !goal.Background {
				d.Report.Warn("%s: %s", goal.Key, caveat)
			}
		}
		if standing = wait.Observe(verdicts, now); standing.State == readiness.Ready {
			return true, nil
		}
		unready = findings(goals, verdicts, standing.Culprit)
		culprit := verdicts[standing.Culprit]
		hopeless := culprit.Late || culprit.State == readiness.Failed && !culprit.Mendable // no old pod is to blame
		if yielded, err := inTheWay.clear(ctx, goals, verdicts, standing.State == readiness.Failed && !hopeless, now); yielded || err != nil {
			// The pods get a fresh start: their time runs from now, and only later crashes count.
			wait, standing.State = readiness.NewWait(d.Timeout, time.Now().Add(time.Second), terms...), readiness.Progressing
			return false, err
		}
		if standing.State == readiness.Failed {
			return false, d.explain(ctx, unready, standing, goals[standing.Culprit].Timeout > 0)
		}
		first := unready[0]
		first.Reason = cmp.Or(first.Short, first.Brief())
		d.Report.Waiting(cluster.Brief(append([]cluster.Finding{first}, unready[1:]...)))
		return false, nil
	})
	if err != nil && ctx.Err() != nil && standing.State != readiness.Failed {
		return d.Cluster.Overdue(ctx, unready...)
	}
	return err
}

// findings lists what is not ready, from the culprit on.
func findings(goals []Goal, verdicts []readiness.Verdict, culprit int) (found []cluster.Finding) {
	for i, v := range verdicts {
		if f := (cluster.Finding{Verdict: v, Key: goals[i].Key, Source: goals[i].Source}); i == culprit {
			found = slices.Insert(found, 0, f)
		} else if v.State != readiness.Ready {
			found = append(found, f)
		}
	}
	return found
}

// explain tells of all that is unready after a timeout, as the culprit may be
// waiting for any of those resources. Otherwise it leaves out those that are merely starting.
func (d Driver) explain(ctx context.Context, unready []cluster.Finding, standing readiness.Standing, ownTimeout bool) *report.Cause {
	culprit := unready[0]
	if standing.Stalled == 0 {
		d.Report.Bad("%s failed: %s", culprit.Key, culprit.Brief())
		return d.Cluster.Explain(ctx, slices.DeleteFunc(unready, func(f cluster.Finding) bool { return f.State != readiness.Failed })...)
	}
	unready[0].Headline = fmt.Sprintf("%s made no progress for %s", culprit.Key, d.describeLimit(standing, ownTimeout))
	d.Report.Bad("%s: %s", unready[0].Headline, culprit.Brief())
	cause := d.Cluster.Explain(ctx, unready...)
	cause.Code = report.Timeout
	return cause.Try("if %s is only slow, raise %s", culprit.Key, report.TimeoutSetting(ownTimeout))
}

// describeLimit gives the time that has run out, and its parts unless that is just the resource's timeout.
func (d Driver) describeLimit(s readiness.Standing, ownTimeout bool) string {
	timeout, limit := s.Stalled-s.Allowance.Total(), s.Stalled.Round(time.Second)
	parts := fmt.Sprintf("%s of %s", report.TimeoutSetting(ownTimeout), timeout)
	switch {
	case !ownTimeout && timeout != d.Timeout:
		parts = fmt.Sprintf("another resource's timeout annotation of %s", timeout)
	case timeout == s.Stalled:
		return timeout.String()
	}
	if timeout < s.Stalled {
		parts += ", plus " + s.Allowance.String()
	}
	return fmt.Sprintf("%s (%s)", limit, parts)
}
