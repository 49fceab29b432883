package undo

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/progressive-helm/progressive-helm/internal/cluster"
	"github.com/progressive-helm/progressive-helm/internal/lists"
	"github.com/progressive-helm/progressive-helm/internal/manifest"
	"github.com/progressive-helm/progressive-helm/internal/report"
	"github.com/progressive-helm/progressive-helm/internal/rollout"
	"github.com/progressive-helm/progressive-helm/internal/state"
	"github.com/progressive-helm/progressive-helm/internal/store"
)

// keptWorkload is a workload that asks not to be rolled back, and has its new template or may have.
type keptWorkload struct {
	state.KeptWorkload
	snapshot rollout.Snapshot
	// live is nil if the workload cannot be read, and unread then says why.
	live   *manifest.Workload
	unread error
}

func (r Request) keptWorkloads(ctx context.Context, s *store.Store) (all []keptWorkload) {
	for _, snapshot := range r.Journal.Workloads {
		kept, asks := lists.Find(r.Journal.Kept, func(kept state.KeptWorkload) bool { return kept.Key == snapshot.Key })
		if !asks || r.Scope == Everything {
			continue
		}
		if live, err := readWorkload(ctx, s, snapshot.Key); err != nil || live != nil && snapshot.Replaced(live) {
			all = append(all, keptWorkload{kept, snapshot, live, err})
		}
	}
	return all
}

// readWorkload asks the API server if the watch has failed. It returns nil for a workload that has gone.
func readWorkload(ctx context.Context, s *store.Store, key manifest.Key) (*manifest.Workload, error) {
	subject, err := s.Cluster.Look(ctx, key)
	if live, exists := subject.Object.(*manifest.Workload); exists && !subject.Deleted && err == nil {
		return live, nil
	} else if err == nil {
		return nil, nil
	}
	live, err := s.Cluster.Get(ctx, key)
	if err != nil {
		return nil, fmt.Errorf("reading %s, which asks not to be rolled back: %w", key, err)
	} else if live == nil {
		return nil, nil
	}
	return manifest.As[manifest.Workload](live)
}

// Stuck reports whether a rollback would have to spare a workload that is seen to have its hold still.
// That workload may neither go back, nor go on.
func (r Request) Stuck(ctx context.Context, s *store.Store) bool {
	return slices.ContainsFunc(r.keptWorkloads(ctx, s), r.held)
}

func (r Request) held(w keptWorkload) bool {
	own := manifest.Workloads([]manifest.Resource{manifest.Index(r.Failed.Resources)[w.Key]})
	return w.live != nil && len(own) > 0 && rollout.HasHold(w.live, own[0])
}

// checkKept refuses a rollback that is stuck, or may be.
func (r Request) checkKept(ctx context.Context, s *store.Store) error {
	return lists.Each(r.keptWorkloads(ctx, s), func(w keptWorkload) error {
		if r.held(w) {
			return report.Errorf(report.Locked, "revision %d is unfinished, and %s is rolled out half-way and asks not to be rolled back", r.Failed.Number, w.Key).
				Try("run `%s` to roll the workload back all the same", s.CommandLine("abort"))
		}
		return w.unread
	})
}

// spareKept takes the kept workloads, and the objects that they read, out of the rollback, and
// puts their new form in the rollback's record. The rest goes back even if one cannot be read:
// that one is spared too, and the rollback falls short.
func (u *rollback) spareKept(ctx context.Context) error {
	all := u.keptWorkloads(ctx, u.Store)
	if len(all) == 0 || u.restored == nil {
		return nil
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
		if w.unread != nil {
			u.shortfall = cmp.Or(u.shortfall, cluster.CauseOf(ctx, w.unread))
		} else if err := u.Rollouts().ClearHold(ctx, w.snapshot); err != nil {
			u.Report.Warn("%s may have traces of its hold until the next deploy: %v", w.Key, err)
		}
	}
	return u.restored.SetResources(resources)
}
