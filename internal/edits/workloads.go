package edits

import (
	"cmp"
	"context"

	"github.com/progressive-helm/progressive-helm/internal/manifest"
	"github.com/progressive-helm/progressive-helm/internal/release"
	"github.com/progressive-helm/progressive-helm/internal/report"
	"github.com/progressive-helm/progressive-helm/internal/rollout"
)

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
	for _, key := range t.changing {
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
