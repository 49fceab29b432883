package main

import (
	"fmt"
	"math"
	"slices"
	"strings"
)

// figure is something that is measured.
type figure int

const (
	failedRequests figure = iota
	badPods
	oldRestarted
	untilRestored
	untilAllNew
	totalTime
	criticalPath
	addedToStep
	apiRequests
	pollsWaiting
	pollsHolding
	peakMemory
)

var figures = []struct {
	name, unit string
	decimals   int
}{
	failedRequests: {name: "failed requests"},
	badPods:        {name: "bad pods made"},
	oldRestarted:   {name: "old pods restarted"},
	untilRestored:  {"time until restored", " s", 1},
	untilAllNew:    {"time until all pods are new", " s", 1},
	totalTime:      {"time until exit", " s", 2},
	criticalPath:   {"critical path", " s", 2},
	addedToStep:    {"time added to a step", " s", 2},
	apiRequests:    {name: "API requests"},
	pollsWaiting:   {name: "requests while waiting"},
	pollsHolding:   {name: "requests while holding"},
	peakMemory:     {name: "peak memory", unit: " MB"},
}

func (f figure) String() string { return figures[f].name }

func (f figure) number(value float64) string { return fmt.Sprintf("%.*f", figures[f].decimals, value) }

func (f figure) format(value float64) string { return f.number(value) + figures[f].unit }

// sample has the figures of one run, comparison the runs of one piece of work, and results
// all of those by the work's name.
type (
	sample     map[figure]float64
	comparison map[contender][]sample
	results    map[string]comparison
)

// spread is a figure over several runs. It is NaN throughout if that was not measured.
type spread struct{ least, median, greatest float64 }

func (c comparison) spread(who contender, f figure) spread {
	var values []float64
	for _, s := range c[who] {
		if value, measured := s[f]; measured {
			values = append(values, value)
		}
	}
	n := len(values)
	if n == 0 {
		return spread{math.NaN(), math.NaN(), math.NaN()}
	}
	slices.Sort(values)
	return spread{values[0], (values[(n-1)/2] + values[n/2]) / 2, values[n-1]}
}

func (s spread) format(f figure) string {
	switch {
	case math.IsNaN(s.median):
		return ""
	case f.number(s.least) == f.number(s.greatest):
		return f.format(s.median)
	}
	return fmt.Sprintf("%s (%s to %s)", f.format(s.median), f.number(s.least), f.number(s.greatest))
}

// table returns the comparison in Markdown.
func (c comparison) table(name string) string {
	rows := [][]string{{name, string(ours), string(helm), "ratio"}}
	for f := range figure(len(figures)) {
		a, b := c.spread(ours, f), c.spread(helm, f)
		ratio := ""
		if b.median > 0 {
			ratio = fmt.Sprintf("%.2f", a.median/b.median)
		}
		if !math.IsNaN(a.median) {
			rows = append(rows, []string{f.String(), a.format(f), b.format(f), ratio})
		}
	}
	return markdown(rows)
}

func markdown(rows [][]string) string {
	var text strings.Builder
	for i, row := range rows {
		fmt.Fprintf(&text, "| %s |\n", strings.Join(row, " | "))
		if i == 0 {
			fmt.Fprintf(&text, "|%s\n", strings.Repeat("---|", len(row)))
		}
	}
	return text.String()
}
