// Package report is what a run found, as data, and the views drawn from it:
// live progress, text, Markdown, JSON and JUnit.
package report

import (
	"math"
	"slices"
	"time"

	"github.com/progressive-helm/progressive-helm/internal/lists"
)

// SchemaVersion changes only if a field of the report changes its meaning.
const SchemaVersion = 1

// Outcome is how a command ended.
type Outcome string

// The outcomes.
const (
	Deployed    Outcome = "deployed"
	Paused      Outcome = "paused"
	PlanMade    Outcome = "planned"
	Aborted     Outcome = "aborted"
	Restored    Outcome = "restored"
	Uninstalled Outcome = "uninstalled"
	Tested      Outcome = "tested"
	NothingToDo Outcome = "nothing-to-do"
	RolledBack  Outcome = "rolled-back"
	Refused     Outcome = "refused"
	Failed      Outcome = "failed"
	Kept        Outcome = "held"
	Interrupted Outcome = "interrupted"

	// The answers of `status`, together with Paused and Failed.
	Ready       Outcome = "ready"
	Progressing Outcome = "progressing"
)

// Succeeded reports whether the command has done what was asked.
func (r Report) Succeeded() bool {
	return slices.Contains([]Outcome{Deployed, PlanMade, Aborted, Restored, Uninstalled, Tested, NothingToDo, Ready}, r.Outcome) || r.Outcome == Paused && !r.isStatus()
}

// ExitCode returns the process's exit code.
func (r Report) ExitCode() int {
	switch o := r.Outcome; {
	case o == PlanMade && r.Plan != nil && r.Plan.DetailedExitCode && !r.Plan.UpToDate:
		return 4
	case r.Succeeded():
		return 0
	case o == RolledBack, o == Progressing, o == Paused, o == Failed && (r.isStatus() || r.isTest()):
		return 1
	case o == Refused:
		return 2
	}
	return 3
}

func (r Report) isTest() bool { return r.Command == "test" }

// Report is the whole account of one command. Its JSON form is a contract:
// docs/reference/report.md describes each field.
type Report struct {
	SchemaVersion    int         `json:"schemaVersion"`
	Command          string      `json:"command,omitempty"`
	Outcome          Outcome     `json:"outcome"`
	Summary          string      `json:"summary"`
	Release          string      `json:"release"`
	Namespace        string      `json:"namespace"`
	Chart            string      `json:"chart,omitempty"`
	Revision         int         `json:"revision"`
	PreviousRevision int         `json:"previousRevision"`
	Changed          bool        `json:"changed"`
	Cause            *Cause      `json:"cause"`
	Rollback         *Undo       `json:"rollback,omitempty"`
	Next             string      `json:"next,omitempty"`
	Warnings         []string    `json:"warnings"`
	Layers           []Layer     `json:"layers"`
	Tests            []Test      `json:"tests"`
	Gates            []Gate      `json:"gates,omitempty"`
	Requests         []Request   `json:"requests,omitempty"`
	NewErrors        []NewErrors `json:"newErrors,omitempty"`
	Configs          []Config    `json:"configs,omitempty"`
	Notes            string      `json:"notes,omitempty"`
	// Pause is the one at which the release stands, and EndedPause the one that the command has ended.
	Pause      *Pause `json:"pause,omitempty"`
	EndedPause *Pause `json:"endedPause,omitempty"`
	// URL is where the deployed release answers from outside the cluster, if that is known.
	URL string `json:"url,omitempty"`
	// RestoredRevision is the one that `rollback` returns to.
	RestoredRevision int `json:"restoredRevision,omitempty"`
	// EarlierRevision is the one to ask for, if the restored one has the manifest that was in service.
	EarlierRevision int `json:"earlierRevision,omitempty"`
	// Down names the workloads that had no ready pod when the release failed, and Replaced those
	// that had no old pod left. Neither has the workloads that the release added.
	Down     []string `json:"down,omitempty"`
	Replaced []string `json:"replaced,omitempty"`
	// Misconfigured names the pods that a rollback has replaced, as they had started with the configuration that it undid.
	Misconfigured []string `json:"misconfigured,omitempty"`
	// Jobs lists those of each revision that the command has rolled back.
	Jobs []Job `json:"jobs,omitempty"`
	// CleanedUp lists what `abort` has removed of a run that had ended, when there was nothing to roll back.
	CleanedUp []string `json:"cleanedUp,omitempty"`
	// Left lists what `uninstall` did not delete, each with why.
	Left   []string     `json:"left,omitempty"`
	Shared []Dependency `json:"shared,omitempty"`
	Plan   *Plan        `json:"plan,omitempty"`
	Status
	Span
}

