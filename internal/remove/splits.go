package remove

import (
	"context"
	"fmt"

	"github.com/progressive-helm/progressive-helm/internal/lists"
	"github.com/progressive-helm/progressive-helm/internal/plan"
	"github.com/progressive-helm/progressive-helm/internal/release"
	"github.com/progressive-helm/progressive-helm/internal/store"
	"github.com/progressive-helm/progressive-helm/internal/traffic"
)

// Splits ends the splits that no journal tells of any more, as after `helm rollback`, or once someone has deleted a pending
// revision. It finds them by their Services, and by the live routes among some changes, as those Services go with their workload.
// It returns the splits that it has ended.
func Splits(ctx context.Context, s *store.Store, revision *release.Revision, changes []plan.Change) ([]plan.Split, error) {
	splits, err := traffic.Find(ctx, s.Cluster, s.Tag(), revision.Objects())
	for _, change := range changes {
		if split, isSplit := traffic.SplitOf(change.Live, change.Unstructured); isSplit {
			splits = append(splits, split)
		}
	}
	if err == nil {
		router := traffic.NewRouter(s.Rollouts())
		err = lists.Each(splits, func(split plan.Split) error { return router.End(ctx, ctx, split) })
	}
	if err != nil {
		return nil, fmt.Errorf("ending an earlier run's traffic step: %w", err)
	}
	return splits, nil
}
