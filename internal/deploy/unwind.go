package deploy

import (
	"context"
	"errors"
	"slices"

	"github.com/progressive-helm/progressive-helm/internal/manifest"
	"github.com/progressive-helm/progressive-helm/internal/order"
	"github.com/progressive-helm/progressive-helm/internal/release"
	"github.com/progressive-helm/progressive-helm/internal/rollout"
)

// restoreLayers writes the layers back from the last to the first, each once the failed
// pods of those after it have gone. It makes all of its writes even if it cannot wait.
func (u *undoing) restoreLayers(ctx, writes context.Context) error {
	var errs []error
	batches := restoreBatches(u.order, u.failed, u.restored)
	for i, batch := range batches {
		in := func(key manifest.Key) bool { return slices.Contains(batch, key) }
		if errs = append(errs, u.restoreObjects(writes, in)); i < len(batches)-1 && u.restored != nil && errors.Join(errs...) == nil {
			u.withdraw(ctx, in)
		}
	}
	return errors.Join(errs...)
}

// restoreBatches sorts the objects of both revisions. What runs nothing goes back first,
// as old pods may read it, but for a Service that belongs with its layer's pods. So does
// what the failed revision dropped.
func restoreBatches(o order.Order, failed, restored *release.Revision) [][]manifest.Key {
	keys := manifest.Keys(failed.Resources)
	if restored != nil {
		keys = append(keys, manifest.Keys(manifest.Without(restored.Resources, failed.Resources))...)
	}
	if len(o) == 1 {
		return [][]manifest.Key{keys}
	}
	var first, others []manifest.Key
	index := o.Index()
	for _, key := range keys {
		if i, known := index[key]; !known || o[i].Ground || order.Configures(key) {
			first = append(first, key)
		} else {
			others = append(others, key)
		}
	}
	return append([][]manifest.Key{first}, o.Backward(others)...)
}

// withdraw waits until the failed revision has no pod left among some of its objects. If
// that does not come about, the rest goes on: the wait for all workloads gives the verdict.
func (u *undoing) withdraw(ctx context.Context, among func(manifest.Key) bool) {
	dropped := manifest.Index(manifest.Without(u.restored.Resources, u.failed.Resources))
	var goals []rollout.Goal
	renames := false
	for _, found := range u.journal.Workloads {
		if _, returns := dropped[found.Key]; returns {
			renames = true
		} else if among(found.Key) && found.Spec != nil && !found.AfterHooks {
			goals = append(goals, u.driver().Withdrawn(found).IfNoRoom(u.makeRoom))
		}
	}
	err := u.driver().Await(ctx, goals)
	if err == nil && ctx.Err() == nil {
		u.awaitGone(ctx, u.stopping)
		u.stopping = nil
		// A workload that took the place of another serves until that one is back.
		err = u.removeCreated(ctx, func(key manifest.Key) bool { return among(key) && key.RunsPods() && (!renames || !key.IsWorkload()) })
	}
	if err != nil && ctx.Err() == nil {
		u.report.Warn("earlier layers were rolled back before a later one had been: %v", err)
	}
}
