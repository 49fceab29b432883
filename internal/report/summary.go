package report

import (
	"fmt"
	"strings"
	"time"
)

// summarize gives the verdict in one sentence.
func summarize(r Report) string { return verdict(r) + r.Caveats() }

// Caveats is the end of the summary: what the verdict alone would hide. A view that shortens the summary keeps it.
func (r Report) Caveats() (text string) {
	if len(r.Jobs) > 0 {
		text = "; " + r.workNotUndone()
	}
	switch n := r.untestedSteps(); {
	case n > 0 && r.Plan != nil:
		text += "; " + Count(n, "step") + " will be untested"
	case n == 1:
		text += "; 1 step was untested"
	case n > 1:
		text += fmt.Sprintf("; %d steps were untested", n)
	}
	if r.Outcome == Deployed {
		text += r.configCaveats()
	}
	for _, d := range r.Shared {
		if d.Report != nil && d.Report.Succeeded() && d.Report.untestedSteps() > 0 {
			text += "; " + d.Release + " had untested steps"
		}
	}
	return text
}

// untestedSteps counts the steps whose tests the cluster would not start.
func (r Report) untestedSteps() (n int) {
	for _, layer := range r.Layers {
		n += len(layer.untestedSteps())
	}
	return n
}

func verdict(r Report) string {
	if r.isStatus() && r.Outcome != Refused {
		return statusSummary(r)
	}
	if r.isTest() && r.Outcome != Refused {
		return testSummary(r)
	}
	if d := r.failedDependency(); d != nil && r.Outcome != Refused {
		return fmt.Sprintf("%s was not touched, as its shared dependency %s was not deployed. %s", r.Release, d.Release, d.Report.Summary)
	}
	switch r.Outcome {
	case PlanMade:
		return planSummary(r)
	case Restored:
		return restored(r)
	case Uninstalled:
		return fmt.Sprintf("Uninstalled %s in %s", r.Release, r.Took())
	case Deployed:
		return fmt.Sprintf("Deployed %s as revision %d in %s; %s", r.Release, r.Revision, r.Took(), tally(r))
	case Paused:
		return fmt.Sprintf("Paused %s at revision %d, %s; %s", r.Release, r.Revision, r.Pause.Share(), tally(r))
	case RolledBack:
		return exposure(r) + ", " + undone(r.Rollback)
	case Aborted:
		return fmt.Sprintf("Aborted revision %d, %s", r.Rollback.From, undone(r.Rollback))
	case NothingToDo:
		return "Nothing to do: " + idle(r)
	case Refused:
		if r.Rollback != nil {
			return fmt.Sprintf("Refused, after a rollback of the unfinished revision %d", r.Rollback.From)
		}
		return "Refused: the release was not touched"
	case Kept:
		if !midway(r) {
			return exposure(r) + ", and kept as it is"
		}
		return exposure(r) + ", and kept there"
	}
	if u := r.Rollback; u != nil && u.Cause == nil && len(u.Kept) > 0 {
		return fmt.Sprintf("%s, %s but for %s", exposure(r), undone(u), Some(u.Kept))
	}
	goal := "restored"
	if r.Command == "uninstall" {
		goal = "uninstalled"
	}
	if r.Outcome == Interrupted {
		return "Interrupted: the release is not " + goal + " yet"
	}
	return "Failed: the release is not " + goal
}

// testSummary is the verdict of `test`.
func testSummary(r Report) string {
	subject := fmt.Sprintf("%s at revision %d", r.Release, r.Revision)
	if r.Pause != nil {
		subject += ", which stays paused"
	}
	switch r.Outcome {
	case Tested:
		return fmt.Sprintf("Tested %s; %s", subject, tally(r))
	case NothingToDo:
		return "Nothing to do: no test or request could be run against " + subject
	}
	return fmt.Sprintf("Failed: %s; nothing was rolled back", subject)
}

// restored is the verdict of `rollback`.
func restored(r Report) string {
	if r.Changed {
		return fmt.Sprintf("Rolled %s back to revision %d, as revision %d, in %s", r.Release, r.RestoredRevision, r.Revision, r.Took())
	}
	return fmt.Sprintf("Nothing changed: %s already had the objects of revision %d; %s", r.Release, r.RestoredRevision, FurtherBack(r.EarlierRevision))
}

// FurtherBack says which revision to ask `rollback` for, or for 0, that there is none.
func FurtherBack(revision int) string {
	if revision == 0 {
		return "no earlier revision that worked has others"
	}
	return fmt.Sprintf("to go further back, ask for revision %d", revision)
}

// idle says why a command had nothing to do.
func idle(r Report) string {
	switch {
	case r.Pause != nil:
		return fmt.Sprintf("%s stays paused at revision %d", r.Release, r.Pause.Revision)
	case r.Command == "uninstall":
		return r.Release + " is not installed"
	case r.Command == "promote":
		return r.Release + " has no paused rollout"
	}
	return r.Release + " has no unfinished rollout"
}

func undone(u *Undo) string {
	if u.To == 0 {
		return "removed in " + u.Took()
	}
	return fmt.Sprintf("rolled back to revision %d in %s", u.To, u.Took())
}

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

// Took gives the span's length as people say it.
func (s Span) Took() string {
	switch {
	case s.Seconds < 10:
		return fmt.Sprintf("%.1f s", s.Seconds)
	case s.Seconds < 120:
		return fmt.Sprintf("%.0f s", s.Seconds)
	case s.Seconds >= 2*3600:
		return fmt.Sprintf("%d h %d min", int(s.Seconds)/3600, int(s.Seconds)/60%60)
	default:
		d := time.Duration(s.Seconds) * time.Second
		return fmt.Sprintf("%d min %d s", int(d.Minutes()), int(d.Seconds())%60)
	}
}

// Count puts a number before a regular noun: "1 pod", "2 pods".
func Count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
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
	default:
		return "pods that may be old or new"
	}
}

// Some lists names, and only counts those after the tenth.
func Some(names []string) string {
	const most = 10
	if len(names) > most {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:most], ", "), len(names)-most)
	}
	return strings.Join(names, ", ")
}
