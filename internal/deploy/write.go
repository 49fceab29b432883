package deploy

import (
	"context"
	"fmt"
	"slices"

	"github.com/progressive-helm/progressive-helm/internal/cluster"
	"github.com/progressive-helm/progressive-helm/internal/manifest"
	"github.com/progressive-helm/progressive-helm/internal/plan"
)

// write applies all but the stepped workloads, in Helm's order: a kind at a
// time, and the objects of a kind at once.
func (l *layerRun) write(ctx context.Context) error {
	for rest := l.Changes; len(rest) > 0; {
		n := slices.IndexFunc(rest, func(c plan.Change) bool { return c.GetKind() != rest[0].GetKind() })
		if n < 0 {
			n = len(rest)
		}
		err := cluster.Each(ctx, rest[:n], func(_ int, c plan.Change) error {
			return writeError(ctx, c.Resource, l.patiently(ctx, c, func(ctx context.Context) error { return l.writeOne(ctx, c) }))
		})
		if err != nil {
			return err
		}
		rest = rest[n:]
	}
	return nil
}

func (l *layerRun) writeOne(ctx context.Context, c plan.Change) error {
	if c.Applied {
		return nil
	}
	if r := l.rollouts[c.Key()]; r != nil {
		if r.Stepped() {
			return nil
		}
		return r.Lift(ctx)
	}
	if c.Rerun {
		if err := l.clear(ctx, c.Key()); err != nil {
			return err
		}
	}
	if c.Key().Is(manifest.Job) {
		// Its TTL may remove it the moment that it ends.
		if _, err := l.d.cluster.Look(ctx, c.Key()); err != nil {
			return err
		}
	}
	if err := l.d.release.Apply(ctx, c.Previous, c.Unstructured); err != nil {
		return err
	}
	return l.d.cluster.AwaitKinds(ctx, []manifest.Resource{c.Resource})
}

// clear deletes a Job that is to run again. Its old pods go first, so that two
// migrations never run at once.
func (l *layerRun) clear(ctx context.Context, job manifest.Key) error {
	if err := l.d.cluster.DeleteWithPods(ctx, job); err != nil {
		return err
	}
	l.d.report.Info("deleted %s, to run it again", job)
	return l.d.cluster.AwaitGone(ctx, l.d.Timeout, job)
}

// writeError names the resource behind an error, which may be nil.
func writeError(ctx context.Context, resource manifest.Resource, err error) error {
	if err == nil || ctx.Err() != nil {
		return err
	}
	cause := *causeOf(ctx, err)
	cause.Message = fmt.Sprintf("writing %s: %s", resource.Key(), cause.Message)
	cause.Resource, cause.Source = resource.Key().String(), resource.Source
	return &cause
}
