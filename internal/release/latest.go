package release

import (
	"errors"
	"fmt"
	"slices"

	"helm.sh/helm/v3/pkg/release"
	"helm.sh/helm/v3/pkg/storage/driver"

	"github.com/progressive-helm/progressive-helm/internal/cluster"
	"github.com/progressive-helm/progressive-helm/internal/report"
)

// is reports whether a stored record is the revision's own, and not another with the same number.
func (v *Revision) is(stored *release.Release) bool {
	return stored.Info.LastDeployed.Equal(v.record.Info.LastDeployed)
}

// CheckLatest returns a cluster.Stop unless a revision is still the latest, and pending.
func (r *Release) CheckLatest(v *Revision) error {
	var records [2]*release.Release
	for i := range records {
		var err error
		if records[i], err = r.config.Releases.Get(r.Name, v.Number+i); err != nil && !errors.Is(err, driver.ErrReleaseNotFound) {
			return fmt.Errorf("reading revision %d: %w", v.Number+i, err)
		}
	}
	if records[0] == nil {
		// The SQL driver reports any error as "not found".
		all, err := r.config.Releases.History(r.Name)
		if err != nil && !errors.Is(err, driver.ErrReleaseNotFound) {
			return fmt.Errorf("reading revision %d: %w", v.Number, err)
		}
		if i := slices.IndexFunc(all, v.is); i >= 0 {
			records[0] = all[i]
		}
	}
	var what string
	switch own, next := records[0], records[1]; {
	case next != nil:
		what = fmt.Sprintf("stored revision %d (%s)", next.Version, next.Info.Description)
	case own == nil:
		what = fmt.Sprintf("deleted the record of revision %d", v.Number)
	case !v.is(own) || !own.Info.Status.IsPending():
		what = fmt.Sprintf("stored revision %d as %s", v.Number, own.Info.Status)
	default:
		return nil
	}
	return cluster.Stop{Cause: report.Errorf(report.Conflict, "someone else has %s, so this run stopped writing", what).
		Try("ask who used Helm on the release")}
}
