package report

import (
	"fmt"
	"slices"
	"strings"
	"unicode"
)

// Mermaid draws the graph of the layers, each with its result if it has one.
func Mermaid(r Report) string {
	var out strings.Builder
	out.WriteString("flowchart LR\n")
	for i, layer := range r.Layers {
		mark := map[Result]string{Pass: "✓ ", Fail: "✗ ", Stopped: "■ ", AtPause: "‖ "}[layer.Result]
		fmt.Fprintf(&out, "  n%d[\"%s%s\"]\n", i, mark, mermaidText(layer.Name))
	}
	for i, layer := range r.Layers {
		for _, name := range layer.After {
			fmt.Fprintf(&out, "  n%d --> n%d\n", slices.IndexFunc(r.Layers, func(other Layer) bool { return other.Name == name }), i)
		}
	}
	return out.String()
}

// mermaidText writes all that could be markup as entities.
func mermaidText(text string) string {
	var out strings.Builder
	for _, r := range inertLine(text) {
		if unicode.IsLetter(r) || unicode.IsDigit(r) || strings.ContainsRune(" -/.", r) {
			out.WriteRune(r)
		} else {
			fmt.Fprintf(&out, "#%d;", r)
		}
	}
	return out.String()
}
