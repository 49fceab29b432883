package deploy

import (
	"slices"

	"github.com/progressive-helm/progressive-helm/internal/manifest"
	"github.com/progressive-helm/progressive-helm/internal/release"
	"github.com/progressive-helm/progressive-helm/internal/report"
)

// uninstallingError is a refusal that does not stop `uninstall`.
type uninstallingError struct{ *report.Cause }

func (e uninstallingError) Unwrap() error { return e.Cause }

// readHistory refuses a release that is being uninstalled.
func (r *run) readHistory() (release.History, error) {
	history, err := r.release.History()
	if err != nil {
		return history, err
	}
	r.hideSecrets(history.Latest)
	r.hideSecrets(history.Base)
	if latest := history.Latest; latest != nil && latest.Uninstalling() {
		return history, uninstallingError{report.Errorf(report.Locked, "release %s is being uninstalled, or its uninstall did not end", r.release.Name).
			Try("wait for that, or finish it with `%s`", r.command("uninstall"))}
	}
	if history.Base != nil {
		r.report.Update(func(rep *report.Report) {
			rep.Revision, rep.PreviousRevision = history.Latest.Number, history.Base.Number
		})
	}
	return history, nil
}

// inService returns what the cluster may have of a release: the resources of its latest
// revision, and those of the deployed one that a failure has kept from being dropped.
func inService(h release.History) []manifest.Resource {
	if h.Base == nil {
		return h.Latest.Resources
	}
	return slices.Concat(manifest.Without(h.Base.Resources, h.Latest.Resources), h.Latest.Resources)
}

func (r *run) errNoRelease() *report.Cause {
	return report.Errorf(report.InvalidInput, "namespace %s has no release %s", r.release.Namespace, r.release.Name).
		Try("check the name, --namespace and HELM_DRIVER with `helm list`")
}
