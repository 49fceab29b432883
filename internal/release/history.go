package release

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"helm.sh/helm/v3/pkg/release"
	"helm.sh/helm/v3/pkg/releaseutil"
	"helm.sh/helm/v3/pkg/storage/driver"

	"github.com/progressive-helm/progressive-helm/internal/lists"
	"github.com/progressive-helm/progressive-helm/internal/manifest"
	"github.com/progressive-helm/progressive-helm/internal/report"
)

// underway describes our pending revisions, and so tells them from Helm's. It is
// stored in clusters: never change it.
const underway = "Rollout by progressive-helm underway"

// History is what Helm's records say about a release.
type History struct {
	// Latest is the newest revision, or nil.
	Latest *Revision
	// Base is the revision that an upgrade starts from and a rollback returns to.
	// It is nil if the release is not installed.
	Base *Revision

	records []*release.Release // oldest first
	// unsettled has the revisions that Unsettled may return, but for the latest.
	unsettled []*Revision
}

func (h History) next() int {
	if h.Latest == nil {
		return 1
	}
	return h.Latest.Number + 1
}

// Before returns the records that the given revision has replaced: the earlier ones if the
// revision is deployed, and none otherwise.
func (h History) Before(v *Revision) History {
	if !v.Deployed() {
		return History{}
	}
	return History{records: slices.DeleteFunc(slices.Clone(h.records), func(r *release.Release) bool { return r.Version >= v.Number })}
}

// BeforeLatest returns the history as it was before its latest revision, which is pending, was stored.
func (r *Release) BeforeLatest(h History) (History, error) {
	before := History{Base: h.Base, Latest: h.Base, records: h.records[:len(h.records)-1]}
	var err error
	if last := len(before.records) - 1; last >= 0 && before.records[last] != h.Base.record {
		before.Latest, err = r.open(before.records[last], nil)
	}
	before.unsettled = lists.Filter(h.unsettled, func(v *Revision) bool { return v.record != before.Latest.record })
	return before, err
}

// MarkLatestFailed makes the latest revision a failed one. It stores nothing.
func (h *History) MarkLatestFailed() {
	latest := h.Latest.record
	latest.SetStatus(release.StatusFailed, fmt.Sprintf("Release %q failed: it was left %s", latest.Name, latest.Info.Status))
	if baseOf(h.records) == latest {
		h.Base = h.Latest
	}
}

// History reads the release's records.
func (r *Release) History() (History, error) {
	records, err := r.config.Releases.History(r.Name)
	if errors.Is(err, driver.ErrReleaseNotFound) || err == nil && len(records) == 0 {
		return History{}, nil
	}
	if err != nil {
		return History{}, fmt.Errorf("reading the history of release %s: %w", r.Name, err)
	}
	releaseutil.SortByRevision(records)
	h := History{records: records}
	latest := records[len(records)-1]
	base := baseOf(records)
	h.Latest, err = r.open(latest, nil)
	if base == latest {
		h.Base = h.Latest
	} else if err == nil && base != nil {
		h.Base, err = r.open(base, nil)
	}
	if err != nil {
		return History{}, fmt.Errorf("reading the history of release %s: %w", r.Name, err)
	}
	for _, record := range sinceLastGood(records) {
		if record == base && base != latest {
			h.unsettled = append(h.unsettled, h.Base)
		} else if record != latest {
			// A manifest that cannot be read was not written either.
			if revision, err := r.open(record, nil); err == nil {
				h.unsettled = append(h.unsettled, revision)
			}
		}
	}
	return h, nil
}

// sinceLastGood returns the last record that left the cluster as its manifest says, and those after it.
// If none has since the release was installed, it returns all since then.
func sinceLastGood(records []*release.Release) []*release.Release {
	for i, record := range slices.Backward(records) {
		switch status := record.Info.Status; {
		case status == release.StatusUninstalled:
			return records[i+1:]
		case status == release.StatusDeployed, status == release.StatusSuperseded && !failed(record) && record.Info.Description != underway:
			// A rollback undoes only the revision before it, and not the failures before that.
			if i > 0 && failed(records[i-1]) && strings.HasPrefix(record.Info.Description, "Rollback to ") {
				if earlier := sinceLastGood(records[:i-1]); len(earlier) > 1 {
					return records[i-1-len(earlier):]
				}
			}
			return records[i:]
		}
	}
	return records
}

