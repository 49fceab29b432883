package readiness

import (
	"slices"
	"time"
)

// Wait follows the verdicts on a group of objects over time, and says when to
// stop waiting. The timeout is for time without progress anywhere in the group.
type Wait struct {
	timeout  time.Duration
	since    time.Time // when a member last became ready
	advanced time.Time // when a member last made progress
	members  []member
}

type member struct {
	best      int
	everReady bool
	failingAt time.Time
}

// Standing is where a Wait is at.
type Standing struct {
	State State
	// Culprit is the position of the verdict that matters most, unless all are ready.
	Culprit  int
	TimedOut bool
}

// NewWait starts a wait.
func NewWait(timeout time.Duration, now time.Time) *Wait {
	return &Wait{timeout: timeout, since: now, advanced: now}
}

// Clock returns the clock to judge the members by.
func (w *Wait) Clock(now time.Time) Clock { return Clock{Now: now, Since: w.since} }

// Observe takes one verdict for each member, always in the same order.
//
// A mendable failure does not count while another member is on its way, and
// starts afresh when one arrives: an app may crash until its database is up.
func (w *Wait) Observe(verdicts []Verdict, now time.Time) Standing {
	arrived := w.track(verdicts, now)
	waiting := slices.IndexFunc(verdicts, func(v Verdict) bool { return v.State == Progressing })
	culprit := waiting
	var allowance time.Duration
	for i, v := range verdicts {
		if v.State != Ready {
			allowance = max(allowance, v.Allowance)
		}
		if v.State != Failed {
			continue
		}
		if !v.Mendable || waiting < 0 && !arrived && now.Sub(w.members[i].failingAt) >= v.Grace {
			return Standing{State: Failed, Culprit: i}
		}
		culprit = i
	}
	switch {
	case culprit < 0:
		return Standing{State: Ready}
	case now.Sub(w.advanced) >= w.timeout+allowance:
		return Standing{State: Failed, Culprit: culprit, TimedOut: true}
	}
	return Standing{State: Progressing, Culprit: culprit}
}

// track notes progress, and reports whether a member has just become ready.
// Only a new best is progress, so a pod that keeps restarting makes none.
func (w *Wait) track(verdicts []Verdict, now time.Time) (arrived bool) {
	if w.members == nil {
		for _, v := range verdicts {
			w.members = append(w.members, member{best: v.Progress, everReady: v.State == Ready})
		}
	}
	for i, v := range verdicts {
		m := &w.members[i]
		if v.Progress > m.best {
			m.best, w.advanced = v.Progress, now
		}
		if v.State == Ready && !m.everReady {
			m.everReady, arrived = true, true
			w.since, w.advanced = now, now
		}
	}
	for i, v := range verdicts {
		if m := &w.members[i]; v.State != Failed {
			m.failingAt = time.Time{}
		} else if arrived || m.failingAt.IsZero() {
			m.failingAt = now
		}
	}
	return arrived
}
