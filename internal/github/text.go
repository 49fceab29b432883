package github

import (
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/progressive-helm/progressive-helm/internal/report"
)

// GitHub's limits. A body may have 65,535 bytes, and the rest is room for what frames it.
const (
	maxBody        = 60_000
	maxDescription = 140
	maxName        = 255
)

// plain fits a text to a status, which takes one line, and no character of four bytes.
func plain(text string, limit int) string {
	runes := []rune(strings.Join(strings.Fields(strings.Map(func(r rune) rune {
		if utf8.RuneLen(r) > 3 {
			return -1
		}
		return r
	}, report.Inert(text))), " "))
	if len(runes) > limit {
		return string(runes[:limit-1]) + "…"
	}
	return string(runes)
}

// description is the verdict, with its cause if it does not tell that itself. If it is too
// long, its caveats are the last to be cut.
func (r Result) description() string {
	verdict := strings.TrimSuffix(r.Summary, r.Caveats())
	switch {
	case r.Outcome == report.Refused && r.Cause != nil:
		headline, _, _ := strings.Cut(verdict, ": ")
		verdict = headline + ": " + r.Cause.Message
	case r.Outcome == report.Paused:
		verdict = fmt.Sprintf("Paused %s; run promote or abort with revision %d", r.Pause.Share(), r.Pause.Revision)
	}
	caveats := plain(r.Caveats(), maxDescription*2/3)
	return plain(verdict, maxDescription-utf8.RuneCountInString(caveats)) + caveats
}

// state is that of a status or a deployment. An error is a run that never got to judge the release.
// A deploy's own succeeds only once the release is deployed, whichever command gets it there.
func (r Result) state(ofDeploy bool) string {
	switch {
	case ofDeploy && r.Outcome == report.Paused:
		return "pending"
	case ofDeploy && r.Outcome != report.Deployed && r.Succeeded() && r.EndedPause != nil:
		return "failure"
	case r.Succeeded():
		return "success"
	case r.Because(report.Cancelled), r.Because(report.Killed):
		return "error"
	}
	return "failure"
}

// stateOf is that of the step's status and check run. Under a name of the user's, they may be the deploy's.
func (r *Reporter) stateOf(result Result) string {
	return result.state(r.subject.Command == "deploy" || r.options.Name != "" && result.EndedPause != nil)
}

// body is the report, and where it comes from.
func (r *Reporter) body(result Result) string {
	from := fmt.Sprintf("progressive-helm, for commit %.7s", r.run.Commit)
	if r.subject.ClusterName != "" {
		from += " on " + report.Prose(r.subject.ClusterName)
	}
	if r.run.URL != "" {
		from += fmt.Sprintf(" · [the run](%s)", r.run.URL)
	}
	return fmt.Sprintf("%s\n<sub>%s</sub>\n", report.MarkdownWithin(result.Report, maxBody-len(from)), from)
}
