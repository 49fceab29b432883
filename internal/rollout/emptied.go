package rollout

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/progressive-helm/progressive-helm/internal/manifest"
	"github.com/progressive-helm/progressive-helm/internal/readiness"
)

// emptied judges a workload that was to get new pods, and that someone has scaled to zero meanwhile,
// as a downscaler or KEDA does. Having no pod to wait for is no sign that the template works, so a
// preview pod stands in for a Deployment's pods. The verdict is Ready if the rollout may go on.
func (r *Rollout) emptied(ctx context.Context, f readiness.Fleet, clock readiness.Clock) (readiness.Verdict, []Write, error) {
	goOn := readiness.Verdict{State: readiness.Ready}
	r.proven = r.proven || slices.ContainsFunc(f.New, readiness.Serving) && f.Current()
	switch {
	case f.Desired() > 0 || r.Next.Desired() == 0 || r.Key().Is(manifest.DaemonSet) || f.Spec.Paused:
		if r.preview != nil {
			return readiness.Verdict{Reason: "it has been scaled up again"}, []Write{Do(r.deletePreview)}, nil
		}
		return goOn, nil, nil
	case r.preview != nil:
		v, writes, err := r.PreviewReady().Check(ctx, clock)
		if writes != nil { // the pod has been given up
			v.State = readiness.Progressing
		}
		r.proven = r.proven || v.State == readiness.Ready
		return v, writes, err
	case !r.stoodIn && r.Key().Is(manifest.Deployment):
		r.stoodIn = true
		r.driver.Report.Announce("%s was scaled to zero during the rollout, so a preview pod stands in for its new pods", r.Key())
		return readiness.Verdict{Reason: "it has been scaled to zero"}, []Write{Do(func(ctx context.Context) error { return r.standIn(ctx, f) })}, nil
	case r.proven:
		r.driver.Report.Warn("%s was scaled to zero during the rollout, after a new pod had been ready", r.Key())
		return goOn, nil, nil
	case !r.hadPods() && !r.Key().Is(manifest.Deployment): // as for a KEDA target that is idle
		r.driver.Report.Warn("%s is not checked: it had no pods before, and was scaled to zero before a new one was ready", r.Key())
		return goOn, nil, nil
	}
	return readiness.Verdict{
		Reason: "it was scaled to zero before any new pod was ready, so its template is unchecked",
		Remedy: fmt.Sprintf(`find out what scales the workload, and deploy while it may have pods; or annotate the workload "%s: never"`, manifest.WaitAnnotation),
	}, nil, nil
}

// standIn starts a preview pod of a workload that the plan may have given none, and that may be new.
func (r *Rollout) standIn(ctx context.Context, f readiness.Fleet) error {
	w := *r.Workload
	w.Live = w.Clone().Unstructured
	w.Live.SetUID(f.UID)
	if w.Preview.Labels == nil {
		w.Preview.Labels = f.Spec.Template.Labels
	}
	return r.createPreview(ctx, PreviewPod(&w, r.driver.Tag, standInLifetime, nil))
}

// standInLifetime only bounds a pod that a dead run has left behind.
const standInLifetime = 24 * time.Hour
