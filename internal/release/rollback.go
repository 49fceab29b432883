package release

import (
	"fmt"
	"regexp"
	"slices"

	"helm.sh/helm/v3/pkg/release"
	helmtime "helm.sh/helm/v3/pkg/time"

	"github.com/progressive-helm/progressive-helm/internal/lists"
	"github.com/progressive-helm/progressive-helm/internal/report"
)

var failure = regexp.MustCompile(`^(Release|Upgrade|Rollback) ".*" failed|` + hadFailed + `$`)

func failed(record *release.Release) bool {
	return record.Info.Status == release.StatusFailed || failure.MatchString(record.Info.Description)
}

// finished is false too for a pending revision of ours that Helm has ended, whose manifest has the holds.
func finished(record *release.Release) bool {
	status := record.Info.Status
	return !status.IsPending() && status != release.StatusUninstalling && record.Info.Description != underway
}

// RollbackTarget returns the revision that a rollback is to return to: the one with the number,
// or if that is 0, the newest before the latest that worked.
func (r *Release) RollbackTarget(h History, number int) (*Revision, error) {
	record := targetOf(h.records, number)
	switch {
	case record != nil:
		return r.open(record, nil)
	case number == 0:
		return nil, report.Errorf(report.InvalidInput, "release %s has no earlier revision that worked", r.Name).
			Try("name a revision from `helm history`, or deploy a fix")
	case len(h.records) > 0 && number < h.records[0].Version:
		return nil, report.Errorf(report.InvalidInput, "release %s no longer has revision %d, as Helm's history keeps only the latest revisions", r.Name, number).
			Try("name a revision from `helm history`, or deploy that version of the chart again; --history-max says how many revisions are kept")
	}
	return nil, report.Errorf(report.InvalidInput, "release %s has no finished revision %d", r.Name, number).Try("name a revision from `helm history`")
}

func targetOf(records []*release.Release, number int) *release.Release {
	if last := len(records) - 1; last >= 0 && records[last].Info.Status == release.StatusPendingRollback {
		records = records[:last] // a second rollback has the same target as the unfinished one
	}
	for i, record := range slices.Backward(records) {
		switch {
		case !finished(record):
		case number != 0 && record.Version == number:
			return record
		case number == 0 && !failed(record) && (i < len(records)-1 || record.Info.Status == release.StatusUninstalled):
			return record
		}
	}
	return nil
}

// FurtherBack returns the number of the newest revision before the given one that worked and has
// another manifest, or 0.
func (h History) FurtherBack(than *Revision) int {
	for _, record := range slices.Backward(h.records) {
		if record.Version < than.Number && finished(record) && !failed(record) && record.Manifest != than.Manifest {
			return record.Version
		}
	}
	return 0
}

// Rollback returns the revision that follows the latest, and records a return to base.
// It is not stored until Begin or Restored.
func Rollback(base, latest *Revision) *Revision {
	record := *base.record
	record.Version = latest.Number + 1
	record.Info = &release.Info{
		FirstDeployed: base.record.Info.FirstDeployed,
		LastDeployed:  helmtime.Now(),
		Status:        release.StatusDeployed,
		Description:   fmt.Sprintf("Rollback to %d", base.Number),
		Notes:         base.Notes,
	}
	if !base.Deployed() {
		// Going back to a revision that never worked does not make it work.
		record.Info.Status = release.StatusFailed
	}
	record.Hooks = lists.Map(base.record.Hooks, func(hook *release.Hook) *release.Hook { return new(*hook) })
	return &Revision{Number: record.Version, Manifest: base.Manifest, Resources: base.Resources, Hooks: base.Hooks, Notes: base.Notes, record: &record}
}

// Restored stores a revision made by Rollback, as failed unless the rollback was
// whole. It prunes as Begin does.
func (r *Release) Restored(v *Revision, whole bool, keep int) error {
	if !whole {
		v.record.SetStatus(release.StatusFailed, v.record.Info.Description+" fell short")
	}
	v.record.Info.LastDeployed = helmtime.Now()
	return r.create(v, keep)
}
