package deploy

import (
	"context"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/progressive-helm/progressive-helm/internal/manifest"
	"github.com/progressive-helm/progressive-helm/internal/preflight"
	"github.com/progressive-helm/progressive-helm/internal/release"
	"github.com/progressive-helm/progressive-helm/internal/report"
	"github.com/progressive-helm/progressive-helm/internal/shared"
	"github.com/progressive-helm/progressive-helm/internal/state"
	"github.com/progressive-helm/progressive-helm/internal/store"
)

func (c *command) place() shared.Place { return shared.Place{Namespace: c.Namespace, Name: c.Release} }

// warnOfSideEffects says what a revision that replaces another means for other releases.
func (c *command) warnOfSideEffects(ctx context.Context, draft preflight.Draft) {
	c.warnOfDependents(ctx, c.found.Base, draft.Revision.About())
}

// warnOfDependents names the releases whose need of this one is not met by its next chart, which is
// nil if the release is to go. That is no refusal: past a major version, one side must go first.
func (c *command) warnOfDependents(ctx context.Context, now *release.Revision, next *manifest.Chart) {
	if now == nil || now.Label(sharedLabel) == "" && !shared.Placed(now.About()) || next != nil && next.Version == now.About().Version {
		return
	}
	here := shared.Installed{Place: c.place(), Chart: now.About()}
	others, err := neighbours{ctx, c.Store}.Others(here.Place)
	if err != nil {
		c.Report.Warn("the releases that need this one are not known: %v", err)
	}
	required, becomes := shared.RequirementsOn(here, others), "is uninstalled"
	if next != nil {
		required, becomes = shared.Unmet(required, next.Version), "becomes "+next.Version
	}
	for _, requirement := range required {
		c.Report.Warn("%s, and this release %s", requirement, becomes)
	}
}

// neighbours answers shared.Resolve's questions about other releases. With no cluster, none is installed.
type neighbours struct {
	ctx   context.Context //nolint:containedctx // it lives for one call of Resolve
	store *store.Store
}

func (n neighbours) Fetch(r shared.Requirement, versions string, by *release.Chart) (*release.Chart, error) {
	return n.store.Env.LoadWanted(n.ctx, release.Wanted{Name: r.Name, Versions: versions, Repository: r.Repository}, by, n.store.Report)
}

func (n neighbours) At(place shared.Place) (*manifest.Chart, error) {
	if n.store.Cluster == nil {
		return nil, nil
	}
	there, err := n.store.At(place.Namespace, place.Name)
	if err != nil {
		return nil, err
	}
	history, err := there.Helm.History()
	if err != nil || history.Base == nil {
		return nil, err
	}
	if !history.Base.Deployed() {
		return nil, report.Errorf(report.InvalidInput, "shared dependency %s is there as %s, but no revision of it is deployed", place, history.Base.Chart()).
			Try("deploy that release on its own, or uninstall it; or pass --no-shared-deps")
	}
	found, _ := there.Inspect(n.ctx, history) // without its journal, a pause is told as an unfinished rollout
	switch phase := there.Phase(n.ctx, found); {
	case phase == state.Paused:
		there.Report.Warn("shared dependency %s is paused at revision %d; see `%s`", place, found.Revision, there.CommandLine("status"))
	case phase == state.Abandoned:
		there.Report.Warn("shared dependency %s has an unfinished rollout, and no run is working on it; `%s` rolls it back", place, there.CommandLine("abort"))
	case phase.Unfinished():
		there.Report.Warn("shared dependency %s is in the middle of revision %d; see `%s`", place, found.Revision, there.CommandLine("status"))
	}
	return history.Base.About(), nil
}

// Others looks in every namespace if it may, and else in the two that are concerned.
func (n neighbours) Others(place shared.Place) ([]shared.Installed, error) {
	all, err := n.in("")
	if !apierrors.IsForbidden(err) {
		return all, err
	}
	namespaces := slices.Compact([]string{place.Namespace, n.store.Namespace})
	n.store.Report.Warn("releases that need %s were looked for only in %s", place, report.Some(namespaces))
	return n.in(namespaces...)
}

func (n neighbours) in(namespaces ...string) (all []shared.Installed, _ error) {
	for _, namespace := range namespaces {
		there, err := n.store.At(namespace, "")
		if err != nil {
			return nil, err
		}
		releases, err := there.Helm.Neighbours()
		if err != nil {
			return nil, err
		}
		for _, revision := range releases {
			other := shared.Installed{Chart: revision.About(), Uses: state.MemoOf(revision).Uses}
			other.Namespace, other.Name = revision.Of()
			all = append(all, other)
		}
	}
	return all, nil
}
