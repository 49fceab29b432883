// Package report is what a run found, as data, and the views drawn from it:
// live progress, text, Markdown, JSON and JUnit.
package report

import (
	"math"
	"time"
)

// SchemaVersion changes only if a field of the report changes its meaning.
const SchemaVersion = 1

// Outcome is how a command ended.
type Outcome string

// The outcomes.
const (
	Deployed    Outcome = "deployed"
	Aborted     Outcome = "aborted"
	NothingToDo Outcome = "nothing-to-do"
	RolledBack  Outcome = "rolled-back"
	Refused     Outcome = "refused"
	Failed      Outcome = "failed"
	Held        Outcome = "held"
	Interrupted Outcome = "interrupted"

	// The answers of `status`, together with Failed.
	Ready       Outcome = "ready"
	Progressing Outcome = "progressing"
)

// ExitCode returns the process's exit code.
func (r Report) ExitCode() int {
	switch o := r.Outcome; {
	case o == Deployed, o == Aborted, o == NothingToDo, o == Ready:
		return 0
	case o == RolledBack, o == Progressing, o == Failed && r.isStatus():
		return 1
	case o == Refused:
		return 2
	}
	return 3
}

// Report is the whole account of one command. Its JSON form is a contract:
// docs/reference.md describes each field.
type Report struct {
	SchemaVersion    int      `json:"schemaVersion"`
	Outcome          Outcome  `json:"outcome"`
	Summary          string   `json:"summary"`
	Release          string   `json:"release"`
	Namespace        string   `json:"namespace"`
	Chart            string   `json:"chart,omitempty"`
	Revision         int      `json:"revision"`
	PreviousRevision int      `json:"previousRevision"`
	Changed          bool     `json:"changed"`
	Cause            *Cause   `json:"cause"`
	Rollback         *Undo    `json:"rollback,omitempty"`
	Next             string   `json:"next,omitempty"`
	Warnings         []string `json:"warnings"`
	Layers           []Layer  `json:"layers"`
	Tests            []Test   `json:"tests"`
	Notes            string   `json:"notes,omitempty"`
	Status
	Span
}

// Span is when something began and how long it took.
type Span struct {
	StartedAt time.Time `json:"startedAt,omitzero"`
	Seconds   float64   `json:"seconds"`
}

// Since returns the span from start until now.
func Since(start time.Time) Span {
	return Span{
		StartedAt: start.UTC().Truncate(time.Millisecond),
		Seconds:   math.Round(time.Since(start).Seconds()*1000) / 1000,
	}
}

// Undo is the account of a rollback.
type Undo struct {
	// From is the revision that was undone. To is the one that came back, or 0
	// if a first install was removed.
	From int `json:"from"`
	To   int `json:"to"`
	// Left lists what the rollback did not remove or restore, each with why.
	Left []string `json:"left"`
	// Cause is set if the rollback fell short.
	Cause *Cause `json:"cause,omitempty"`
	Span
}

// Layer is a set of resources that were deployed together.
type Layer struct {
	Name      string     `json:"name"`
	Workloads []Workload `json:"workloads"`
	Steps     []Step     `json:"steps"`
	Span
}

// Workload is a Deployment, StatefulSet or DaemonSet that needed new pods.
type Workload struct {
	Resource string `json:"resource"`
	Replicas int    `json:"replicas"`
	// NewPods is how many pods had the new template when the layer ended. A
	// preview pod is not one of them.
	NewPods int    `json:"newPods"`
	Stepped bool   `json:"stepped"`
	Note    string `json:"note,omitempty"`
}

// Result is how a step or a test ended.
type Result string

// The results. Only a test can be Flaky: it passed, but not at the first try.
const (
	Pass  Result = "passed"
	Fail  Result = "failed"
	Flaky Result = "flaky"
	Skip  Result = "skipped"
)

// Step is one step of a layer, its tests included.
type Step struct {
	Step   string `json:"step"`
	Result Result `json:"result"`
	Note   string `json:"note,omitempty"`
	Span
}

// Reach is what a test's requests are known to have reached.
type Reach string

// The reaches.
const (
	Steered Reach = "steered" // only the new pods named as its targets
	Shared  Reach = "shared"  // whatever the real Services chose
	Unknown Reach = "unknown"
)

// The names of the steps that have no pod count.
const (
	PreviewStep = "preview"
	RenamedStep = "renamed" // tests workloads that take the place of others
	FinalStep   = "final"
)

// Test is one run of one of the chart's tests.
type Test struct {
	Name     string   `json:"name"`
	Source   string   `json:"source,omitempty"`
	Step     string   `json:"step"`
	Pod      string   `json:"pod"`
	Targets  []string `json:"targets"`
	Result   Result   `json:"result"`
	Reach    Reach    `json:"reach"`
	Attempts int      `json:"attempts"`
	Note     string   `json:"note,omitempty"`
	Log      string   `json:"log"`
	Span
}
