package preflight

import (
	"cmp"
	"context"
	"math"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/progressive-helm/progressive-helm/internal/lists"
	"github.com/progressive-helm/progressive-helm/internal/manifest"
	"github.com/progressive-helm/progressive-helm/internal/order"
	"github.com/progressive-helm/progressive-helm/internal/plan"
	"github.com/progressive-helm/progressive-helm/internal/readiness"
	"github.com/progressive-helm/progressive-helm/internal/release"
	"github.com/progressive-helm/progressive-helm/internal/rollout"
	"github.com/progressive-helm/progressive-helm/internal/state"
	"github.com/progressive-helm/progressive-helm/internal/traffic"
)

// Prepared is all that is needed to roll a revision out, and to undo it.
type Prepared struct {
	Checked
	// Options has the steps and the gates that the plan was made with.
	Options state.RunOptions
	Journal *state.Journal
	// PendingManifest is what the pending record shows: the holds, the routes that are to be split, and what is still to be dropped.
	// It is nil if that is the chart's own manifest.
	PendingManifest []manifest.Resource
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
	if p.PendingManifest, err = pendingManifest(r.Revision.Resources, p.Plan, r.Pause != nil); err != nil {
		return p, err
	}
	if p.Journal, err = c.newJournal(ctx, p.Checked); err != nil {
		return p, err
	}
	if p.PendingManifest != nil {
		err = c.Helm.CheckSize(r.Revision, p.PendingManifest)
	}
	_, tooLarge := p.Journal.Encode()
	if tooLarge != nil && p.Journal.Adopted != nil {
		c.Report.Warn("the adopted objects are too large for the journal, so a rollback would not give them back what they have now")
		p.Journal.Adopted = nil
		_, tooLarge = p.Journal.Encode()
	}
	return p, cmp.Or(err, tooLarge)
}

// pendingManifest leaves the dropped resources of a promotion as they are: they come from the pending manifest.
func pendingManifest(own []manifest.Resource, p *plan.Plan, promotes bool) ([]manifest.Resource, error) {
	stepped := lists.Filter(p.Workloads(), (*plan.Workload).Stepped)
	if len(stepped)+len(p.Dropped) == 0 {
		return nil, nil
	}
	resources := slices.Concat(own, lists.Map(p.Dropped, func(drop plan.Drop) manifest.Resource { return drop.Resource }))
	for _, w := range stepped {
		held, err := rollout.Held(w)
		if err != nil {
			return nil, err
		}
		resources[slices.IndexFunc(resources, func(r manifest.Resource) bool { return r.Key() == w.Key() })] = held
		for i, r := range resources {
			if w.Split != nil && slices.Contains(w.Split.Routes, r.Key()) && (i < len(own) || !promotes) {
				resources[i].Unstructured = traffic.Pending(r.Unstructured, w)
			}
		}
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
		memo.Secrets = lists.Filter(memo.Secrets, func(path release.ValuePath) bool {
			return slices.ContainsFunc(checked.Revision.ValueAt(path), func(text string) bool { return c.Report.Secrets.Redact(text) != text })
		})
		slices.SortFunc(memo.Secrets, slices.Compare)
		memo.Secrets = slices.CompactFunc(memo.Secrets, slices.Equal)
	}
	adoptedEarlier := adopted(checked.History)
	for _, change := range checked.Plan.Changes() {
		if change.Live != nil && (change.Previous == nil || adoptedEarlier[change.Key()]) {
			memo.Adopted = append(memo.Adopted, change.Key())
		}
	}
	return memo.AttachTo(checked.Revision, checked.Plan.Order())
}

