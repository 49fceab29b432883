package deploy

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/progressive-helm/progressive-helm/internal/manifest"
	"github.com/progressive-helm/progressive-helm/internal/order"
	"github.com/progressive-helm/progressive-helm/internal/release"
)

// remove deletes objects of the release, and waits until their pods have gone.
// It returns those that it left, each with why.
func (r *run) remove(ctx context.Context, keys ...manifest.Key) (left []string, err error) {
	return r.removeInOrder(ctx, nil, keys)
}

// removeInOrder is remove, a layer at a time from the last. Custom resources are waited
// for too while a layer is still to go, as that may hold their operator.
func (r *run) removeInOrder(ctx context.Context, o order.Order, keys []manifest.Key) (left []string, err error) {
	batches := o.Backward(keys)
	for i, batch := range batches {
		deleted, stay, err := r.delete(ctx, batch)
		if left = append(left, stay...); err != nil {
			return left, err
		}
		r.awaitGone(ctx, slices.DeleteFunc(deleted, func(key manifest.Key) bool { return !key.RunsPods() && (!key.Custom() || i == len(batches)-1) }))
	}
	return left, context.Cause(ctx)
}

// delete starts to delete those of the objects that are the release's to delete.
func (r *run) delete(ctx context.Context, keys []manifest.Key) (deleted []manifest.Key, left []string, err error) {
	for _, key := range keys {
		live, err := r.cluster.Get(ctx, key)
		switch {
		case err != nil || live == nil:
		case manifest.Kept(live):
			left = append(left, key.String()+", which its resource policy keeps")
		case r.release.Stranger(live) != "":
			left = append(left, fmt.Sprintf("%s, which now belongs to release %s", key, r.release.Stranger(live)))
		default:
			if err = r.cluster.DeleteWithPods(ctx, key); err == nil {
				r.report.Info("deleted %s", key)
				deleted = append(deleted, key)
			}
		}
		if err != nil {
			return deleted, left, fmt.Errorf("deleting %s: %w", key, err)
		}
	}
	return deleted, left, nil
}

// awaitGone only warns: what is slow to go does not make a release bad.
func (r *run) awaitGone(ctx context.Context, keys []manifest.Key) {
	if err := r.cluster.AwaitGone(ctx, r.Timeout, keys...); err != nil && ctx.Err() == nil {
		r.report.Warn("%v", err)
	}
}

// sweep deletes what runs of this release made for their own use, wherever the
// revision has pods, and returns it.
func (r *run) sweep(ctx context.Context, revision *release.Revision) ([]manifest.Key, error) {
	var namespaces []string
	var deleted []manifest.Key
	for _, resource := range everything(revision) {
		key := resource.Key()
		if !key.RunsPods() || slices.Contains(namespaces, key.Namespace) {
			continue
		}
		namespaces = append(namespaces, key.Namespace)
		keys, err := r.cluster.Sweep(ctx, key.Namespace, r.tag)
		if err != nil {
			return nil, fmt.Errorf("removing temporary objects: %w", err)
		}
		deleted = append(deleted, keys...)
	}
	return deleted, nil
}

// cleanUp follows the end of a revision: it retires those of the history, and
// leaves nothing of ours behind. The result stands whether or not this works,
// and the next run does it again.
func (r *run) cleanUp(ctx context.Context, history release.History, ended *release.Revision) {
	deleted, err := r.sweep(ctx, ended)
	if err := errors.Join(r.release.Supersede(history), r.deleteJournals(ctx), err); err != nil {
		r.report.Warn("cleaning up did not finish: %v", err)
	}
	r.awaitGone(ctx, deleted)
}
