package release

import (
	"context"
	"errors"
	"runtime"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/progressive-helm/progressive-helm/internal/report"
)

func TestGuardedWorkIsLeftBehindWhenItsContextEnds(t *testing.T) {
	ctx, cancel := context.WithCancelCause(t.Context())
	why := errors.New("interrupted")
	_, err := guarded(ctx, "looping", func(context.Context) (*Chart, error) {
		cancel(why)
		<-t.Context().Done()
		return nil, nil
	})
	assert.Equal(t, why, err)
}

func TestGuardedWorkIsRefusedPastTheCeiling(t *testing.T) {
	t.Setenv(ceilingVariable, "64Mi")
	runtime.GC()
	_, err := guarded(t.Context(), "growing", func(ctx context.Context) (*Chart, error) {
		held := make([]byte, 100<<20)
		<-ctx.Done()
		runtime.KeepAlive(held)
		return nil, nil
	})
	assert.EqualError(t, err, "growing takes more than 64Mi of memory")
	assert.Contains(t, report.CauseOf(err, report.Internal).Remedy, ceilingVariable)
}
