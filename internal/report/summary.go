package report

import (
	"cmp"
	"fmt"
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
	if look, only := looks[r.Command]; only && (r.Outcome == Refused || r.Because(Internal)) {
		return look.cutShort(r)
	}
	if r.isTest() {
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
		if r.CleanedUp != nil {
			return fmt.Sprintf("Nothing to roll back: %s; removed what an earlier run had left: %s", idle(r), Some(r.CleanedUp))
		}
		return "Nothing to do: " + idle(r)
	case Refused:
		return refused(r)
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

// look has the words for the work of a command that leaves a release as it is.
type look struct{ verb, gerund string }

var looks = map[string]look{
	"plan":   {"plan", "planning"},
	"status": {"read the status of", "reading the status of"},
	"test":   {"test", "testing"},
}

// OnlyLooks reports whether a command leaves a release as it is, however the command ends.
func OnlyLooks(command string) bool { return looks[command] != look{} }

// cutShort is the verdict of such a command, if it has no answer.
func (l look) cutShort(r Report) string {
	if word := stoppedBy(r.Cause); word != "" {
		return fmt.Sprintf("%s while %s %s", word, l.gerund, r.Release)
	}
	return fmt.Sprintf("Could not %s %s", l.verb, r.Release)
}

// stoppedBy has a word for each cause that finds no fault with what was asked, and "" for the others.
func stoppedBy(cause *Cause) string {
	return map[Code]string{Cancelled: "Cancelled", Killed: "Killed", Internal: "Crashed"}[cmp.Or(cause, &Cause{}).Code]
}

// refused is the verdict of a command that has stopped before its first write. If the report names
// no release, the command has not even begun.
func refused(r Report) string {
	word := cmp.Or(stoppedBy(r.Cause), "Refused")
	switch {
	case r.Release == "" && r.Because(InvalidInput):
		return "Usage error: the command was not run"
	case r.Release == "":
		return word + ": the command was not run"
	case r.Rollback != nil:
		return fmt.Sprintf("%s, after a rollback of the unfinished revision %d", word, r.Rollback.From)
	}
	return word + ": the release was not touched"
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
	return fmt.Sprintf("No object changed: %s was already as in revision %d, which is now stored again as revision %d; %s",
		r.Release, r.RestoredRevision, r.Revision, FurtherBack(r.EarlierRevision))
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
	case r.Command == "uninstall" || r.Revision == 0:
		return r.Release + " is not installed"
	case r.Command == "promote":
		return r.Release + " has no paused rollout"
	}
	return r.Release + " has no unfinished rollout"
}

func undone(u *Undo) string {
	if u.To == 0 {
		return "and what it had created was removed in " + u.Took()
	}
	return fmt.Sprintf("rolled back to revision %d in %s", u.To, u.Took())
}
