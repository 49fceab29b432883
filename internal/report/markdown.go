package report

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/progressive-helm/progressive-helm/internal/lists"
)

// Markdown is the report as GitHub renders it: the verdict, the cause, and then
// the details.
func Markdown(r Report) string { return MarkdownWithin(r, math.MaxInt32) }

// MarkdownWithin is Markdown in at most limit bytes. It cuts logs and diffs first, and
// then the details from the end.
func MarkdownWithin(r Report, limit int) string { return fit(limit, func(p *page) { p.report(r) }) }

func (p *page) report(r Report) {
	icon := "❌"
	switch {
	case r.Outcome == Paused:
		icon = "⏸️"
	case r.Outcome == Progressing:
		icon = "⏳"
	case r.Succeeded():
		icon = "✅"
	}
	p.block("## %s %s", icon, sentence(r.Summary))
	if r.Release != "" {
		p.block("%s", Prose(strings.TrimSuffix(fmt.Sprintf("Release %s · namespace %s · %s", r.Release, r.Namespace, r.Chart), " · ")))
	}
	if r.URL != "" {
		p.block("**Address:** <%s>", r.URL)
	}
	if lines := r.curlLines(); lines != nil {
		p.block("**Try the new pods:**")
		p.code("sh", strings.Join(lines, "\n"))
	}
	if r.Outcome != Paused {
		p.cause("Cause", r.Cause)
	}
	if r.Rollback != nil {
		p.cause("The rollback fell short", r.Rollback.Cause)
	}
	p.list("Left in place", r.leftInPlace())
	if r.Next != "" {
		p.block("**Next:** %s", sentence(r.Next))
	}
	for _, j := range r.jobsWithLogs() {
		p.block("### %s", Prose(r.logTitle(j)))
		p.log(j.Log)
	}
	if r.Plan != nil {
		p.plan(r)
	} else {
		p.run(r)
	}
	p.table([]string{"Resource", "Verdict"}, lists.Map(r.Resources, func(r Resource) []string { return []string{r.Resource, r.says()} }))
	if r.Notes != "" {
		p.block("### Notes")
		p.code("text", r.Notes)
	}
}

func (p *page) cause(title string, c *Cause) {
	if c == nil {
		return
	}
	p.block("### %s", title)
	first, rest, _ := strings.Cut(c.Message, "\n")
	p.block("%s", sentence(first))
	p.code("text", rest)
	if c.Source != "" {
		p.block("**Template:** %s", Prose(c.Source))
	}
	p.code("text", strings.Join(c.Events, "\n"))
	p.log(c.Log)
	if c.Remedy != "" {
		first, rest, _ := strings.Cut(c.Remedy, "\n")
		p.block("**What to do:** %s", sentence(first))
		p.code("diff", rest)
	}
	for _, other := range c.Also {
		p.cause("Also", other)
	}
}

func (p *page) run(r Report) {
	p.list("Warnings", r.Warnings)
	p.list("Configuration", r.configLines())
	p.overview(r)
	if len(r.Layers) > 1 {
		p.table([]string{"Layer", "Result", "Time"}, lists.Map(r.Layers, func(l Layer) []string { return []string{l.Name, string(l.Result), l.timeIf(l.Result)} }))
	}
	for _, layer := range r.Layers {
		if len(layer.Workloads)+len(layer.Steps) == 0 || layer.Result == Skip {
			continue
		}
		if len(r.Layers) > 1 {
			p.block("### Steps of layer %s", Prose(layer.Name))
		} else {
			p.block("### Steps")
		}
		p.steps(layer)
	}
	if len(r.Tests) > 0 {
		p.block("### Tests")
		p.table([]string{"Test", "Step", "Result", "Reached", "Time", "Note"}, lists.Map(r.Tests, func(t Test) []string {
			return []string{t.Name, when(StepInWords(t.Step), t.Layer), string(t.Result), t.Against(), t.timeIf(t.Result), t.Note}
		}))
	}
	if len(r.Requests) > 0 {
		p.block("### Requests")
		p.table([]string{"Workload", "Step", "Result", "Answers", "Sent as", "Note"}, lists.Map(r.Requests, func(q Request) []string {
			return []string{q.Resource, when(StepInWords(q.Step), q.Layer), q.Says(), q.Answered(), q.Address(), q.Note}
		}))
	}
	for _, e := range r.NewErrors {
		p.block("### %s", Prose(e.title()))
		p.code("text", strings.Join(e.Lines, "\n"))
	}
	if len(r.Gates) > 0 {
		p.block("### Gates")
		p.table([]string{"Gate", "Step", "Result", "Measured", "Allowed", "Note"}, lists.Map(r.Gates, func(g Gate) []string {
			return []string{g.Name, when(StepInWords(g.Step), g.Layer), string(g.Result), g.Measured(), g.Allowed(), g.Note}
		}))
	}
}

func (p *page) steps(layer Layer) {
	p.table([]string{"Step", "Result", "Time", "Note"}, lists.Map(layer.Steps, func(s Step) []string {
		return []string{StepInWords(s.Step), s.says(), s.timeIf(s.Result), s.Note}
	}))
	p.table([]string{"Workload", "Pods", "Note"}, lists.Map(layer.Workloads, func(w Workload) []string {
		return []string{w.Resource, Pods(w), w.Note}
	}))
}

// timeIf is Took, unless the result says that nothing was done.
func (s Span) timeIf(result Result) string {
	if result == Skip {
		return ""
	}
	return s.Took()
}

// overview shows the shared dependencies, and the graph if there is more than one layer.
func (p *page) overview(r Report) {
	p.list("Shared dependencies", lists.Map(r.Shared, Dependency.says))
	if len(r.Layers) < 2 {
		return
	}
	p.block("### Layers")
	if graph := Mermaid(r); len(graph) < p.limit/4 { // it cannot be cut
		p.block("```mermaid\n%s```", graph)
	}
}

func (p *page) plan(r Report) {
	// longDiff is the number of lines from which the changes are folded away.
	const longDiff = 80
	p.list("Risks", r.Warnings)
	p.list("Configuration", r.configLines())
	p.overview(r)

	var lines int
	for _, c := range r.Plan.Changes {
		lines += strings.Count(c.Diff, "\n")
	}
	if lines < longDiff {
		p.changes(r.Plan.Changes)
	} else {
		p.fold("The diff of "+Count(len(r.Plan.Changes), "object"), func() { p.changes(r.Plan.Changes) })
	}
	p.fold("Layers, steps and tests", func() {
		for _, layer := range r.Layers {
			awaits := lists.Map(layer.Awaits, func(name string) string { return "it waits for " + name })
			p.list("Layer "+layer.Name, slices.Concat(layer.Why, layer.steps(), awaits))
			p.table([]string{"Resource", "Template"}, lists.Map(layer.Resources, func(m Member) []string { return []string{m.Resource, m.Source} }))
		}
		p.list("Hooks", lists.Map(r.Plan.Hooks, Hook.says))
		p.list("Tests", lists.Map(r.Tests, Test.foreseen))
		p.list("Requests", foreseenRequests(r.Requests))
		p.list("Gates", lists.Map(r.Gates, Gate.foreseen))
	})
}

func (p *page) changes(changes []Change) {
	for _, c := range changes {
		p.block("### %s", Prose(c.title()))
		p.code("diff", c.Diff)
	}
}
