package preflight

import (
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/progressive-helm/progressive-helm/internal/cluster"
	"github.com/progressive-helm/progressive-helm/internal/lists"
	"github.com/progressive-helm/progressive-helm/internal/manifest"
	"github.com/progressive-helm/progressive-helm/internal/release"
	"github.com/progressive-helm/progressive-helm/internal/rollout"
	"github.com/progressive-helm/progressive-helm/internal/state"
)

// previous returns the resources that a revision starts from. A rollback, like Helm's, takes the
// latest revision to have been written although it has failed, and so does a takeover.
func (c Checker) previous(d Draft) []manifest.Resource {
	if !d.Installs() && (d.Purpose == release.ToRollBack || c.Options.TakesOver) {
		return d.History.InService()
	}
	return d.History.Base.Objects()
}

// dropStrays adds the strays to what a request drops. A paused revision has them already.
func (c Checker) dropStrays(ctx context.Context, r *Request) {
	if r.Pause == nil {
		strays := c.strays(ctx, r.Draft)
		r.input.Dropped = slices.Concat(r.input.Dropped, manifest.Without(strays, c.handOverToHooks(r.Draft, strays)))
	}
}

// strays finds the objects that only failed revisions have made, and that a draft lacks. Such a
// revision may not have got as far as an object, so the live one must be marked as the release's.
func (c Checker) strays(ctx context.Context, d Draft) []manifest.Resource {
	failed := lists.Unique(lists.FlatMap(d.History.Unsettled(), (*release.Revision).Objects), manifest.Resource.Key)
	adopted := adopted(d.History)
	return lists.Filter(manifest.Without(failed, slices.Concat(c.previous(d), d.Revision.Resources)), func(r manifest.Resource) bool {
		live, _ := c.Cluster.Get(ctx, r.Key()) // what may not be read stays, as it does with Helm
		switch {
		case live == nil || c.Helm.CheckAdoption(live) != nil || adopted[r.Key()]:
			return false
		case r.Key().StoresData():
			c.Report.Warn("%s, which only a failed revision has, is left in place, as it may contain data", r.Key())
			return false
		case len(c.Cluster.Lacks(ctx, cluster.To(r.Key(), "delete"))) > 0 && !c.Assume.OtherUser:
			c.Report.Warn("%s, which only a failed revision has, is left in place, as you may not delete it", r.Key())
			return false
		}
		c.Report.Secrets.Add(manifest.SecretData(r.Unstructured)...)
		return true
	})
}

// adopted marks the objects that were there before the release had them.
func adopted(history release.History) map[manifest.Key]bool {
	revisions := append(history.Unsettled(), history.Base)
	return manifest.Set(lists.FlatMap(revisions, func(v *release.Revision) []manifest.Key { return state.MemoOf(v).Adopted }))
}

// correctPrevious bases each three-way patch on all that the release may have written to the object:
// in a failed revision, as a hook, or in a run that has left no record.
func (c Checker) correctPrevious(r Request) {
	base, others := manifest.Index(r.History.Base.Objects()), otherForms(r.History)
	for i := range r.input.Changes {
		change := &r.input.Changes[i]
		if change.Live == nil {
			continue
		}
		forms := others[change.Key()]
		wasHook := slices.ContainsFunc(forms, isHook) && isHook(change.Live)
		if len(forms) > 0 && (change.Previous != nil || wasHook || c.Helm.CheckAdoption(change.Live) == nil) {
			change.Previous = release.Footprint(base[change.Key()].Unstructured, forms, change.Live)
			change.Recreates = change.Recreates || wasHook && change.Key().Is(manifest.Job)
		}
		change.Previous = rollout.WithStraySurge(rollout.WithStrayHold(change.Previous, change.Live), change.Live)
	}
}

// otherForms has the forms in which each object may have been written, beside the base's resources.
func otherForms(history release.History) map[manifest.Key][]*unstructured.Unstructured {
	hooks := manifest.Without(history.Base.WithHooks(), history.Base.Objects())
	forms := map[manifest.Key][]*unstructured.Unstructured{}
	for _, r := range slices.Concat(hooks, lists.FlatMap(history.Unsettled(), (*release.Revision).WithHooks)) {
		forms[r.Key()] = append(forms[r.Key()], r.Unstructured)
	}
	return forms
}

func isHook(o *unstructured.Unstructured) bool {
	return o.GetAnnotations()[manifest.HookAnnotation] != ""
}
