package undo

import (
	"context"

	"github.com/progressive-helm/progressive-helm/internal/cluster"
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

func eachSplit(ctx, writes context.Context, j *state.Journal, do func(ctx, writes context.Context, s plan.Split) error) error {
	return cluster.Each(writes, j.Splits, func(_ int, s plan.Split) error { return do(ctx, writes, s) })
}
