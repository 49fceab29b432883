package release

import (
	"slices"

	"helm.sh/helm/v3/pkg/release"
)

// Overtaken is a revision that we had not ended when Helm stored the next, as `helm rollback` does.
// Its record still has the manifest with the holds.
type Overtaken struct {
	*Revision
	// Before is the revision that it started from, or nil.
	Before *Revision
	// Copies lists the later revisions to which `helm rollback` has given that manifest.
	Copies []*Revision
}

// Overtaken lists such revisions of a history. It leaves out a record that cannot be read.
func (r *Release) Overtaken(h History) (all []Overtaken) {
	for i, record := range h.records {
		if record.Info.Description != underway || record == h.Latest.record {
			continue
		}
		o := Overtaken{Revision: r.within(h, record), Before: r.within(h, lastInService(h.records[:i]))}
		for _, later := range h.records[i+1:] {
			if later.Manifest != record.Manifest || later.Info.Description == underway {
				continue
			}
			if v := r.within(h, later); v != nil {
				o.Copies = append(o.Copies, v)
			}
		}
		if o.Revision != nil {
			all = append(all, o)
		}
	}
	return all
}

// within opens a record of a history, which may be nil. It returns nil if that cannot be done.
func (r *Release) within(h History, record *release.Release) *Revision {
	switch {
	case record == nil:
		return nil
	case record == h.Latest.record:
		return h.Latest
	case h.Base != nil && record == h.Base.record:
		return h.Base
	}
	v, _ := r.open(record, nil)
	return v
}

// lastInService returns the newest of some records that was ever deployed, or nil.
func lastInService(records []*release.Release) *release.Release {
	for _, record := range slices.Backward(records) {
		status := record.Info.Status
		if (status == release.StatusDeployed || status == release.StatusSuperseded) && !failed(record) && record.Info.Description != underway {
			return record
		}
	}
	return nil
}

// Reopen makes the latest revision a pending one of ours, and the last other manifest that was in
// service its base. It stores nothing, and reports whether there is such a base.
func (r *Release) Reopen(h *History) bool {
	latest := h.Latest.record
	others := slices.DeleteFunc(slices.Clone(h.records), func(record *release.Release) bool { return record.Manifest == latest.Manifest })
	base := r.within(*h, lastInService(others))
	if base == nil {
		return false
	}
	h.Base, base.record.Info.Status = base, release.StatusDeployed
	latest.SetStatus(release.StatusPendingUpgrade, underway)
	return true
}

// SaveReopened stores what Reopen has done, in such an order that some revision is always deployed.
func (r *Release) SaveReopened(h History) error {
	if err := r.Save(h.Base); err != nil {
		return err
	}
	return r.Save(h.Latest)
}
