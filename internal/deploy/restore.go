package deploy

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

	"github.com/progressive-helm/progressive-helm/internal/cluster"
	"github.com/progressive-helm/progressive-helm/internal/manifest"
	"github.com/progressive-helm/progressive-helm/internal/report"
	"github.com/progressive-helm/progressive-helm/internal/rollout"
)

// restoreObjects writes back what the revision changed or dropped and passes the test,
// in Helm's order, so that configuration is back before the pods that read it. It goes
// on after an error, to restore all that it can.
func (u *undoing) restoreObjects(ctx context.Context, test func(manifest.Key) bool) error {
	var errs []error
	failed := manifest.Index(u.failed.Resources)
	if u.restored != nil {
		for _, resource := range u.restored.Resources {
			if !test(resource.Key()) || u.spared[resource.Key()] {
				continue
			}
			err := u.restoreObject(ctx, failed[resource.Key()].Unstructured, resource.Unstructured)
			switch {
			case certain(err) && (resource.Key().StoresData() || meta.IsNoMatchError(err)):
				// A claim that has grown cannot shrink, and a kind may be served no more.
				u.left = append(u.left, fmt.Sprintf("the change to %s, which cannot be undone: %v", resource.Key(), err))
			case unanswered(err, u.failed.Resources) && !slices.Contains(u.postponed, resource.Key()):
				u.postponed = append(u.postponed, resource.Key())
			case apierrors.IsInvalid(err):
				u.shortfall = cmp.Or(u.shortfall, report.CauseOf(writeError(ctx, resource, err), report.Rejected))
			default:
				errs = append(errs, writeError(ctx, resource, err))
			}
		}
	}
	for _, found := range u.journal.Workloads {
		if !test(found.Key) {
			continue
		}
		found.Autoscaled = found.Autoscaled || found.Spec != nil && u.scaledByHand(ctx, found.Key)
		if err := u.driver().Restore(ctx, found); err != nil {
			errs = append(errs, fmt.Errorf("restoring %s: %w", found.Key, err))
		}
	}
	return errors.Join(errs...)
}

// restorePostponed follows the return of the webhooks' pods, which may not be routable at once.
func (u *undoing) restorePostponed(ctx context.Context) error {
	const patience = 30 * time.Second
	for deadline := time.Now().Add(min(patience, u.Timeout)); ; {
		err := u.restoreObjects(ctx, func(key manifest.Key) bool { return slices.Contains(u.postponed, key) })
		if !unanswered(err, u.failed.Resources) || time.Now().After(deadline) || cluster.Sleep(ctx, askAgainEvery) != nil {
			return err
		}
	}
}

// restoreObject takes an object from its failed form, which is nil if it was
// dropped, back to its previous one. A live workload keeps its spec for now.
func (u *undoing) restoreObject(ctx context.Context, failed, previous *unstructured.Unstructured) error {
	key := manifest.KeyOf(previous)
	live, err := u.cluster.Get(ctx, key)
	rerun := slices.IndexFunc(u.journal.Rerun, func(job foundJob) bool { return job.Key == key })
	switch {
	case err != nil:
		return err
	case rerun >= 0 && (live == nil || live.GetUID() == u.journal.Rerun[rerun].UID):
		return nil
	case rerun >= 0:
		return u.remake(ctx, failed, previous)
	case live != nil && live.GetDeletionTimestamp() != nil:
		if err := u.cluster.AwaitGone(ctx, u.Timeout, key); err != nil {
			return err
		}
	case live == nil && failed != nil && key.Is(manifest.Job):
		return nil // its TTL removed it, and it must not run again
	case live == nil:
	case slices.Contains(u.journal.Created, key) && !key.StoresData():
		return u.remake(ctx, failed, previous)
	case failed == nil || reflect.DeepEqual(failed.Object, previous.Object):
		return nil
	default:
		previous = u.keepEdits(previous, live)
		if slices.ContainsFunc(u.journal.Workloads, func(f rollout.Snapshot) bool { return f.Key == key }) {
			failed, previous = failed.DeepCopy(), previous.DeepCopy()
			delete(failed.Object, "spec")
			delete(previous.Object, "spec")
		}
	}
	if err := u.release.Apply(ctx, failed, previous); err != nil {
		return err
	}
	return u.cluster.AwaitKinds(ctx, []manifest.Resource{{Unstructured: previous}})
}

// remake restores an object that had been deleted, and that this run made again.
// That is how an immutable field is changed, so a patch may be refused.
func (u *undoing) remake(ctx context.Context, failed, previous *unstructured.Unstructured) error {
	key := manifest.KeyOf(previous)
	if key.Is(manifest.Job) {
		// The previous one must not run again. Waiting here could use up a cancelled run's time.
		deleted, _, err := u.delete(ctx, []manifest.Key{key})
		u.stopping = append(u.stopping, deleted...)
		return err
	}
	if err := u.release.Apply(ctx, failed, previous); !apierrors.IsInvalid(err) {
		return err
	}
	claims, err := u.spareClaims(ctx, key)
	u.left = append(u.left, claims...)
	selector := func(o *unstructured.Unstructured) any {
		value, _, _ := unstructured.NestedFieldNoCopy(o.Object, "spec", "selector")
		return value
	}
	switch {
	case err != nil:
	case key.Is(manifest.StatefulSet) && reflect.DeepEqual(selector(failed), selector(previous)):
		// Its successor adopts the pods, most of which may still be the old ones.
		err = errors.Join(u.cluster.DeleteLeavingPods(ctx, key), u.cluster.AwaitGone(ctx, u.Timeout, key))
	default:
		_, err = u.remove(ctx, nil, []manifest.Key{key})
	}
	if err != nil {
		return err
	}
	return u.release.Apply(ctx, failed, previous)
}

// inTheWay returns the test of whether something that the revision added would work
// against what comes back: an autoscaler, or a workload with the claim of a dropped one.
func (u *undoing) inTheWay() func(manifest.Key) bool {
	var dropped []*manifest.Workload
	if u.restored != nil {
		dropped = manifest.Workloads(manifest.Without(u.restored.Resources, u.failed.Resources))
	}
	rivals := map[manifest.Key]bool{}
	for _, w := range manifest.Workloads(u.failed.Resources) {
		rivals[w.Key()] = slices.ContainsFunc(dropped, w.SharesClaim)
	}
	return func(key manifest.Key) bool { return key.Is(manifest.Autoscaler) || rivals[key] }
}

// removeCreated deletes what the revision added and passes the test, and lists
// what must stay.
func (u *undoing) removeCreated(ctx context.Context, test func(manifest.Key) bool) error {
	added := u.failed.Resources
	if u.restored != nil {
		added = manifest.Without(added, u.restored.Resources)
	}
	var keys []manifest.Key
	for _, resource := range slices.Backward(added) {
		key := resource.Key()
		switch {
		case !test(key):
		case !slices.Contains(u.journal.Created, key):
			u.left = append(u.left, key.String()+", which was there before this run")
		case !key.StoresData():
			claims, err := u.spareClaims(ctx, key)
			if u.left = append(u.left, claims...); err != nil {
				return err
			}
			keys = append(keys, key)
		default:
			if live, err := u.cluster.Get(ctx, key); live != nil || err != nil {
				u.left = append(u.left, key.String()+keptForData)
			}
		}
	}
	left, err := u.remove(ctx, u.order, keys)
	u.left = append(u.left, left...)
	return err
}
