package deploy

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/progressive-helm/progressive-helm/internal/manifest"
	"github.com/progressive-helm/progressive-helm/internal/release"
	"github.com/progressive-helm/progressive-helm/internal/report"
	"github.com/progressive-helm/progressive-helm/internal/rollout"
)

// undoing is the rollback of one revision. It works from Helm's records and the
// journal alone, and each part can be done twice, so that any process can finish
// what another began.
type undoing struct {
	*run

	history release.History
	failed  *release.Revision
	// restored is the revision that will record the rollback. It is nil when a
	// first install is being removed.
	restored *release.Revision
	journal  *journal
	left     []string
}

// undo rolls the failed revision back. If that does not finish, the revision
// stays pending, the account has a cause, and the report says what to run next.
func (r *run) undo(ctx context.Context, history release.History, failed *release.Revision, j *journal, why string) (*report.Undo, report.Outcome) {
	start := time.Now()
	u := &undoing{run: r, history: history, failed: failed, journal: j, left: []string{}}
	account := &report.Undo{From: failed.Number}
	if history.Base == nil {
		r.report.Heading("Removing the failed install")
	} else {
		u.restored, account.To = release.Rollback(history.Base, failed), history.Base.Number
		r.report.Heading("Rolling back to revision %d", account.To)
	}

	err := u.restoreCluster(ctx)
	if err == nil {
		err = u.record(why)
	}
	outcome := report.RolledBack
	if err == nil {
		r.cleanUp(ctx, history, failed)
	} else {
		account.Cause, outcome = causeOf(ctx, err), report.Failed
		if account.Cause.Code == report.Cancelled {
			outcome = report.Interrupted
		}
		r.next("run `%s` to finish the rollback", r.abortCommand())
	}
	account.Left, account.Span = u.left, report.Since(start)
	return account, outcome
}

// restoreCluster makes its writes even if ctx is cancelled, but then waits for
// nothing.
func (u *undoing) restoreCluster(ctx context.Context) error {
	if u.journal == nil {
		return nil
	}
	writes, cancel := outlast(ctx)
	defer cancel()
	// First of all, since a bad preview pod is at work on real queues.
	_, swept := u.sweep(writes, u.failed)
	u.rollbackHooks(ctx, manifest.PreRollback)
	if err := errors.Join(u.restoreObjects(writes), swept); err != nil {
		return err
	}

	var goals []rollout.Goal
	for _, found := range u.journal.Workloads {
		goals = append(goals, u.driver().Restored(found))
	}
	if err := u.driver().Await(ctx, goals); err != nil {
		return err
	}
	// Only now: until the bad pods have gone, they may need what came with them.
	if err := u.removeCreated(ctx); err != nil {
		return err
	}
	u.rollbackHooks(ctx, manifest.PostRollback)
	return context.Cause(ctx)
}

// rollbackHooks runs the hooks of the revision that comes back, as Helm does. One
// that fails does not stop the rollback, which would leave bad pods in service.
func (u *undoing) rollbackHooks(ctx context.Context, event manifest.Event) {
	if u.restored == nil || ctx.Err() != nil {
		return
	}
	if _, err := u.runHooks(ctx, u.restored, event); err != nil && ctx.Err() == nil {
		u.report.Warn("the rollback went on although its %v", err)
	}
}

// restoreObjects writes back what the revision changed or dropped, in Helm's
// order, so that configuration is back before the pods that read it. It goes on
// after an error, to restore all that it can.
func (u *undoing) restoreObjects(ctx context.Context) error {
	var errs []error
	failed := manifest.Index(u.failed.Resources)
	if u.restored != nil {
		for _, resource := range u.restored.Resources {
			err := u.restoreObject(ctx, failed[resource.Key()].Unstructured, resource.Unstructured)
			if err != nil && resource.Key().HoldsData() && ctx.Err() == nil {
				// A claim that has grown cannot shrink.
				u.left = append(u.left, fmt.Sprintf("the change to %s, which cannot be undone: %v", resource.Key(), err))
				continue
			}
			errs = append(errs, writeError(ctx, resource, err))
		}
	}
	for _, found := range u.journal.Workloads {
		if err := u.driver().Restore(ctx, found); err != nil {
			errs = append(errs, fmt.Errorf("restoring %s: %w", found.Key, err))
		}
	}
	return errors.Join(errs...)
}

// restoreObject takes an object from its failed form, which is nil if it was
// dropped, back to its previous one. A live workload keeps its spec for now.
func (u *undoing) restoreObject(ctx context.Context, failed, previous *unstructured.Unstructured) error {
	key := manifest.KeyOf(previous)
	live, err := u.cluster.Get(ctx, key)
	switch {
	case err != nil:
		return err
	case live != nil && live.GetDeletionTimestamp() != nil:
		if err := u.cluster.AwaitGone(ctx, u.Timeout, key); err != nil {
			return err
		}
	case live == nil && failed != nil && key.Is(manifest.Job):
		return nil // its TTL removed it, and it must not run again
	case live == nil:
	case failed == nil || reflect.DeepEqual(failed.Object, previous.Object):
		return nil
	case slices.ContainsFunc(u.journal.Workloads, func(f rollout.Found) bool { return f.Key == key }):
		failed, previous = failed.DeepCopy(), previous.DeepCopy()
		delete(failed.Object, "spec")
		delete(previous.Object, "spec")
	}
	return u.release.Apply(ctx, failed, previous)
}

// removeCreated deletes what the revision added, and lists what must stay.
func (u *undoing) removeCreated(ctx context.Context) error {
	added := u.failed.Resources
	if u.restored != nil {
		added = manifest.Without(added, u.restored.Resources)
	}
	var keys []manifest.Key
	for _, resource := range slices.Backward(added) {
		key := resource.Key()
		switch {
		case !slices.Contains(u.journal.Created, key):
			u.left = append(u.left, key.String()+", which was there before this run")
		case !key.HoldsData():
			keys = append(keys, key)
		default:
			if live, err := u.cluster.Get(ctx, key); live != nil || err != nil {
				u.left = append(u.left, key.String()+", which may hold data")
			}
		}
	}
	left, err := u.remove(ctx, keys)
	u.left = append(u.left, left...)
	if u.restored == nil && slices.ContainsFunc(u.failed.Hooks, manifest.Hook.OnDelete) {
		u.left = append(u.left, "whatever the chart's delete hooks would remove: they were not run, as they may destroy data")
	}
	return err
}

// record ends the failed revision, and only then stores the next. In any other
// order, a kill could leave a hold that no record tells of.
func (u *undoing) record(why string) error {
	if u.restored == nil {
		if err := u.release.Forget(u.failed); err != nil {
			return err
		}
		u.report.Update(func(r *report.Report) { r.Revision = 0 })
		return nil
	}
	description := u.report.Secrets.Redact(fmt.Sprintf("Upgrade %q failed: %s", u.release.Name, why))
	if err := u.release.Fail(u.failed, description); err != nil {
		return err
	}
	if err := u.release.Restored(u.restored, u.HistoryMax); err != nil {
		return err
	}
	u.report.Update(func(r *report.Report) { r.Revision = u.restored.Number })
	return nil
}
