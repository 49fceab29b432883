package release

import (
	"context"
	"errors"
	"runtime"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/progressive-helm/progressive-helm/internal/report"
)

func TestLimitedWorkIsLeftBehindWhenItsContextEnds(t *testing.T) {
	ctx, cancel := context.WithCancelCause(t.Context())
	why := errors.New("interrupted")
	_, err := withMemoryLimit(ctx, "looping", func(context.Context) (*Chart, error) {
		cancel(why)
		<-t.Context().Done()
		return nil, nil
	})
	assert.Equal(t, why, err)
}

func TestWorkIsRefusedPastTheMemoryLimit(t *testing.T) {
	t.Setenv(limitVariable, "64Mi")
	runtime.GC()
	_, err := withMemoryLimit(t.Context(), "growing", func(ctx context.Context) (*Chart, error) {
		used := make([]byte, 100<<20)
		<-ctx.Done()
		runtime.KeepAlive(used)
		return nil, nil
	})
	assert.EqualError(t, err, "growing takes more than 64Mi of memory")
	assert.Contains(t, report.CauseOf(err, report.Internal).Remedy, limitVariable)
}

func TestOnlyWorkThatGoesOnGrowingCancelsTheRun(t *testing.T) {
	t.Setenv(limitVariable, "64Mi")
	runtime.GC()
	run := CancelOnRunaway(t.Context())
	grow := make(chan struct{})
	_, refusal := withMemoryLimit(run, "growing", func(context.Context) (*Chart, error) {
		first := make([]byte, 80<<20)
		<-grow
		second := make([]byte, 80<<20)
		<-run.Done()
		runtime.KeepAlive(first)
		runtime.KeepAlive(second)
		return nil, nil
	})
	assert.Never(t, func() bool { return run.Err() != nil }, timeToReport+200*time.Millisecond, 10*time.Millisecond)

	close(grow)
	require.Eventually(t, func() bool { return run.Err() != nil }, 10*time.Second, 10*time.Millisecond)
	assert.ErrorIs(t, context.Cause(run), ErrRunaway)
	assert.ErrorIs(t, context.Cause(run), refusal)
}
