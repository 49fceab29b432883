package rollout

import (
	"context"
	"slices"

	"github.com/progressive-helm/progressive-helm/internal/readiness"
)

// confirmed returns a check that turns Ready only on pods that the server has just shown. That is for
// a verdict that comes with time alone, and would come just as well if the watch had been cut off.
func (r *Rollout) confirmed(check Check) Check {
	wasReady := false
	return func(ctx context.Context, clock readiness.Clock) (readiness.Verdict, []Write, error) {
		v, writes, err := check(ctx, clock)
		if err == nil && v.State == readiness.Ready && !wasReady && len(writes) == 0 {
			if err = r.refresh(ctx); err == nil {
				v, writes, err = check(ctx, clock)
			}
		}
		wasReady = v.State == readiness.Ready
		return v, writes, err
	}
}

// refresh reads the new pods from the server.
func (r *Rollout) refresh(ctx context.Context) error {
	ready, starting, err := r.Pods(ctx)
	if err != nil {
		return err
	}
	return r.driver.Cluster.Refresh(ctx, slices.Concat(ready, starting))
}
