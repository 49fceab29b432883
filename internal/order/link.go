package order

import (
	"fmt"
	"maps"
	"slices"

	"github.com/progressive-helm/progressive-helm/internal/manifest"
	"github.com/progressive-helm/progressive-helm/internal/report"
)

// maxLayers bounds the work of linking, which grows with the cube of their number.
const maxLayers = 500

// link adds the edges that were asked for, and then those of the default rules that
// do not contradict them.
func (b *builder) link() error {
	if len(b.nodes) > maxLayers {
		return report.Errorf(report.InvalidInput, "the order has %d layers, and at most %d are supported", len(b.nodes), maxLayers).
			Try("put more resources in each group or wave")
	}
	b.prepare()
	b.linkGroups()
	b.linkCharts()
	b.linkWaves()
	b.linkKinds()
	if b.cycle != nil {
		return b.explainCycle()
	}
	b.linkDefaults()
	b.checkSupplies()
	return nil
}

func (b *builder) named(ref reference) []*node {
	if ref.group == wholeChart {
		return b.within(ref.chart)
	}
	return b.where(func(n *node) bool { return n.role == grouped && n.chart == ref.chart && n.group == ref.group })
}

// peers returns the nodes that an item's wishes bind: all of its group.
func (b *builder) peers(it *item) []*node {
	return b.where(func(n *node) bool {
		return n == it.node || n.behind == it.node || it.group != "" && n.role == grouped && it.isIn(n.chart, n.group)
	})
}

func (b *builder) linkGroups() {
	for _, it := range b.items {
		for _, ref := range it.after {
			b.require(b.named(ref), b.peers(it), it.Cite(ref.annotation))
		}
	}
}

func (b *builder) linkCharts() {
	if !b.sequenced {
		return
	}
	for _, c := range b.charts {
		for _, sibling := range c.after {
			b.require(b.within(sibling), b.within(c), fmt.Sprintf("subchart %s has depends-on: %s (%s)", c.Name, sibling.Name, c.declaredIn()))
		}
		for _, other := range b.root().children {
			if c.weighted && other.weighted && other.weight < c.weight {
				b.require(b.within(other), b.within(c), fmt.Sprintf("%s.weight is %d and %s.weight is %d (the values)", c.Name, c.weight, other.Name, other.weight))
			}
		}
	}
}

func (b *builder) linkWaves() {
	waves := map[int][]*node{}
	for _, n := range b.where(func(n *node) bool { return n.role != vacant }) {
		waves[n.wave] = append(waves[n.wave], n)
	}
	sorted := slices.Sorted(maps.Keys(waves))
	for i := 1; i < len(sorted); i++ {
		for _, n := range waves[sorted[i]] {
			why := fmt.Sprintf("what has no %s is in wave 0", b.By)
			if own := slices.IndexFunc(n.items, func(it *item) bool { return it.waved }); own >= 0 {
				why = n.items[own].Cite(b.By)
			} else if n.wave != 0 {
				why = fmt.Sprintf("it is in wave %d", n.wave)
			}
			b.require(waves[sorted[i-1]], []*node{n}, why)
		}
	}
}

// linkKinds adds the edges without which a write would be refused.
func (b *builder) linkKinds() {
	for _, first := range b.items {
		if first.node.role == grounded || !first.Key().Is(manifest.CRD, manifest.Namespace) {
			continue
		}
		for _, it := range b.items {
			if it.node != first.node && (it.definition == first || first.Key() == manifest.NewKey(manifest.Namespace, "", it.GetNamespace())) {
				b.require([]*node{first.node}, []*node{it.node}, fmt.Sprintf("%s (%s) needs %s (%s)", it.Key(), it.Source, first.Key(), first.Source))
			}
		}
	}
	for _, n := range b.where(func(n *node) bool { return n.behind != nil }) {
		b.require([]*node{n.behind}, []*node{n}, fmt.Sprintf("%s follows the workload that serves it (%s)", n.items[0].Key(), n.items[0].Source))
	}
}
