package deploy

import (
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/progressive-helm/progressive-helm/internal/cluster"
	"github.com/progressive-helm/progressive-helm/internal/manifest"
	"github.com/progressive-helm/progressive-helm/internal/plan"
	"github.com/progressive-helm/progressive-helm/internal/readiness"
)

// hooksToRun returns the hooks of a run that succeeds, and its tests once they are planned.
func (d *deployment) hooksToRun() []manifest.Hook {
	var hooks []manifest.Hook
	pre, post := d.hookEvents()
	if !d.NoHooks && d.resumed == nil {
		hooks = manifest.HooksFor(d.revision.Hooks, pre)
	}
	if !d.NoHooks {
		hooks = slices.Concat(hooks, manifest.HooksFor(d.revision.Hooks, post))
	}
	if d.plan != nil {
		for _, t := range plan.AtTheEnd(d.plan.Tests) {
			hooks = append(hooks, t.Hook)
		}
	}
	seen := map[manifest.Key]bool{}
	return slices.DeleteFunc(hooks, func(hook manifest.Hook) bool {
		again := seen[hook.Key()]
		seen[hook.Key()] = true
		return again
	})
}

// checkHooks has the server try each hook and test, and what is missing of crds/.
func (d *deployment) checkHooks(ctx context.Context) ([]problem, error) {
	var resources []manifest.Resource
	for _, crd := range d.crds {
		if live, err := d.cluster.Get(ctx, crd.Key()); live == nil && err == nil {
			resources = append(resources, crd)
		}
	}
	for _, hook := range d.hooksToRun() {
		// What runs before it may bring or change a custom kind, and its webhook.
		if !hook.Key().Custom() {
			resources = append(resources, hook.Resource)
		}
	}
	judged := d.podSecurityStays()
	problems := make([]problem, len(resources))
	return problems, cluster.Each(ctx, resources, func(i int, r manifest.Resource) error {
		// The server checks that the name is free only once all else has passed.
		_, err := d.cluster.DryRun().Create(ctx, r.Unstructured)
		switch text := fmt.Sprint(err); {
		case meta.IsNoMatchError(err) && len(d.cluster.Versions(r.Key().GroupKind())) == 0 && strings.Contains(r.Key().Group, "."):
		case strings.Contains(text, podSecurityRefusal) && !judged:
		case d.refuses(err) && !strings.Contains(text, "already allocated"): // to the hook that it replaces
			problems[i] = problem{r, err}
		case judged:
			problems[i] = problem{r, d.podRefusal(ctx, r)}
		}
		return context.Cause(ctx)
	})
}

const podSecurityRefusal = "violates PodSecurity"

// podSecurityStays reports whether the release leaves its namespaces' levels as they are now.
func (d *deployment) podSecurityStays() bool {
	const label = "pod-security.kubernetes.io"
	return !d.revision.Mentions(label) && (d.installing() || !d.history.Base.Mentions(label))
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

// podRefusal returns the error with which Pod Security would refuse a controller's pods; of
// the controller itself it only warns. No other refusal counts: it may be of us, or of a bare pod.
func (d *deployment) podRefusal(ctx context.Context, r manifest.Resource) error {
	template := r.Template()
	if template == nil || r.Key().Is(manifest.Pod) || mayStayIdle(r, template.Spec) {
		return nil
	}
	pod, err := manifest.From(trialPod(r, template))
	if err == nil {
		_, err = d.cluster.DryRun().Create(ctx, pod)
	}
	if _, why, found := strings.Cut(fmt.Sprint(err), podSecurityRefusal); found && apierrors.IsForbidden(err) {
		return fmt.Errorf("each of its pods %s%s", podSecurityRefusal, why)
	}
	return nil
}

// mayStayIdle reports whether a controller may never make a pod.
func mayStayIdle(r manifest.Resource, pod corev1.PodSpec) bool {
	replicas, set, _ := unstructured.NestedInt64(r.Object, "spec", "replicas")
	suspended, _, _ := unstructured.NestedBool(r.Object, "spec", "suspend")
	return set && replicas == 0 || suspended || r.Key().Is(manifest.DaemonSet) && (len(pod.NodeSelector) > 0 || pod.Affinity != nil)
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
