package hooks

import (
	"context"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/progressive-helm/progressive-helm/internal/errtext"
	"github.com/progressive-helm/progressive-helm/internal/manifest"
	"github.com/progressive-helm/progressive-helm/internal/plan"
	"github.com/progressive-helm/progressive-helm/internal/report"
)

// attempt runs the test itself, or a steered copy that it deletes afterwards.
func (r Runner) attempt(ctx context.Context, t plan.Test, aim Aim) (execution, error) {
	if aim == nil {
		return r.runAsIs(ctx, t.Hook)
	}
	var e execution
	steered := steer(t, aim, r.Tag)
	err := r.checkRoom(ctx, steered)
	if err == nil {
		e, err = r.execute(ctx, manifest.Resource{Unstructured: steered, Source: t.Source, Added: t.Added})
	}
	if apierrors.IsForbidden(err) {
		return e, fmt.Errorf("%w: %w", ErrCannotSteer, err)
	}
	if err != nil {
		return e, notStarted(ctx, report.TestFailed, "test", t.Hook, err)
	}
	// If this fails, the sweep at the end of the run deletes the copy.
	_ = r.Cluster.Delete(ctx, e.key)
	if e.timedOut && errtext.NoRoom(e.verdict.Reason) {
		return e, fmt.Errorf("%w: %s", ErrCannotSteer, e.verdict.Reason)
	}
	return e, nil
}

// checkRoom returns the error with which a quota would refuse a Job's pod. The Job
// itself would only wait.
func (r Runner) checkRoom(ctx context.Context, o *unstructured.Unstructured) error {
	if !manifest.KeyOf(o).Is(manifest.Job) {
		return nil
	}
	pod := manifest.PodTemplateOf(o.DeepCopy())
	pod.SetGroupVersionKind(manifest.Pod.WithVersion("v1"))
	pod.SetNamespace(o.GetNamespace())
	pod.SetGenerateName(o.GetGenerateName())
	if err := r.Cluster.TryCreate(ctx, pod); err != nil && errtext.NoRoom(err.Error()) {
		return err
	}
	return nil
}

// runAsIs runs a test hook under its own name, in place of any object that an
// earlier run left under that name.
func (r Runner) runAsIs(ctx context.Context, hook manifest.Hook) (execution, error) {
	var e execution
	err := r.clearLeftover(ctx, hook)
	if err == nil {
		e, err = r.execute(ctx, hook.Resource)
	}
	if err != nil && !isKnownCRD(hook, err) {
		return e, notStarted(ctx, report.TestFailed, "test", hook, err)
	}
	return e, nil
}

func (r Runner) clearLeftover(ctx context.Context, hook manifest.Hook) error {
	if hook.Key().Is(manifest.CRD) {
		return nil
	}
	live, err := r.Cluster.Get(ctx, hook.Key())
	if live == nil || err != nil {
		return err
	}
	if hook.DeletedOn(manifest.BeforeCreation) || live.GetAnnotations()[manifest.HookAnnotation] != "" {
		return r.remove(ctx, hook.Key())
	}
	return nil
}
