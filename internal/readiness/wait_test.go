package readiness

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/progressive-helm/progressive-helm/test/fixture"
)

func TestWait(t *testing.T) {
	var (
		ready    = Verdict{State: Ready}
		coming   = Verdict{}
		crashing = Verdict{State: Failed, Mendable: true}
		pulling  = Verdict{State: Failed, Mendable: true, Grace: 30 * time.Second}
		late     = Verdict{State: Failed, Mendable: true, Grace: 30 * time.Second, Late: true}
		lost     = Verdict{State: Failed}
		troubled = Verdict{Fault: "no room"}
		stopping = Verdict{Allowance: Allowance{GracePeriod: 30 * time.Second}}
		own      = []Terms{{}, {Timeout: 10 * time.Second}}
		long     = []Terms{{}, {Timeout: 2 * time.Minute}}
		aside    = []Terms{{}, {Background: true}}
	)
	type look struct {
		second   int
		verdicts []Verdict
	}
	at := func(second int, verdicts ...Verdict) look { return look{second, verdicts} }
	// Each look but the last must find the wait still going on.
	for name, tc := range map[string]struct {
		looks []look
		want  Standing
		terms []Terms
	}{
		"nothing to wait for":              {[]look{at(0)}, Standing{State: Ready}, nil},
		"a lost Job ends it at once":       {[]look{at(0, coming, lost)}, Standing{State: Failed, Culprit: 1}, nil},
		"a crash waits for the database":   {[]look{at(0, crashing, coming), at(50, crashing, ready), at(51, crashing, ready)}, Standing{State: Failed}, nil},
		"and for one that comes back":      {[]look{at(0, coming, ready), at(5, crashing, coming), at(50, crashing, ready), at(51, crashing, ready)}, Standing{State: Failed}, nil},
		"but only once":                    {[]look{at(0, crashing, coming), at(5, crashing, ready), at(6, crashing, coming), at(7, crashing, ready)}, Standing{State: Failed}, nil},
		"a pull has its grace":             {[]look{at(0, pulling), at(29, pulling), at(30, pulling)}, Standing{State: Failed}, nil},
		"the grace starts afresh":          {[]look{at(0, pulling, coming), at(20, pulling, ready), at(49, pulling, ready), at(50, pulling, ready)}, Standing{State: Failed}, nil},
		"what is late has the timeout":     {[]look{at(0, late), at(59, late), at(60, late)}, Standing{State: Failed, Stalled: time.Minute}, nil},
		"and is blamed for a crash":        {[]look{at(0, crashing, late), at(60, crashing, late)}, Standing{State: Failed, Culprit: 1, Stalled: time.Minute}, nil},
		"a grace starts when it comes":     {[]look{at(0, late), at(20, pulling), at(49, pulling), at(50, pulling)}, Standing{State: Failed}, nil},
		"it excuses no lost Job":           {[]look{at(0, late, lost)}, Standing{State: Failed, Culprit: 1}, nil},
		"a timeout blames what has failed": {[]look{at(0, coming, crashing), at(60, coming, crashing)}, Standing{State: Failed, Culprit: 1, Stalled: time.Minute}, nil},
		"progress renews the timeout":      {[]look{at(0, coming), at(59, Verdict{Progress: 1}), at(118, Verdict{Progress: 1}), at(119, ready)}, Standing{State: Ready}, nil},
		"regaining ground is no progress":  {[]look{at(0, Verdict{Progress: 1}), at(20, coming), at(40, Verdict{Progress: 1}), at(60, coming)}, Standing{State: Failed, Stalled: time.Minute}, nil},
		"an allowance outlasts its reason": {[]look{at(0, stopping), at(29, coming), at(89, coming), at(90, coming)}, Standing{State: Failed, Stalled: 90 * time.Second, Allowance: stopping.Allowance}, nil},
		"but not the next progress":        {[]look{at(0, stopping), at(10, Verdict{Progress: 1}), at(70, coming)}, Standing{State: Failed, Stalled: time.Minute}, nil},
		"others may be waiting for it":     {[]look{at(0, troubled, stopping), at(90, troubled, coming)}, Standing{State: Failed, Stalled: 90 * time.Second, Allowance: stopping.Allowance}, nil},
		"a timeout blames a known trouble": {[]look{at(0, coming, troubled), at(60, coming, troubled)}, Standing{State: Failed, Culprit: 1, Stalled: time.Minute}, nil},
		"what follows pods excuses none":   {[]look{at(0, Verdict{Follows: true}, crashing)}, Standing{State: Failed, Culprit: 1}, nil},
		"a short timeout is its own":       {[]look{at(0, coming, coming), at(9, Verdict{Progress: 1}, coming), at(10, troubled, coming)}, Standing{State: Failed, Culprit: 1, Stalled: 10 * time.Second}, own},
		"and binds no other":               {[]look{at(0, coming, ready), at(59, coming, ready), at(60, coming, ready)}, Standing{State: Failed, Stalled: time.Minute}, own},
		"others may wait out a long one":   {[]look{at(0, crashing, coming), at(119, crashing, coming), at(120, ready, coming)}, Standing{State: Failed, Culprit: 1, Stalled: 2 * time.Minute}, long},
		"one aside excuses a crash":        {[]look{at(0, crashing, coming), at(59, crashing, coming), at(60, ready, coming)}, Standing{State: Ready}, aside},
		"but not once it has failed":       {[]look{at(0, coming, lost), at(1, crashing, lost)}, Standing{State: Failed}, aside},
	} {
		if tc.terms == nil {
			tc.terms = make([]Terms, len(tc.looks[0].verdicts))
		}
		wait := NewWait(time.Minute, fixture.Now, tc.terms...)
		for i, l := range tc.looks {
			got := wait.Observe(l.verdicts, fixture.Now.Add(time.Duration(l.second)*time.Second))
			if i == len(tc.looks)-1 {
				assert.Equal(t, tc.want, got, name)
			} else {
				assert.Equal(t, Progressing, got.State, "%s, at %d s", name, l.second)
			}
		}
	}
}

func TestACrashJustAfterAnArrivalProvesNothing(t *testing.T) {
	wait := NewWait(time.Minute, fixture.Now.Add(-time.Minute), Terms{})
	wait.Observe([]Verdict{{}}, fixture.Now.Add(-time.Minute))
	wait.Observe([]Verdict{{State: Ready}}, fixture.Now)
	assert.False(t, wait.Clock(fixture.Now).counts(fixture.Now.Add(2*time.Second)), "its Service may not have led to it yet")
	assert.True(t, wait.Clock(fixture.Now).counts(fixture.Now.Add(6*time.Second)))
}
