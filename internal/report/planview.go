package report

import (
	"fmt"
	"slices"
	"strings"

	"github.com/progressive-helm/progressive-helm/internal/lists"
)

func textSection(out *strings.Builder, style Style, title string, lines []string) {
	if len(lines) == 0 {
		return
	}
	out.WriteString(style.paint(bold, inertLine(title)) + "\n")
	for _, line := range lines {
		out.WriteString("  " + inertLine(line) + "\n")
	}
	out.WriteString("\n")
}

func textPlan(out *strings.Builder, r Report, style Style) {
	section := func(title string, lines []string) { textSection(out, style, title, lines) }
	section("Shared dependencies", lists.Map(r.Shared, Dependency.says))
	if len(r.Layers) > 1 {
		section("Order", textGraph(r.Layers))
	}
	for _, layer := range r.Layers {
		rows := lists.Map(layer.Resources, func(m Member) [2]string { return [2]string{m.Resource, m.Source} })
		for _, name := range layer.Awaits {
			rows = append(rows, [2]string{name, "only waited for here"})
		}
		section("Layer "+layer.Name, slices.Concat(labelled("why    ", layer.Why), labelled("has    ", columns(rows)), labelled("steps  ", layer.steps())))
	}
	section("Configuration", r.configLines())
	section("Hooks", lists.Map(r.Plan.Hooks, Hook.says))
	section("Tests", textTests(r.Tests))
	section("Requests", foreseenRequests(r.Requests))
	section("Gates", lists.Map(r.Gates, Gate.foreseen))

	for _, c := range r.Plan.Changes {
		out.WriteString(style.paint(bold, inertLine(c.title())) + "\n")
		for _, line := range inertLines(c.Diff) {
			if line != "" {
				out.WriteString(style.paint(map[byte]color{'+': green, '-': red, '@': dim}[line[0]], "  "+line) + "\n")
			}
		}
		out.WriteString("\n")
	}
	if len(r.Warnings) > 0 {
		out.WriteString(style.paint(bold, "Risks") + "\n")
	}
}

func (h Hook) says() string { return fmt.Sprintf("%s: %s (%s)", h.Event, h.Resource, h.Source) }

func (c Change) title() string { return fmt.Sprintf("To %s: %s", c.Action, c.Resource) }

// textTests tells of each test in one line, however often it runs.
func textTests(runs []Test) (lines []string) {
	for len(runs) > 0 {
		first := runs[0]
		sameTest := func(run Test) bool { return run.Name == first.Name && run.Source == first.Source }
		lines = append(lines, foreseenTogether(lists.Filter(runs, sameTest)))
		runs = slices.DeleteFunc(slices.Clone(runs), sameTest)
	}
	return lines
}

// foreseenTogether tells of one test's runs. All but the last, which is the final one, differ
// only in their step.
func foreseenTogether(runs []Test) string {
	if len(runs) == 1 {
		return runs[0].foreseen()
	}
	early := runs[0]
	early.Step = strings.Join(lists.Map(runs[:len(runs)-1], func(run Test) string { return run.Step }), ", ")
	return early.foreseen() + "; and at the end"
}

// textGraph gives each layer with those that it waits for.
func textGraph(layers []Layer) []string {
	var rows [][2]string
	for _, layer := range layers {
		row := [2]string{layer.Name, "at once"}
		if len(layer.After) > 0 {
			row[1] = "after " + strings.Join(layer.After, ", ")
		}
		rows = append(rows, row)
	}
	return columns(rows)
}

func columns(rows [][2]string) []string {
	width := 0
	for _, row := range rows {
		width = max(width, len(row[0]))
	}
	return lists.Map(rows, func(row [2]string) string { return strings.TrimSpace(fmt.Sprintf("%-*s  %s", width, row[0], row[1])) })
}

// labelled puts a label before the first line, and as much space before the others.
func labelled(label string, lines []string) []string {
	return lists.Map(lines, func(line string) string {
		line, label = label+line, strings.Repeat(" ", len(label))
		return line
	})
}
