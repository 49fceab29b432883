package preflight

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/progressive-helm/progressive-helm/internal/cluster"
	"github.com/progressive-helm/progressive-helm/internal/lists"
	"github.com/progressive-helm/progressive-helm/internal/manifest"
	"github.com/progressive-helm/progressive-helm/internal/plan"
	"github.com/progressive-helm/progressive-helm/internal/readiness"
	"github.com/progressive-helm/progressive-helm/internal/report"
)

// rights returns what the revision needs in order to succeed, but for the writes that a dry run tries.
func (c Checker) rights(checked Checked) []cluster.Right {
	rights := c.Helm.Rights()
	for _, change := range checked.input.Changes {
		key := change.Key()
		rights = append(rights, cluster.To(key, "get")...)
		if key.IsWorkload() || change.Policy.Wait != readiness.Never && !change.Policy.Instant(key) {
			rights = append(rights, cluster.ToWatch(key)...)
		}
		if change.Restarted || change.Decided != nil && change.Decided.Method != plan.NotStepped { // these writes get no dry run
			rights = append(rights, cluster.To(key, "patch")...)
		}
		if change.Decided != nil && change.Decided.Method == plan.ByReplacement {
			rights = append(rights, cluster.To(manifest.NewKey(manifest.Pod, key.Namespace, ""), "delete")...)
		}
		if change.Rerun {
			rights = append(rights, cluster.To(key, "delete")...)
		}
	}
	if checked.Pause != nil || checked.Plan != nil && checked.Plan.Pauses() {
		rights = append(rights, cluster.To(c.JournalKey(checked.Revision.Number), "update")...)
	}
	if checked.Plan != nil {
		rights = append(rights, lists.FlatMap(checked.Plan.Splits(), splitRights)...)
	}
	for _, dropped := range checked.input.Dropped {
		if !manifest.HasKeepPolicy(dropped) {
			rights = append(rights, cluster.To(dropped.Key(), "get", "delete")...)
		}
	}
	for _, hook := range c.hooksToRun(checked) {
		if hook.Runs() {
			rights = append(rights, cluster.ToWatch(hook.Key())...)
		}
		if hook.DeletedOn(manifest.BeforeCreation) && !hook.IsTest() {
			rights = append(rights, cluster.To(hook.Key(), "get", "delete")...)
		}
	}
	return rights
}

// checkAccess refuses if the run would lack a permission on its way, and warns if only its rollback would.
func (c Checker) checkAccess(ctx context.Context, checked Checked) error {
	if c.Assume.OtherUser {
		return nil
	}
	if lacks := c.Cluster.Lacks(ctx, c.rights(checked)); len(lacks) > 0 {
		return cluster.NoAccess(lacks)
	}
	var toUndo []cluster.Right
	for _, change := range checked.input.Changes {
		if change.Live == nil && !change.Key().StoresData() {
			toUndo = append(toUndo, cluster.To(change.Key(), "delete")...)
		}
	}
	if lacks := c.Cluster.Lacks(ctx, toUndo); len(lacks) > 0 {
		c.Report.Warn("a rollback would not be able to %s", cluster.DescribeLacks(lacks, "; "))
	}
	return nil
}

// checkChecks refuses a check that could not be sent. A comparison that cannot is only a warning, at its step.
func (c Checker) checkChecks(ctx context.Context, p *plan.Plan) error {
	if c.Assume.OtherUser {
		return nil
	}
	for _, w := range p.Checked {
		for _, r := range w.Checks {
			if _, err := c.HeadersOf(r); err != nil {
				return err
			}
		}
		if !c.Cluster.MayReach(ctx, manifest.NewKey(manifest.Pod, w.GetNamespace(), ""), "get") {
			return report.Errorf(report.NoAccess, "the checks of %s need the permission to create pods/portforward, or to get pods/proxy, in %s", w.Key(), w.GetNamespace()).
				Try("grant one, as the built-in edit role does, or drop the checks")
		}
	}
	return nil
}

// checkNeeds refuses a need that could never be seen to be met.
func (c Checker) checkNeeds(ctx context.Context, r Request) error {
	own := manifest.Set(manifest.Keys(r.Revision.Resources))
	kindsToCome := len(manifest.Definitions(slices.Concat(c.crdsToCome(r.Draft), r.Revision.Resources))) > 0
	for _, change := range r.input.Changes {
		for _, need := range change.Needs {
			key, err := c.Cluster.KeyOfNeed(need, cmp.Or(change.GetNamespace(), c.Namespace))
			if err == nil {
				_, err = c.Cluster.Look(ctx, key)
			}
			switch cited := change.Cite(manifest.NeedsAnnotation); {
			case meta.IsNoMatchError(err) && (kindsToCome || c.Assume.excuses(err)):
			case meta.IsNoMatchError(err):
				return report.Errorf(report.InvalidInput, "%s, and the cluster has no kind %s", cited, need.Kind).Try("correct the kind, or install its CRD first")
			case err != nil:
				return fmt.Errorf("%s: %w", cited, err)
			case own[key]:
				return report.Errorf(report.InvalidInput, "%s, and %s is in the release itself", cited, key).
					Try("put that in a group, and name the group in %s", manifest.DependsOnAnnotation)
			}
		}
	}
	return nil
}
