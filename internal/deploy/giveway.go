package deploy

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/progressive-helm/progressive-helm/internal/manifest"
	"github.com/progressive-helm/progressive-helm/internal/release"
	"github.com/progressive-helm/progressive-helm/internal/rollout"
)

// unedited does work, but ends it once someone edits a workload that the run changes: the
// steps and their tests would be of pods that are not the chart's.
func (d *deployment) unedited(ctx context.Context, work func(context.Context) error) error {
	if d.edits == nil {
		return work(ctx)
	}
	defer func() { d.edits.unwritten = d.edits.changing }() // a rollback writes no others
	rollouts := d.changedWorkloads()
	going, alarm := context.WithCancelCause(ctx)
	defer alarm(nil)
	checked := map[manifest.Key]int64{}
	defer d.keepWatch(going, func(ctx context.Context) error {
		for _, r := range rollouts {
			s, _ := d.cluster.Look(ctx, r.Key())
			if s.Object == nil || s.Object.GetGeneration() == checked[r.Key()] || len(s.Object.GetManagedFields()) == 0 {
				continue
			}
			checked[r.Key()] = s.Object.GetGeneration()
			live, _ := d.cluster.Get(ctx, r.Key()) // if this fails, the check at the end still comes
			if err := disturbed(r, d.edits.of(live)); err != nil {
				return err
			}
		}
		return nil
	}, alarm)()
	if err := work(going); going.Err() != nil && ctx.Err() == nil {
		return context.Cause(going)
	} else if err != nil {
		return err
	}

	found, err := d.edits.read(going, d.edits.changing)
	for _, r := range rollouts {
		err = cmp.Or(err, disturbed(r, found[r.Key()]))
	}
	for _, key := range d.edits.changing {
		if len(found[key]) > 0 && err == nil {
			d.report.Warn("%v; the edit stays", release.Edited(key, found[key]))
		}
	}
	return err
}

func (d *deployment) changedWorkloads() (rollouts []*rollout.Rollout) {
	for _, l := range d.layers {
		for _, r := range l.rollouts {
			if r.Stepped() || r.Differs() {
				rollouts = append(rollouts, r)
			}
		}
	}
	return rollouts
}

const replicasField = ".spec.replicas"

// ofSpec returns the edits of a workload's spec, and only on request that of its replicas.
func ofSpec(all []manifest.Edit, withReplicas bool) []manifest.Edit {
	return slices.DeleteFunc(slices.Clone(all), func(e manifest.Edit) bool {
		return !strings.HasPrefix(e.Field(), ".spec.") || e.Field() == replicasField && !withReplicas
	})
}

// disturbed returns an error if edits change a workload's spec. Scaling it is no harm,
// unless the hold has taken that over.
func disturbed(r *rollout.Rollout, all []manifest.Edit) error {
	if found := ofSpec(all, r.HoldsReplicas()); len(found) > 0 {
		return release.Edited(r.Key(), found)
	}
	return nil
}

// editedWorkload names one that a rollback can neither write over nor keep as it is edited,
// which would give every pod a template that nobody has tested. It returns "" if there is none.
func (d *deployment) editedWorkload(ctx context.Context) string {
	if d.edits == nil {
		return ""
	}
	for _, r := range d.changedWorkloads() {
		if s, _ := d.cluster.Look(ctx, r.Key()); s.Object == nil || len(s.Object.GetManagedFields()) == 0 {
			continue
		}
		live, _ := d.cluster.Get(ctx, r.Key())
		if found := ofSpec(d.edits.of(live), false); len(found) > 0 {
			return release.EditOf(r.Key(), found)
		}
	}
	return ""
}

const keptEdit = "the edit of "

// keepEdits returns an object as it is to be restored: with what people have changed in the
// live one. A workload's spec is restored apart from that.
func (u *undoing) keepEdits(previous, live *unstructured.Unstructured) *unstructured.Unstructured {
	key, found := manifest.KeyOf(live), u.edits.of(live)
	if late := ofSpec(found, false); key.IsWorkload() && len(late) > 0 {
		u.report.Warn("the rollback was under way, and has written over the edit of %s", release.EditOf(key, late))
		found = except(found, late)
	}
	if len(found) == 0 {
		return previous
	}
	u.left = append(u.left, keptEdit+release.EditOf(key, found))
	return manifest.Edited(previous, found)
}

func (u *undoing) scaledByHand(ctx context.Context, workload manifest.Key) bool {
	if u.edits == nil {
		return false
	}
	live, _ := u.cluster.Get(ctx, workload) // the write that follows has the same trouble
	return slices.ContainsFunc(u.edits.of(live), func(e manifest.Edit) bool { return e.Field() == replicasField })
}
