//go:build e2e

package harness

import (
	"strings"

	"github.com/progressive-helm/progressive-helm/internal/report"
)

// Result is the output of a run of the program: the report, and the text for people.
type Result struct {
	report.Report

	Text string
}

// PlannedChanges returns a plan's changes by "action resource".
func (r Result) PlannedChanges() map[string]report.Change {
	changes := map[string]report.Change{}
	for _, c := range r.Plan.Changes {
		changes[string(c.Action)+" "+c.Resource] = c
	}
	return changes
}

// StepResults lists the steps of the report's layers as "step result".
func (r Result) StepResults() (steps []string) {
	for _, layer := range r.Layers {
		for _, step := range layer.Steps {
			steps = append(steps, step.Step+" "+string(step.Result))
		}
	}
	return steps
}

// TrueConditions lists the conditions that are true, each as its type and its reason.
func (r Result) TrueConditions() string {
	var conditions []string
	for _, c := range r.Conditions {
		if c.Status == "True" {
			conditions = append(conditions, c.Type+" "+c.Reason)
		}
	}
	return strings.Join(conditions, ", ")
}

// TestRuns lists the report's tests as "name step result reach".
func (r Result) TestRuns() []string {
	var runs []string
	for _, t := range r.Tests {
		runs = append(runs, strings.Join([]string{t.Name, t.Step, string(t.Result), string(t.Reach)}, " "))
	}
	return runs
}
