package readiness

import (
	"time"

	"github.com/progressive-helm/progressive-helm/internal/lists"
)

// routing is how long a member that has just become ready may still be out of
// the others' reach.
const routing = 5 * time.Second

// Wait follows the verdicts on a group of objects over time, and says when to
// stop waiting.
type Wait struct {
	timeout  time.Duration
	since    time.Time // when what a member last brought could be counted on
	advanced time.Time // when a member last made progress
	members  []member
	begun    bool
}

// Terms are how one member of a Wait is treated.
type Terms struct {
	// Timeout, unless 0, is how long the member may itself show no progress. The
	// others get at least as long, since they may be waiting for it.
	Timeout time.Duration
	// Background marks a member that need not get ready, and only excuses the failures
	// of others while it is on its way.
	Background bool
}

type member struct {
	Terms

	best int
	// allowance has all that it has needed since its last progress: the time that a pod took to stop is not given back once the pod has gone.
	allowance Allowance
	// missed is set once it has been seen unready, and arrived when it is ready after
	// that. Only one arrival counts, or one that flaps would excuse others for ever.
	missed, arrived bool
	// late is set once it has been seen to lack something, and supplied when it lacks nothing after that.
	late, supplied bool
	advanced       time.Time
	failingAt      time.Time
}

// Standing is where a Wait is at.
type Standing struct {
	State State
	// Culprit is the position of the verdict that matters most, unless all are ready.
	Culprit int
	// Stalled is the limit that has run out, or 0. Allowance is the part of that limit which was added to a timeout.
	Stalled   time.Duration
	Allowance Allowance
}

// NewWait starts a wait. The timeout is for time without progress anywhere in the group.
func NewWait(timeout time.Duration, now time.Time, members ...Terms) *Wait {
	return &Wait{timeout: timeout, since: now, advanced: now, members: lists.Map(members, func(terms Terms) member { return member{Terms: terms, advanced: now} })}
}

// Clock returns the clock to judge the members by.
func (w *Wait) Clock(now time.Time) Clock { return Clock{Now: now, Since: w.since} }

// Observe takes one verdict for each member, always in the same order.
//
// A mendable failure does not count while another member is on its way, and
// starts afresh when one arrives: an app may crash until its database is up.
// A member that waits for something late is on its way.
func (w *Wait) Observe(verdicts []Verdict, now time.Time) Standing {
	excused := w.track(verdicts, now)
	timeout, allowance := w.timeout, Allowance{}
	for i, v := range verdicts {
		excused = excused || v.Late || v.State == Progressing && !v.Follows
		if m := w.members[i]; v.State != Ready {
			timeout = max(timeout, m.Timeout)
			if m.allowance.Total() > allowance.Total() {
				allowance = m.allowance
			}
		}
	}

	standing := Standing{State: Ready}
	for i, v := range verdicts {
		m := w.members[i]
		if m.Background || v.State == Ready {
			continue
		}
		if v.State == Failed && (!v.Mendable || !excused && now.Sub(m.failingAt) >= v.Grace) {
			return Standing{State: Failed, Culprit: i}
		}
		next, base, added, from := Standing{State: Progressing, Culprit: i}, timeout, allowance, w.advanced
		if m.Timeout > 0 {
			base, added, from = m.Timeout, m.allowance, m.advanced
		}
		if limit := base + added.Total(); now.Sub(from) >= limit {
			next.State, next.Stalled, next.Allowance = Failed, limit, added
		}
		graver := next.State == standing.State && bySeverity(v, verdicts[standing.Culprit]) < 0
		if standing.State == Ready || next.Stalled > 0 && standing.Stalled == 0 || graver {
			standing = next
		}
	}
	return standing
}

// track notes progress, and reports whether a member has just become ready, or got what was late.
// Only a new best is progress, so a pod that keeps restarting makes none.
func (w *Wait) track(verdicts []Verdict, now time.Time) (arrived bool) {
	for i, v := range verdicts {
		m := &w.members[i]
		if !w.begun {
			m.best = v.Progress
		}
		if v.Progress > m.best {
			m.best, m.advanced, w.advanced, m.allowance = v.Progress, now, now, Allowance{}
		}
		m.allowance = m.allowance.With(v.Allowance)
		if m.late = m.late || v.Late; m.late && !v.Late && !m.supplied {
			m.supplied, arrived = true, true
			w.since = now.Add(routing)
		}
		if v.State != Ready {
			m.missed = true
			continue
		}
		m.advanced, m.allowance = now, Allowance{} // if it falls back, its time runs from then
		if m.missed && !m.arrived {
			m.arrived, arrived = true, true
			w.since, w.advanced = now.Add(routing), now
		}
	}
	w.begun = true
	for i, v := range verdicts {
		m := &w.members[i]
		if v.State != Failed {
			m.failingAt = time.Time{}
		} else if arrived || m.failingAt.IsZero() {
			m.failingAt = now
		}
	}
	return arrived
}
