// Package edits tells what people change by hand while a run lasts. The run fails rather than
// write over such an edit.
package edits

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/progressive-helm/progressive-helm/internal/cluster"
	"github.com/progressive-helm/progressive-helm/internal/manifest"
	"github.com/progressive-helm/progressive-helm/internal/plan"
	"github.com/progressive-helm/progressive-helm/internal/release"
	"github.com/progressive-helm/progressive-helm/internal/store"
)

// Tracker tells the edits of a run's objects. Its methods take nil, for a run that tracks none.
type Tracker struct {
	cluster *cluster.Client
	// changing lists the objects that the run changes, and atRisk those that the run may yet write over.
	changing, atRisk []manifest.Key

	mu sync.Mutex
	// excused has the edits from before the run, and those that the chart's own hooks have made.
	excused map[manifest.Key][]manifest.Edit
	// blind is set once the hooks' edits are not known.
	blind bool
}

// Track returns nil if people's edits could not be told from the chart's own.
func Track(client *cluster.Client, revision *release.Revision, changes []plan.Change) *Tracker {
	if runsKubectl(revision) {
		return nil
	}
	t := &Tracker{cluster: client, excused: map[manifest.Key][]manifest.Edit{}}
	for _, c := range changes {
		t.atRisk = append(t.atRisk, c.Key())
		t.excused[c.Key()] = manifest.Edits(c.Live)
		if c.Differs() {
			t.changing = append(t.changing, c.Key())
		}
	}
	return t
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

// Of returns the edits that a live object, which may be nil, has had during the run.
func (t *Tracker) Of(live *unstructured.Unstructured) []manifest.Edit {
	if t == nil || live == nil {
		return nil
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	excused, known := t.excused[manifest.KeyOf(live)]
	if t.blind || !known {
		return nil
	}
	return Except(manifest.Edits(live), excused)
}

// Read is Of for the object as it is now. One that cannot be read has no edits.
func (t *Tracker) Read(ctx context.Context, key manifest.Key) []manifest.Edit {
	if t == nil {
		return nil
	}
	live, _ := t.cluster.Get(ctx, key)
	return t.Of(live)
}

func (t *Tracker) readAll(ctx context.Context, keys []manifest.Key) (map[manifest.Key][]manifest.Edit, error) {
	var mu sync.Mutex
	found := map[manifest.Key][]manifest.Edit{}
	return found, cluster.Each(ctx, keys, func(_ int, key manifest.Key) error {
		live, err := t.cluster.Get(ctx, key)
		mu.Lock()
		defer mu.Unlock()
		found[key] = t.Of(live)
		return err
	})
}

// RunHooks runs the hooks of an event, and takes the edits that come meanwhile for the hooks'
// work: many hooks use kubectl.
func (t *Tracker) RunHooks(ctx context.Context, s *store.Store, revision *release.Revision, event manifest.Event) ([]manifest.Hook, error) {
	if t == nil || !slices.ContainsFunc(s.HooksFor(revision, event), manifest.Hook.Runs) {
		return s.RunHooks(ctx, revision, event)
	}
	before, errBefore := t.readAll(ctx, t.changing)
	begun, err := s.RunHooks(ctx, revision, event)
	after, errAfter := t.readAll(ctx, t.atRisk)
	t.mu.Lock()
	defer t.mu.Unlock()
	t.blind = t.blind || errBefore != nil || errAfter != nil || ctx.Err() != nil
	for key, found := range after {
		t.excused[key] = append(t.excused[key], Except(found, before[key])...)
	}
	return begun, err
}

// Except removes some edits from others.
func Except(all, unwanted []manifest.Edit) []manifest.Edit {
	return slices.DeleteFunc(all, func(edit manifest.Edit) bool { return slices.ContainsFunc(unwanted, edit.Same) })
}

// Scales reports whether an edit is of a workload's number of replicas.
func Scales(e manifest.Edit) bool { return e.Field() == ".spec.replicas" }

// OfSpec returns the edits of a workload's spec, and only on request those that scale it.
func OfSpec(all []manifest.Edit, withScaling bool) []manifest.Edit {
	return slices.DeleteFunc(slices.Clone(all), func(e manifest.Edit) bool {
		return !strings.HasPrefix(e.Field(), ".spec.") || Scales(e) && !withScaling
	})
}
