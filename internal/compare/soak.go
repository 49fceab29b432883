package compare

import (
	"context"
	"time"

	"github.com/progressive-helm/progressive-helm/internal/plan"
	"github.com/progressive-helm/progressive-helm/internal/report"
)

const (
	// soakPace is the time between two rounds in a soak, whatever the number of requests.
	soakPace = time.Second
	// soakRest is the least time between two judgments in a soak.
	soakRest = 30 * time.Second
	// shutRest is the wait after a round that found no way in.
	shutRest = 10 * time.Second
	// missesInSoak is the number of single misses from which a check has not held.
	missesInSoak = 3
)

// Soak sends the requests in turn until the soak is over, and completes their entries. An error of
// the new pod has that request judged as at a step, so that a pod which turns bad fails at once.
// Errors that are too rare for that fail at the end, if they are as clear as two series would be.
// Soak returns at the first failure.
func (s Sampler) Soak(ctx context.Context, requests []plan.Request, entries []report.Request, over <-chan struct{}) error {
	start, tallies := time.Now(), make([]tally, len(requests))
	s.soaking = true
	var judged time.Time
	// What a judgment has warned of outlasts the rounds after it.
	warnings := make([]string, len(requests))
	for i := range entries {
		entries[i].Result, entries[i].Note = report.Skip, "the soak was over before its turn"
	}
	for n, wait := 0, time.Duration(0); ; n++ {
		select {
		case <-time.After(wait):
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-over:
			for i, r := range requests {
				settle(&entries[i], r, tallies[i], warnings[i])
			}
			return nil
		}
		i := n % len(requests)
		r, entry := requests[i], &entries[i]
		pods, err := s.Look(ctx)
		if err != nil {
			return err
		}
		last, err := s.round(ctx, r, pods)
		if wait = soakPace; err != nil {
			if entry.Note = err.Error(); pods.New != nil && (pods.Old != nil || r.Check != nil) {
				wait = shutRest
			}
			continue
		}
		tallies[i] = tallies[i].with(last)
		entry.Pod, entry.Span = pods.New.Name, report.Since(start)
		if !suspect(r, last) || time.Since(judged) < soakRest {
			continue
		}
		series := *entry
		if err := s.Judge(ctx, r, &series); err != nil || series.Result == report.Fail {
			*entry = series
			return err
		}
		if judged = time.Now(); series.Result == report.Warned {
			warnings[i] = series.Note
		}
	}
}

// suspect reports whether a round is a reason to look closer.
func suspect(r plan.Request, round tally) bool {
	v := judge(r, round, oneSeries)
	return v.inDoubt || v.result == report.Fail
}

// settle gives an entry the verdict on all of a soak's rounds.
func settle(entry *report.Request, r plan.Request, t tally, warning string) {
	if t.new == nil {
		return
	}
	v := judge(r, t, twoSeries)
	switch {
	case r.Check != nil && v.result == report.Fail && t.new.Count(breaks(r.Check)) < missesInSoak:
		v.result, v.note = report.Warned, "it failed for a moment"
	case v.result == report.Pass && warning != "":
		v.result, v.note = report.Warned, warning
	}
	entry.Old, entry.New, entry.Result, entry.Note = v.old, t.new, v.result, v.note
}
