// Package outcome decides how a run ends: whether a failed release is rolled back, the
// report's outcome and advice, and what is left to clean up. It does no I/O.
package outcome

import (
	"fmt"
	"slices"

	"github.com/progressive-helm/progressive-helm/internal/plan"
	"github.com/progressive-helm/progressive-helm/internal/release"
	"github.com/progressive-helm/progressive-helm/internal/report"
	"github.com/progressive-helm/progressive-helm/internal/state"
)

// Progress is how far a run has got.
type Progress int

// The points at which a run can end.
const (
	NotBegun        Progress = iota // nothing of the release has been written
	RevisionInDoubt                 // the write that begins a revision has had no answer
	PauseInDoubt                    // the write that ends a pause has had no answer
	FailureKept                     // the rollout has failed, and is not rolled back
	AtPause                         // the pause is stored
	BackAtPause                     // a promotion has given up, and its pause is stored again
	Passed                          // all layers, hooks and tests have passed
	Undoing                         // a rollback has begun
	MarkedFailed                    // the objects are back, and the revision is stored as failed
	Undone                          // the rollback is on record too
)

// Facts is what the conclusion depends on.
type Facts struct {
	state.Address
	Progress Progress
	// Cause is why the run has got no further, or nil. Once Undone, it is why the previous release
	// is not wholly back, where trying again would not help.
	Cause *report.Cause
	// Stop is why the run may write no more, or nil.
	Stop *report.Cause
	// Purpose is that of the revision which has Passed.
	Purpose release.Purpose
	// Held is set if a kept failure has a workload on hold, and Stuck if no deploy can clear that hold away.
	Held, Stuck bool
	// To is the revision that a rollback returns to. Kept names the workloads that the rollback leaves new.
	To   int
	Kept []string
}

// Cleanup is what a run removes at its end.
type Cleanup int

// The cleanups.
const (
	Nothing         Cleanup = iota // the revision is pending, and its journal is still needed
	QuickLeftovers                 // as Leftovers, within a few seconds: a preview pod may be consuming real queues
	Leftovers                      // the temporary objects and the journal
	AndOldRevisions                // as Leftovers, and the revisions that were deployed become superseded
)

// Conclusion is how a run ends.
type Conclusion struct {
	Outcome report.Outcome
	Cleanup Cleanup
	// Next is what the user should do now, or "".
	Next string
}

// Conclude decides how a run ends.
func Conclude(f Facts) Conclusion {
	abort, status := f.CommandLine("abort"), f.CommandLine("status")
	switch stopped := f.Stop != nil && f.Cause != nil && f.Progress != Undone; {
	case f.Progress == NotBegun, f.Progress == BackAtPause:
		return Conclusion{Outcome: report.Refused}
	case f.Progress == RevisionInDoubt:
		return advised(Unfinished(f.Cause), Nothing, "no object was changed, but the revision may be pending: run `%s`, or deploy again", abort)
	case f.Progress == PauseInDoubt:
		return advised(Unfinished(f.Cause), Nothing, "no object was changed, but the pause may have ended: see `%s`", status)
	case stopped && f.Stop.Code == report.Conflict: // someone has used Helm, but the lock is still ours
		return advised(report.Failed, QuickLeftovers, "see `helm history` and `%s`; the next deploy ends any hold that is left on a Deployment", status)
	case stopped:
		return advised(report.Failed, Nothing, "if `%s` shows that the rollout is still unfinished, run `%s`", status, abort)
	case f.Progress >= Undoing:
		return afterUndo(f)
	case f.Progress == FailureKept:
		return afterKeeping(f)
	case f.Progress == AtPause:
		return Conclusion{Outcome: report.Paused}
	case f.Cause != nil:
		return advised(report.Failed, Nothing, "run it again: the new pods passed, but Helm's record does not say so")
	case f.Purpose == release.ToRollBack:
		return Conclusion{Outcome: report.Restored, Cleanup: AndOldRevisions}
	}
	return Conclusion{Outcome: report.Deployed, Cleanup: AndOldRevisions}
}

