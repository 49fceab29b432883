package report

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/progressive-helm/progressive-helm/internal/lists"
)

// Text is the closing summary for a terminal or a CI log. It follows the live
// progress, and so does not list the steps and tests again.
func Text(r Report, style Style) string {
	var out strings.Builder
	if r.Notes != "" {
		out.WriteString("NOTES:\n" + indent("", r.Notes) + "\n")
	}
	for _, j := range r.jobsWithLogs() {
		out.WriteString(indent("", r.logTitle(j)+":") + indent("  │ ", j.Log) + "\n")
	}
	for _, e := range r.NewErrors {
		out.WriteString(indent("", e.title()+":") + indent("  │ ", strings.Join(e.Lines, "\n")) + "\n")
	}
	textResources(&out, r.Resources, style)
	if r.Plan != nil {
		textPlan(&out, r, style)
	} else {
		textSection(&out, style, "Configuration", r.configLines())
	}
	for _, warning := range r.Warnings {
		out.WriteString(style.paint(yellow, "! "+inertLine(warning)) + "\n")
	}
	if len(r.Warnings) > 0 {
		out.WriteString("\n")
	}

	switch {
	case r.Outcome == Paused:
		out.WriteString(style.paint(yellow, "‖ "+inertLine(r.Summary)) + "\n")
	case r.Succeeded():
		out.WriteString(style.paint(green, "✓ "+inertLine(r.Summary)) + "\n")
	case r.Outcome == Progressing:
		out.WriteString(style.paint(yellow, "… "+inertLine(r.Summary)) + "\n")
	default:
		out.WriteString(style.paint(red, "✗ "+inertLine(r.Summary)) + "\n")
	}
	if r.URL != "" {
		out.WriteString(indent("  ", "Address: "+r.URL))
	}
	for _, line := range r.curlLines() {
		out.WriteString(indent("  ", "Try the new pods: "+line))
	}
	if r.Outcome != Paused { // the cause would only say so again
		textCause(&out, "", r.Cause)
	}
	if r.Rollback != nil {
		textCause(&out, "The rollback fell short: ", r.Rollback.Cause)
	}
	for _, left := range r.leftInPlace() {
		out.WriteString(indent("  ", "Left in place: "+left))
	}
	if r.Next != "" {
		out.WriteString("\n" + indent("  ", "Next: "+r.Next))
	}
	return out.String()
}

func (r Report) leftInPlace() []string {
	left := slices.Concat(cmp.Or(r.Rollback, &Undo{}).Left, r.Left, lists.Map(r.Jobs, Job.Left))
	return lists.Unique(left, func(entry string) string { return entry })
}

func textCause(out *strings.Builder, lead string, c *Cause) {
	if c == nil {
		return
	}
	out.WriteString("\n" + indent("  ", lead+c.Message))
	if c.Source != "" {
		out.WriteString(indent("  ", "Template: "+c.Source))
	}
	if len(c.Events) > 0 {
		out.WriteString("  Events:\n" + indent("  │ ", strings.Join(c.Events, "\n")))
	}
	if c.Log != "" {
		out.WriteString("  Log:\n" + indent("  │ ", c.Log))
	}
	if c.Remedy != "" {
		out.WriteString(indent("  ", "What to do: "+c.Remedy))
	}
	for _, other := range c.Also {
		textCause(out, "Also: ", other)
	}
}

func textResources(out *strings.Builder, resources []Resource, style Style) {
	width := 0
	for _, r := range resources {
		width = max(width, len(r.Resource))
	}
	for _, r := range resources {
		mark, c := r.mark()
		line := fmt.Sprintf("%s %-*s  %s", mark, width, r.Resource, r.says())
		out.WriteString(style.paint(c, inertLine(line)) + "\n")
	}
	if len(resources) > 0 {
		out.WriteString("\n")
	}
}

// JSON is the report itself. It is safe to print in a CI log: the characters
// that would start a runner's command are escaped.
func JSON(r Report) (string, error) { return inertJSON(json.MarshalIndent(r, "", "  ")) }

// JSONLine is JSON on one line, for a stream of reports.
func JSONLine(r Report) (string, error) { return inertJSON(json.Marshal(r)) }

func inertJSON(data []byte, err error) (string, error) {
	return strings.NewReplacer("##[", `#\u0023[`, "##vso[", `#\u0023vso[`).Replace(string(data)) + "\n", err
}
