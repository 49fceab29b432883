package rollout

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/progressive-helm/progressive-helm/internal/readiness"
)

// confirmed returns a check that turns Ready only on pods that the server has just shown. That is for
// a verdict that comes with time alone, and would come just as well if the watch had been cut off.
func (r *Rollout) confirmed(check Check) Check {
	wasReady := false
	return func(ctx context.Context, clock readiness.Clock) (readiness.Verdict, []Write, error) {
		v, writes, err := check(ctx, clock)
		if err == nil && v.State == readiness.Ready && !wasReady && len(writes) == 0 {
			if err = r.refresh(ctx); err == nil {
				v, writes, err = check(ctx, clock)
			}
		}
		wasReady = v.State == readiness.Ready
		return v, writes, err
	}
}

// refresh reads the new pods from the server.
func (r *Rollout) refresh(ctx context.Context) error {
	ready, starting, err := r.Pods(ctx)
	if err != nil {
		return err
	}
	return r.driver.Cluster.Refresh(ctx, slices.Concat(ready, starting))
}

// keepInSight reads the new pods from the server, if that is due.
func (r *Rollout) keepInSight(ctx context.Context, s *sight) error {
	if !s.due(time.Now()) {
		return nil
	}
	if err := r.refresh(ctx); err != nil {
		return err
	}
	if lost := s.saw(time.Now()); lost > 0 {
		r.driver.Report.Info("%s: the cluster did not answer for %s, which does not count towards the soak", r.Key(), lost.Round(time.Second))
	}
	return nil
}

// lateAnswer is how long after it was due an answer still shows that the cluster was in reach meanwhile.
const lateAnswer = 1500 * time.Millisecond

// sight tells for how much of a soak the pods could not be seen. Its methods only decide.
type sight struct {
	// every is the time from one answer to the next request, or 0 for none.
	every time.Duration
	seen  time.Time
	lost  time.Duration
}

func newSight(soak time.Duration) *sight {
	if soak == 0 {
		return &sight{}
	}
	return &sight{every: min(max(soak/60, time.Second), 5*time.Second)}
}

func (s *sight) due(now time.Time) bool {
	s.seen = cmp.Or(s.seen, now)
	return s.every > 0 && now.Sub(s.seen) >= s.every
}

// saw notes an answer, and returns the time that was lost before it. Even a late answer leaves
// one interval counted, so that a soak ends on a cluster that is always slow.
func (s *sight) saw(now time.Time) (lost time.Duration) {
	if late := now.Sub(s.seen) - s.every; late > lateAnswer {
		lost = late
	}
	s.seen, s.lost = now, s.lost+lost
	return lost
}
