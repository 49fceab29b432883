package order

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/progressive-helm/progressive-helm/internal/lists"
	"github.com/progressive-helm/progressive-helm/internal/manifest"
	"github.com/progressive-helm/progressive-helm/internal/report"
)

// subchartsAnnotation, in a Chart.yaml, lists subcharts that the chart follows. It
// follows them all anyway.
const subchartsAnnotation = "helm.sh/depends-on/subcharts"

// chart is a chart in its place in the release.
type chart struct {
	*manifest.Chart

	// path is in the form of manifest.Resource.Chart.
	path     string
	parent   *chart
	children []*chart
	// after lists the siblings that it depends on, and listed the subcharts that its
	// annotation names.
	after, listed []*chart
	// weighted is set if it has a place in helm-spray's order.
	weighted bool
	weight   int
}

func (b *builder) addChart(declared *manifest.Chart, parent *chart) *chart {
	c := &chart{Chart: declared, path: declared.Name, parent: parent}
	if parent != nil {
		c.path = parent.path + "/" + c.Name
		parent.children = append(parent.children, c)
	}
	b.charts = append(b.charts, c)
	for _, sub := range declared.Subcharts {
		b.addChart(sub, c)
	}
	return c
}

func (b *builder) root() *chart { return b.charts[0] }

// chartAt returns the chart with the path. Where a chart has subcharts that it does not
// declare, Helm gives theirs its own name and not its alias. And as Helm stores no
// subcharts, one may be known only from such a path.
func (b *builder) chartAt(where string) *chart {
	c := b.root()
	for _, name := range strings.Split(where, "/")[1:] {
		i := slices.IndexFunc(c.children, func(sub *chart) bool { return sub.Name == name })
		if i < 0 {
			i = slices.IndexFunc(c.children, func(sub *chart) bool { return sub.Original == name && !sub.Disabled })
		}
		if i < 0 {
			c = b.addChart(&manifest.Chart{Name: name}, c)
		} else {
			c = c.children[i]
		}
	}
	return c
}

func (c *chart) within(other *chart) bool { return manifest.Within(c.path, other.path) }

func (c *chart) file() string { return strings.ReplaceAll(c.path, "/", "/charts/") + "/Chart.yaml" }

// declaredIn names the file that gives a subchart its DependsOn.
func (c *chart) declaredIn() string { return cmp.Or(c.DependsOnIn, c.parent.file()) }

// label is its path without the root, which needs no saying.
func (c *chart) label() string {
	_, below, _ := strings.Cut(c.path, "/")
	return below
}

// readCharts resolves what each Chart.yaml says.
func (b *builder) readCharts() error {
	for _, c := range b.charts {
		names, err := manifest.ParseNames(c.Annotations[subchartsAnnotation])
		if err != nil {
			return report.Errorf(report.InvalidInput, "%s: annotation %s: %v", c.file(), subchartsAnnotation, err).Try("correct the annotation")
		}
		if c.listed, err = b.subcharts(c, names, fmt.Sprintf("annotation %s in %s", subchartsAnnotation, c.file())); err != nil {
			return err
		}
		for _, sub := range c.children {
			if sub.after, err = b.subcharts(c, sub.DependsOn, fmt.Sprintf("depends-on of %s in %s", sub.Name, sub.declaredIn())); err != nil {
				return err
			}
			b.sequenced = b.sequenced || len(sub.after) > 0 && !sub.Disabled
		}
		b.sequenced = b.sequenced || len(c.listed) > 0
	}
	return nil
}

// subcharts finds a chart's subcharts by their aliases, or else by their own names.
func (b *builder) subcharts(parent *chart, names []string, asker string) ([]*chart, error) {
	var found []*chart
	for _, name := range names {
		sub, err := one(parent.children, name, asker, func(c *chart) bool { return c.Name == name }, func(c *chart) bool { return c.Original == name })
		if err != nil {
			return nil, err
		}
		found = append(found, sub)
		if sub.Disabled {
			b.warn("%s names %s, which is switched off and so is not waited for", asker, name)
		}
	}
	return found, nil
}

// anyChart finds a chart of the release by the end of its path, or else by its own name.
// One that is switched off stands for its subcharts, which are not known.
func (b *builder) anyChart(name, asker string) (*chart, error) {
	for above := path.Dir(name); above != "." && above != "/"; above = path.Dir(above) {
		if off := lists.Filter(b.charts, func(c *chart) bool { return c.Disabled && strings.HasSuffix("/"+c.path, "/"+above) }); off != nil {
			return off[0], nil
		}
	}
	return one(b.charts, name, asker,
		func(c *chart) bool { return c.path == name },
		func(c *chart) bool { return strings.HasSuffix(c.path, "/"+name) },
		func(c *chart) bool { return c.Original == name })
}

// one returns the only chart that passes the first test that any passes.
func one(charts []*chart, name, asker string, tests ...func(*chart) bool) (*chart, error) {
	for _, test := range tests {
		switch fitting := lists.Filter(charts, test); len(fitting) {
		case 0:
		case 1:
			return fitting[0], nil
		default:
			return nil, report.Errorf(report.InvalidInput, "%s names %q, which may be %s", asker, name, strings.Join(paths(fitting), " or ")).
				Try("name the one that is meant by its alias, or in an annotation by its whole path")
		}
	}
	return nil, report.Errorf(report.InvalidInput, "%s names %q, and there is no such chart", asker, name).
		Try("correct the name; %s", choices("charts", paths(charts)))
}

func paths(charts []*chart) []string {
	return lists.Map(charts, func(c *chart) string { return c.path })
}

func choices(what string, names []string) string {
	if len(names) == 0 {
		return "there are no " + what + " to choose from"
	}
	return "the " + what + " are " + strings.Join(names, ", ")
}

// readWeights takes the weights of the root's subcharts for helm-spray's if there are
// several. To a chart with just one, the word may well mean something else.
func (b *builder) readWeights() error {
	enabled := lists.Filter(b.root().children, func(c *chart) bool { return !c.Disabled })
	switch given := lists.Filter(enabled, func(c *chart) bool { return c.Weight != "" }); {
	case len(given) == 1 && len(enabled) > 1:
		b.warn("only subchart %s has a weight, so weights order nothing; for helm-spray's order, give each subchart one", given[0].Name)
		return nil
	case len(given) < 2:
		return nil
	}
	for _, c := range enabled {
		c.weighted = true
		if c.Weight == "" {
			b.warn("subchart %s has no weight, and counts as 0", c.Name)
			continue
		}
		var err error
		if c.weight, err = strconv.Atoi(c.Weight); err != nil || c.weight < 0 {
			return report.Errorf(report.InvalidInput, "the value %s.weight is %s, and the weights of subcharts give their order", c.Name, c.Weight).
				Try("use a whole number, 0 or more, without quotes; or pass --no-weights if it means something else")
		}
	}
	b.sequenced = b.sequenced || slices.ContainsFunc(enabled, func(c *chart) bool { return c.weight != enabled[0].weight })
	return nil
}

func (b *builder) warn(format string, args ...any) {
	if warning := fmt.Sprintf(format, args...); !slices.Contains(b.warnings, warning) {
		b.warnings = append(b.warnings, warning)
	}
}
