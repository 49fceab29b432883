package report

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"
	"time"
)

// Recorder builds a report while a command runs, and shows its progress. It is
// safe for concurrent use.
type Recorder struct {
	*Progress

	mu     sync.Mutex
	start  time.Time
	report Report
}

// NewRecorder starts an empty report.
func NewRecorder(progress *Progress) *Recorder {
	return &Recorder{
		Progress: progress,
		start:    time.Now(),
		report:   Report{SchemaVersion: SchemaVersion, Warnings: []string{}, Layers: []Layer{}, Tests: []Test{}},
	}
}

// Nested starts the report of another release, whose progress shows among this one's.
func (r *Recorder) Nested() *Recorder { return NewRecorder(r.Progress) }

// Silent starts a report that nobody sees.
func Silent() *Recorder { return NewRecorder(NewProgress(io.Discard, Style{})) }

// Aside starts a report that nobody sees, but whose secrets are hidden in this one too.
func (r *Recorder) Aside() *Recorder {
	aside := Silent()
	aside.Secrets = r.Secrets
	return aside
}

// Update lets change edit the report.
func (r *Recorder) Update(change func(*Report)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	change(&r.report)
}

// Warn adds a warning, unless the report has it already.
func (r *Recorder) Warn(format string, args ...any) {
	warning := fmt.Sprintf(format, args...)
	r.Update(func(report *Report) {
		if !slices.Contains(report.Warnings, warning) {
			report.Warnings = append(report.Warnings, warning)
		}
	})
}

// Announce says something at once, and again among the report's warnings.
func (r *Recorder) Announce(format string, args ...any) {
	r.Info(format, args...)
	r.Warn(format, args...)
}

// AddTest adds one run of a test.
func (r *Recorder) AddTest(test Test) {
	if test.Targets == nil {
		test.Targets = []string{}
	}
	r.Update(func(report *Report) { report.Tests = append(report.Tests, test) })
}

// Account returns what the run has found so far, for a pause to store: with no secrets, and no logs.
func (r *Recorder) Account() Account {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.Secrets.redactReport(&r.report)
	a := Account{Warnings: slices.Clone(r.report.Warnings), Layers: slices.Clone(r.report.Layers), Tests: slices.Clone(r.report.Tests), Gates: slices.Clone(r.report.Gates)}
	a.Requests, a.Configs = slices.Clone(r.report.Requests), slices.Clone(r.report.Configs)
	for i := range a.Tests {
		a.Tests[i].Log = ""
	}
	return a
}

// Amend returns a finished report with a change, and with the summary that it then has.
func Amend(r Report, change func(*Report)) Report {
	change(&r)
	r.Summary = summarize(r)
	return r
}

// Finish completes the report and removes every known secret from it. The
// cause is nil if nothing failed.
func (r *Recorder) Finish(outcome Outcome, cause *Cause) Report {
	r.clearStatus()
	r.mu.Lock()
	defer r.mu.Unlock()
	r.report.Outcome, r.report.Cause, r.report.Span = outcome, cause, Since(r.start)
	r.Secrets.redactReport(&r.report)
	if r.report.Plan != nil {
		r.report.Plan.Mermaid = Mermaid(r.report)
	}
	r.report.Summary = summarize(r.report) // it may quote what has just been redacted
	return r.report
}

// Next says in the report what the user should do now.
func (r *Recorder) Next(format string, args ...any) {
	r.Update(func(report *Report) { report.Next = fmt.Sprintf(format, args...) })
}

// AddLeft lists objects that were not deleted, each with why.
func (r *Recorder) AddLeft(left ...string) {
	r.Update(func(report *Report) { report.Left = append(report.Left, left...) })
}

// Advise adds a remedy to an error, if one of the release's own resources has caused that error,
// and may only have come too early.
func Advise(err error, format string, args ...any) {
	if cause, ok := errors.AsType[*Cause](err); ok && cause.Resource != "" && !cause.Plain {
		cause.Try(format, args...)
	}
}

// WarnAll adds each of some warnings.
func (r *Recorder) WarnAll(warnings []string) {
	for _, warning := range warnings {
		r.Warn("%s", warning)
	}
}
