package preflight

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/progressive-helm/progressive-helm/internal/cluster"
	"github.com/progressive-helm/progressive-helm/internal/errtext"
	"github.com/progressive-helm/progressive-helm/internal/lists"
	"github.com/progressive-helm/progressive-helm/internal/manifest"
	"github.com/progressive-helm/progressive-helm/internal/plan"
	"github.com/progressive-helm/progressive-helm/internal/readiness"
	"github.com/progressive-helm/progressive-helm/internal/release"
)

// dryRun is the API server's answer about one write.
type dryRun struct {
	manifest.Resource
	// err is why the resource cannot be written, or nil.
	err error
	// unchecked is why the server has given no answer, or "".
	unchecked string
}

func (d dryRun) refused() bool { return d.err != nil }

const stillToCome = "what it needs is still to come"

func (c Checker) refuses(err error) bool { return release.Permanent(err) && !c.Assume.excuses(err) }

// tryResources has the server try every write, and fills in each change's After.
func (c Checker) tryResources(ctx context.Context, r Request) ([]dryRun, error) {
	toCome := manifest.Definitions(slices.Concat(c.crdsToCome(r.Draft), r.Revision.WithHooks()))
	checksPods := podSecurityStays(r.Draft)
	results := make([]dryRun, len(r.input.Changes))
	return results, cluster.Each(ctx, results, func(i int, _ dryRun) error {
		change, result := &r.input.Changes[i], &results[i]
		result.Resource = change.Resource
		if change.Applied {
			return nil
		}
		if change.Live != nil && change.Previous == nil && !c.Options.TakeOwnership {
			if result.err = c.Helm.CheckAdoption(change.Live); result.refused() {
				change.After = change.Unstructured
				return nil
			}
		}
		// The server would judge and prune the object by the CRD that it has now.
		if _, redefined := toCome[change.Key().GroupKind()]; redefined {
			change.After = c.Helm.Guess(change.Previous, change.Unstructured, change.Live)
			if change.Differs() {
				result.unchecked = stillToCome
			}
			return nil
		}
		switch err := c.tryChange(ctx, change); {
		case c.refuses(err):
			result.err = err
		case cluster.Unreached(err):
			return fmt.Errorf("checking %s: %w", change.Key(), err)
		case errtext.OverQuota(err):
			c.Report.Warn("%s fits only if room is made for it first: %v", change.Key(), err)
		case errtext.DeniedByRBAC(err):
			result.unchecked = "you may not write it"
		case err != nil && !apierrors.IsAlreadyExists(err):
			result.unchecked = stillToCome
		}
		if !result.refused() && checksPods && makesPods(*change) {
			result.err = c.tryPod(ctx, change.Resource)
		}
		return context.Cause(ctx)
	})
}

func (c Checker) tryChange(ctx context.Context, change *plan.Change) (err error) {
	change.After, err = c.Helm.Try(ctx, change.Previous, change.Unstructured, change.Live)
	if change.Recreates && change.Live != nil && change.Outdated(apierrors.IsInvalid(err)) {
		change.Rerun = true
		change.After, err = c.Helm.Try(ctx, nil, change.Unstructured, nil)
	}
	return err
}

// tryEvictions refuses if pods are to be driven by a user who may not evict them.
func (c Checker) tryEvictions(ctx context.Context, p *plan.Plan) error {
	for _, w := range p.Workloads() {
		if !w.Driven() || w.Fleet == nil || len(w.Fleet.Pods()) == 0 {
			continue
		}
		if err := c.Cluster.TryEvict(ctx, w.Fleet.Pods()[0]); err != nil && !c.Assume.excuses(err) {
			return err
		}
	}
	return nil
}

// hooksToRun returns the hooks that a successful run has still to execute, each once. Without a
// plan, the tests are not among them.
func (c Checker) hooksToRun(checked Checked) (hooks []manifest.Hook) {
	pre, post := checked.Events()
	if checked.Pause == nil {
		hooks = c.Options.HooksFor(checked.Revision, pre)
	}
	hooks = slices.Concat(hooks, c.Options.HooksFor(checked.Revision, post))
	if checked.Plan != nil {
		hooks = append(hooks, lists.Map(plan.AtTheEnd(checked.Plan.Tests), func(t plan.Test) manifest.Hook { return t.Hook })...)
	}
	return lists.Unique(hooks, manifest.Hook.Key)
}

