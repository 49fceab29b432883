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
	if pre, post := d.hookEvents(); !d.NoHooks {
		hooks = slices.Concat(manifest.HooksFor(d.revision.Hooks, pre), manifest.HooksFor(d.revision.Hooks, post))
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
	defined := manifest.Definitions(slices.Concat(d.crdsToCome(), everything(d.revision)))
	for _, hook := range d.hooksToRun() {
		if _, toCome := defined[hook.Key().GroupKind()]; !toCome {
			resources = append(resources, hook.Resource)
		}
	}
	problems := make([]problem, len(resources))
	return problems, cluster.Each(ctx, resources, func(i int, r manifest.Resource) error {
		// The server checks that the name is free only once all else has passed.
		_, err := d.cluster.DryRun().Create(ctx, r.Unstructured)
		switch {
		case meta.IsNoMatchError(err) && r.Key().Custom(): // an operator in the release may bring the kind
		case !d.refuses(err) || strings.Contains(err.Error(), "already allocated"): // to the hook that it replaces
			problems[i] = problem{r, d.podRefusal(ctx, r)}
		default:
			problems[i] = problem{r, err}
		}
		return context.Cause(ctx)
	})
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
	template, home := r.Template(), manifest.NewKey(manifest.Namespace, "", r.GetNamespace())
	if template == nil || r.Key().Is(manifest.Pod) || slices.Contains(manifest.Keys(everything(d.revision)), home) {
		return nil
	}
	if replicas, set, _ := unstructured.NestedInt64(r.Object, "spec", "replicas"); set && replicas == 0 {
		return nil
	}
	pod, err := manifest.From(trialPod(r, template))
	if err == nil {
		_, err = d.cluster.DryRun().Create(ctx, pod)
	}
	if _, why, found := strings.Cut(fmt.Sprint(err), "violates PodSecurity"); found && apierrors.IsForbidden(err) {
		return fmt.Errorf("each of its pods violates PodSecurity%s", why)
	}
	return nil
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
