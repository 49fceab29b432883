package undo

import (
	"context"
	"fmt"
	"slices"

	"github.com/progressive-helm/progressive-helm/internal/lists"
	"github.com/progressive-helm/progressive-helm/internal/manifest"
	"github.com/progressive-helm/progressive-helm/internal/report"
	"github.com/progressive-helm/progressive-helm/internal/rollout"
	"github.com/progressive-helm/progressive-helm/internal/state"
	"github.com/progressive-helm/progressive-helm/internal/store"
)

// keptWorkload is a workload that asks not to be rolled back, and has its new template.
type keptWorkload struct {
	state.KeptWorkload
	snapshot rollout.Snapshot
	live     *manifest.Workload
}

func (r Request) keptWorkloads(ctx context.Context, s *store.Store) (all []keptWorkload, _ error) {
	for _, snapshot := range r.Journal.Workloads {
		kept, asks := lists.Find(r.Journal.Kept, func(kept state.KeptWorkload) bool { return kept.Key == snapshot.Key })
		if !asks || r.Scope == Everything {
			continue
		}
		subject, err := s.Cluster.Look(ctx, snapshot.Key)
		if err != nil {
			return nil, err
		}
		if live, exists := subject.Object.(*manifest.Workload); exists && !subject.Deleted && snapshot.Replaced(live) {
			all = append(all, keptWorkload{kept, snapshot, live})
		}
	}
	return all, nil
}

// CheckKept refuses a rollback that would have to spare a workload which still has its hold. That
// workload may neither go back, nor go on.
func (r Request) CheckKept(ctx context.Context, s *store.Store) error {
	all, err := r.keptWorkloads(ctx, s)
	for _, w := range all {
		own := manifest.Workloads([]manifest.Resource{manifest.Index(r.Failed.Resources)[w.Key]})
		if len(own) > 0 && rollout.HasHold(w.live, own[0]) {
			return report.Errorf(report.Locked, "revision %d is unfinished, and %s is held half-way and asks not to be rolled back", r.Failed.Number, w.Key).
				Try("run `%s` to roll it back all the same", s.CommandLine("abort"))
		}
	}
	return err
}

// spareKept takes the kept workloads, and the objects that they read, out of the rollback, and
// puts their new form in the rollback's record.
func (u *rollback) spareKept(ctx context.Context) error {
	all, err := u.keptWorkloads(ctx, u.Store)
	if len(all) == 0 || u.restored == nil {
		return err
	}
	failed := manifest.Index(u.Failed.Resources)
	resources := slices.Clone(u.restored.Resources)
	for _, w := range all {
		u.result.Kept = append(u.result.Kept, w.Key.String())
		u.Journal.Workloads = slices.DeleteFunc(u.Journal.Workloads, func(s rollout.Snapshot) bool { return s.Key == w.Key })
		for _, key := range append(w.Reads, w.Key) {
			next, ours := failed[key]
			if !ours || u.spared[key] {
				continue
			}
			if i := slices.IndexFunc(resources, func(r manifest.Resource) bool { return r.Key() == key }); i >= 0 {
				resources[i] = next
			} else {
				resources = slices.Insert(resources, 0, next)
			}
			u.spared[key] = true
			u.leave(fmt.Sprintf("%s as revision %d made it, as the on-failure annotation of %s asks", key, u.Failed.Number, w.Key))
		}
		if err := u.Rollouts().ClearHold(ctx, w.snapshot); err != nil {
			return err
		}
	}
	return u.restored.SetResources(resources)
}
