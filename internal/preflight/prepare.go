package preflight

import (
	"cmp"
	"context"
	"slices"

	"github.com/progressive-helm/progressive-helm/internal/manifest"
	"github.com/progressive-helm/progressive-helm/internal/order"
	"github.com/progressive-helm/progressive-helm/internal/plan"
	"github.com/progressive-helm/progressive-helm/internal/release"
	"github.com/progressive-helm/progressive-helm/internal/rollout"
	"github.com/progressive-helm/progressive-helm/internal/state"
)

// Prepared is all that is needed to roll a revision out, and to undo it.
type Prepared struct {
	Checked
	// Options has the steps and the gates that the plan was made with.
	Options state.RunOptions
	Journal *state.Journal
	// Held is the pending revision's manifest: with the holds, and with what is still to be dropped.
	// It is nil if that is the chart's own manifest.
	Held []manifest.Resource
	// BaseLayers is the order in which dropped resources were deployed.
	BaseLayers order.Order
}

// Prepare is Check for a revision that is about to be stored.
func (c Checker) Prepare(ctx context.Context, r Request) (p Prepared, err error) {
	if p.Checked, err = c.Check(ctx, r); err != nil {
		return p, err
	}
	p.Options = c.Options
	p.Options.Settings = r.input.Settings
	if len(p.Plan.Dropped) > 0 {
		p.BaseLayers = state.RecallLayers(r.History.Base, c.Report)
	}
	if p.Held, err = heldResources(r.Revision.Resources, p.Plan); err != nil {
		return p, err
	}
	if p.Journal, err = c.newJournal(ctx, p.Checked); err != nil {
		return p, err
	}
	if p.Held != nil {
		err = c.Helm.CheckSize(r.Revision, p.Held)
	}
	_, tooLarge := p.Journal.Encode()
	return p, cmp.Or(err, tooLarge)
}

func heldResources(own []manifest.Resource, p *plan.Plan) ([]manifest.Resource, error) {
	resources := slices.Clone(own)
	for _, drop := range p.Dropped {
		resources = append(resources, drop.Resource)
	}
	differs := len(p.Dropped) > 0
	for _, layer := range p.Layers {
		for _, w := range layer.Workloads {
			if !w.Stepped() {
				continue
			}
			held, err := rollout.Held(w)
			if err != nil {
				return nil, err
			}
			resources[slices.IndexFunc(resources, func(r manifest.Resource) bool { return r.Key() == w.Key() })] = held
			differs = true
		}
	}
	if !differs {
		return nil, nil
	}
	return resources, nil
}

func (c Checker) attachMemo(checked Checked) error {
	if checked.memo == nil {
		return nil
	}
	memo := *checked.memo
	if checked.Purpose != release.ToRollBack {
		// A path stays secret if its value was given as such, or has been reused.
		memo.Secrets = slices.DeleteFunc(slices.Clone(memo.Secrets), func(path release.ValuePath) bool {
			return !slices.ContainsFunc(checked.Revision.ValueAt(path), func(text string) bool { return c.Report.Secrets.Redact(text) != text })
		})
		slices.SortFunc(memo.Secrets, slices.Compare)
		memo.Secrets = slices.CompactFunc(memo.Secrets, slices.Equal)
	}
	adoptedEarlier := manifest.Set(state.MemoOf(checked.History.Base).Adopted)
	var own map[manifest.Key]bool // a failed revision of Helm's may have made more than the base has
	if latest := checked.History.Latest; latest != nil {
		own = manifest.Set(manifest.Keys(latest.Resources))
	}
	for _, change := range checked.Plan.Changes() {
		if change.Live != nil && (change.Previous == nil && !own[change.Key()] || adoptedEarlier[change.Key()]) {
			memo.Adopted = append(memo.Adopted, change.Key())
		}
	}
	return memo.AttachTo(checked.Revision, checked.Plan.Order())
}
