package deploy

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/progressive-helm/progressive-helm/internal/cluster"
	"github.com/progressive-helm/progressive-helm/internal/manifest"
	"github.com/progressive-helm/progressive-helm/internal/order"
	"github.com/progressive-helm/progressive-helm/internal/release"
	"github.com/progressive-helm/progressive-helm/internal/report"
)

// commit ends a run that has passed. It is not cut short by a cancellation:
// finishing is quicker than undoing.
func (d *deployment) commit(ctx context.Context) error {
	ctx, cancel := cluster.WindDown(ctx)
	defer cancel()
	description := "Upgrade complete"
	if d.restoring != nil {
		description = fmt.Sprintf("Rollback to %d", d.restoring.Number)
	} else if d.installing() {
		description = "Install complete"
	}
	if err := d.mayEnd(d.revision); err != nil {
		return err
	}
	if err := d.release.Succeed(d.revision, cmp.Or(d.options.Description, description)); err != nil {
		return err
	}
	// Only now is it certain that no rollback will want these.
	if err := d.deleteLast(ctx, d.former, d.journal); err != nil {
		d.report.Warn("%v", err)
	}
	if !d.options.HideNotes {
		d.report.Update(func(r *report.Report) { r.Notes = d.revision.Notes })
	}
	url := d.url(ctx)
	d.report.Update(func(r *report.Report) { r.URL = url })
	d.cleanUp(ctx, d.history, d.revision)
	return nil
}

// deleteLast makes the deletions that follow a revision's success.
func (r *run) deleteLast(ctx context.Context, o order.Order, j *journal) error {
	if !j.SparesData {
		return r.removeDropped(ctx, o, j.Last)
	}
	var keys []manifest.Key
	for _, key := range j.Last {
		left, err := r.spareClaims(ctx, key)
		if key.StoresData() {
			left = append(left, key.String()+keptForData)
		} else {
			keys = append(keys, key)
		}
		r.report.Update(func(r *report.Report) { r.Left = append(r.Left, left...) })
		if err != nil {
			return err
		}
	}
	return r.removeDropped(ctx, o, keys)
}

// resumeCommit makes those deletions for a run that died just before them. It spares what
// the next revision wants again, and what someone has made anew since.
func (r *run) resumeCommit(ctx context.Context, latest *release.Revision, wanted []manifest.Resource) {
	if !latest.Deployed() {
		return
	}
	j, err := r.loadJournal(ctx, latest)
	// Helm may have used the number again since the journal's own revision was deleted.
	if j != nil && j.Manifest == latest.Manifest {
		began, again := r.release.Began(ctx, latest), manifest.Index(slices.Concat(latest.Resources, wanted))
		j.Last = slices.DeleteFunc(j.Last, func(key manifest.Key) bool {
			live, _ := r.cluster.Get(ctx, key)
			return live == nil || again[key].Unstructured != nil || r.release.CheckAdoption(live) != nil || live.GetCreationTimestamp().After(began)
		})
		if len(j.Last) > 0 {
			r.report.Warn("the run of revision %d had not made its last deletions, so this one has", latest.Number)
		}
		err = r.deleteLast(ctx, nil, j)
	}
	if err != nil {
		r.report.Warn("what revision %d has dropped may still be there: %v", latest.Number, err)
	}
}

// url returns where the release answers from outside the cluster, or "".
func (d *deployment) url(ctx context.Context) string {
	url := manifest.RoutedURL(d.revision.Resources)
	for _, r := range d.revision.Resources {
		if url == "" && r.Key().Is(manifest.Service) {
			s, _ := d.cluster.Look(ctx, r.Key())
			if service, exists := s.Object.(*corev1.Service); exists {
				url = manifest.BalancedURL(service)
			}
		}
	}
	return url
}
