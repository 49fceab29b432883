// Package edits detects what people change by hand during a run, so that the rollout does not write over it.
package edits

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/progressive-helm/progressive-helm/internal/cluster"
	"github.com/progressive-helm/progressive-helm/internal/lists"
	"github.com/progressive-helm/progressive-helm/internal/manifest"
	"github.com/progressive-helm/progressive-helm/internal/plan"
	"github.com/progressive-helm/progressive-helm/internal/release"
	"github.com/progressive-helm/progressive-helm/internal/report"
	"github.com/progressive-helm/progressive-helm/internal/rollout"
	"github.com/progressive-helm/progressive-helm/internal/store"
)

// Tracker tells the edits of a run's objects. Its methods take nil, for a run that tracks none.
type Tracker struct {
	cluster *cluster.Client
	// changing lists the objects that the run changes, and atRisk those that the run may yet write over.
	changing, atRisk []manifest.Resource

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
		t.atRisk = append(t.atRisk, c.Resource)
		t.excused[c.Key()] = manifest.Edits(c.Live)
		if c.Differs() {
			t.changing = append(t.changing, c.Resource)
		}
	}
	return t
}

var kubectl = regexp.MustCompile(`\bkubectl[^.]`) // not kubectl.kubernetes.io

// runsKubectl reports whether a pod or a script names kubectl, and may run at any time.
func runsKubectl(revision *release.Revision) bool {
	tests := lists.Map(manifest.HooksFor(revision.Hooks, manifest.Test), func(h manifest.Hook) manifest.Resource { return h.Resource })
	return slices.ContainsFunc(slices.Concat(revision.Resources, tests), func(r manifest.Resource) bool {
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

func (t *Tracker) readAll(ctx context.Context, resources []manifest.Resource) (map[manifest.Key][]manifest.Edit, error) {
	var mu sync.Mutex
	found, listed := map[manifest.Key][]manifest.Edit{}, t.cluster.Prefetch(ctx, resources)
	return found, cluster.Each(ctx, manifest.Keys(resources), func(_ int, key manifest.Key) (err error) {
		live := listed[key]
		if live == nil {
			live, err = t.cluster.Get(ctx, key)
		}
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
	return lists.Filter(all, func(e manifest.Edit) bool {
		return strings.HasPrefix(e.Field(), ".spec.") && (withScaling || !Scales(e))
	})
}

// WhileUnedited does work, but ends it once someone edits one of the workloads: the steps and
// their tests would be of pods that are not the chart's. It warns of edits to other changed objects.
func (t *Tracker) WhileUnedited(ctx context.Context, workloads []*rollout.Rollout, recorder *report.Recorder, work func(context.Context) error) error {
	if t == nil {
		return work(ctx)
	}
	defer func() { t.atRisk = t.changing }() // a rollback writes no other objects
	unedited, alarm := context.WithCancelCause(ctx)
	defer alarm(nil)
	checked := map[manifest.Key]int64{}
	endMonitor := t.cluster.Monitor(unedited, alarm, func(ctx context.Context) error {
		for _, r := range workloads {
			if generation := t.editedGeneration(ctx, r.Key()); generation != 0 && generation != checked[r.Key()] {
				checked[r.Key()] = generation
				if err := conflict(r, t.Read(ctx, r.Key())); err != nil {
					return err
				}
			}
		}
		return nil
	})
	defer endMonitor()

	if err := work(unedited); unedited.Err() != nil && ctx.Err() == nil {
		return context.Cause(unedited)
	} else if err != nil {
		return err
	}
	found, err := t.readAll(unedited, t.changing)
	for _, r := range workloads {
		err = cmp.Or(err, conflict(r, found[r.Key()]))
	}
	for _, key := range manifest.Keys(t.changing) {
		if len(found[key]) > 0 && err == nil {
			recorder.Warn("%v; the edit stays", release.Edited(key, found[key]))
		}
	}
	return err
}

// editedGeneration returns a workload's generation if a person has ever edited it, and otherwise 0.
// It makes no request, as the watches keep just the managed fields that are people's.
func (t *Tracker) editedGeneration(ctx context.Context, workload manifest.Key) int64 {
	s, _ := t.cluster.Look(ctx, workload)
	if s.Object == nil || len(s.Object.GetManagedFields()) == 0 {
		return 0
	}
	return s.Object.GetGeneration()
}

// conflict returns an error if edits change a workload's spec. Scaling does no harm, unless the
// hold sets the number of replicas.
func conflict(r *rollout.Rollout, all []manifest.Edit) error {
	if found := OfSpec(all, r.HoldsReplicas()); len(found) > 0 {
		return release.Edited(r.Key(), found)
	}
	return nil
}

// EditedWorkload names a workload whose edit a rollback may neither write over nor keep, since that
// would give every pod a template that nobody has tested. It returns "" if there is none.
func (t *Tracker) EditedWorkload(ctx context.Context, workloads []*rollout.Rollout) string {
	for _, r := range workloads {
		if t == nil || t.editedGeneration(ctx, r.Key()) == 0 {
			continue
		}
		if found := OfSpec(t.Read(ctx, r.Key()), false); len(found) > 0 {
			return release.EditOf(r.Key(), found)
		}
	}
	return ""
}
