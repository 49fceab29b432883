package preflight

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/progressive-helm/progressive-helm/internal/cluster"
	"github.com/progressive-helm/progressive-helm/internal/errtext"
	"github.com/progressive-helm/progressive-helm/internal/hooks"
	"github.com/progressive-helm/progressive-helm/internal/lists"
	"github.com/progressive-helm/progressive-helm/internal/manifest"
	"github.com/progressive-helm/progressive-helm/internal/plan"
	"github.com/progressive-helm/progressive-helm/internal/report"
	"github.com/progressive-helm/progressive-helm/internal/rollout"
)

// tryTemporary has the server try the objects that a run makes for its own use, and fits the plan
// to what is denied. A step that will go without its tests is a warning, or a refusal if tests are required.
func (c Checker) tryTemporary(ctx context.Context, checked Checked) error {
	p := checked.Plan
	if slices.ContainsFunc(changing(p), manifest.Key.SetsRules) {
		return nil // the steps will meet other rules than a dry run does now
	}
	var untested []string
	for i, layer := range p.Layers {
		begun := slices.ContainsFunc(layer.Workloads, func(w *plan.Workload) bool { return w.Decided != nil })
		tests := layer.SteeredTests(c.Options.Parallel)
		if begun || len(tests) == 0 && !slices.ContainsFunc(layer.Movers(), (*plan.Workload).Previews) {
			continue
		}
		p.DoWithout(i, c.denials(ctx, checked.Draft, layer, tests))
		for _, step := range slices.Concat(p.Layers[i].Untested(c.Options.Parallel), c.crowdedPreview(ctx, checked, layer, tests)) {
			name := strings.TrimSuffix(step.Step+" of layer "+p.NameOf(layer), " of layer ")
			untested = append(untested, fmt.Sprintf("step %s will not be fully tested: %s", name, step.Why))
		}
	}
	if len(untested) > 0 && checked.input.Tests.Require {
		return plan.ErrUntested(strings.Join(untested, "\n"))
	}
	for _, warning := range untested {
		c.Report.Announce("%s", warning)
	}
	return nil
}

// changing lists the objects that a plan creates, changes or drops.
func changing(p *plan.Plan) []manifest.Key {
	return slices.Concat(lists.Map(lists.Filter(p.Changes(), plan.Change.Differs), plan.Change.Key), lists.Map(p.Dropped, plan.Drop.Key))
}

func (c Checker) denials(ctx context.Context, d Draft, layer plan.Layer, tests []plan.Test) plan.Denials {
	denials := plan.Denials{Previews: map[manifest.Key]string{}, Routes: map[manifest.Key]string{}, Tests: map[manifest.Key]string{}}
	// Any other error is left for the step to meet again.
	denied := func(err error) bool {
		mayChange := errtext.MayPassLater(err) || errtext.PodSecurityViolation(err) != "" && !podSecurityStays(d)
		return errtext.Denied(err) && !mayChange && !c.Assume.excuses(err)
	}
	tag, steered := manifest.Tag(c.Namespace, c.Release), lists.Filter(layer.Movers(), (*plan.Workload).Steered)
	for _, w := range lists.Filter(steered, (*plan.Workload).Previews) {
		if err := c.Cluster.TryCreate(ctx, rollout.PreviewPod(w, tag, time.Hour, nil)); denied(err) {
			denials.Previews[w.Key()] = err.Error()
			c.Report.Announce("%s will have no preview: %v", w.Key(), err)
		}
	}
	denials.Configs = c.deniedCopies(ctx, layer, tests, denied)
	if len(tests) == 0 {
		return denials
	}
	for _, w := range steered {
		if err := hooks.TryStandIns(ctx, c.Cluster, w, tag); denied(err) {
			denials.Routes[w.Key()] = fmt.Sprintf("no Service can be made for one pod of %s: %v", w.Key(), err)
		} else if err := c.tryTargetLabel(ctx, w, tag); denied(err) {
			denials.Routes[w.Key()] = fmt.Sprintf("no pod of %s can be labelled as the one under test: %v", w.Key(), err)
		}
	}
	for _, t := range tests {
		if err := hooks.TrySteered(ctx, c.Cluster, t, steered, nil, tag); denied(err) {
			denials.Tests[t.Key()] = fmt.Sprintf("a steered copy of %s cannot be started: %v", t.GetName(), err)
		}
	}
	return denials
}

