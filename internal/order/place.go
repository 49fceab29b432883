package order

import (
	"fmt"
	"slices"

	"github.com/progressive-helm/progressive-helm/internal/lists"
	"github.com/progressive-helm/progressive-helm/internal/manifest"
)

// role is why a node's resources are together.
type role int

const (
	grounded role = iota // they run nothing and ask for no place
	grouped              // they name the same group
	waiting              // they have no group, and wait for the same things
	rest                 // they are what is left of a chart
	patched              // they are webhooks that do not work until a post hook has run
	vacant               // it stands for a chart with nothing to wait for
)

// address tells nodes apart.
type address struct {
	role  role
	chart *chart
	group string
	wave  int
	// waits is what its resources wait for, where that is all that they share.
	waits string
	// passive is set for what runs nothing, has no group, and yet cannot be in the ground.
	passive bool
	// behind is set for the webhooks that the pods of another node serve.
	behind *node
}

// node is a layer in the making.
type node struct {
	address

	id            int
	items, awaits []*item
	name          string
}

func (n *node) empty() bool { return len(n.items)+len(n.awaits) == 0 }

func (b *builder) at(a address) *node {
	if !b.sequenced {
		a.chart = b.root()
	}
	if i := slices.IndexFunc(b.nodes, func(n *node) bool { return n.address == a }); i >= 0 {
		return b.nodes[i]
	}
	b.nodes = append(b.nodes, &node{address: a, id: len(b.nodes)})
	return b.nodes[len(b.nodes)-1]
}

// place puts each item in a node.
func (b *builder) place() {
	defined := manifest.Definitions(b.Resources)
	for _, it := range b.items {
		if template := it.Template(); template != nil {
			b.runners = append(b.runners, pods{it, template, manifest.ConfigRefs(template.Spec, it.GetNamespace())})
		}
		it.definition = b.byKey[defined[it.Key().GroupKind()].CRD]
		it.node = b.at(it.address())
	}

	for _, it := range lists.Filter(b.items, (*item).loose) {
		b.attach(it)
	}
	for _, it := range lists.Filter(b.items, (*item).loose) {
		b.follow(it)
	}
	// Webhooks go before the objects that they intercept, whatever Helm's order says.
	for _, first := range []bool{true, false} {
		for _, it := range b.items {
			if first == (it.node.behind != nil && !it.Key().Custom()) {
				it.node.items = append(it.node.items, it)
			}
		}
	}
	b.shareOutWaits()
	for _, c := range b.charts {
		if b.sequenced && len(b.within(c)) == 0 {
			b.at(address{role: vacant, chart: c})
		}
	}
}

func (it *item) address() address {
	passive := Passive(it.Key()) && !it.waved
	a := address{role: rest, chart: it.chart, wave: it.wave}
	switch {
	case it.group != "":
		a.role, a.group = grouped, it.group
	case it.waits():
		a.role, a.waits, a.passive = waiting, fmt.Sprint(it.needs), passive
		for _, ref := range it.after {
			a.waits += fmt.Sprintf(" %s/%s", ref.chart.path, ref.group)
		}
	case passive && it.definition == nil:
		return address{role: grounded}
	case passive:
		a.passive = it.definition.chart != it.chart // it needs its operator, and pods may need it
	}
	return a
}

// attach moves an autoscaler to its workload, and a resource of the ground to its
// Namespace.
func (b *builder) attach(it *item) {
	var host *item
	switch {
	case it.Key().Is(manifest.Autoscaler):
		host = b.byKey[manifest.ScaleTarget(it.Unstructured)]
	case it.node.role == grounded:
		host = b.byKey[manifest.NewKey(manifest.Namespace, "", it.GetNamespace())]
	}
	if host != nil {
		it.node = host.node
	}
}

// follow moves a webhook configuration or an APIService to a node behind its
// workload, with the workload's neighbours that the webhook intercepts.
func (b *builder) follow(it *item) {
	if it.Key().Is(manifest.CRD) {
		return
	}
	services, groups := it.Backends()
	if len(services) > 0 && it.lacksCABundle() && slices.ContainsFunc(manifest.HooksFor(b.Hooks, manifest.PostInstall), func(h manifest.Hook) bool {
		return h.Runs() && h.Chart() == it.Chart()
	}) {
		it.node = b.at(address{role: patched, chart: b.root()})
		return
	}
	for _, key := range services {
		service := b.byKey[key]
		i := slices.IndexFunc(b.runners, func(p pods) bool { return service != nil && p.Key().IsWorkload() && p.uses(service) })
		if i < 0 {
			continue
		}
		server := b.runners[i].node
		behind := server.address
		behind.behind = server
		it.node = b.at(behind)
		for _, other := range b.items {
			if other.node == server && other.Key().Custom() && !Passive(other.Key()) && slices.Contains(groups, other.Key().Group) {
				other.node = it.node
			}
		}
		return
	}
}

// shareOutWaits says which nodes wait for the resources of the ground: those that use
// them, and otherwise their chart's last. A custom resource's chart always does.
func (b *builder) shareOutWaits() {
	lastWave := 0
	if !b.sequenced {
		for _, it := range b.items {
			lastWave = max(lastWave, it.wave)
		}
	}
	for _, it := range lists.Filter(b.items, func(it *item) bool { return it.node.role == grounded && it.slow() }) {
		nodes := lists.Map(b.users(it), func(user pods) *node { return user.node })
		if nodes == nil || it.Key().Custom() && !slices.ContainsFunc(nodes, func(n *node) bool { return n.chart.within(it.chart) || !b.sequenced }) {
			nodes = append(nodes, b.at(address{role: rest, chart: it.chart, wave: lastWave}))
		}
		for _, n := range nodes {
			if !slices.Contains(n.awaits, it) {
				n.awaits = append(n.awaits, it)
			}
		}
	}
}

// where returns the nodes that pass the test, but for those that come first or last of all,
// and those that have been emptied.
func (b *builder) where(test func(*node) bool) []*node {
	return lists.Filter(b.nodes, func(n *node) bool {
		return n.role != grounded && n.role != patched && (n.role == vacant || !n.empty()) && test(n)
	})
}

// within returns the nodes of a chart and its subcharts.
func (b *builder) within(c *chart) []*node {
	return b.where(func(n *node) bool { return n.chart.within(c) })
}

func (b *builder) users(it *item) []pods {
	return lists.Filter(b.runners, func(p pods) bool { return p.uses(it) })
}
