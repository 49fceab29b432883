package preflight

import (
	"cmp"

	"github.com/progressive-helm/progressive-helm/internal/lists"
	"github.com/progressive-helm/progressive-helm/internal/manifest"
	"github.com/progressive-helm/progressive-helm/internal/plan"
	"github.com/progressive-helm/progressive-helm/internal/release"
	"github.com/progressive-helm/progressive-helm/internal/report"
	"github.com/progressive-helm/progressive-helm/internal/state"
)

// ForPromotion recalls the request of a paused revision. The layers that have begun keep their
// steps. The others are checked and planned against the cluster as it is now.
func (c Checker) ForPromotion(found state.Release, full bool) (Request, error) {
	revision, err := c.Helm.WithManifest(found.Latest, found.Journal.Manifest)
	if err != nil {
		return Request{}, err
	}
	p, layers := found.Pause, state.RecallLayers(revision, c.Report)
	installs := found.Status == "pending-"+string(release.ToInstall) // it has adopted a workload
	if found.Base == nil && !installs || len(layers) != len(p.Layers) || len(p.Layers) != len(p.Account.Layers) {
		return Request{}, report.Errorf(report.InvalidInput, "the records of revision %d and of the one before it are not whole", found.Revision).
			Try("run `%s`, and deploy again", c.CommandLine("abort"))
	}
	draft := Draft{Revision: revision, Purpose: release.ToInstall, Description: "Install complete"}
	if !installs {
		draft.Purpose, draft.Description = release.ToUpgrade, upgraded
		if draft.History, err = c.Helm.BeforeLatest(found.History); err != nil {
			return Request{}, err
		}
	}
	r, resources, err := c.newRequest(draft)
	r.Pause = p
	r.input.Order = layers
	r.input.Promotion = &plan.Promotion{Passed: p.Passed, Full: full, Tried: lists.Map(p.Layers, func(l state.PausedLayer) []manifest.Key { return l.Tried })}
	r.input.Dropped = manifest.Without(found.Latest.Resources, resources)
	return r, err
}

// applyPause tells the plan what was done and decided before any pause. It refuses if a workload
// is not where the pause has left it.
func (c Checker) applyPause(r Request) (err error) {
	if r.Pause == nil {
		return nil
	}
	unwritten, workloads := manifest.Set(r.Pause.Unwritten), r.Pause.BegunWorkloads()
	for _, change := range r.input.Changes {
		if paused, begun := workloads[change.Key()]; begun && paused.Altered(change.Fleet) != "" {
			cause := report.Errorf(report.Conflict, "%s cannot go on: %s", change.Key(), paused.Altered(change.Fleet))
			cause.Resource, cause.Source = change.Key().String(), change.Source
			return cause.Try("run `%s`, or deploy with --supersede", c.CommandLine("abort"))
		}
	}
	for i := range r.input.Changes {
		change := &r.input.Changes[i]
		paused, begun := workloads[change.Key()]
		if begun {
			change.Decided = &paused.Stepping
		}
		switch {
		case unwritten[change.Key()]:
		case change.Live == nil && !change.Key().Is(manifest.Job, manifest.Pod): // those must not run twice
			c.Report.Warn("%s was deleted during the pause, and is made again", change.Key())
		case paused.Hold != nil:
			change.Applied = true
			if change.After, err = paused.Hold.After(change.Live, r.Pause.Scaled(change.Fleet.Workload)); err != nil {
				return err
			}
		default:
			change.Applied, change.After = true, cmp.Or(change.Live, change.Unstructured)
		}
	}
	return nil
}