// deniedCopies tries the copy of each ConfigMap and Secret that a layer holds back, and the pods that would
// read the copy: a policy may allow a pod only certain names.
func (c Checker) deniedCopies(ctx context.Context, layer plan.Layer, tests []plan.Test, denied func(error) bool) map[manifest.Key]string {
	denials, tag := map[manifest.Key]string{}, manifest.Tag(c.Namespace, c.Release)
	for _, config := range layer.Tries {
		readers := layer.PreviewsOf(config)
		_, err := rollout.CopyOf(ctx, c.Cluster, config, readers, tag)
		if !c.Assume.OtherUser {
			denials[config.Key()] = rollout.CopyUnremovable(ctx, c.Cluster.Lacks, config)
		}
		tryReader := func(try func(manifest.Copies) error) {
			if failure := try(manifest.Copies{config.Key(): manifest.GeneratedName(rollout.CopyPrefix(config))}); denied(failure) && try(nil) == nil {
				err = failure
			}
		}
		for _, w := range readers {
			tryReader(func(copies manifest.Copies) error {
				return c.Cluster.TryCreate(ctx, rollout.PreviewPod(w, tag, time.Hour, copies))
			})
		}
		for _, t := range lists.Filter(tests, func(t plan.Test) bool { return config.ReadBy(t.Resource) }) {
			tryReader(func(copies manifest.Copies) error { return hooks.TrySteered(ctx, c.Cluster, t, readers, copies, tag) })
		}
		if denied(err) || errtext.OverQuota(err) {
			denials[config.Key()] = rollout.CopyDenied(err)
		}
	}
	return denials
}

// tryTargetLabel tries on an old pod the label by which a stand-in selects a new one.
func (c Checker) tryTargetLabel(ctx context.Context, w *plan.Workload, tag string) error {
	if w.Fleet == nil || len(w.Fleet.Pods()) == 0 || len(hooks.NeedsStandIns(w)) == 0 {
		return nil
	}
	old := w.Fleet.Pods()[0]
	err := c.Cluster.TryLabel(ctx, cluster.PodKey(old), manifest.TargetLabel, hooks.TargetOf(old, tag))
	if err == nil || errtext.DeniedByRBAC(err) {
		return err
	}
	// A pod that is older than a policy may be at fault itself, and the new ones not.
	if c.Cluster.TryCreate(ctx, manifest.From(trialPod(w.Resource, &w.Fleet.Spec.Template))) != nil {
		return nil
	}
	return err
}

// crowdedPreview foresees that a preview pod takes the last pod of a quota, and so leaves none for
// its test. That is known only where nothing else in the release makes or takes room.
func (c Checker) crowdedPreview(ctx context.Context, checked Checked, layer plan.Layer, tests []plan.Test) []plan.Untested {
	p, latest := checked.Plan, checked.History.Latest
	if latest != nil && latest.Ours() {
		return nil // its rollback comes first, and may free pods
	}
	w, found := lists.Find(layer.Workloads, (*plan.Workload).Previews)
	if !found || !w.Alone || w.Preview.ForRequests || len(tests) == 0 || tests[0].GetNamespace() != w.GetNamespace() {
		return nil
	}
	if slices.ContainsFunc(changing(p), func(key manifest.Key) bool { return key != w.Key() && (key.RunsPods() || key.Is(manifest.Quota)) }) {
		return nil
	}
	quotas, _ := c.Cluster.List(ctx, manifest.Quota, w.GetNamespace(), "") // the step will tell, if this cannot
	for _, o := range quotas {
		if quota, err := manifest.As[corev1.ResourceQuota](o); err == nil && hasOnePodLeft(quota) {
			why := fmt.Sprintf("%s has room for the preview pod of %s, and none for a test's pod beside it", manifest.KeyOf(o), w.Key())
			return []plan.Untested{{Step: report.PreviewStep, Why: why}}
		}
	}
	return nil
}

func hasOnePodLeft(quota *corev1.ResourceQuota) bool {
	unscoped := len(quota.Spec.Scopes) == 0 && quota.Spec.ScopeSelector == nil
	return unscoped && quota.Status.Hard.Pods().Value()-quota.Status.Used.Pods().Value() == 1
}
