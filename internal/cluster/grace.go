package cluster

import (
	"context"
	"errors"
	"time"

	"github.com/progressive-helm/progressive-helm/internal/report"
)

// Outlast returns a context that ends some time after ctx does, and with the same cause.
// Grace gives the delay for each cause.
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

// windDownTime is how long a cancelled run may go on writing. CI runners kill a process about
// 7.5 s after they have asked it to stop.
const windDownTime = 5 * time.Second

// Stop is the cause with which to cancel a run that may not write any more, or cannot.
type Stop struct{ *report.Cause }

func (s Stop) Unwrap() error { return s.Cause }

// Stopped reports whether an error is a Stop.
func Stopped(err error) bool {
	_, is := errors.AsType[Stop](err)
	return is
}

// WindDown returns a context that ends windDownTime after ctx does, or at once after a Stop.
func WindDown(ctx context.Context) (context.Context, context.CancelFunc) {
	return Outlast(ctx, func(cause error) time.Duration {
		if Stopped(cause) {
			return 0
		}
		return windDownTime
	})
}

// ErrLayerFailed is the cause with which to cancel work that is about to be undone.
var ErrLayerFailed = errors.New("another layer has failed")

// How long a write that is under way may take once its work is called off, or cancelled.
const (
	writeGrace  = 30 * time.Second
	cancelGrace = 2 * time.Second
)

// withWriteGrace returns the context for one write, which lets the write finish: a write that is cut
// off may land after its own rollback.
func withWriteGrace(ctx context.Context) (context.Context, context.CancelFunc) {
	if ctx.Err() != nil {
		return ctx, func() {}
	}
	return Outlast(ctx, func(cause error) time.Duration {
		switch {
		case errors.Is(cause, ErrLayerFailed):
			return writeGrace
		case Stopped(cause), errors.Is(cause, context.DeadlineExceeded):
			return 0
		}
		return cancelGrace
	})
}
