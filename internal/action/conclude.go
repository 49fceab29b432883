package action

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/progressive-helm/progressive-helm/internal/lists"
	"github.com/progressive-helm/progressive-helm/internal/report"
	"github.com/progressive-helm/progressive-helm/internal/store"
)

// conclude adds what `abort` has done to the report of the run that it was for.
func conclude(run, abort report.Report) report.Report {
	switch {
	case run.Command == abort.Command:
		abort.EndedPause = cmp.Or(abort.EndedPause, run.EndedPause)
		return abort
	case abort.Pause != nil:
		// The run had got that far, or had not yet ended the pause.
		return report.Amend(run, func(r *report.Report) {
			r.Revision, r.Pause, r.EndedPause, r.Next = abort.Revision, abort.Pause, nil, abort.Next
			r.Outcome, r.Cause, r.Rollback = report.Paused, nil, nil
		})
	case abort.Outcome == report.NothingToDo:
		// The revision has ended, or had not begun, and nobody knows which.
		run.Outcome, run.Summary, run.Rollback = report.Interrupted, "Interrupted, with nothing left to roll back", nil
		run.Next = fmt.Sprintf("see what is in service with `%s`", store.AddressOf(run.Namespace, run.Release).CommandLine("status"))
		return run
	case run.Release != abort.Release || run.Namespace != abort.Namespace:
		return concludeShared(run, abort)
	}
	return report.Amend(run, func(r *report.Report) {
		r.Revision, r.Outcome, r.Jobs = abort.Revision, abort.Outcome, withJobs(abort.Jobs, run.Jobs)
		switch abort.Outcome {
		case report.Aborted:
			r.Outcome, r.Next, r.PreviousRevision = report.RolledBack, "", abort.Rollback.To
			r.Rollback = withLeft(abort.Rollback, run.Rollback)
		case report.Refused:
			r.Revision, r.Outcome = run.Revision, report.Interrupted
			r.Rollback = withLeft(&report.Undo{Left: []string{}, Cause: abort.Cause}, run.Rollback)
		default:
			r.Next, r.Rollback = abort.Next, abort.Rollback
		}
	})
}

// concludeShared is conclude for a run that was cut short in a shared dependency.
func concludeShared(run, abort report.Report) report.Report {
	return report.Amend(run, func(r *report.Report) {
		r.Shared = slices.Clone(r.Shared)
		i := slices.IndexFunc(r.Shared, func(d report.Dependency) bool { return d.Release == abort.Release && d.Namespace == abort.Namespace })
		if i < 0 {
			i = len(r.Shared)
			r.Shared = append(r.Shared, report.Dependency{Release: abort.Release, Namespace: abort.Namespace})
		}
		own := run
		own.Release, own.Namespace, own.Shared = abort.Release, abort.Namespace, nil
		if r.Shared[i].Report != nil {
			own = *r.Shared[i].Report
		}
		own = conclude(own, abort)
		r.Shared[i].Report, r.Outcome, r.Next = &own, own.Outcome, own.Next
	})
}

// withJobs adds to a second try's Jobs those that the first had already deleted.
func withJobs(second, first []report.Job) []report.Job {
	known := lists.Filter(second, func(j report.Job) bool { return j.State != report.JobUnknown })
	return lists.Unique(slices.Concat(known, first, second), func(j report.Job) string { return fmt.Sprint(j.Resource, " ", j.Revision) })
}

// withLeft adds what only the first try knew to be left in place, such as a hook's work.
func withLeft(undo, first *report.Undo) *report.Undo {
	both := *undo
	if first != nil {
		both.Left = slices.Concat(first.Left, undo.Left)
		slices.Sort(both.Left)
		both.Left = append([]string{}, slices.Compact(both.Left)...)
	}
	return &both
}
