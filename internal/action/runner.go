package action

import (
	"crypto/rand"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"

	"github.com/sethvargo/go-githubactions"

	"github.com/progressive-helm/progressive-helm/internal/github"
	"github.com/progressive-helm/progressive-helm/internal/report"
)

// runner is GitHub's, which a step talks to through its log and through files. In any other
// CI it takes no commands. Trouble with it never ends the step.
type runner struct {
	action *githubactions.Action
	log    io.Writer
	// present is set on GitHub.
	present bool
}

// newRunner also returns the streams for the command. GitHub keeps no order between two,
// and a mask must come before what it hides.
func newRunner(stdout, stderr io.Writer) (r runner, out, errs io.Writer) {
	if r.present = os.Getenv("GITHUB_ACTIONS") == "true"; r.present {
		stderr = stdout
	}
	r.log, r.action = stderr, githubactions.New(githubactions.WithWriter(errorlessWriter{stderr}))
	return r, stdout, stderr
}

// errorlessWriter is a log whose reader may have gone, at which the library would panic.
type errorlessWriter struct{ io.Writer }

func (l errorlessWriter) Write(text []byte) (int, error) {
	_, _ = l.Writer.Write(text)
	return len(text), nil
}

func (r runner) say(format string, args ...any) {
	fmt.Fprintln(r.log, report.Inert(fmt.Sprintf(format, args...)))
}

func (r runner) warn(format string, args ...any) {
	if r.present {
		r.action.Warningf("%s", report.Inert(fmt.Sprintf(format, args...)))
	} else {
		r.say("! "+format, args...)
	}
}

// mask hides values in the logs of the rest of the job.
func (r runner) mask(values []string) {
	for _, value := range values {
		if r.present && len(value) >= report.ShortestSecret {
			r.action.AddMask(value)
		}
	}
}

func (r runner) annotate(a github.Annotation) {
	fields := map[string]string{"title": a.Title}
	if a.File != "" {
		fields["file"] = a.File
	}
	if a.File != "" && a.Line > 0 {
		fields["line"] = strconv.Itoa(a.Line)
	}
	if r.present {
		r.action.WithFieldsMap(fields).Errorf("%s", a.Message)
	}
}

// set adds an entry to the file for "output" or "state", in one write. The library's
// own delimiter is fixed, so a chart's notes could end their value and forge others.
func (r runner) set(file, name, value string) {
	if os.Getenv("GITHUB_"+strings.ToUpper(file)) == "" {
		return
	}
	defer func() {
		if problem := recover(); problem != nil {
			r.warn("the %s %s was not set: %v", file, name, problem)
		}
	}()
	entry := name + "=" + value
	if strings.ContainsAny(value, "\r\n") {
		entry = fmt.Sprintf("%s<<%[3]s\n%[2]s\n%[3]s", name, value, rand.Text())
	}
	r.action.IssueFileCommand(&githubactions.Command{Name: file, Message: entry})
}
