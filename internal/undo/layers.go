package undo

import (
	"context"
	"errors"
	"slices"

	"github.com/progressive-helm/progressive-helm/internal/manifest"
	"github.com/progressive-helm/progressive-helm/internal/order"
	"github.com/progressive-helm/progressive-helm/internal/release"
	"github.com/progressive-helm/progressive-helm/internal/remove"
	"github.com/progressive-helm/progressive-helm/internal/rollout"
)

// restoreLayers writes the layers back from the last to the first, each once the failed pods of
// the later ones have gone. It makes all of its writes even if ctx leaves no time to wait.
func (u *rollback) restoreLayers(ctx, writes context.Context) (err error) {
	batches := restoreBatches(u.layers, u.Failed, u.restored)
	for i, batch := range batches {
		among := manifest.Set(batch)
		err = errors.Join(err, u.restoreObjects(writes, among))
		if i < len(batches)-1 && u.restored != nil && err == nil {
			u.withdraw(ctx, among)
		}
	}
	return err
}

// restoreBatches sorts the objects of both revisions. The first batch has the ground, what the failed
// revision dropped, and all configuration, which old pods may read. A Service goes with its layer's pods.
func restoreBatches(layers order.Order, failed, restored *release.Revision) [][]manifest.Key {
	keys := manifest.Keys(slices.Concat(failed.Resources, manifest.Without(restored.Objects(), failed.Resources)))
	if len(layers) == 1 {
		return [][]manifest.Key{keys}
	}
	var first, others []manifest.Key
	index := layers.Index()
	for _, key := range keys {
		if i, known := index[key]; !known || layers[i].Ground || order.Configures(key) {
			first = append(first, key)
		} else {
			others = append(others, key)
		}
	}
	return append([][]manifest.Key{first}, layers.Backward(others)...)
}

// withdraw waits until the failed revision has no pod left among some of its objects. If that does
// not come about, the rollback goes on: the wait for all workloads gives the verdict.
func (u *rollback) withdraw(ctx context.Context, among map[manifest.Key]bool) {
	dropped := manifest.Set(manifest.Keys(manifest.Without(u.restored.Resources, u.Failed.Resources)))
	var goals []rollout.Goal
	renames := false
	for _, snapshot := range u.Journal.Workloads {
		if dropped[snapshot.Key] {
			renames = true
		} else if among[snapshot.Key] && snapshot.Spec != nil && !snapshot.AfterHooks {
			goals = append(goals, u.Rollouts().Withdrawn(snapshot, u.Failed.Number).OrYielding(u.makeWay))
		}
	}
	err := u.Rollouts().Await(ctx, goals)
	if err == nil && ctx.Err() == nil {
		remove.AwaitGone(ctx, u.Store, u.stopping)
		u.stopping = nil
		// A workload that took the place of another serves until the other is back.
		err = u.removeCreated(ctx, func(key manifest.Key) bool { return among[key] && key.RunsPods() && (!renames || !key.IsWorkload()) })
	}
	if err != nil && ctx.Err() == nil {
		u.Report.Warn("earlier layers were rolled back before a later one had been: %v", err)
	}
}

// inTheWay returns the test of whether an object that the failed revision added would work against
// those that come back: an autoscaler does, and so does a workload with the claim of a dropped one.
func inTheWay(failed, restored *release.Revision) func(manifest.Key) bool {
	dropped := manifest.Workloads(manifest.Without(restored.Objects(), failed.Resources))
	rivals := map[manifest.Key]bool{}
	for _, w := range manifest.Workloads(failed.Resources) {
		rivals[w.Key()] = slices.ContainsFunc(dropped, w.SharesClaim)
	}
	return func(key manifest.Key) bool { return key.Is(manifest.Autoscaler) || rivals[key] }
}

// removeCreated deletes the objects that the failed revision added and that pass the test. It
// lists those that must stay.
func (u *rollback) removeCreated(ctx context.Context, test func(manifest.Key) bool) error {
	added := manifest.Without(u.Failed.Resources, u.restored.Objects())
	var keys []manifest.Key
	for _, key := range slices.Backward(manifest.Keys(added)) {
		switch {
		case !test(key):
		case !slices.Contains(u.Journal.Created, key):
			u.leave(key.String() + ", which was there before this run")
		case !key.StoresData():
			claims, err := remove.OrphanClaims(ctx, u.Store, key)
			u.leave(claims...)
			if err != nil {
				return err
			}
			keys = append(keys, key)
		default:
			if live, err := u.Cluster.Get(ctx, key); live != nil || err != nil {
				u.leave(key.String() + remove.KeptForData)
			}
		}
	}
	left, err := remove.InLayers(ctx, u.Store, u.layers, keys)
	u.leave(left...)
	return err
}
