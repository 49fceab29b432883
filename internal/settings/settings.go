// Package settings reads progressive-helm.yaml and --config, which say what a
// chart's annotations would, for charts that cannot be edited.
package settings

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/progressive-helm/progressive-helm/internal/lists"
	"github.com/progressive-helm/progressive-helm/internal/manifest"
	"github.com/progressive-helm/progressive-helm/internal/order"
	"github.com/progressive-helm/progressive-helm/internal/plan"
	"github.com/progressive-helm/progressive-helm/internal/report"
)

// ChartFile is the name of the settings in a chart's root.
const ChartFile = "progressive-helm.yaml"

// Settings is the content of one file, or of several. The zero value is empty.
type Settings struct {
	// Steps is nil unless a file gives them.
	Steps []plan.Step
	Surge plan.Surge
	// OrderBy is the annotation that gives waves, or "".
	OrderBy string
	// Weights is nil unless a file says whether the subcharts' weights give their order.
	Weights *bool
	// Checks adds up those of all files.
	Checks []plan.Check
	rules  []rule
	edges  []edge
	gates  []gate
}

// edge says what a Chart.yaml's depends-on would.
type edge struct {
	where, subchart string
	after           []string
}

// rule adds annotations to the resources that it matches.
type rule struct {
	match

	where       string
	annotations map[string]string
}

// match fits the resources that have all that it names. Kind, name and chart are globs in lower case.
type match struct {
	kind, name, chart string
	labels            map[string]string
}

// Over returns the settings together with weaker ones.
func (s Settings) Over(weaker Settings) Settings {
	if s.Steps == nil {
		s.Steps = weaker.Steps
	}
	s.Surge, s.OrderBy, s.Weights = cmp.Or(s.Surge, weaker.Surge), cmp.Or(s.OrderBy, weaker.OrderBy), cmp.Or(s.Weights, weaker.Weights)
	s.rules, s.edges = slices.Concat(weaker.rules, s.rules), slices.Concat(weaker.edges, s.edges)
	s.Checks = slices.Concat(weaker.Checks, s.Checks)
	s.gates = slices.Concat(slices.DeleteFunc(slices.Clone(weaker.gates), func(g gate) bool { return s.hasGate(g.Name) }), s.gates)
	return s
}

// Annotate sets what the settings add to each of the resources and hooks. Of two
// rules, the later wins. It returns a warning for each rule that matches nothing.
func (s Settings) Annotate(resources []manifest.Resource, hooks []manifest.Hook) (warnings []string) {
	var all []*manifest.Resource
	for i := range resources {
		all = append(all, &resources[i])
	}
	for i := range hooks {
		all = append(all, &hooks[i].Resource)
	}
	for _, rule := range s.rules {
		matched := false
		for _, r := range all {
			if !rule.matches(*r) {
				continue
			}
			matched = true
			for key, value := range rule.annotations {
				r.Add(key, value, rule.where)
			}
		}
		if !matched {
			warnings = append(warnings, fmt.Sprintf("the match at %s fits no resource", rule.where))
		}
	}
	return warnings
}

// Order completes the input of an order with what the settings say. It returns a warning
// for each subchart whose own settings are not read.
func (s Settings) Order(in *order.Input) (warnings []string, err error) {
	in.By, in.NoWeights = s.OrderBy, s.Weights != nil && !*s.Weights
	in.Groups = append(in.Groups, lists.Map(s.rules, func(r rule) string { return r.annotations[manifest.GroupAnnotation] })...)
	subcharts := map[string]*manifest.Chart{}
	in.Chart.Each(func(below string, sub *manifest.Chart) {
		subcharts[below] = sub
		if slices.Contains(sub.Files, ChartFile) {
			warnings = append(warnings, fmt.Sprintf("the %s of subchart %s is not read; repeat what it says in that of the top chart", ChartFile, below))
		}
	})
	for _, e := range s.edges {
		top, _, _ := strings.Cut(e.subchart, "/")
		if sub := subcharts[e.subchart]; sub != nil {
			sub.DependsOn, sub.DependsOnIn = e.after, e.where
		} else if subcharts[top] == nil || !subcharts[top].Disabled {
			return nil, report.Errorf(report.InvalidInput, "%s names %q, and there is no such subchart", e.where, e.subchart).
				Try("use its alias if it has one, and a path such as db/metrics if it is nested")
		}
	}
	return warnings, nil
}

func (m match) matches(r manifest.Resource) bool {
	for key, want := range m.labels {
		if value, set := r.GetLabels()[key]; !set || value != want {
			return false
		}
	}
	return fits(m.kind, r.GetKind()) && fits(m.name, r.GetName()) && fits(m.chart, path.Base(r.Chart()))
}

func fits(glob, text string) bool {
	matched, _ := path.Match(glob, strings.ToLower(text)) // Parse has checked the glob
	return glob == "" || matched
}
