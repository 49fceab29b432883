package hooks

import (
	"context"
	"slices"
	"time"

	"github.com/progressive-helm/progressive-helm/internal/manifest"
)

// Settle finishes the hooks that a dead run has created since the given time. As that run
// would have, it waits for their end, and applies their delete policies. Otherwise the next run
// would find a name taken, or cut a migration short. A test is not waited for, but deleted.
func (r Runner) Settle(ctx context.Context, began time.Time) error {
	var toDelete []manifest.Key
	for _, hook := range r.Revision.Hooks {
		if !hook.Runs() && !hook.DeletedOn(manifest.OnSuccess) {
			continue
		}
		live, err := r.Cluster.Get(ctx, hook.Key())
		if err != nil {
			return err
		}
		if live == nil || live.GetCreationTimestamp().Time.Before(began) || live.GetAnnotations()[manifest.HookAnnotation] == "" {
			continue
		}
		e := r.executionOf(hook.Resource)
		if hook.IsTest() {
			e.timeout = time.Nanosecond
		}
		if hook.Runs() {
			if err := r.await(ctx, &e, time.Now()); err != nil {
				return err
			}
		}
		if hook.DeletedAfter(e.passed()) || hook.IsTest() && e.timedOut || e.verdict.Outlived {
			toDelete = append(toDelete, hook.Key())
		}
	}
	for _, key := range slices.Backward(toDelete) {
		r.discard(ctx, key)
	}
	return context.Cause(ctx)
}
