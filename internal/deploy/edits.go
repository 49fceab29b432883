package deploy

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/progressive-helm/progressive-helm/internal/cluster"
	"github.com/progressive-helm/progressive-helm/internal/manifest"
	"github.com/progressive-helm/progressive-helm/internal/release"
)

// edits tells what people have changed by hand while a run lasts. The run fails rather than
// write over that. Its methods take nil, for a run that knows of none.
type edits struct {
	cluster *cluster.Client
	// changing holds the objects that the run changes, and unwritten those that it may yet write over.
	changing, unwritten []manifest.Key

	mu sync.Mutex
	// excused holds what was there before the run, and what the chart's own hooks did.
	excused map[manifest.Key][]manifest.Edit
	// blind is set once that is not known.
	blind bool
}

// watchEdits begins to tell edits, unless those of people cannot be told from the chart's own.
func (d *deployment) watchEdits() {
	if d.options.OverwriteEdits || runsKubectl(d.revision) {
		return
	}
	e := &edits{cluster: d.cluster, excused: map[manifest.Key][]manifest.Edit{}}
	for _, c := range d.plan.Changes() {
		e.unwritten, e.excused[c.Key()] = append(e.unwritten, c.Key()), manifest.Edits(c.Live)
		if c.Differs() {
			e.changing = append(e.changing, c.Key())
		}
	}
	d.edits, d.release.Edits = e, e.of
}

var kubectl = regexp.MustCompile(`\bkubectl[^.]`) // not kubectl.kubernetes.io

// runsKubectl reports whether a pod or a script names kubectl, and may run at any time.
func runsKubectl(revision *release.Revision) bool {
	all := slices.Clone(revision.Resources)
	for _, test := range manifest.HooksFor(revision.Hooks, manifest.Test) {
		all = append(all, test.Resource)
	}
	return slices.ContainsFunc(all, func(r manifest.Resource) bool {
		return (r.Key().RunsPods() || r.Key().Is(manifest.ConfigMap)) && kubectl.MatchString(fmt.Sprint(r.Object))
	})
}

// of returns the edits that a live object, which may be nil, has had during the run.
func (e *edits) of(live *unstructured.Unstructured) []manifest.Edit {
	if e == nil || live == nil {
		return nil
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	excused, known := e.excused[manifest.KeyOf(live)]
	if e.blind || !known {
		return nil
	}
	return except(manifest.Edits(live), excused)
}

func except(all, others []manifest.Edit) []manifest.Edit {
	return slices.DeleteFunc(all, func(edit manifest.Edit) bool { return slices.ContainsFunc(others, edit.Same) })
}

// read returns the edits of some objects.
func (e *edits) read(ctx context.Context, keys []manifest.Key) (map[manifest.Key][]manifest.Edit, error) {
	var mu sync.Mutex
	found := map[manifest.Key][]manifest.Edit{}
	return found, cluster.Each(ctx, keys, func(_ int, key manifest.Key) error {
		live, err := e.cluster.Get(ctx, key)
		mu.Lock()
		defer mu.Unlock()
		found[key] = e.of(live)
		return err
	})
}

// excusing runs hooks, and takes what changes meanwhile for their work: many use kubectl.
func (e *edits) excusing(ctx context.Context, hooks []manifest.Hook, run func()) {
	if e == nil || !slices.ContainsFunc(hooks, manifest.Hook.Runs) {
		run()
		return
	}
	before, errBefore := e.read(ctx, e.changing)
	run()
	after, errAfter := e.read(ctx, e.unwritten)
	e.mu.Lock()
	defer e.mu.Unlock()
	e.blind = e.blind || errBefore != nil || errAfter != nil || ctx.Err() != nil
	for key, found := range after {
		e.excused[key] = append(e.excused[key], except(found, before[key])...)
	}
}
