// Package order sorts a release's resources into a graph of layers, by what its
// charts and annotations ask for. It reads no cluster.
package order

import (
	"cmp"
	"slices"

	"github.com/progressive-helm/progressive-helm/internal/manifest"
)

const (
	// Whole is the name of the only layer of a release that asks for no order.
	Whole = "release"
	// WebhooksSuffix turns a layer's name into that of the webhooks that its pods serve.
	WebhooksSuffix = " webhooks"
)

// Order lists a release's layers, each after those that it needs.
type Order []Layer

// Layer is a set of resources that are written together. It is stored with a
// revision: add fields, but never change one.
type Layer struct {
	Name string `json:"name"`
	// After names the layers that must be ready first, less those that they imply.
	After []string `json:"after,omitempty"`
	// Resources are in the order that they are written.
	Resources []manifest.Key `json:"resources"`
	// Ground is set for the layer of what runs nothing. It waits for none of it.
	Ground bool `json:"ground,omitempty"`
	// Awaits lists the resources of the ground that this layer waits for.
	Awaits []manifest.Key `json:"awaits,omitempty"`
	// Why explains the layer's contents, and its place in the order.
	Why []string `json:"-"`
}

// Input is everything that an order depends on.
type Input struct {
	// Resources are in Helm's order, each once.
	Resources []manifest.Resource
	Hooks     []manifest.Hook
	Chart     *manifest.Chart
	// Groups lists the names that the settings give, whether or not any resource fits.
	Groups []string
	// By is the annotation that gives waves, or "".
	By string
	// NoWeights is set if the subcharts' weights are not helm-spray's.
	NoWeights bool
}

// builder is an order in the making.
type builder struct {
	graph
	Input

	charts  []*chart // each before its subcharts
	items   []*item
	runners []pods
	byKey   map[manifest.Key]*item
	// sequenced is set if groups or subcharts are ordered. Otherwise the charts are
	// not told apart.
	sequenced bool
	warnings  []string
}

// Of makes the order, and says what it had to ignore. An error means a cycle, or a
// name or value that cannot be used.
func Of(in Input) (o Order, warnings []string, err error) {
	b := &builder{Input: in, byKey: map[manifest.Key]*item{}}
	b.addChart(in.Chart, nil)
	if err = b.readCharts(); err == nil && !in.NoWeights {
		err = b.readWeights()
	}
	if err = cmp.Or(err, b.readItems()); err == nil {
		err = b.resolveGroups()
	}
	if err != nil {
		return nil, nil, err
	}
	if !b.asked() {
		return Single(in.Resources), b.warnings, nil
	}
	b.place()
	if err := b.link(); err != nil {
		return nil, nil, err
	}
	return b.layers(), b.warnings, nil
}

// Single is Helm's order: one layer.
func Single(resources []manifest.Resource) Order {
	return Order{{Name: Whole, Resources: manifest.Keys(resources), Why: []string{"the chart asks for no order, so all resources are one layer, in Helm's order"}}}
}

// Index gives the position of the layer of each resource.
func (o Order) Index() map[manifest.Key]int {
	index := map[manifest.Key]int{}
	for i, layer := range o {
		for _, key := range layer.Resources {
			index[key] = i
		}
	}
	return index
}

// Precedence returns the test of whether the layer at one position is ready before
// that at another begins.
func (o Order) Precedence() func(earlier, later int) bool {
	position := map[string]int{}
	before := make([]set, len(o))
	for i, layer := range o {
		position[layer.Name] = i
		for _, name := range layer.After {
			before[i].add(position[name])
			before[i].addAll(&before[position[name]])
		}
	}
	return func(earlier, later int) bool { return before[later].has(earlier) }
}

// Backward sorts resources into batches, so that each comes before what its layer
// needs. Those that the order does not know come first. Within a batch they keep
// their order, and no batch is empty.
func (o Order) Backward(keys []manifest.Key) [][]manifest.Key {
	height := map[string]int{}
	for _, layer := range slices.Backward(o) {
		for _, name := range layer.After {
			height[name] = max(height[name], height[layer.Name]+1)
		}
	}
	batches, index := make([][]manifest.Key, len(o)+1), o.Index()
	for _, key := range keys {
		batch := 0
		if i, known := index[key]; known {
			batch = height[o[i].Name]
		}
		batches[batch] = append(batches[batch], key)
	}
	return slices.DeleteFunc(batches, func(batch []manifest.Key) bool { return batch == nil })
}

// Fit returns a stored order with just the given resources. It may lack one whose kind
// was not known to have no namespace: that goes in the last layer.
func (o Order) Fit(resources []manifest.Resource) Order {
	if len(o) == 0 {
		return Single(resources)
	}
	o = slices.Clone(o)
	there, placed := manifest.Index(resources), o.Index()
	absent := func(key manifest.Key) bool { return there[key].Unstructured == nil }
	for i := range o {
		o[i].Resources, o[i].Awaits = slices.DeleteFunc(slices.Clone(o[i].Resources), absent), slices.DeleteFunc(slices.Clone(o[i].Awaits), absent)
	}
	for _, key := range manifest.Keys(resources) {
		if _, known := placed[key]; !known {
			o[len(o)-1].Resources = append(o[len(o)-1].Resources, key)
		}
	}
	return o
}