// Because reports whether the command has failed with this code.
func (r Report) Because(code Code) bool { return r.Cause != nil && r.Cause.Code == code }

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
	// Kept names the workloads that stay new, as their on-failure annotation asks.
	Kept []string `json:"kept,omitempty"`
	// Cause is set if the rollback fell short.
	Cause *Cause `json:"cause,omitempty"`
	Span
}

// Layer is a set of resources that were deployed together.
type Layer struct {
	Name string `json:"name"`
	// After names the layers that it waits for, less those that they imply.
	After  []string `json:"after,omitempty"`
	Result Result   `json:"result,omitempty"`
	// Why, Resources and Awaits are only in a plan.
	Why       []string   `json:"why,omitempty"`
	Resources []Member   `json:"resources,omitempty"`
	Awaits    []string   `json:"awaits,omitempty"`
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
	NewPods int `json:"newPods"`
	// OldPods is how many pods had another template then, and were not stopping. With a surge, the two add up
	// to more than Replicas. It is nil if they were not counted, as in a plan or in an earlier version's pause.
	OldPods *int `json:"oldPods,omitempty"`
	// SurgedTo is how many new pods a surge had made when it was given up, and its unready pods were withdrawn.
	SurgedTo int    `json:"surgedTo,omitempty"`
	Stepped  bool   `json:"stepped"`
	Note     string `json:"note,omitempty"`
	// Traffic is set if the layer has ended with the workload at a traffic step.
	Traffic *Traffic `json:"traffic,omitempty"`
	// Steps is only in a plan.
	Steps []string `json:"steps,omitempty"`
}

// Result is how a layer, a step or a test ended.
type Result string

// The results. Only a test can be Flaky: it passed, but not at the first try.
const (
	Pass  Result = "passed"
	Fail  Result = "failed"
	Flaky Result = "flaky"
	Skip  Result = "skipped"
	// Stopped is for what was under way when another layer failed.
	Stopped Result = "stopped"
	Planned Result = "planned"
	// Warned is for a request that has passed with a warning, and for a gate that has failed but only warns.
	Warned Result = "warned"
	// AtPause is for a pause, and its layer, until the rollout is promoted.
	AtPause Result = "paused"
)

// Step is one step of a layer, its tests included.
type Step struct {
	Step   string `json:"step"`
	Result Result `json:"result"`
	Note   string `json:"note,omitempty"`
	// Untested is set if the step had a test to run, which the cluster would not start.
	Untested bool `json:"untested,omitempty"`
	Span
}

// says gives the step's result. An untested step has not passed, though the rollout may have gone on.
func (s Step) says() string {
	switch {
	case !s.Untested:
		return string(s.Result)
	case s.Result == Pass, s.Result == Skip:
		return "untested"
	}
	return string(s.Result) + ", untested"
}

func (l Layer) untestedSteps() []Step {
	return lists.Filter(l.Steps, func(s Step) bool { return s.Untested })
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
	PauseStep   = "pause"
	RenamedStep = "renamed" // tests workloads that take the place of others
	FinalStep   = "final"
)

// Test is one run of one of the chart's tests.
type Test struct {
	Name     string   `json:"name"`
	Source   string   `json:"source,omitempty"`
	Layer    string   `json:"layer,omitempty"`
	Step     string   `json:"step"`
	Pod      string   `json:"pod"`
	Targets  []string `json:"targets"`
	Result   Result   `json:"result"`
	Reach    Reach    `json:"reach"`
	Attempts int      `json:"attempts"`
	Note     string   `json:"note,omitempty"`
	Log      string   `json:"log"`
	// OldConfig names the workloads that the test may have reached, and whose pods had started with their old configuration.
	OldConfig []string `json:"oldConfig,omitempty"`
	// GenerateName is the start of a name whose end differs from run to run.
	GenerateName string `json:"generateName,omitempty"`
	Span
}

// Dependency is a shared dependency: a release of its own, which this one needs.
type Dependency struct {
	Release   string `json:"release"`
	Namespace string `json:"namespace"`
	Chart     string `json:"chart"`
	// Action is install, upgrade or reuse.
	Action string `json:"action"`
	Why    string `json:"why"`
	// Report is that of its own deploy, if it has had one.
	Report *Report `json:"report,omitempty"`
}

// failedDependency returns the shared dependency that ended the run, or nil.
func (r Report) failedDependency() *Dependency {
	for _, d := range r.Shared {
		if d.Report != nil && !d.Report.Succeeded() {
			return &d
		}
	}
	return nil
}
