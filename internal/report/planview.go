package report

import (
	"fmt"
	"slices"
	"strings"
)

func textPlan(out *strings.Builder, r Report, style Style) {
	section := func(title string, lines []string) {
		if len(lines) == 0 {
			return
		}
		out.WriteString(style.paint(bold, inertLine(title)) + "\n")
		for _, line := range lines {
			out.WriteString("  " + inertLine(line) + "\n")
		}
		out.WriteString("\n")
	}
	section("Shared dependencies", each(r.Shared, Dependency.says))
	if len(r.Layers) > 1 {
		section("Order", textGraph(r.Layers))
	}
	for _, layer := range r.Layers {
		var rows [][2]string
		for _, m := range layer.Resources {
			rows = append(rows, [2]string{m.Resource, m.Source})
		}
		for _, name := range layer.Awaits {
			rows = append(rows, [2]string{name, "only waited for here"})
		}
		section("Layer "+layer.Name, slices.Concat(labelled("why    ", layer.Why), labelled("has    ", columns(rows)), labelled("steps  ", layer.steps())))
	}
	section("Hooks", each(r.Plan.Hooks, Hook.says))
	section("Tests", textTests(r.Tests))
	section("Gates", each(r.Gates, Gate.foreseen))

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
func textTests(runs []Test) []string {
	var lines []string
	for len(runs) > 0 {
		var own, others []Test
		for _, run := range runs {
			if run.Name == runs[0].Name && run.Source == runs[0].Source {
				own = append(own, run)
			} else {
				others = append(others, run)
			}
		}
		lines, runs = append(lines, foreseenTogether(own)), others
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
	early.Step = strings.Join(each(runs[:len(runs)-1], func(run Test) string { return run.Step }), ", ")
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
	return each(rows, func(row [2]string) string { return strings.TrimSpace(fmt.Sprintf("%-*s  %s", width, row[0], row[1])) })
}

// labelled puts a label before the first line, and as much space before the others.
func labelled(label string, lines []string) []string {
	return each(lines, func(line string) string {
		line, label = label+line, strings.Repeat(" ", len(label))
		return line
	})
}

func each[T, U any](items []T, say func(T) U) []U {
	var said []U
	for _, item := range items {
		said = append(said, say(item))
	}
	return said
}