func afterUndo(f Facts) Conclusion {
	switch {
	case f.Progress == Undoing && len(f.Kept) > 0:
		return advised(Unfinished(f.Cause), Nothing, "deploy a fix, which first finishes the rollback; `%s` would also take %s back", f.CommandLine("abort"), report.Some(f.Kept))
	case f.Progress == Undoing:
		return advised(Unfinished(f.Cause), Nothing, "run `%s` to finish the rollback", f.CommandLine("abort"))
	case f.Progress == MarkedFailed:
		return advised(report.Failed, Leftovers, "the objects of revision %d are back, and only the record of that is missing; mend the cause before the next deploy", f.To)
	case f.Cause != nil:
		return advised(report.Failed, Leftovers, "mend what keeps revision %d from working, or deploy a fix", f.To)
	case len(f.Kept) > 0:
		return advised(report.Failed, AndOldRevisions, "deploy a fix; or, to take %s back too, run `%s %d`", report.Some(f.Kept), f.CommandLine("rollback"), f.To)
	}
	return Conclusion{Outcome: report.RolledBack, Cleanup: AndOldRevisions}
}

func afterKeeping(f Facts) Conclusion {
	fix := ", or deploy a fix"
	if f.Stuck {
		fix = ", which rolls back every workload"
	}
	if f.Held {
		fix += "; do not use `kubectl rollout undo`, which restores only the pod template, and leaves later rollouts stuck"
	}
	return advised(report.Kept, Nothing, "look around, then run `%s`%s", f.CommandLine("abort"), fix)
}

func advised(o report.Outcome, cleanup Cleanup, format string, args ...any) Conclusion {
	return Conclusion{Outcome: o, Cleanup: cleanup, Next: fmt.Sprintf(format, args...)}
}

// Unfinished returns the outcome of work that has got only part of the way.
func Unfinished(cause *report.Cause) report.Outcome {
	if cause.Code == report.Cancelled {
		return report.Interrupted
	}
	return report.Failed
}

// OfTest returns how `test` has ended, given what it has run, and the cause if it has not run to its end.
// It has failed only if something is known against the release.
func OfTest(r report.Report, cause *report.Cause) report.Outcome {
	against := []report.Code{report.TestFailed, report.CheckFailed, report.ComparisonFailed, report.PodFailed, report.ResourceFailed, report.Timeout}
	switch {
	case cause != nil && slices.Contains(against, cause.Code):
		return report.Failed
	case cause != nil:
		return report.Refused
	case slices.ContainsFunc(r.Tests, func(t report.Test) bool { return t.Result != report.Skip }),
		slices.ContainsFunc(r.Requests, func(q report.Request) bool { return q.Result != report.Skip }):
		return report.Tested
	}
	return report.NothingToDo
}

// KeepsPause reports whether a promotion that cannot go on returns to its pause. It does if nothing
// is known against the release, and no step has given it more pods than the pause had.
func KeepsPause(cause *report.Cause, gateSilent, advanced bool) bool {
	return !advanced && (gateSilent || cause.Code == report.Cancelled || cause.Code == report.Deadline)
}

// Workload is one that a failed run has given its new template.
type Workload struct {
	OnFailure plan.OnFailure
	// Done is set if its rollout has ended.
	Done bool
}

// Keeps reports whether a failed release stays as it is, given --on-failure and the annotations.
// The workloads in mid-rollout have the say; if there are none, all have. One workload is enough
// to keep the release, unless that one is done and others can go back without it. To roll back
// against the flag, all must ask for a rollback.
func Keeps(flag bool, workloads []Workload) bool {
	allAsk := func(some []Workload, want plan.OnFailure) bool {
		return len(some) > 0 && !slices.ContainsFunc(some, func(w Workload) bool { return w.OnFailure != want })
	}
	midway := slices.DeleteFunc(slices.Clone(workloads), func(w Workload) bool { return w.Done })
	switch {
	case slices.Contains(midway, Workload{OnFailure: plan.Keep}), allAsk(workloads, plan.Keep):
		return true
	case allAsk(midway, plan.RollBack), allAsk(workloads, plan.RollBack):
		return false
	}
	return flag
}
