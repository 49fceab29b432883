package deploy

import (
	"context"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/progressive-helm/progressive-helm/internal/manifest"
	"github.com/progressive-helm/progressive-helm/internal/plan"
	"github.com/progressive-helm/progressive-helm/internal/report"
	"github.com/progressive-helm/progressive-helm/internal/rollout"
)

// reach is how a rollback treats the workloads annotated "on-failure: keep".
type reach int

const (
	wholly  reach = iota // the user has asked for this rollback
	sparing              // they stay new
)

// touched is a workload that a failed run has given its new template.
type touched struct {
	onFailure plan.OnFailure
	done      bool
}

// keeps reports whether a failed release is to stay as it is.
func (d *deployment) keeps(ctx context.Context) bool {
	var workloads []touched
	for _, l := range d.layers {
		for _, r := range l.rollouts {
			if r.Written() {
				workloads = append(workloads, touched{r.OnFailure, l.result == report.Pass || r.Done(ctx)})
			}
		}
	}
	return holds(d.options.Keep, workloads)
}

// holds only decides. The workloads that are in mid-rollout have the say; if there are
// none, all have. One of them is enough to keep the release, unless it is done and others
// can go back without it. To roll back against the flag, all must ask for that.
func holds(flag bool, workloads []touched) bool {
	asks := func(want plan.OnFailure) func(touched) bool {
		return func(w touched) bool { return w.onFailure == want }
	}
	all := func(some []touched, test func(touched) bool) bool {
		return len(some) > 0 && !slices.ContainsFunc(some, func(w touched) bool { return !test(w) })
	}
	midway := slices.DeleteFunc(slices.Clone(workloads), func(w touched) bool { return w.done })
	switch {
	case slices.ContainsFunc(midway, asks(plan.Keep)), all(workloads, asks(plan.Keep)):
		return true
	case all(midway, asks(plan.RollBack)), all(workloads, asks(plan.RollBack)):
		return false
	}
	return flag
}

// reads returns the configuration and the account of a workload's pods.
func reads(workload manifest.Resource) []manifest.Key {
	template := workload.Template()
	if template == nil {
		return nil
	}
	var keys []manifest.Key
	if name := template.Spec.ServiceAccountName; name != "" {
		keys = append(keys, manifest.NewKey(schema.GroupKind{Kind: "ServiceAccount"}, workload.GetNamespace(), name))
	}
	for _, ref := range manifest.ConfigRefs(template.Spec, workload.GetNamespace()) {
		keys = append(keys, ref.Object)
	}
	return keys
}

// renewed is a workload that is to be spared, as it is now.
type renewed struct {
	keptWorkload

	found rollout.Snapshot
	live  *manifest.Workload
}

// renewed returns the workloads that ask to be kept and have been given their new template.
func (u *undoing) renewed(ctx context.Context) ([]renewed, error) {
	if u.reach == wholly {
		return nil, nil
	}
	var all []renewed
	for _, found := range u.journal.Workloads {
		i := slices.IndexFunc(u.journal.Kept, func(kept keptWorkload) bool { return kept.Key == found.Key })
		if i < 0 {
			continue
		}
		s, err := u.cluster.Look(ctx, found.Key)
		if err != nil {
			return nil, err
		}
		if live, exists := s.Object.(*manifest.Workload); exists && !s.Deleted && found.Replaced(live) {
			all = append(all, renewed{u.journal.Kept[i], found, live})
		}
	}
	return all, nil
}

// checkKept refuses to clear away a rollout in which such a workload is still held: it
// may neither go back, nor be let go.
func (u *undoing) checkKept(ctx context.Context) error {
	all, err := u.renewed(ctx)
	for _, w := range all {
		own := manifest.Workloads([]manifest.Resource{manifest.Index(u.failed.Resources)[w.Key]})
		if len(own) > 0 && rollout.HasHold(w.live, own[0]) {
			return report.Errorf(report.Locked, "revision %d is unfinished, and %s is held half-way and asks not to be rolled back", u.failed.Number, w.Key).
				Try("run `%s` to roll it back all the same", u.abortCommand())
		}
	}
	return err
}

// spare takes those workloads, and what they read, out of the rollback and puts them in
// its record. It returns their names.
func (u *undoing) spare(ctx context.Context) (names []string, err error) {
	all, err := u.renewed(ctx)
	if len(all) == 0 || u.restored == nil {
		return nil, err
	}
	failed := manifest.Index(u.failed.Resources)
	resources := slices.Clone(u.restored.Resources)
	for _, w := range all {
		names = append(names, w.Key.String())
		u.journal.Workloads = slices.DeleteFunc(u.journal.Workloads, func(f rollout.Snapshot) bool { return f.Key == w.Key })
		for _, key := range append(w.Reads, w.Key) {
			next, ours := failed[key]
			if !ours || u.spared[key] {
				continue
			}
			if i := slices.IndexFunc(resources, func(r manifest.Resource) bool { return r.Key() == key }); i >= 0 {
				resources[i] = next
			} else {
				resources = slices.Insert(resources, 0, next)
			}
			u.spared[key] = true
			u.left = append(u.left, fmt.Sprintf("%s as revision %d made it, as the on-failure annotation of %s asks", key, u.failed.Number, w.Key))
		}
		if err := u.driver().GiveUp(ctx, w.found); err != nil {
			return names, err
		}
	}
	return names, u.restored.SetResources(resources)
}
