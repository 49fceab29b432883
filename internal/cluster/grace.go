package cluster

import (
	"context"
	"errors"
	"time"
)

// Outlast returns a context that ends some time after ctx does, and with the same cause.
// Grace says how long that is for the cause.
func Outlast(ctx context.Context, grace func(cause error) time.Duration) (context.Context, context.CancelFunc) {
	longer, cancel := context.WithCancelCause(context.WithoutCancel(ctx))
	stop := context.AfterFunc(ctx, func() {
		_ = Sleep(longer, grace(context.Cause(ctx)))
		cancel(context.Cause(ctx))
	})
	return longer, func() {
		stop()
		cancel(nil)
	}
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
	return Outlast(ctx, func(cause error) time.Duration {
		if errors.Is(cause, ErrCalledOff) {
			return writeGrace
		}
		return 0
	})
}
