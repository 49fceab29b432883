package release

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"helm.sh/helm/v3/pkg/chart"
	"helm.sh/helm/v3/pkg/chartutil"
	"sigs.k8s.io/yaml"

	"github.com/progressive-helm/progressive-helm/internal/lists"
	"github.com/progressive-helm/progressive-helm/internal/manifest"
	"github.com/progressive-helm/progressive-helm/internal/report"
)

// Tree returns what the revision's charts say about order. Helm stores neither subcharts
// nor the depends-on field, so the tree is whole only for a revision that was just rendered.
func (v *Revision) Tree() (*manifest.Chart, error) {
	c := v.record.Chart
	if c == nil || c.Metadata == nil {
		return &manifest.Chart{}, nil
	}
	values, err := chartutil.CoalesceValues(c, v.record.Config)
	if err != nil {
		return nil, err
	}
	tree, err := treeOf(c)
	if err != nil {
		return nil, err
	}
	for _, sub := range tree.Subcharts {
		own, _ := values[sub.Name].(map[string]any)
		if weight, err := json.Marshal(own["weight"]); own["weight"] != nil && err == nil {
			sub.Weight = string(weight)
		}
	}
	return tree, nil
}

// About returns the name, version and annotations of the revision's chart.
func (v *Revision) About() *manifest.Chart { return about(v.record.Chart) }

// About returns the chart's name, version and annotations.
func (c *Chart) About() *manifest.Chart { return about(c.chart) }

func about(c *chart.Chart) *manifest.Chart {
	if c == nil || c.Metadata == nil {
		return &manifest.Chart{}
	}
	return &manifest.Chart{Name: c.Name(), Original: c.Name(), Version: c.Metadata.Version, Annotations: c.Metadata.Annotations}
}

// treeOf reads a chart that Helm has rendered: its subcharts go by their aliases, and
// those that are switched off have been removed.
func treeOf(c *chart.Chart) (*manifest.Chart, error) {
	tree := about(c)
	tree.Files = lists.Map(c.Files, func(file *chart.File) string { return file.Name })
	for _, file := range c.Templates {
		for line := range strings.Lines(string(file.Data)) {
			if strings.Contains(line, manifest.GroupAnnotation) {
				tree.Mentions = append(tree.Mentions, line)
			}
		}
	}
	for _, sub := range c.Dependencies() {
		branch, err := treeOf(sub)
		if err != nil {
			return nil, err
		}
		if sub.Metadata.Type != "library" {
			tree.Subcharts = append(tree.Subcharts, branch)
		}
	}

	entries, err := declared(c)
	for _, entry := range entries {
		name := cmp.Or(entry.Alias, entry.Name)
		i := slices.IndexFunc(tree.Subcharts, func(sub *manifest.Chart) bool { return sub.Name == name })
		if i < 0 {
			i = len(tree.Subcharts)
			tree.Subcharts = append(tree.Subcharts, &manifest.Chart{Name: name, Disabled: c.Raw != nil})
		}
		tree.Subcharts[i].Original, tree.Subcharts[i].DependsOn = entry.Name, entry.DependsOn
	}
	// Helm loads subcharts in no fixed order.
	slices.SortFunc(tree.Subcharts, func(a, b *manifest.Chart) int { return cmp.Compare(a.Name, b.Name) })
	return tree, err
}

// entry is an item of a chart's dependencies.
type entry struct {
	Name      string `json:"name"`
	Alias     string `json:"alias"`
	DependsOn names  `json:"depends-on"`
}

type names []string

func (n *names) UnmarshalJSON(data []byte) error {
	if json.Unmarshal(data, (*[]string)(n)) != nil {
		return fmt.Errorf("depends-on is %s", data)
	}
	return nil
}

// declared reads the dependencies from the chart's own file, as Helm's type lacks depends-on.
func declared(c *chart.Chart) ([]entry, error) {
	var file struct {
		Dependencies []entry `json:"dependencies"`
	}
	if c.Raw == nil {
		file.Dependencies = lists.Map(c.Metadata.Dependencies, func(d *chart.Dependency) entry { return entry{Name: d.Name, Alias: d.Alias} })
	}
	for _, raw := range c.Raw {
		if raw.Name != chartutil.ChartfileName && raw.Name != "requirements.yaml" {
			continue
		}
		if err := yaml.Unmarshal(raw.Data, &file); err != nil {
			return nil, report.Errorf(report.InvalidInput, "%s/%s: %v", c.ChartFullPath(), raw.Name, innermost(err)).Try("write depends-on as a list, such as [db]")
		}
	}
	return file.Dependencies, nil
}

func innermost(err error) error {
	for errors.Unwrap(err) != nil {
		err = errors.Unwrap(err)
	}
	return err
}
