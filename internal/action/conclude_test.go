package action

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/progressive-helm/progressive-helm/internal/report"
)

func TestThePostStepsReportTellsOfBothSteps(t *testing.T) {
	cancelled := report.Errorf(report.Cancelled, "interrupt signal received")
	run := report.Report{
		Command: "deploy", Outcome: report.Interrupted, Release: "shop", Revision: 5, Cause: cancelled, Next: "run abort",
		Rollback: &report.Undo{From: 5, To: 4, Left: []string{"what the hook did"}},
	}
	abort := func(release string, outcome report.Outcome) report.Report {
		r := report.Report{Command: "abort", Outcome: outcome, Release: release, Revision: 6}
		switch outcome {
		case report.Aborted:
			r.Rollback = &report.Undo{From: 5, To: 4, Left: []string{"a claim"}, Span: report.Span{Seconds: 2}}
		case report.Failed:
			r.Rollback, r.Next = &report.Undo{From: 5, To: 4, Cause: report.Errorf(report.Timeout, "not ready")}, "deploy a fix"
		case report.Refused:
			r.Cause = report.Errorf(report.Locked, "locked")
		}
		return report.Amend(r, func(*report.Report) {})
	}
	paused := abort("shop", report.NothingToDo)
	paused.Pause, paused.Next = &report.Pause{Revision: 6}, "promote it"
	ofAbort := run
	ofAbort.Command = "abort"

	for _, tc := range []struct {
		run, abort    report.Report
		exit          int
		summary, next string
	}{
		{run, abort("shop", report.Aborted), 1, "Cancelled, rolled back to revision 4 in 2.0 s", ""},
		{run, abort("shop", report.Failed), 3, "Failed: the release is not restored", "deploy a fix"},
		{run, abort("shop", report.Refused), 3, "Interrupted: the release is not restored yet", "run abort"},
		{run, abort("shop", report.NothingToDo), 3, "Interrupted, with nothing left to roll back", "see what is in service with `progressive-helm status shop --namespace `"},
		{run, abort("db", report.Aborted), 1, "shop was not touched, as its shared dependency db was not deployed. Cancelled, rolled back to revision 4 in 2.0 s", ""},
		{run, abort("db", report.NothingToDo), 3, "Interrupted, with nothing left to roll back", "see what is in service with `progressive-helm status shop --namespace `"},
		{run, paused, 0, "Paused shop at revision 6, with 0 new pods and 0 old; no test ran", "promote it"},
		{ofAbort, abort("shop", report.Aborted), 0, "Aborted revision 5, rolled back to revision 4 in 2.0 s", ""},
	} {
		r := conclude(tc.run, tc.abort)
		assert.Equal(t, []any{tc.exit, tc.summary, tc.next}, []any{r.ExitCode(), r.Summary, r.Next})
	}
	assert.Equal(t, []string{"a claim", "what the hook did"}, conclude(run, abort("shop", report.Aborted)).Rollback.Left)
}

func TestAJobIsToldByTheTryThatKnewMost(t *testing.T) {
	job := func(name string, state report.JobState) report.Job { return report.Job{Resource: name, State: state} }
	run := report.Report{Command: "deploy", Jobs: []report.Job{job("a", report.JobCompleted), job("b", report.JobRunning), job("c", report.JobRunning)}}
	abort := report.Report{
		Command: "abort", Outcome: report.Aborted, Rollback: &report.Undo{},
		Jobs: []report.Job{job("b", report.JobCompleted), job("c", report.JobUnknown)},
	}
	assert.ElementsMatch(t, []report.Job{job("a", report.JobCompleted), job("b", report.JobCompleted), job("c", report.JobRunning)}, conclude(run, abort).Jobs)
}
