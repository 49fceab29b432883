package order

import (
	"math/big"
	"slices"

	"github.com/progressive-helm/progressive-helm/internal/lists"
)

// set is a set of small numbers. The zero value is empty.
type set struct{ bits big.Int }

func (s *set) has(i int) bool    { return s.bits.Bit(i) == 1 }
func (s *set) add(i int)         { s.bits.SetBit(&s.bits, i, 1) }
func (s *set) addAll(other *set) { s.bits.Or(&s.bits, &other.bits) }

// edge says that one node is ready before another begins.
type edge struct {
	from, to *node
	why      string
}

// graph is a set of nodes with edges that never form a cycle.
type graph struct {
	nodes []*node
	// into has the edges that end at each node, and before all nodes that lead to it.
	into   [][]edge
	before []set
	// cycle is the first that a required edge would have closed.
	cycle []edge
}

// prepare readies the graph for edges, once it has all of its nodes.
func (g *graph) prepare() { g.into, g.before = make([][]edge, len(g.nodes)), make([]set, len(g.nodes)) }

func (g *graph) precedes(a, b *node) bool { return g.before[b.id].has(a.id) }

// require adds an edge from each of some nodes to each of others.
func (g *graph) require(from, to []*node, why string) {
	for _, a := range from {
		for _, b := range to {
			if e := (edge{a, b, why}); !g.add(e) && g.cycle == nil {
				g.cycle = append(g.path(b, a), e)
			}
		}
	}
}

// prefer is require, but leaves out each edge that would close a cycle.
func (g *graph) prefer(from, to []*node, why string) {
	for _, a := range from {
		for _, b := range to {
			g.add(edge{a, b, why})
		}
	}
}

// add reports whether the edge closes no cycle. One that others imply is not kept.
func (g *graph) add(e edge) bool {
	if e.from == e.to || g.precedes(e.to, e.from) {
		return false
	}
	if g.precedes(e.from, e.to) {
		return true
	}
	g.into[e.to.id] = append(g.into[e.to.id], e)
	for _, n := range g.nodes {
		if n == e.to || g.precedes(e.to, n) {
			g.before[n.id].add(e.from.id)
			g.before[n.id].addAll(&g.before[e.from.id])
		}
	}
	return true
}

// path returns edges that lead from one node to another that it precedes, or is.
func (g *graph) path(from, to *node) []edge {
	if from == to {
		return nil
	}
	edges := g.into[to.id]
	i := slices.IndexFunc(edges, func(e edge) bool { return e.from == from })
	if i < 0 {
		i = slices.IndexFunc(edges, func(e edge) bool { return g.precedes(from, e.from) })
	}
	return append(g.path(from, edges[i].from), edges[i])
}

// nearest returns those of the nodes that precede n with none of the others between.
func (g *graph) nearest(nodes []*node, n *node) []*node {
	earlier := lists.Filter(nodes, func(other *node) bool { return g.precedes(other, n) })
	var implied set
	for _, other := range earlier {
		implied.addAll(&g.before[other.id])
	}
	return lists.Filter(earlier, func(other *node) bool { return !implied.has(other.id) })
}
