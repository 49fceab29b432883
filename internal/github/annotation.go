package github

import (
	"io/fs"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/progressive-helm/progressive-helm/internal/report"
)

// The runner keeps ten errors of a step, and 4,096 characters of each.
const (
	maxAnnotations = 10
	maxAnnotation  = 4000
)

// Annotation is a failure, to be shown on the run's page and beside the file at fault.
type Annotation struct {
	// File is a path in the repository, or "". Line is 0 if it is not known.
	File           string
	Line           int
	Title, Message string
}

// templateLine fits where Helm says that a template is at fault.
var templateLine = regexp.MustCompile(`([\w.-]+/(?:[\w.-]+/)*templates/[\w./-]*\w)(?::(\d+))?`)

// Annotations returns one for each cause, the root cause first. Each points at its template
// if the chart is the given folder of the repository.
func Annotations(r report.Report, repository fs.FS, chart string) []Annotation {
	causes := r.Cause.All()
	if r.Rollback != nil {
		causes = slices.Concat(causes, r.Rollback.Cause.All())
	}
	var all []Annotation
	for _, c := range causes[:min(len(causes), maxAnnotations)] {
		a := Annotation{Title: plain(r.Summary, maxName), Message: report.Head(report.Inert(c.Message), maxAnnotation/2)}
		if c.Remedy != "" {
			a.Message += "\nWhat to do: " + report.Head(report.Inert(c.Remedy), maxAnnotation/4)
		}
		source := c.Source
		if at := templateLine.FindStringSubmatch(c.Message); source == "" && at != nil {
			source = at[1]
			a.Line, _ = strconv.Atoi(at[2])
		}
		// A source begins with its chart's name, which may be that of a shared dependency.
		name, within, _ := strings.Cut(source, "/")
		if file := path.Join(chart, within); strings.HasPrefix(r.Chart, name+" ") && isFile(repository, file) {
			a.File = file
		}
		all = append(all, a)
	}
	return slices.Compact(all) // a cancellation is the cause of its rollback's shortfall too
}

func isFile(in fs.FS, name string) bool {
	info, err := fs.Stat(in, name)
	return err == nil && !info.IsDir()
}
