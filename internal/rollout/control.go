package rollout

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/progressive-helm/progressive-helm/internal/report"
)

// controlLifetime only bounds a pod that a dead run has left behind.
const controlLifetime = time.Hour

// oldPodsInTheWay is asked about a preview pod that has copies, and does not get ready. To give that pod up
// would write configuration that may be at fault. So a control pod, with the live template and the live
// configuration, shows whether any pod can start beside the old ones. The answer is yes only if that pod fails too.
func (r *Rollout) oldPodsInTheWay(ctx context.Context) (bool, error) {
	if r.triedOld {
		return false, nil
	}
	r.triedOld = true
	r.driver.Report.Info("%s: starting a pod with the old configuration, to see if the new one is at fault", r.Key())
	old := *r.Workload
	old.Next = r.Fleet.Workload
	control := &Rollout{Workload: &old, driver: r.driver, isControl: true}
	if err := control.StartPreview(ctx, controlLifetime, nil); err != nil {
		return false, err
	}
	goal := control.PreviewReady()
	goal.Quiet, goal.Yield = true, func(ctx context.Context, o Obstacle) (bool, error) {
		if o != NoRoom {
			return false, nil
		}
		return true, control.deletePreview(ctx)
	}
	err := r.driver.Await(ctx, []Goal{goal})
	_, failed := errors.AsType[*report.Cause](err)
	if failed && ctx.Err() == nil {
		return true, control.endPreview(ctx)
	}
	if err == nil && control.Previewing() {
		r.driver.Report.Announce("a pod of %s does get ready with the old configuration", r.Key())
	}
	return false, cmp.Or(err, control.deletePreview(ctx))
}
