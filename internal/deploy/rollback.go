package deploy

import (
	"context"
	"slices"
	"time"

	"github.com/progressive-helm/progressive-helm/internal/manifest"
	"github.com/progressive-helm/progressive-helm/internal/release"
	"github.com/progressive-helm/progressive-helm/internal/report"
	"github.com/progressive-helm/progressive-helm/internal/settings"
)

// Rollback deploys an earlier revision again, in its own layers, with no steps and no
// tests. If number is 0, that is the newest before the latest that worked. Of the options
// it reads those that need no chart.
func Rollback(ctx context.Context, options Options, number int, recorder *report.Recorder) (report.Outcome, *report.Cause) {
	options.began, options.HideNotes = time.Now(), true
	return options.locked(ctx, recorder, func(ctx, forward context.Context, d *deployment) (report.Outcome, *report.Cause) {
		latest := d.history.Latest
		if latest == nil {
			return report.Refused, d.errNoRelease()
		}
		var err error
		if d.restoring, err = d.release.Target(d.history, number); err != nil {
			return report.Refused, causeOf(ctx, err)
		}
		d.hideSecrets(d.restoring)
		recorder.Update(func(r *report.Report) { r.Chart, r.RestoredRevision = d.restoring.Chart(), d.restoring.Number })
		if d.restoring.Failed() {
			recorder.Warn("revision %d had failed", d.restoring.Number)
		}
		if latest.Deployed() && latest.Manifest == d.restoring.Manifest {
			recorder.Warn("revision %d has the same manifest as the one in service, as after a failed deploy; to go further back, name a revision", d.restoring.Number)
		}

		if latest.Unfinished() && d.history.Base != nil && d.history.Base.Number == d.restoring.Number {
			return d.abortAndReport(ctx, d.history, wholly, report.Restored)
		}
		if outcome, cause := d.clearTheWay(ctx, wholly); cause != nil {
			return outcome, cause
		}
		d.revision = release.Rollback(d.restoring, d.history.Latest)
		return d.carryOut(ctx, forward)
	})
}

// settleRollback gives the revision the settings that it was deployed with, and then the user's.
func (d *deployment) settleRollback() settings.Settings {
	stored := d.recall(d.revision)
	for _, warning := range d.options.Config.Annotate(d.revision.Resources, d.revision.Hooks) {
		d.report.Warn("%s", warning)
	}
	return d.options.Config.Over(stored)
}

// spareAdopted takes what the release has not made out of what a rollback drops.
func (d *deployment) spareAdopted(dropped []manifest.Resource) []manifest.Resource {
	adopted := peekMemo(d.history.Base).Adopted
	return slices.DeleteFunc(dropped, func(resource manifest.Resource) bool {
		spared := slices.Contains(adopted, resource.Key())
		if spared {
			d.report.Update(func(r *report.Report) {
				r.Left = append(r.Left, resource.Key().String()+", which was there before the release had it")
			})
		}
		return spared
	})
}
