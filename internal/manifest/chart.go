package manifest

import (
	"path"
	"strings"
)

// Chart is what a chart's own files say about order and dependencies, with its subcharts.
type Chart struct {
	// Name is what it is called in the release: its alias, if it has one. Original is
	// the name that it gives itself.
	Name, Original string
	Version        string
	// Disabled is set for a subchart that the values switch off.
	Disabled bool
	// DependsOn is the field of its entry among its parent's dependencies.
	// DependsOnIn is set if the settings give it instead, and says where.
	DependsOn   []string
	DependsOnIn string
	// Files names the files that are not templates.
	Files       []string
	Annotations map[string]string
	// Weight is its value of that name as JSON, or "".
	Weight string
	// Mentions lists the lines of its templates that name a resource group,
	// whether or not they were rendered.
	Mentions  []string
	Subcharts []*Chart
}

func (c *Chart) String() string { return c.Name + " " + c.Version }

// Chart returns the names of the charts that lead to the resource's template, joined
// by slashes, as in shop/db. It is "" if the template is not known.
func (r Resource) Chart() string {
	folders := strings.Split(r.Source, "/")
	chart := folders[0]
	for i := 1; i+2 < len(folders) && folders[i] == "charts"; i += 2 {
		chart = path.Join(chart, folders[i+1])
	}
	return chart
}

// Each calls do for every subchart at any depth, with its path below the chart.
func (c *Chart) Each(do func(below string, sub *Chart)) {
	for _, sub := range c.Subcharts {
		do(sub.Name, sub)
		sub.Each(func(below string, deeper *Chart) { do(sub.Name+"/"+below, deeper) })
	}
}

// Within reports whether a chart is the other, or one of its subcharts at any depth.
// Both are in the form of Resource.Chart.
func Within(chart, other string) bool { return strings.HasPrefix(chart+"/", other+"/") }
