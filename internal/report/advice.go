package report

import (
	"errors"
	"fmt"
)

// Next says in the report what the user should do now.
func (r *Recorder) Next(format string, args ...any) {
	r.Update(func(report *Report) { report.Next = fmt.Sprintf(format, args...) })
}

// AddLeft lists objects that were not deleted, each with why.
func (r *Recorder) AddLeft(left ...string) {
	r.Update(func(report *Report) { report.Left = append(report.Left, left...) })
}

// Advise adds a remedy to an error, if one of the release's own resources has caused that error.
func Advise(err error, format string, args ...any) {
	if cause, ok := errors.AsType[*Cause](err); ok && cause.Resource != "" {
		cause.Try(format, args...)
	}
}

// WarnAll adds each of some warnings.
func (r *Recorder) WarnAll(warnings []string) {
	for _, warning := range warnings {
		r.Warn("%s", warning)
	}
}
