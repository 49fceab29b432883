package release

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"runtime/metrics"
	"time"

	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/progressive-helm/progressive-helm/internal/report"
)

const (
	ceilingVariable = "PROGRESSIVE_HELM_MAX_MEMORY"
	defaultCeiling  = "1Gi"
	// timeToReport is what a refusal gets before work that goes on growing ends the process.
	timeToReport = 500 * time.Millisecond
)

// guarded does work of Helm's, which heeds no context and bounds neither a download nor a
// template. It returns as soon as ctx ends or the work passes the memory ceiling. The work may
// then still be running, so the caller must not touch what that uses.
func guarded[T any](ctx context.Context, what string, work func(context.Context) (*T, error)) (*T, error) {
	text := cmp.Or(os.Getenv(ceilingVariable), defaultCeiling)
	ceiling, err := resource.ParseQuantity(text)
	if err != nil || ceiling.Value() < 1<<20 {
		return nil, report.Errorf(report.InvalidInput, "%s is %q", ceilingVariable, text).Try("use a size such as 2Gi")
	}
	tooMuch := report.Errorf(report.InvalidInput, "%s takes more than %s of memory", what, text).
		Try("look for a template that loops or repeats too often, a YAML alias that is used very often, or a download with no end").
		Try("if it is rightly that large, raise %s", ceilingVariable)
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)

	var result *T
	done, before := make(chan struct{}), memoryInUse()
	go func() {
		defer close(done)
		defer report.Recover(&err)
		result, err = work(ctx)
	}()
	go func() {
		if !passes(before+ceiling.Value(), done) {
			return
		}
		cancel(tooMuch)
		time.Sleep(timeToReport)
		// Nothing else stops a goroutine. The release is untouched until it has been rendered.
		if passes(before+2*ceiling.Value(), done) {
			fmt.Fprintf(os.Stderr, "Refused: %s; %s\n", tooMuch.Message, tooMuch.Remedy)
			os.Exit(report.Report{Outcome: report.Refused}.ExitCode())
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

// passes reports whether the memory in use passes the limit before the work is done.
func passes(limit int64, done <-chan struct{}) bool {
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