// tryHooks has the server try each hook and test, and what is missing of crds/.
func (c Checker) tryHooks(ctx context.Context, checked Checked) ([]dryRun, error) {
	var results []dryRun
	for _, crd := range checked.CRDs {
		if live, err := c.Cluster.Get(ctx, crd.Key()); live == nil && err == nil {
			results = append(results, dryRun{Resource: crd})
		}
	}
	for _, hook := range c.hooksToRun(checked) {
		// An earlier hook or layer may bring or change a custom kind, and its webhook.
		if !hook.Key().Custom() {
			results = append(results, dryRun{Resource: hook.Resource})
		}
	}
	checksPods := podSecurityStays(checked.Draft)
	return results, cluster.Each(ctx, results, func(i int, r dryRun) error {
		// The server checks that the name is free only once all else has passed.
		switch err := c.Cluster.TryCreate(ctx, r.Unstructured); {
		case meta.IsNoMatchError(err) && len(c.Cluster.Versions(r.Key().GroupKind())) == 0 && strings.Contains(r.Key().Group, "."):
		case errtext.PodSecurityViolation(err) != "" && !checksPods:
		case c.refuses(err) && !errtext.AlreadyAllocated(err): // a port may be that of the hook which this one replaces
			results[i].err = err
		case checksPods:
			results[i].err = c.tryPod(ctx, r.Resource)
		}
		return context.Cause(ctx)
	})
}

// podSecurityStays reports whether the release leaves its namespaces' levels as they are now.
func podSecurityStays(d Draft) bool {
	const label = "pod-security.kubernetes.io"
	return !d.Revision.Mentions(label) && (d.Installs() || !d.History.Base.Mentions(label))
}

// makesPods reports whether a change has a controller make pods from a new template.
func makesPods(c plan.Change) bool {
	next := (manifest.Resource{Unstructured: c.After}).Template()
	if next == nil || c.Live == nil || c.Rerun {
		return next != nil
	}
	now := (manifest.Resource{Unstructured: c.Live}).Template()
	return now != nil && !readiness.SameTemplate(*now, *next)
}

// tryPod makes a dry run of one of a controller's pods, as Pod Security only warns about the controller.
// Other refusals are ignored: a policy may refuse our user, or any pod that has no owner.
func (c Checker) tryPod(ctx context.Context, r manifest.Resource) error {
	template := r.Template()
	if template == nil || r.Key().Is(manifest.Pod) || mayStayIdle(r, template.Spec) {
		return nil
	}
	err := c.Cluster.TryCreate(ctx, manifest.From(trialPod(r, template)))
	if violation := errtext.PodSecurityViolation(err); violation != "" {
		return errors.New("each of its pods " + violation)
	}
	return nil
}

// mayStayIdle reports whether a controller may never make a pod.
func mayStayIdle(r manifest.Resource, pod corev1.PodSpec) bool {
	stopped := manifest.SpecField(r.Unstructured, "replicas") == int64(0) || manifest.SpecField(r.Unstructured, "suspend") == true
	return stopped || r.Key().Is(manifest.DaemonSet) && (len(pod.NodeSelector) > 0 || pod.Affinity != nil)
}

// trialPod is a pod of the template that needs nothing which the release has yet to bring.
func trialPod(r manifest.Resource, template *corev1.PodTemplateSpec) *corev1.Pod {
	pod := &corev1.Pod{
		TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: "Pod"},
		ObjectMeta: metav1.ObjectMeta{Namespace: r.GetNamespace(), GenerateName: "trial-", Labels: template.Labels, Annotations: template.Annotations},
		Spec:       template.Spec,
	}
	pod.Spec.ServiceAccountName, pod.Spec.DeprecatedServiceAccount, pod.Spec.PriorityClassName = "", "", ""
	// A StatefulSet adds the volumes of its claims.
	for _, c := range manifest.Containers(pod.Spec) {
		for _, mount := range c.VolumeMounts {
			if !slices.ContainsFunc(pod.Spec.Volumes, func(v corev1.Volume) bool { return v.Name == mount.Name }) {
				pod.Spec.Volumes = append(pod.Spec.Volumes, corev1.Volume{Name: mount.Name})
			}
		}
	}
	return pod
}
