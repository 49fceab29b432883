package order

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/progressive-helm/progressive-helm/internal/lists"
	"github.com/progressive-helm/progressive-helm/internal/manifest"
	"github.com/progressive-helm/progressive-helm/internal/report"
)

// layers turns the nodes that have resources into layers: by how many must be ready
// one after another before them, and then by name.
func (b *builder) layers() Order {
	b.nameNodes()
	nodes := lists.Filter(b.nodes, func(n *node) bool { return !n.empty() })
	depths := map[*node]int{}
	var depth func(*node) int
	depth = func(n *node) int {
		if _, known := depths[n]; !known {
			depths[n] = 0
			for _, earlier := range b.nearest(nodes, n) {
				depths[n] = max(depths[n], depth(earlier)+1)
			}
		}
		return depths[n]
	}
	sorted := slices.SortedFunc(slices.Values(nodes), func(x, y *node) int {
		return cmp.Or(cmp.Compare(depth(x), depth(y)), cmp.Compare(x.name, y.name))
	})

	var o Order
	for _, n := range sorted {
		layer := Layer{Name: n.name, Ground: n.role == grounded, Resources: keys(n.items), Awaits: keys(n.awaits), Why: b.membership(n)}
		var reasons []string
		after := map[string][]string{}
		for _, earlier := range b.nearest(sorted, n) {
			steps := lists.Map(b.path(earlier, n), func(e edge) string { return e.why })
			slices.Reverse(steps)
			why := strings.Join(steps, ", and ")
			if after[why] == nil {
				reasons = append(reasons, why)
			}
			layer.After = append(layer.After, earlier.name)
			after[why] = append(after[why], earlier.name)
		}
		for _, why := range reasons {
			layer.Why = append(layer.Why, fmt.Sprintf("after %s: %s", strings.Join(after[why], ", "), why))
		}
		o = append(o, layer)
	}
	if o == nil {
		return Single(nil)
	}
	return o
}

func keys(items []*item) []manifest.Key {
	return append([]manifest.Key{}, lists.Map(items, (*item).Key)...)
}

// membership says why a node's resources are together, and what they need.
func (b *builder) membership(n *node) (why []string) {
	switch i := slices.IndexFunc(n.items, func(it *item) bool { return it.group != "" }); {
	case n.role == grounded:
		why = append(why, "these run nothing and have no group, so they go first")
	case n.behind != nil || n.passive:
	case n.role == grouped && i >= 0:
		why = append(why, n.items[i].Cite(manifest.GroupAnnotation))
	case n.role == rest && b.sequenced:
		why = append(why, fmt.Sprintf("what chart %s has in no group", n.chart.path))
	}
	if i := slices.IndexFunc(n.items, func(it *item) bool { return it.waved }); i >= 0 && b.firstWave(n) {
		why = append(why, n.items[i].Cite(b.By))
	}
	for _, it := range n.items {
		if len(it.needs) > 0 {
			why = append(why, it.Cite(manifest.NeedsAnnotation))
		}
	}
	return why
}

// firstWave reports whether no edge tells of the node's wave.
func (b *builder) firstWave(n *node) bool {
	return len(b.where(func(other *node) bool { return other.role != vacant && other.wave < n.wave })) == 0
}

func (b *builder) nameNodes() {
	manyWaves := slices.ContainsFunc(b.nodes, func(n *node) bool { return n.wave != 0 })
	taken := map[string]int{}
	for _, n := range b.nodes {
		if n.empty() && n.role != vacant {
			continue
		}
		switch n.name = b.nameOf(n); {
		case n.behind != nil:
			n.name = n.behind.name + WebhooksSuffix // it was made, and so named, before this one
		case manyWaves && n.name == Whole:
			n.name = fmt.Sprintf("wave %d", n.wave)
		case manyWaves && n.role != grounded && n.role != patched && n.role != vacant:
			n.name += fmt.Sprintf(" wave %d", n.wave)
		}
		taken[n.name]++
		if taken[n.name] > 1 {
			n.name += fmt.Sprintf(" (%d)", taken[n.name])
		}
	}
}

func (b *builder) nameOf(n *node) string {
	switch alone := len(b.where(func(other *node) bool { return other.chart == n.chart && other.behind == nil && !other.passive })) == 1; {
	case n.role == grounded:
		return "base"
	case n.role == patched:
		return "webhooks"
	case n.passive && (alone || n.role == rest):
		return cmp.Or(n.chart.label(), n.chart.Name) + " configuration"
	case n.role == grouped:
		return path.Join(n.chart.label(), n.group)
	case n.role == waiting && !alone:
		return n.items[max(slices.IndexFunc(n.items, func(it *item) bool { return it.Key().RunsPods() }), 0)].Key().String()
	case !b.sequenced:
		return Whole
	}
	return cmp.Or(n.chart.label(), n.chart.Name)
}

func (b *builder) explainCycle() error {
	b.nameNodes()
	names := append([]string{b.cycle[0].from.name}, lists.Map(b.cycle, func(e edge) string { return e.to.name })...)
	lines := lists.Map(b.cycle, func(e edge) string { return fmt.Sprintf("%s comes after %s: %s", e.to.name, e.from.name, e.why) })
	return report.Errorf(report.InvalidInput, "the order has a cycle: %s\n%s", strings.Join(names, " → "), strings.Join(lines, "\n")).
		Try("remove one of these edges, in the chart or with --config")
}
