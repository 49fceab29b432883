package main

import (
	"fmt"
	"html"
	"math"
	"strings"
)

// panels are the figures that the chart shows, each with a scale of its own.
var panels = []struct {
	work   string
	figure figure
}{
	{bad20, totalTime}, {bad20, failedRequests},
	{good20, totalTime}, {surged20, totalTime},
	{unchanged1000, totalTime}, {configMaps2000, totalTime},
}

// draw returns an SVG of the medians, with a pair of bars for each panel.
func (r results) draw() string {
	const margin, top, panelWidth, panelHeight, nameWidth, barWidth = 20, 60, 400, 76, 112, 200
	var svg strings.Builder
	text := func(x, y int, weight, content string) {
		fmt.Fprintf(&svg, `<text x="%d" y="%d" font-weight="%s">%s</text>`+"\n", x, y, weight, html.EscapeString(content))
	}
	text(margin, margin+8, "normal", "Medians, with real pods and traffic on kind. Shorter is better.")
	drawn := 0
	for _, p := range panels {
		median := func(who contender) float64 { return r[p.work].spread(who, p.figure).median }
		longest := max(median(ours), median(helm), math.SmallestNonzeroFloat64)
		if math.IsNaN(longest) {
			continue
		}
		x, y := margin+drawn%2*panelWidth, top+drawn/2*panelHeight
		drawn++
		text(x, y, "bold", fmt.Sprintf("%s: %s", p.work, p.figure))
		for i, who := range []contender{ours, helm} {
			line, width := y+20*(i+1), int(math.Ceil(median(who)/longest*barWidth))
			text(x, line, "normal", string(who))
			fmt.Fprintf(&svg, `<rect x="%d" y="%d" width="%d" height="14" fill="%s"/>`+"\n", x+nameWidth, line-12, width, []string{"#0969da", "#8c959f"}[i])
			text(x+nameWidth+width+6, line, "normal", p.figure.format(median(who)))
		}
	}
	return fmt.Sprintf(`<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%d" font-family="sans-serif" font-size="12" fill="#1f2328">
<rect width="100%%" height="100%%" fill="white"/>
%s</svg>
`, 2*panelWidth+margin, top+(drawn+1)/2*panelHeight-margin/2, &svg)
}
