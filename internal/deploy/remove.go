package deploy

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"

	appsv1 "k8s.io/api/apps/v1"

	"github.com/progressive-helm/progressive-helm/internal/cluster"
	"github.com/progressive-helm/progressive-helm/internal/manifest"
	"github.com/progressive-helm/progressive-helm/internal/order"
	"github.com/progressive-helm/progressive-helm/internal/release"
)

// Why an object is left in place.
const (
	keptByPolicy = ", which its resource policy keeps"
	keptForData  = ", which may hold data"
)

// remove deletes objects of the release, a layer at a time from the last, and waits until
// their pods have gone. Custom resources are waited for too while a layer is still to go,
// as that may hold their operator. It returns those that it left, each with why.
func (r *run) remove(ctx context.Context, o order.Order, keys []manifest.Key) (left []string, err error) {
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

// removeDropped is remove for what a chart has no more.
func (r *run) removeDropped(ctx context.Context, o order.Order, keys []manifest.Key) error {
	left, err := r.remove(ctx, o, keys)
	for _, what := range left {
		r.report.Warn("left in place, although the chart has dropped it: %s", what)
	}
	return err
}

// delete starts to delete those of the objects that are the release's to delete.
func (r *run) delete(ctx context.Context, keys []manifest.Key) (deleted []manifest.Key, left []string, err error) {
	for _, key := range keys {
		live, err := r.cluster.Get(ctx, key)
		switch {
		case err != nil || live == nil:
		case manifest.Kept(live):
			left = append(left, key.String()+keptByPolicy)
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
	for _, key := range deleted {
		if key.Is(manifest.Pod) {
			r.report.Info("waiting for %s to stop", key)
		}
	}
	r.awaitGone(ctx, deleted)
}

// spareClaims lists the claims of a StatefulSet that is to be deleted, and cuts
// them loose if its retention policy would take them along.
func (r *run) spareClaims(ctx context.Context, key manifest.Key) (left []string, err error) {
	if !key.Is(manifest.StatefulSet) {
		return nil, nil
	}
	live, err := r.cluster.Get(ctx, key)
	if live == nil || err != nil {
		return nil, err
	}
	set, err := manifest.As[appsv1.StatefulSet](live)
	if err != nil || len(set.Spec.VolumeClaimTemplates) == 0 {
		return nil, err
	}
	if err := r.cluster.Set(ctx, key, cluster.Fields{"/spec/persistentVolumeClaimRetentionPolicy": nil}); err != nil {
		return nil, err
	}
	claims, err := r.cluster.List(ctx, manifest.Claim, key.Namespace, "")
	for _, template := range set.Spec.VolumeClaimTemplates {
		named := regexp.MustCompile("^" + regexp.QuoteMeta(template.Name+"-"+key.Name) + `-\d+$`)
		for _, claim := range claims {
			if !named.MatchString(claim.GetName()) {
				continue
			}
			left = append(left, manifest.KeyOf(claim).String()+keptForData)
			if len(claim.GetOwnerReferences()) > 0 {
				err = errors.Join(err, r.cluster.Set(ctx, manifest.KeyOf(claim), cluster.Fields{"/metadata/ownerReferences": nil}))
			}
		}
	}
	return left, err
}
