package order

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/progressive-helm/progressive-helm/internal/manifest"
)

// drawn is a random release, with what it asks for as pairs of resources.
type drawn struct {
	in Input
	// edges lists the positions of each resource that must precede another.
	edges [][2]int
}

type drawnResource struct {
	chart, group string
	wave         int
	passive      bool
}

func draw(t *rapid.T) drawn {
	d := drawn{in: Input{Chart: &manifest.Chart{Name: "shop"}}}
	subs := []string{"a", "b", "c"}
	waved, weighted := rapid.IntRange(0, 3).Draw(t, "waved") == 0, rapid.IntRange(0, 3).Draw(t, "weighted") == 0
	if waved {
		d.in.By = manifest.SyncWaveAnnotation
	}
	all := rapid.SliceOfN(rapid.Custom(func(t *rapid.T) drawnResource {
		r := drawnResource{
			chart:   rapid.SampledFrom([]string{"shop", "shop", "shop/a", "shop/b", "shop/c", "shop/a/n"}).Draw(t, "chart"),
			group:   rapid.SampledFrom([]string{"", "g", "h", "i"}).Draw(t, "group"),
			passive: rapid.IntRange(0, 4).Draw(t, "passive") == 0,
		}
		if r.passive {
			r.group = ""
		} else if waved {
			r.wave = rapid.IntRange(-1, 1).Draw(t, "wave")
		}
		return r
	}), 1, 12).Draw(t, "resources")
	link := func(from, to func(drawnResource, int) bool) {
		for i, a := range all {
			for j, b := range all {
				if !a.passive && !b.passive && from(a, i) && to(b, j) {
					d.edges = append(d.edges, [2]int{i, j})
				}
			}
		}
	}
	in := func(sub string) func(drawnResource, int) bool {
		return func(r drawnResource, _ int) bool { return manifest.Within(r.chart, "shop/"+sub) }
	}

	for i, r := range all {
		annotations := []string{fmt.Sprintf("group: %q", r.group)}
		if target := rapid.SampledFrom(all).Draw(t, "target"); !r.passive && target.group != "" && rapid.IntRange(0, 2).Draw(t, "depends") == 0 {
			annotations = append(annotations, "after: "+target.chart+"/"+target.group)
			link(func(a drawnResource, _ int) bool { return a.chart == target.chart && a.group == target.group },
				func(b drawnResource, j int) bool {
					return j == i || r.group != "" && b.chart == r.chart && b.group == r.group
				})
		}
		kind := "ConfigMap"
		if !r.passive {
			kind, annotations = "Job", append(annotations, fmt.Sprintf("wave: '%d'", r.wave))
			link(func(a drawnResource, _ int) bool { return a.wave < r.wave }, func(_ drawnResource, j int) bool { return j == i })
		}
		d.in.Resources = append(d.in.Resources, resource(strings.TrimPrefix(fmt.Sprintf("%s/%s/r%d | %s", r.chart, kind, i, strings.Join(annotations, ", ")), "shop/")))
	}
	follows := map[string][]string{}
	for i, name := range subs {
		sub := &manifest.Chart{Name: name}
		if i > 0 && rapid.IntRange(0, 2).Draw(t, "follows") == 0 {
			sub.DependsOn = []string{rapid.SampledFrom(subs[:i]).Draw(t, "sibling")}
			// The order reaches past a subchart that has no resources.
			follows[name] = append(slices.Clone(follows[sub.DependsOn[0]]), sub.DependsOn[0])
			for _, earlier := range follows[name] {
				link(in(earlier), in(name))
			}
		}
		if weighted {
			sub.Weight = strconv.Itoa(i)
			for _, lighter := range subs[:i] {
				link(in(lighter), in(name))
			}
		}
		d.in.Chart.Subcharts = append(d.in.Chart.Subcharts, sub)
	}
	return d
}

// cyclic works it out afresh, from the pairs of resources.
func (d drawn) cyclic() bool {
	edges := slices.Clone(d.edges)
	for {
		before := len(edges)
		rest := slices.Clone(edges)
		edges = slices.DeleteFunc(edges, func(e [2]int) bool {
			return !slices.ContainsFunc(rest, func(other [2]int) bool { return other[1] == e[0] })
		})
		if len(edges) == before {
			return before > 0
		}
	}
}

func TestRandomGraphs(t *testing.T) {
	layered, refused := 0, 0
	rapid.Check(t, func(t *rapid.T) {
		for range 10 {
			d := draw(t)
			o, _, err := Of(d.in)
			if d.cyclic() {
				require.ErrorContains(t, err, "cycle")
				refused++
				continue
			}
			require.NoError(t, err)
			if len(o) > 2 {
				layered++
			}

			var placed []manifest.Key
			names := map[string]bool{}
			for _, layer := range o {
				for _, name := range layer.After {
					require.True(t, names[name], "%s comes after what it needs", layer.Name)
				}
				require.False(t, names[layer.Name], "%s is the name of one layer", layer.Name)
				placed, names[layer.Name] = append(placed, layer.Resources...), true
			}
			keys := manifest.Keys(d.in.Resources)
			require.ElementsMatch(t, keys, placed, "every resource is in exactly one layer")

			index, precedes, backward := o.Index(), o.Precedence(), o.Backward(keys)
			batch := func(key manifest.Key) int {
				return slices.IndexFunc(backward, func(batch []manifest.Key) bool { return slices.Contains(batch, key) })
			}
			for _, edge := range d.edges {
				from, to := keys[edge[0]], keys[edge[1]]
				require.True(t, precedes(index[from], index[to]), "%s precedes %s in %s", from, to, sketch(o))
				require.Less(t, batch(to), batch(from), "%s is removed before %s", to, from)
			}

			again, _, _ := Of(d.in)
			require.Equal(t, o, again, "the order is the same on every run")
		}
	})
	t.Logf("%d releases had three layers or more, and %d a cycle", layered, refused)
	require.Positive(t, layered)
	require.Positive(t, refused)
}
