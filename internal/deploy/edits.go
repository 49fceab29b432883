package deploy

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/progressive-helm/progressive-helm/internal/cluster"
	"github.com/progressive-helm/progressive-helm/internal/manifest"
	"github.com/progressive-helm/progressive-helm/internal/plan"
	"github.com/progressive-helm/progressive-helm/internal/release"
	"github.com/progressive-helm/progressive-helm/internal/rollout"
)

// edits tells what people have changed by hand while a run lasts. The run fails rather than
// write over that, and its rollback keeps it. Its methods take nil, for a run that knows of none.
type edits struct {
	cluster *cluster.Client
	// all holds the revision's objects, and changing those that the run changes.
	all, changing []manifest.Key

	mu sync.Mutex
	// excused holds what was there before the run, and what the chart's own hooks did.
	excused map[manifest.Key][]manifest.Edit
	// blind is set while that is not known.
	blind bool
}

func newEdits(client *cluster.Client, p *plan.Plan) *edits {
	e := &edits{cluster: client, excused: map[manifest.Key][]manifest.Edit{}}
	for _, c := range p.Changes() {
		e.all, e.excused[c.Key()] = append(e.all, c.Key()), manifest.Edits(c.Live)
		if c.Differs() {
			e.changing = append(e.changing, c.Key())
		}
	}
	return e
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

// read returns the edits of each object, in their order.
func (e *edits) read(ctx context.Context, keys []manifest.Key) ([][]manifest.Edit, error) {
	found := make([][]manifest.Edit, len(keys))
	return found, cluster.Each(ctx, keys, func(i int, key manifest.Key) error {
		live, err := e.cluster.Get(ctx, key)
		found[i] = e.of(live)
		return err
	})
}

// excusing runs hooks, and takes what changes meanwhile for their work: many use kubectl.
func (e *edits) excusing(ctx context.Context, hooks []manifest.Hook, run func()) {
	if e == nil || !slices.ContainsFunc(hooks, manifest.Hook.Runs) {
		run()
		return
	}
	before, errBefore := e.read(ctx, e.all)
	run()
	after, errAfter := e.read(ctx, e.all)
	e.mu.Lock()
	defer e.mu.Unlock()
	e.blind = e.blind || errBefore != nil || errAfter != nil || ctx.Err() != nil
	for i, key := range e.all {
		e.excused[key] = append(e.excused[key], except(after[i], before[i])...)
	}
}

// unedited does work, but ends it once someone edits a workload that the run changes: the
// steps and their tests would be of pods that are not the chart's.
func (d *deployment) unedited(ctx context.Context, work func(context.Context) error) error {
	var rollouts []*rollout.Rollout
	for _, l := range d.layers {
		for _, r := range l.rollouts {
			if r.Stepped() || r.Differs() {
				rollouts = append(rollouts, r)
			}
		}
	}
	going, alarm := context.WithCancelCause(ctx)
	defer alarm(nil)
	checked := map[manifest.Key]int64{}
	defer d.keepWatch(going, func(ctx context.Context) error {
		for _, r := range rollouts {
			s, _ := d.cluster.Look(ctx, r.Key())
			if s.Object == nil || s.Object.GetGeneration() == checked[r.Key()] || len(s.Object.GetManagedFields()) == 0 {
				continue
			}
			checked[r.Key()] = s.Object.GetGeneration()
			live, _ := d.cluster.Get(ctx, r.Key()) // if this fails, the check at the end still comes
			if err := disturbed(r, d.edits.of(live)); err != nil {
				return err
			}
		}
		return nil
	}, alarm)()
	if err := work(going); going.Err() != nil && ctx.Err() == nil {
		return context.Cause(going)
	} else if err != nil {
		return err
	}

	found, err := d.edits.read(going, d.edits.changing)
	for i, key := range d.edits.changing {
		if at := slices.IndexFunc(rollouts, func(r *rollout.Rollout) bool { return r.Key() == key }); at >= 0 && err == nil {
			err = disturbed(rollouts[at], found[i])
		}
		if len(found[i]) > 0 && err == nil {
			d.report.Warn("%v; the edit stays", release.Edited(key, found[i]))
		}
	}
	return err
}

// disturbed returns an error if edits change a workload's spec. Scaling it is no harm,
// unless the hold has taken that over.
func disturbed(r *rollout.Rollout, all []manifest.Edit) error {
	all = slices.DeleteFunc(slices.Clone(all), func(e manifest.Edit) bool {
		return !strings.HasPrefix(e.Field(), ".spec.") || e.Field() == ".spec.replicas" && !r.HoldsReplicas()
	})
	if len(all) == 0 {
		return nil
	}
	return release.Edited(r.Key(), all)
}

// keepEdits returns an object as it is to be restored: with what people have changed in the live one.
func (u *undoing) keepEdits(previous, live *unstructured.Unstructured) *unstructured.Unstructured {
	found := u.edits.of(live)
	if len(found) == 0 {
		return previous
	}
	u.left = append(u.left, fmt.Sprintf("the edit of %s", release.EditOf(manifest.KeyOf(live), found)))
	return manifest.Edited(previous, found)
}

// keepSpecEdits is keepEdits for the spec to which a workload returns.
func (u *undoing) keepSpecEdits(ctx context.Context, found *rollout.Found) error {
	if u.edits == nil || found.Spec == nil {
		return nil
	}
	live, err := u.cluster.Get(ctx, found.Key)
	if err != nil {
		return err
	}
	original, err := found.Original()
	if err != nil {
		return err
	}
	return found.ReturnTo(u.keepEdits(original, live))
}
