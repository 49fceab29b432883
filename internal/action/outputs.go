package action

import (
	"cmp"
	"errors"
	"os"
	"path/filepath"
	"strconv"

	"github.com/progressive-helm/progressive-helm/internal/container"
	"github.com/progressive-helm/progressive-helm/internal/report"
)

// maxOutput keeps a job well within the megabyte that its outputs may have.
const maxOutput = 64 << 10

// ending is what the outputs are drawn from.
type ending struct {
	report.Report

	// cause is empty if nothing failed, and path is where the report is.
	cause report.Cause
	path  string
}

// outputs are the action's. Both action.yml files are drawn from these.
var outputs = []struct {
	name, description string
	of                func(ending) string
}{
	{"outcome", "how the command ended, such as deployed, rolled-back or refused", func(e ending) string { return string(e.Outcome) }},
	{"summary", "the verdict in one sentence", func(e ending) string { return e.Summary }},
	{"revision", "the release's latest revision, or 0", func(e ending) string { return strconv.Itoa(e.Revision) }},
	{"previous-revision", "the revision that the command started from, or 0", func(e ending) string { return strconv.Itoa(e.PreviousRevision) }},
	{"changed", "true if the command set out to change any object, or a plan would", func(e ending) string { return strconv.FormatBool(e.Changed) }},
	{"cause", "the code of a failure's cause, such as test-failed; empty if nothing failed", func(e ending) string { return string(e.cause.Code) }},
	{"cause-message", "that cause in words", func(e ending) string { return e.cause.Message }},
	{"url", "the address of the deployed release's Ingress, HTTPRoute or load balancer, if any", func(e ending) string { return e.URL }},
	{"notes", "the chart's notes", func(e ending) string { return e.Notes }},
	{"report", "the path of the whole report, as JSON", func(e ending) string { return e.path }},
}

func (s *step) setOutputs(result report.Report) {
	if os.Getenv("GITHUB_OUTPUT") == "" {
		return
	}
	e := ending{Report: result, cause: *cmp.Or(result.Cause, &report.Cause{})}
	var err error
	if e.path, err = s.writeReport(result); err != nil {
		s.runner.warn("the report was not written: %v", err)
	}
	for _, o := range outputs {
		s.runner.set("output", o.name, report.Head(report.Inert(o.of(e)), maxOutput))
	}
}

// writeReport returns a path that later steps can use. Of a container's files, they find
// only those in the workspace. A folder there would be root's, and so could not be cleaned.
func (s *step) writeReport(result report.Report) (string, error) {
	path := s.in.text("report")
	if path == "" {
		dir := cmp.Or(os.Getenv("RUNNER_TEMP"), os.TempDir())
		if container.Inside() {
			dir = workspace()
		}
		path = filepath.Join(dir, "progressive-helm-report-"+s.subject.ID+".json")
	}
	text, err := report.JSON(result)
	if err := errors.Join(err, os.WriteFile(path, []byte(text), 0o644)); err != nil {
		return "", err
	}
	return cmp.Or(inWorkspace(path), path), nil
}

func workspace() string { return cmp.Or(os.Getenv("GITHUB_WORKSPACE"), ".") }

// inWorkspace returns a path from the workspace, or "" if it leads elsewhere. Outputs need such paths, as
// the runner does not translate a container's absolute path back to the host's.
func inWorkspace(path string) string {
	root, errRoot := filepath.Abs(workspace())
	path, errPath := filepath.Abs(path)
	relative, err := filepath.Rel(root, path)
	if errors.Join(errRoot, errPath, err) != nil || !filepath.IsLocal(relative) {
		return ""
	}
	return filepath.ToSlash(relative)
}
