package undo

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/progressive-helm/progressive-helm/internal/cluster"
	"github.com/progressive-helm/progressive-helm/internal/edits"
	"github.com/progressive-helm/progressive-helm/internal/lists"
	"github.com/progressive-helm/progressive-helm/internal/manifest"
	"github.com/progressive-helm/progressive-helm/internal/release"
	"github.com/progressive-helm/progressive-helm/internal/remove"
	"github.com/progressive-helm/progressive-helm/internal/report"
	"github.com/progressive-helm/progressive-helm/internal/state"
)

// restoreObjects writes back some of the objects that the failed revision changed, dropped or adopted, in
// Helm's order, so that configuration is back before the pods that read it. It goes on after an
// error, to restore all that it can.
func (u *rollback) restoreObjects(ctx context.Context, among map[manifest.Key]bool) error {
	var errs []error
	restore := func(resource manifest.Resource, write func() error) {
		key := resource.Key()
		if !among[key] || u.spared[key] {
			return
		}
		switch err := write(); {
		case release.Permanent(err) && (key.StoresData() || meta.IsNoMatchError(err)):
			// A claim that has grown cannot shrink, and a kind may be served no more.
			u.leave(fmt.Sprintf("the change to %s, which cannot be undone: %v", key, err))
		case u.Failed.WebhookDown(err) && !slices.Contains(u.postponed, key):
			u.postponed = append(u.postponed, key)
		case apierrors.IsInvalid(err):
			u.shortfall = cmp.Or(u.shortfall, report.CauseOf(cluster.WriteError(ctx, resource, err), report.Rejected))
		default:
			errs = append(errs, cluster.WriteError(ctx, resource, err))
		}
	}
	failed := manifest.Index(u.Failed.Resources)
	for _, resource := range u.restored.Objects() {
		restore(resource, func() error { return u.restoreObject(ctx, failed[resource.Key()].Unstructured, resource.Unstructured) })
	}
	for _, adopted := range u.Journal.Adopted {
		if resource, known := failed[adopted.Key]; known {
			restore(resource, func() error {
				_, err := u.Cluster.Patch(ctx, resource.Unstructured, types.MergePatchType, adopted.Reversal)
				return cluster.IgnoreAbsent(err)
			})
		}
	}
	errs = append(errs, u.restoreSpecs(ctx, among))
	return errors.Join(errs...)
}

// restoreSpecs gives workloads the specs in the journal, which also ends their holds.
func (u *rollback) restoreSpecs(ctx context.Context, among map[manifest.Key]bool) error {
	var errs []error
	for _, snapshot := range u.Journal.Workloads {
		if !among[snapshot.Key] || snapshot.Spec == nil {
			continue
		}
		snapshot.Autoscaled = snapshot.Autoscaled || slices.ContainsFunc(u.Edits.Read(ctx, snapshot.Key), edits.Scales)
		if err := u.Rollouts().Restore(ctx, snapshot); err != nil {
			errs = append(errs, fmt.Errorf("restoring %s: %w", snapshot.Key, err))
		}
	}
	return errors.Join(errs...)
}

// restorePostponed makes the writes again that failed while the release's webhooks were down. The
// webhooks' pods are back by now, but may not be routable at once.
func (u *rollback) restorePostponed(ctx context.Context) error {
	const patience = 30 * time.Second
	for deadline := time.Now().Add(min(patience, u.Timeout)); ; {
		err := u.restoreObjects(ctx, manifest.Set(u.postponed))
		if !u.Failed.WebhookDown(err) || time.Now().After(deadline) || cluster.Sleep(ctx, time.Second) != nil {
			return err
		}
	}
}

