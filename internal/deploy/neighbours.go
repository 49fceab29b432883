package deploy

import (
	"context"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/progressive-helm/progressive-helm/internal/manifest"
	"github.com/progressive-helm/progressive-helm/internal/release"
	"github.com/progressive-helm/progressive-helm/internal/report"
	"github.com/progressive-helm/progressive-helm/internal/shared"
)

// warnOfDependents names the releases whose need of this one is not met by its next chart,
// which is nil if it is to go. That is no refusal: past a major version, one side must go first.
func (r *run) warnOfDependents(ctx context.Context, now *release.Revision, next *manifest.Chart) {
	if now == nil || now.Label(sharedLabel) == "" && !shared.Placed(now.About()) || next != nil && next.Version == now.About().Version {
		return
	}
	here := shared.Installed{Place: r.place(), Chart: now.About()}
	others, err := (&neighbourhood{ctx: ctx, run: r}).Others(here.Place)
	if err != nil {
		r.report.Warn("the releases that need this one are not known: %v", err)
	}
	claims, becomes := shared.Claims(here, others), "is uninstalled"
	if next != nil {
		claims, becomes = shared.Unmet(claims, next.Version), "becomes "+next.Version
	}
	for _, claim := range claims {
		r.report.Warn("%s, and this release %s", claim, becomes)
	}
}

// neighbourhood answers a resolution's questions. With no cluster, nothing is installed.
type neighbourhood struct {
	ctx context.Context //nolint:containedctx // it lives for one call of Resolve
	run *run
}

func (n *neighbourhood) Fetch(r shared.Requirement, versions string, by *release.Chart) (*release.Chart, error) {
	return n.run.Env.LoadWanted(n.ctx, release.Wanted{Name: r.Name, Versions: versions, Repository: r.Repository}, by, n.run.report)
}

func (n *neighbourhood) At(place shared.Place) (*manifest.Chart, error) {
	if n.run.cluster == nil {
		return nil, nil
	}
	there, err := n.run.Env.Open(n.run.cluster, place.Namespace, place.Name, n.run.report)
	if err != nil {
		return nil, err
	}
	history, err := there.History()
	switch {
	case err != nil || history.Base == nil:
		return nil, err
	case !history.Base.Deployed():
		return nil, report.Errorf(report.InvalidInput, "shared dependency %s is there as %s, but no revision of it is deployed", place, history.Base.Chart()).
			Try("deploy that release on its own, or uninstall it; or pass --no-shared-deps")
	case n.paused(there, history.Latest):
		n.run.report.Warn("shared dependency %s is paused at revision %d; see `%s`", place, history.Latest.Number, CommandAt(place, "status"))
	case history.Latest.Ours() && n.run.cluster.Abandoned(n.ctx, place.Namespace, place.Name):
		n.run.report.Warn("shared dependency %s has an unfinished rollout, and no run is working on it; `%s` rolls it back", place, CommandAt(place, "abort"))
	case history.Latest.Unfinished():
		n.run.report.Warn("shared dependency %s is in the middle of revision %d; see `%s`", place, history.Latest.Number, CommandAt(place, "status"))
	}
	return history.Base.About(), nil
}

func (n *neighbourhood) paused(there *release.Release, latest *release.Revision) bool {
	p, _ := (&run{cluster: n.run.cluster, release: there}).pauseOf(n.ctx, latest)
	return p != nil
}

// Others looks in every namespace if it may, and else in the two that are concerned.
func (n *neighbourhood) Others(place shared.Place) ([]shared.Installed, error) {
	all, err := n.in("")
	if !apierrors.IsForbidden(err) {
		return all, err
	}
	namespaces := slices.Compact([]string{place.Namespace, n.run.release.Namespace})
	n.run.report.Warn("releases that need %s were looked for only in %s", place, report.Some(namespaces))
	return n.in(namespaces...)
}

func (n *neighbourhood) in(namespaces ...string) ([]shared.Installed, error) {
	var all []shared.Installed
	for _, namespace := range namespaces {
		there, err := n.run.Env.Open(n.run.cluster, namespace, "", n.run.report)
		if err != nil {
			return nil, err
		}
		releases, err := there.Neighbours()
		if err != nil {
			return nil, err
		}
		for _, revision := range releases {
			other := shared.Installed{Chart: revision.About(), Uses: peekMemo(revision).Uses}
			other.Namespace, other.Name = revision.Of()
			all = append(all, other)
		}
	}
	return all, nil
}
