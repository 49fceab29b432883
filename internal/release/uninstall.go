package release

import (
	"cmp"
	"slices"

	"helm.sh/helm/v3/pkg/release"
	"helm.sh/helm/v3/pkg/releaseutil"
	helmtime "helm.sh/helm/v3/pkg/time"

	"github.com/progressive-helm/progressive-helm/internal/lists"
	"github.com/progressive-helm/progressive-helm/internal/manifest"
)

// hadFailed ends the description of an uninstalled revision that did not work.
const hadFailed = "; the revision had failed"

func failureSuffix(v *Revision) string {
	if v.Failed() || v.record.Info.Status.IsPending() {
		return hadFailed
	}
	return ""
}

// BeginUninstall stores the revision as uninstalling.
func (r *Release) BeginUninstall(v *Revision) error {
	v.record.Info.Deleted = helmtime.Now()
	v.record.SetStatus(release.StatusUninstalling, "Deletion in progress"+failureSuffix(v))
	return r.Save(v)
}

// EndUninstall stores the latest revision as uninstalled, and retires the others.
func (r *Release) EndUninstall(h History, description string) error {
	return cmp.Or(r.Supersede(h), r.end(h.Latest, release.StatusUninstalled, description+failureSuffix(h.Latest)))
}

// Purge removes every record, and the latest last: while any record is left, the latest
// must be there to give the release's status.
func (r *Release) Purge(h History) error {
	return lists.Each(h.records, func(record *release.Release) error { return r.Forget(&Revision{Number: record.Version}) })
}

// SortForUninstall puts objects in the order in which Helm deletes them.
func SortForUninstall(keys []manifest.Key) {
	// A kind that is not listed gets -1. Helm takes those last, but a webhook must not outlive its pods.
	rank := func(key manifest.Key) int { return slices.Index(releaseutil.UninstallOrder, key.Kind) }
	slices.SortStableFunc(keys, func(a, b manifest.Key) int { return rank(a) - rank(b) })
}
