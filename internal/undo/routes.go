package undo

import (
	"context"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/progressive-helm/progressive-helm/internal/cluster"
	"github.com/progressive-helm/progressive-helm/internal/lists"
	"github.com/progressive-helm/progressive-helm/internal/manifest"
	"github.com/progressive-helm/progressive-helm/internal/plan"
	"github.com/progressive-helm/progressive-helm/internal/state"
	"github.com/progressive-helm/progressive-helm/internal/store"
	"github.com/progressive-helm/progressive-helm/internal/traffic"
)

// WithdrawUsers is the only part of a rollback that a kept failure gets: its split routes send no more users to the failed pods.
func WithdrawUsers(ctx context.Context, s *store.Store, j *state.Journal) error {
	writes, cancel := cluster.WindDown(ctx)
	defer cancel()
	return eachSplit(ctx, writes, j, traffic.NewRouter(s.Rollouts()).Withdraw)
}

// withdrawUsers comes before the failed pods are taken away.
func (u *rollback) withdrawUsers(ctx, writes context.Context) error {
	if len(u.History.Unsettled()) > 0 {
		return eachSplit(ctx, writes, u.Journal, u.router.GiveBack) // the old pods may be a failed revision's, and are then replaced too
	}
	return eachSplit(ctx, writes, u.Journal, u.router.Withdraw)
}

// restoreRoute keeps any split. Live is nil if the route is missing.
func (u *rollback) restoreRoute(ctx context.Context, failed, previous, live *unstructured.Unstructured) error {
	write := func(ctx context.Context) error { return u.router.Apply(ctx, failed, previous) }
	if live == nil || !u.router.WouldExpose(live, previous) {
		return write(ctx)
	}
	u.lateRoutes = append(u.lateRoutes, func(ctx context.Context) error {
		return cluster.WriteError(ctx, manifest.Resource{Unstructured: previous}, write(ctx))
	})
	return nil
}

// endSplits follows the wait for the workloads, even if that was cancelled: with the holds gone, the
// next change of a template would leave a split route with no pods.
func (u *rollback) endSplits(ctx, writes context.Context) error {
	if err := lists.Each(u.lateRoutes, func(write func(context.Context) error) error { return write(writes) }); err != nil {
		return err
	}
	return eachSplit(ctx, writes, u.Journal, u.router.End)
}

func eachSplit(ctx, writes context.Context, j *state.Journal, do func(ctx, writes context.Context, s plan.Split) error) error {
	return cluster.Each(writes, j.Splits, func(_ int, s plan.Split) error { return do(ctx, writes, s) })
}