// newJournal notes the cluster as it is before the revision's first write.
func (c Checker) newJournal(ctx context.Context, checked Checked) (*state.Journal, error) {
	live := lists.Filter(checked.input.Changes, func(c plan.Change) bool { return c.Fleet != nil })
	j := &state.Journal{Manifest: checked.Revision.Manifest, Splits: checked.Plan.Splits()}
	j.LastStart = readiness.LastStart(lists.FlatMap(live, func(c plan.Change) []*corev1.Pod { return c.Fleet.Pods() }))
	for _, drop := range slices.Backward(checked.Plan.Dropped) {
		if drop.When == plan.AfterSuccess {
			j.Deferred = append(j.Deferred, drop.Key())
			j.SparesData = checked.Purpose == release.ToRollBack
		}
	}
	autoscaled := plan.Autoscaled(checked.input.Nearby)
	// An undo returns to the base, even where the revision starts from a failed one.
	base := manifest.Index(checked.History.Base.Objects())
	for _, change := range checked.input.Changes {
		key := change.Key()
		own := base[key].Unstructured
		if own == nil && change.Live != nil && !change.Applied && !change.Rerun && change.Differs() {
			reversal, err := release.Reversal(change.After, change.Live)
			if err != nil {
				return nil, err
			}
			j.Adopted = append(j.Adopted, state.AdoptedObject{Key: key, Reversal: reversal})
		}
		switch {
		case change.Applied:
		case change.Live == nil:
			j.Created = append(j.Created, key)
			if own != nil && key.IsWorkload() {
				// Someone has deleted the workload. The previous release is back only once it is whole.
				j.Workloads = append(j.Workloads, rollout.Snapshot{Key: key, Ready: math.MaxInt32})
			}
		case change.Rerun:
			j.Rerun = append(j.Rerun, state.RerunJob{Key: key, UID: change.Live.GetUID()})
		case change.Fleet != nil:
			if change.OnFailure == plan.Keep && own != nil {
				j.Keep(change.Resource)
			}
			snapshot, err := c.snapshotOfChanged(ctx, change, own, checked.History, checked.leftAlone[key] && !autoscaled[key])
			if err != nil {
				return nil, err
			}
			snapshot.Autoscaled = checked.leftAlone[key] && autoscaled[key]
			j.Workloads = append(j.Workloads, snapshot)
		}
	}
	for _, key := range manifest.Keys(slices.Concat(checked.input.Dropped, checked.nowHooks)) {
		if _, returns := base[key]; returns && key.IsWorkload() {
			if err := c.addDropped(ctx, j, key); err != nil {
				return nil, err
			}
		}
	}
	return j, nil
}

// snapshotOfChanged notes a live workload, with its spec if the run, or an autoscaler that the run
// brings, may change the spec. Own is the workload in the base, or nil.
func (c Checker) snapshotOfChanged(ctx context.Context, change plan.Change, own *unstructured.Unstructured, history release.History, newAutoscaler bool) (rollout.Snapshot, error) {
	next, err := manifest.As[manifest.Workload](change.After)
	if err != nil {
		return rollout.Snapshot{}, err
	}
	snapshot, original := rollout.TakeSnapshot(*change.Fleet, next), change.Live
	snapshot.AfterHooks, snapshot.Timeout, snapshot.Driven = change.Policy.Wait == readiness.AfterHooks, change.Policy.Timeout, change.Policy.Drives(next)
	switch {
	case own != nil && history.AfterFailure():
		// The live spec may be a failed revision's, and not the base's.
		if restored, err := c.Helm.Try(ctx, change.Previous, own, change.Live); err == nil {
			original = restored
		}
	case !change.Differs() && len(change.Fleet.Old) == 0 && !newAutoscaler:
		return snapshot, nil
	}
	err = snapshot.ReturnTo(original)
	return snapshot, err
}

func (c Checker) addDropped(ctx context.Context, j *state.Journal, workload manifest.Key) error {
	live, err := c.Cluster.Get(ctx, workload)
	if live == nil || err != nil {
		return err
	}
	fleet, err := c.Cluster.Fleet(ctx, workload)
	if err != nil {
		return err
	}
	snapshot := rollout.TakeSnapshot(fleet, nil)
	err = snapshot.ReturnTo(live)
	j.Workloads = append(j.Workloads, snapshot)
	return err
}