// Unsettled returns the revisions beside the base of which the cluster may have anything, oldest
// first: those that have failed since one last worked. A pending latest revision is not one of them.
func (h History) Unsettled() []*Revision {
	if h.Base == nil {
		return nil
	}
	all := slices.Clone(h.unsettled)
	if !h.Latest.Unfinished() {
		all = append(all, h.Latest)
	}
	return slices.DeleteFunc(all, func(v *Revision) bool { return v.Number == h.Base.Number })
}

// baseOf follows Helm: the deployed revision, else the last that has ended,
// unless the release was uninstalled since.
func baseOf(records []*release.Release) *release.Release {
	var ended *release.Release
	for _, record := range slices.Backward(records) {
		switch status := record.Info.Status; {
		case status == release.StatusDeployed:
			return record
		case status == release.StatusUninstalled:
			return ended
		case ended == nil && !status.IsPending():
			ended = record
		}
	}
	return ended
}

// Purpose is what a revision is made for, in the word that Helm's statuses and hooks use.
type Purpose string

// The purposes.
const (
	ToInstall  Purpose = "install"
	ToUpgrade  Purpose = "upgrade"
	ToRollBack Purpose = "rollback"
)

// Begin stores the revision as pending, and prunes the history to at most keep
// revisions (0 for all). It fails if another run has taken the number.
func (r *Release) Begin(v *Revision, purpose Purpose, keep int) error {
	v.record.SetStatus(release.Status("pending-"+purpose), underway)
	return r.create(v, keep)
}

func (r *Release) create(v *Revision, keep int) error {
	r.config.Releases.MaxHistory = keep
	err := r.config.Releases.Create(v.record)
	if err == nil {
		return nil
	}
	// An earlier try may have landed, of which the answer was lost.
	switch stored, _ := r.config.Releases.Get(r.Name, v.Number); {
	case stored != nil && v.is(stored):
		return nil
	case errors.Is(err, driver.ErrReleaseExists):
		return report.Errorf(report.Conflict, "someone else has stored revision %d meanwhile", v.Number).Try("see `helm history`, and run this again")
	}
	return fmt.Errorf("storing revision %d: %w", v.Number, err)
}

// SaveManifest stores the resources as the pending revision's manifest. `helm rollback`
// undoes only the changes in that manifest, so it must have the holds and every object
// that has not been dropped yet.
func (r *Release) SaveManifest(v *Revision, resources []manifest.Resource) (err error) {
	if v.record.Manifest, err = manifest.Format(resources); err != nil {
		return err
	}
	return r.Save(v)
}

// Save stores the revision as it stands, with the results of its hooks.
func (r *Release) Save(v *Revision) error {
	v.mu.Lock()
	defer v.mu.Unlock()
	return r.update(v.record)
}

func (r *Release) update(record *release.Release) error {
	if err := r.config.Releases.Update(record); err != nil {
		return fmt.Errorf("storing revision %d as %s: %w", record.Version, record.Info.Status, err)
	}
	return nil
}

func (r *Release) end(v *Revision, status release.Status, description string) error {
	v.record.Manifest = v.Manifest
	if runes := []rune(description); status == release.StatusFailed && len(runes) > maxFailure {
		description = string(runes[:maxFailure]) + "…"
	}
	v.record.SetStatus(status, description)
	return r.Save(v)
}

// Succeed stores the revision as deployed, with the chart's own manifest.
func (r *Release) Succeed(v *Revision, description string) error {
	return r.end(v, release.StatusDeployed, description)
}

// Fail stores the revision as failed, with the chart's own manifest. Call it only
// once no hold is live: afterwards, no record shows a hold.
func (r *Release) Fail(v *Revision, description string) error {
	return r.end(v, release.StatusFailed, description)
}

// Forget removes the revision's record.
func (r *Release) Forget(v *Revision) error {
	if _, err := r.config.Releases.Delete(r.Name, v.Number); err != nil {
		return fmt.Errorf("removing revision %d: %w", v.Number, err)
	}
	return nil
}

// Supersede retires the revisions of the history that a newer one has replaced.
// Call it once the newer revision is stored, so that some revision is always deployed.
func (r *Release) Supersede(h History) error {
	for _, record := range h.records {
		if record.Info.Status != release.StatusDeployed {
			continue
		}
		record.Info.Status = release.StatusSuperseded
		if err := r.update(record); err != nil {
			return err
		}
	}
	return nil
}

// InService returns what the cluster may have of a release: the resources of its latest revision,
// and those of the base that a failure has kept from being dropped.
func (h History) InService() []manifest.Resource {
	return slices.Concat(manifest.Without(h.Base.Objects(), h.Latest.Resources), h.Latest.Resources)
}

// AfterFailure reports whether a revision that did not work has come since the base.
func (h History) AfterFailure() bool { return h.Latest != h.Base }
