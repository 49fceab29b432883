package cluster

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/progressive-helm/progressive-helm/internal/report"
)

func TestWriteUnderWayMayFinishUnlessTheRunIsStopped(t *testing.T) {
	for cause, want := range map[error]time.Duration{ErrLayerFailed: writeGrace, Stop{&report.Cause{}}: 0, context.Canceled: cancelGrace} {
		synctest.Test(t, func(t *testing.T) {
			ctx, cancel := context.WithCancelCause(t.Context())
			write, done := withWriteGrace(ctx)
			defer done()
			start := time.Now()
			cancel(cause)
			<-write.Done()
			if got := time.Since(start); got != want || !errors.Is(context.Cause(write), cause) {
				t.Errorf("%v: the write ended after %s with %q; want %s and the same cause", cause, got, context.Cause(write), want)
			}

			next, done := withWriteGrace(ctx)
			defer done()
			if next.Err() == nil {
				t.Errorf("%v: another write may still begin", cause)
			}
		})
	}
}
