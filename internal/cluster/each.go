package cluster

import (
	"context"
	"errors"
	"time"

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

// ErrCalledOff is the cause with which to cancel work that is about to be undone. It lets
// a write that is under way finish, as one that is cut off may land after its undoing.
var ErrCalledOff = errors.New("another layer has failed")

// writeGrace is how long such a write may take.
const writeGrace = 30 * time.Second

// uncut returns the context for one write.
func uncut(ctx context.Context) (context.Context, context.CancelFunc) {
	if ctx.Err() != nil {
		return ctx, func() {}
	}
	write, cancel := context.WithCancelCause(context.WithoutCancel(ctx))
	stop := context.AfterFunc(ctx, func() {
		if errors.Is(context.Cause(ctx), ErrCalledOff) {
			_ = Sleep(write, writeGrace)
		}
		cancel(context.Cause(ctx))
	})
	return write, func() {
		stop()
		cancel(nil)
	}
}
