package report

import (
	"fmt"
	"strings"

	"github.com/progressive-helm/progressive-helm/internal/lists"
)

// JobState is how far a Job had got when its revision was rolled back.
type JobState string

// The states.
const (
	JobCompleted JobState = "completed"
	JobFailed    JobState = "failed"
	JobRunning   JobState = "running"
	JobUnknown   JobState = "unknown" // it has gone, or cannot be read
)

// Job is a Job, or a Pod that runs to an end, whose work has outlasted the rollback of its revision.
type Job struct {
	Resource string   `json:"resource"`
	Source   string   `json:"source,omitempty"`
	Revision int      `json:"revision"`
	State    JobState `json:"state"`
	Log      string   `json:"log"`
}

func (j Job) did() string {
	switch j.State {
	case JobRunning:
		return "was still running"
	case JobUnknown:
		return "may have run"
	}
	return string(j.State)
}

// Left is the Job's entry among what a rollback has left in place.
func (j Job) Left() string {
	return fmt.Sprintf("the work of %s, which %s: it is not undone", j.Resource, j.did())
}

// nameOf tells a Job's revision too, unless that is the one whose rollback the report is about.
func (r Report) nameOf(j Job) string {
	if r.Rollback != nil && r.Rollback.From == j.Revision {
		return j.Resource
	}
	return fmt.Sprintf("%s of revision %d", j.Resource, j.Revision)
}

// workNotUndone is the summary's clause about the Jobs, of which there must be some.
func (r Report) workNotUndone() string {
	const most = 3
	told := lists.Map(r.Jobs, func(j Job) string { return r.nameOf(j) + " " + j.did() })
	switch {
	case len(told) == 1:
		return told[0] + ", and its work is not undone"
	case len(told) > most:
		return fmt.Sprintf("%s, and the work of these and %d more is not undone", strings.Join(told[:most], ", "), len(told)-most)
	}
	return strings.Join(told, ", ") + ", and their work is not undone"
}

// jobsWithLogs returns the Jobs whose log is not the cause's too.
func (r Report) jobsWithLogs() []Job {
	return lists.Filter(r.Jobs, func(j Job) bool { return j.Log != "" && (r.Cause == nil || r.Cause.Log != j.Log) })
}

func (r Report) logTitle(j Job) string { return "Log of " + r.nameOf(j) }
