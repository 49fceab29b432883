package order

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/progressive-helm/progressive-helm/internal/manifest"
	"github.com/progressive-helm/progressive-helm/internal/report"
)

// wholeChart stands for every group of a chart, and all else that it has.
const wholeChart = "*"

// item is a resource with what it asks for.
type item struct {
	manifest.Resource

	chart *chart
	group string
	after []reference
	needs []manifest.Need
	// waved is set if its wave is its own word.
	waved bool
	wave  int
	// adrift is set if it depends on a group that is not there.
	adrift bool
	// definition is the CRD of its kind, if that is in the release.
	definition *item
	node       *node
}

// reference is one name in a list of groups.
type reference struct {
	name, annotation string
	// These are set once it is resolved.
	chart *chart
	group string
}

// loose reports whether it asks for no place.
func (it *item) loose() bool { return it.group == "" && !it.waved && !it.waits() }

func (it *item) waits() bool { return len(it.after)+len(it.needs) > 0 }

func (it *item) isIn(c *chart, group string) bool { return it.chart == c && it.group == group }

func (b *builder) readItems() error {
	for _, r := range b.Resources {
		it := &item{Resource: r, chart: b.chartAt(r.Chart())}
		err := errors.Join(
			manifest.Annotated(r, manifest.GroupAnnotation, &it.group, parseGroup),
			manifest.Annotated(r, manifest.NeedsAnnotation, &it.needs, manifest.ParseNeeds),
			it.readReferences(manifest.GroupsAnnotation),
			it.readReferences(manifest.DependsOnAnnotation),
			b.readWave(it),
		)
		if err != nil {
			return report.CauseOf(err, report.InvalidInput).Try("correct the annotation, or override it with --config")
		}
		b.items = append(b.items, it)
		b.byKey[r.Key()] = it
		if r.Source == "" && b.sequenced {
			b.warn("%s counts as the top chart's, as the post-renderer does not say which template it is from", r.Key())
		}
	}
	if b.By != "" && !slices.ContainsFunc(b.items, func(it *item) bool { return it.waved }) {
		b.warn("no resource has the annotation %s to order by", b.By)
	}
	return nil
}

func parseGroup(name string) (string, error) {
	if strings.ContainsAny(name, "/,*[\n") {
		return "", errors.New("a resource is in one group, whose name has none of / , * [")
	}
	return name, nil
}

func (it *item) readReferences(annotation string) error {
	var names []string
	err := manifest.Annotated(it.Resource, annotation, &names, manifest.ParseNames)
	for _, name := range names {
		it.after = append(it.after, reference{name: name, annotation: annotation})
	}
	return err
}

// resolveGroups finds what each reference names, and dissolves the groups that order
// nothing.
func (b *builder) resolveGroups() error {
	type group struct {
		chart *chart
		name  string
	}
	groups, linked := map[*chart][]string{}, map[group]bool{}
	for _, it := range b.items {
		if it.group != "" && !slices.Contains(groups[it.chart], it.group) {
			groups[it.chart] = append(groups[it.chart], it.group)
		}
	}
	for _, it := range b.items {
		for i := range it.after {
			if err := b.resolve(it, &it.after[i], groups); err != nil {
				return err
			}
			linked[group{it.after[i].chart, it.after[i].group}] = true
			b.sequenced = true
		}
		if it.waits() {
			linked[group{it.chart, it.group}] = true
		}
	}
	for _, it := range b.items {
		switch {
		case it.group == "":
		case linked[group{it.chart, it.group}] || len(groups[it.chart]) == 1:
			b.sequenced = true
		default:
			b.warn("group %s of %s has no edge to or from it, so it counts as no group (%s)", it.group, it.chart.path, it.Where(manifest.GroupAnnotation))
			it.group = ""
		}
	}
	return nil
}

func (b *builder) resolve(it *item, ref *reference, groups map[*chart][]string) (err error) {
	asker := fmt.Sprintf("annotation %s of %s in %s", ref.annotation, it.Key(), it.Where(ref.annotation))
	ref.chart, ref.group = it.chart, ref.name
	if i := strings.LastIndex(ref.name, "/"); i >= 0 {
		if ref.chart, err = b.anyChart(ref.name[:i], asker); err != nil {
			return err
		}
		ref.group = ref.name[i+1:]
	}
	switch {
	case ref.chart.Disabled:
		b.warn("%s names %s, which is switched off and so is not waited for", asker, ref.chart.path)
		ref.group = wholeChart
	case ref.group == wholeChart || slices.Contains(groups[ref.chart], ref.group):
	case ref.annotation == manifest.GroupsAnnotation && ref.chart == it.chart, ref.chart.mentions(ref.group), slices.Contains(b.Groups, ref.group):
		b.warn("%s names the group %s, which has no resource; it follows that chart's other groups instead", asker, ref.name)
		it.adrift = true
	default:
		return report.Errorf(report.InvalidInput, "%s names the group %q, and %s has no such group", asker, ref.group, ref.chart.path).
			Try("correct the name; %s; write CHART/GROUP for a group of another chart, or CHART/* for all of one", choices("groups", groups[ref.chart]))
	}
	return nil
}

// mentions reports whether the chart has a group that its values have switched off.
func (c *chart) mentions(group string) bool {
	word := regexp.MustCompile(manifest.GroupAnnotation + `["']?[\s:]+["']?` + regexp.QuoteMeta(group) + `($|[\s"',}])`)
	return slices.ContainsFunc(c.Mentions, word.MatchString)
}

// asked reports whether anything asks for an order.
func (b *builder) asked() bool {
	waves := map[int]bool{}
	for _, it := range b.items {
		if it.waits() {
			return true
		}
		if it.waved || !Passive(it.Key()) {
			waves[it.wave] = true
		}
	}
	return b.sequenced || len(waves) > 1
}