// restoreObject takes an object from its failed form, which is nil if it was dropped, back to its
// previous form. A live workload's spec is left for restoreSpecs.
func (u *rollback) restoreObject(ctx context.Context, failed, previous *unstructured.Unstructured) error {
	key := manifest.KeyOf(previous)
	live, err := u.Cluster.Get(ctx, key)
	job, rerun := lists.Find(u.Journal.Rerun, func(job state.RerunJob) bool { return job.Key == key })
	hook, isHook := lists.Find(u.Failed.Hooks, func(hook manifest.Hook) bool { return hook.Key() == key })
	switch {
	case err != nil:
		return err
	case rerun && (live == nil || live.GetUID() == job.UID):
		return nil
	case rerun:
		return u.recreate(ctx, failed, previous)
	case live != nil && live.GetDeletionTimestamp() != nil:
		if err := u.Cluster.AwaitGone(ctx, u.Timeout, key); err != nil {
			return err
		}
	case live == nil && (failed != nil || isHook) && key.Is(manifest.Job):
		return nil // the Job's TTL or a hook's policy has removed it, and it must not run again
	case live == nil:
	case failed == nil && isHook && live.GetAnnotations()[manifest.HookAnnotation] != "":
		return u.recreate(ctx, hook.Unstructured, previous)
	case slices.Contains(u.Journal.Created, key) && !key.StoresData():
		return u.recreate(ctx, failed, previous)
	case failed == nil || reflect.DeepEqual(failed.Object, previous.Object):
		return nil
	default:
		previous = u.withEdits(previous, live)
		if _, hasSnapshot := u.Journal.SnapshotOf(key); hasSnapshot {
			failed, previous = failed.DeepCopy(), previous.DeepCopy()
			delete(failed.Object, "spec")
			delete(previous.Object, "spec")
		}
	}
	if key.Is(manifest.HTTPRoute) {
		return u.restoreRoute(ctx, failed, previous, live)
	}
	if err := u.Helm.Apply(ctx, failed, previous); err != nil {
		return err
	}
	return u.Cluster.AwaitKinds(ctx, []manifest.Resource{{Unstructured: previous}})
}

// withEdits adds to an object's previous form what people have changed in the live one during the
// run, but not in a workload's spec.
func (u *rollback) withEdits(previous, live *unstructured.Unstructured) *unstructured.Unstructured {
	key, found := manifest.KeyOf(live), u.Edits.Of(live)
	if late := edits.OfSpec(found, false); key.IsWorkload() && len(late) > 0 {
		u.Report.Warn("the rollback was under way, and has written over the edit of %s", release.EditOf(key, late))
		found = edits.Except(found, late)
	}
	if len(found) == 0 {
		return previous
	}
	u.keptEdits = true
	u.leave("the edit of " + release.EditOf(key, found))
	return manifest.Edited(previous, found)
}

// recreate restores an object that had been deleted, and that the failed run has made again.
// People change an immutable field in that way, so a patch may be refused.
func (u *rollback) recreate(ctx context.Context, failed, previous *unstructured.Unstructured) error {
	key := manifest.KeyOf(previous)
	if key.Is(manifest.Job) {
		// The previous Job must not run again. Waiting here could use up a cancelled run's time.
		deleted, _, err := remove.Objects(ctx, u.Store, []manifest.Key{key})
		u.stopping = append(u.stopping, deleted...)
		return err
	}
	if err := u.Helm.Apply(ctx, failed, previous); !apierrors.IsInvalid(err) || key.StoresData() {
		return err
	}
	claims, err := remove.OrphanClaims(ctx, u.Store, key)
	u.leave(claims...)
	switch {
	case err != nil:
	case key.Is(manifest.StatefulSet) && reflect.DeepEqual(manifest.SpecField(failed, "selector"), manifest.SpecField(previous, "selector")):
		// The next StatefulSet adopts the pods, most of which may still be the old ones.
		if err = u.Cluster.DeleteLeavingPods(ctx, key); err == nil {
			err = u.Cluster.AwaitGone(ctx, u.Timeout, key)
		}
	default:
		_, err = remove.InLayers(ctx, u.Store, nil, []manifest.Key{key})
	}
	if err != nil {
		return err
	}
	return u.Helm.Apply(ctx, failed, previous)
}
