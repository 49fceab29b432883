package report

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

// Markdown is the report as GitHub renders it: the verdict, the cause, and then
// the details.
func Markdown(r Report) string {
	var md markdown
	icon := "❌"
	if r.ExitCode() == 0 {
		icon = "✅"
	} else if r.Outcome == Progressing {
		icon = "⏳"
	}
	md.block("## %s %s", icon, prose(r.Summary))
	if r.Release != "" {
		md.block("%s", prose(strings.TrimSuffix(fmt.Sprintf("Release %s · namespace %s · %s", r.Release, r.Namespace, r.Chart), " · ")))
	}
	md.cause("Cause", r.Cause)
	if r.Rollback != nil {
		md.cause("The rollback fell short", r.Rollback.Cause)
	}
	md.list("Left in place", r.leftInPlace())
	if r.Next != "" {
		md.block("**Next:** %s", prose(r.Next))
	}
	if r.Plan != nil {
		md.plan(r)
	} else {
		md.run(r)
	}
	md.resources(r.Resources)
	if r.Notes != "" {
		md.block("### Notes")
		md.code(r.Notes)
	}
	return strings.TrimSuffix(md.String(), "\n")
}

type markdown struct{ strings.Builder }

func (md *markdown) block(format string, args ...any) { fmt.Fprintf(md, format+"\n\n", args...) }

func (md *markdown) run(r Report) {
	md.list("Warnings", r.Warnings)
	md.overview(r)
	for _, layer := range r.Layers {
		md.layer(layer)
	}
	md.tests(r.Tests)
}

// overview shows the shared dependencies, and the graph if there is more than one layer.
func (md *markdown) overview(r Report) {
	md.list("Shared dependencies", each(r.Shared, Dependency.says))
	if len(r.Layers) > 1 {
		md.block("```mermaid\n%s```", Mermaid(r))
	}
}

func (md *markdown) cause(title string, c *Cause) {
	if c == nil {
		return
	}
	md.block("### %s", title)
	first, rest, _ := strings.Cut(c.Message, "\n")
	md.block("%s", prose(first))
	md.code(rest)
	if c.Source != "" {
		md.block("**Template:** %s", prose(c.Source))
	}
	md.code(strings.Join(c.Events, "\n"))
	md.code(c.Log)
	if c.Remedy != "" {
		md.block("**What to do:** %s", prose(c.Remedy))
	}
	for _, other := range c.Also {
		md.cause("Also", other)
	}
}

func (md *markdown) list(title string, items []string) {
	if len(items) == 0 {
		return
	}
	md.block("### %s", title)
	for _, item := range items {
		md.WriteString("- " + prose(item) + "\n")
	}
	md.WriteString("\n")
}

func (md *markdown) layer(layer Layer) {
	if len(layer.Workloads) == 0 || layer.Result == Skip {
		return
	}
	md.block("### Layer %s (%s)", prose(layer.Name), layer.Took())
	var workloads, steps [][]string
	for _, w := range layer.Workloads {
		workloads = append(workloads, []string{w.Resource, strconv.Itoa(w.NewPods) + " of " + strconv.Itoa(w.Replicas), w.Note})
	}
	for _, s := range layer.Steps {
		steps = append(steps, []string{s.Step, string(s.Result), s.Took(), s.Note})
	}
	md.table([]string{"Workload", "New pods", "Note"}, workloads)
	md.table([]string{"Step", "Result", "Time", "Note"}, steps)
}

func (md *markdown) tests(tests []Test) {
	if len(tests) == 0 {
		return
	}
	md.block("### Tests")
	var rows [][]string
	for _, t := range tests {
		rows = append(rows, []string{t.Name, t.when(), string(t.Result), t.Against(), t.Took(), t.Note})
	}
	md.table([]string{"Test", "Step", "Result", "Reached", "Time", "Note"}, rows)
}

func (md *markdown) resources(resources []Resource) {
	var rows [][]string
	for _, r := range resources {
		rows = append(rows, []string{r.Resource, r.says()})
	}
	md.table([]string{"Resource", "Verdict"}, rows)
}

func (md *markdown) table(header []string, rows [][]string) {
	if len(rows) == 0 {
		return
	}
	md.WriteString("| " + strings.Join(header, " | ") + " |\n" + strings.Repeat("|---", len(header)) + "|\n")
	for _, row := range rows {
		for _, cell := range row {
			md.WriteString("| " + prose(cell) + " ")
		}
		md.WriteString("|\n")
	}
	md.WriteString("\n")
}

func (md *markdown) code(text string) { md.fenced("text", text) }

// fenced fences the text with more backticks than it contains in a row.
func (md *markdown) fenced(language, text string) {
	if text == "" {
		return
	}
	body, fence := indent("", text), "```"
	for strings.Contains(body, fence) {
		fence += fence
	}
	md.block("%s%s\n%s%s", fence, language, body, fence)
}

var markup = regexp.MustCompile("[\\\\`*_~|\\[\\]<>&#$]|^[-+]")

// prose makes text read as itself. GitHub finds mentions and links after it has
// parsed Markdown, so escaping does not stop them: a zero-width space does.
func prose(text string) string {
	escaped := markup.ReplaceAllString(inertLine(text), `\$0`)
	return strings.NewReplacer("@", "@&#8203;", `\#`, `\#&#8203;`, "://", ":&#8203;//", "www.", "www&#8203;.").Replace(escaped)
}
