package rollout

import (
	"context"
	"slices"

	"github.com/progressive-helm/progressive-helm/internal/manifest"
	"github.com/progressive-helm/progressive-helm/internal/plan"
	"github.com/progressive-helm/progressive-helm/internal/readiness"
)

// When a workload's size changes with its template, its controller would make pods from the old
// template, or update pods that are about to go. So the hold also has the size.

// counted returns the part of a workload that its steps count: what it has, and is to keep.
func (r *Rollout) counted(f readiness.Fleet) readiness.Fleet {
	if !r.Resizes() || r.Method == plan.ByMinReady || f.Desired() <= r.Replicas {
		return f
	}
	smaller := *f.Workload
	smaller.Spec.Replicas = r.Replicas
	f.Workload = &smaller
	f.Old = slices.DeleteFunc(slices.Clone(f.Old), f.Surplus)
	f.New = slices.DeleteFunc(slices.Clone(f.New), f.Surplus)
	return f
}

// podsAt returns how many pods are new after a step. They are counted afresh, as an autoscaler may be at work.
func (r *Rollout) podsAt(step plan.Step, f readiness.Fleet) int {
	size := f.Desired()
	switch {
	case r.Resizes() && r.Method == plan.ByPartition:
		size = r.Replicas // the steps themselves add the pods
	case r.Resizes():
		size = min(size, r.Replicas)
	}
	return r.PodsAt(step, size)
}

// resizing returns the fields that a Deployment has from the end of its hold until its old pods have gone.
// While two ReplicaSets have pods, the controller shares any change of replicas + maxSurge out among them.
// So one that grows keeps its size, and one that shrinks keeps that sum.
func resizing(w *plan.Workload, f readiness.Fleet) spec {
	size := min(f.Desired(), w.Next.Desired())
	surge, unavailable := w.Budget(size)
	if size < f.Desired() {
		surge = f.Asked() - size
	}
	return spec{"replicas": size, "strategy": rolling(max(surge, 1), unavailable, size)}
}

// endResizing gives a Deployment the chart's own size and strategy.
func (r *Rollout) endResizing(ctx context.Context) error {
	err := r.driver.set(ctx, r.Key(), spec{"replicas": r.Next.Desired(), "strategy": manifest.SpecField(r.After, "strategy")})
	r.resizing = err != nil
	return err
}
