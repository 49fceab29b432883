package order

import (
	"fmt"
	"slices"

	"github.com/progressive-helm/progressive-helm/internal/lists"
)

// linkDefaults adds the edges that nothing has asked for, the weightier first.
func (b *builder) linkDefaults() {
	all := b.where(func(*node) bool { return true })
	ground := lists.Filter(b.nodes, func(n *node) bool { return n.role == grounded })
	last := lists.Filter(b.nodes, func(n *node) bool { return n.role == patched })
	b.prefer(ground, all, "what runs nothing and has no group goes first")
	b.prefer(slices.Concat(all, ground), last, "a webhook with no caBundle refuses every request until a post hook has given it one")
	b.linkSupplies()
	b.linkIntercepted()
	if b.sequenced {
		b.linkRest()
	}
}

// linkSupplies puts what runs nothing, where it is not in the ground, after its operator and
// before the pods that use it.
func (b *builder) linkSupplies() {
	for _, n := range b.where(func(n *node) bool { return n.passive }) {
		for _, it := range n.items {
			if it.definition != nil && b.sequenced {
				b.prefer(b.within(it.definition.chart), []*node{n}, fmt.Sprintf("%s (%s) follows the chart that defines its kind", it.Key(), it.Source))
			}
		}
		for _, it := range n.items {
			for _, user := range b.users(it) {
				b.prefer([]*node{n}, []*node{user.node}, fmt.Sprintf("%s (%s) uses %s", user.Key(), user.Source, it.Key()))
			}
		}
		active := n.address
		active.passive = false
		b.prefer([]*node{n}, b.where(func(other *node) bool { return other.address == active }), "what runs nothing and has no group goes first")
	}
}

// linkIntercepted puts custom resources after the webhooks that name their group.
func (b *builder) linkIntercepted() {
	for _, webhook := range lists.Filter(b.items, func(it *item) bool { return it.node.behind != nil }) {
		_, groups := webhook.Backends()
		for _, it := range lists.Filter(b.items, func(it *item) bool { return it.Key().Custom() && slices.Contains(groups, it.Key().Group) }) {
			b.prefer([]*node{webhook.node}, []*node{it.node}, fmt.Sprintf("%s (%s) intercepts %s", webhook.Key(), webhook.Source, it.Key()))
		}
	}
}

// checkSupplies warns of pods that wait for something that waits for them.
func (b *builder) checkSupplies() {
	for _, it := range lists.Filter(b.items, func(it *item) bool { return it.node.role != grounded && Configures(it.Key()) }) {
		for _, user := range lists.Filter(b.users(it), func(p pods) bool { return b.precedes(p.node, it.node) }) {
			b.warn("%s (%s) uses %s (%s), which comes in a later layer, so on a first install it may never start", user.Key(), user.Source, it.Key(), it.Source)
		}
	}
}

func (b *builder) linkRest() {
	groupsOf := func(c *chart) []*node {
		return b.where(func(n *node) bool { return n.role == grouped && n.chart == c })
	}
	for _, it := range b.items {
		for _, ref := range it.after {
			if it.adrift && len(b.named(ref)) == 0 {
				b.prefer(groupsOf(ref.chart), b.peers(it), fmt.Sprintf("%s, and %s is not there", it.Cite(ref.annotation), ref.name))
			}
		}
	}
	for _, c := range b.charts {
		b.prefer(groupsOf(c), b.where(func(n *node) bool { return n.role == rest && !n.passive && n.chart == c }), "what has no group follows the groups of its chart")
	}
	// From the leaves up, so that where edges give way, it is those of the outer chart.
	for _, c := range slices.Backward(b.charts) {
		own := b.where(func(n *node) bool { return n.chart == c && !n.passive })
		for _, sub := range c.listed {
			b.prefer(b.within(sub), own, fmt.Sprintf("chart %s has %s: %s (%s)", c.Name, subchartsAnnotation, sub.Name, c.file()))
		}
		for _, sub := range c.children {
			b.prefer(b.within(sub), own, fmt.Sprintf("chart %s follows its subcharts (%s)", c.Name, c.file()))
		}
	}
}
