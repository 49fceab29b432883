package report

import (
	"fmt"
	"strings"
)

// tally says what a rollout has passed so far.
func tally(r Report) string {
	passed := map[string]bool{}
	for _, g := range r.Gates {
		if g.Result == Pass {
			passed[g.Name] = true
		}
	}
	text := testTally(r.Tests) + requestTally(r.Requests, Comparison) + requestTally(r.Requests, Check)
	if len(passed) == 0 {
		return text
	}
	return fmt.Sprintf("%s; %s passed", text, Count(len(passed), "gate"))
}

func testTally(tests []Test) string {
	runs, old := map[Result]int{}, 0
	for _, t := range tests {
		runs[t.Result]++
		if t.OldConfig != nil && (t.Result == Pass || t.Result == Flaky) {
			old++
		}
	}
	if runs[Pass]+runs[Flaky] == 0 {
		return "no test ran"
	}
	tally := Count(runs[Pass]+runs[Flaky], "test run") + " passed"
	if runs[Flaky] > 0 {
		tally += fmt.Sprintf(", %d only on a retry", runs[Flaky])
	}
	if old > 0 {
		tally += fmt.Sprintf(", %d with the old configuration", old)
	}
	return tally
}

// Against says what the test's requests reached.
func (t Test) Against() string {
	if t.OldConfig != nil && t.Result != Skip {
		return fmt.Sprintf("%s, with the old configuration in %s", t.reached(), Some(t.OldConfig))
	}
	return t.reached()
}

func (t Test) reached() string {
	switch {
	case t.Result == Skip:
		return "nothing"
	case t.Reach == Steered:
		return strings.Join(t.Targets, ", ")
	case t.Reach == Shared:
		return "the whole release"
	case len(t.Targets) > 0:
		return strings.Join(t.Targets, ", ") + " or an old pod (not known which)"
	default:
		return "pods that may be old or new"
	}
}
