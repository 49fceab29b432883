package release

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"runtime/metrics"
	"time"

	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/progressive-helm/progressive-helm/internal/report"
)

const (
	limitVariable = "PROGRESSIVE_HELM_MAX_MEMORY"
	defaultLimit  = "1Gi"
	// timeToReport is how long a refusal has to reach the user before runaway work cancels the run.
	timeToReport = 500 * time.Millisecond
)

// ErrRunaway says that abandoned work of Helm's has grown to twice the memory limit. Only the
// end of the process stops it, so the run must release its lock and skip whatever is slow.
var ErrRunaway = errors.New("memory is running out")

type runawayKey struct{}

// CancelOnRunaway returns the context for a whole run. It can end with a cause that wraps ErrRunaway.
func CancelOnRunaway(ctx context.Context) context.Context {
	ctx, cancel := context.WithCancelCause(ctx)
	return context.WithValue(ctx, runawayKey{}, cancel)
}

// withMemoryLimit runs work of Helm's, which heeds no context and bounds neither a download nor a
// template. It returns as soon as ctx ends or the work exceeds the memory limit. The work may
// then still be running, so the caller must not touch the work's data.
func withMemoryLimit[T any](ctx context.Context, what string, work func(context.Context) (*T, error)) (*T, error) {
	text := cmp.Or(os.Getenv(limitVariable), defaultLimit)
	limit, err := resource.ParseQuantity(text)
	if err != nil || limit.Value() < 1<<20 {
		return nil, report.Errorf(report.InvalidInput, "the variable %s cannot be %q", limitVariable, text).Try("use a size such as 2Gi")
	}
	tooMuch := report.Errorf(report.InvalidInput, "%s takes more than %s of memory", what, text).
		Try("look for a template that loops or repeats too often, a YAML alias that is used very often, or a download with no end").
		Try("if it is rightly that large, raise %s", limitVariable)
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)

	var result *T
	done := make(chan struct{})
	before := memoryInUse()
	go func() {
		defer close(done)
		defer report.Recover(&err)
		result, err = work(ctx)
	}()
	go func() {
		if !exceeds(before+limit.Value(), done) {
			return
		}
		cancel(tooMuch)
		time.Sleep(timeToReport)
		if cancelRun, ok := ctx.Value(runawayKey{}).(context.CancelCauseFunc); ok && exceeds(before+2*limit.Value(), done) {
			cancelRun(fmt.Errorf("%w: %w", ErrRunaway, tooMuch))
		}
	}()

	select {
	case <-done:
		if ctx.Err() == nil {
			return result, err
		}
	case <-ctx.Done():
	}
	return nil, context.Cause(ctx)
}

// exceeds reports whether the memory in use exceeds the limit before the work is done.
func exceeds(limit int64, done <-chan struct{}) bool {
	for tick := time.Tick(5 * time.Millisecond); ; {
		select {
		case <-done:
			return false
		case <-tick:
			if memoryInUse() > limit {
				return true
			}
		}
	}
}

// memoryInUse includes garbage that is still to be collected. A stack counts eightfold, so that
// an endless recursion is caught well before Go crashes on it at 1 GB.
func memoryInUse() int64 {
	samples := []metrics.Sample{{Name: "/memory/classes/heap/objects:bytes"}, {Name: "/memory/classes/heap/stacks:bytes"}}
	metrics.Read(samples)
	return int64(samples[0].Value.Uint64() + 8*samples[1].Value.Uint64())
}
