package cluster

import (
	"context"

	"golang.org/x/sync/errgroup"

	"github.com/progressive-helm/progressive-helm/internal/report"
)

// concurrency bounds the requests that one piece of work has under way.
const concurrency = 8

// Each calls do for every item, a few at a time. After an error it starts no
// more, but lets those under way finish: a write that is cut off may still land.
func Each[T any](ctx context.Context, items []T, do func(i int, item T) error) error {
	group, failed := errgroup.WithContext(ctx)
	group.SetLimit(concurrency)
	for i, item := range items {
		group.Go(func() (err error) {
			defer report.Recover(&err)
			if failed.Err() != nil {
				return context.Cause(ctx)
			}
			return do(i, item)
		})
	}
	return group.Wait()
}
