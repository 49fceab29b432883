package preflight

import (
	"context"
	"errors"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/progressive-helm/progressive-helm/internal/errtext"
	"github.com/progressive-helm/progressive-helm/internal/manifest"
	"github.com/progressive-helm/progressive-helm/internal/plan"
	"github.com/progressive-helm/progressive-helm/internal/readiness"
)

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

// tryPod returns the error with which Pod Security would refuse a controller's pods; of the controller
// itself it only warns. No other refusal of the trial pod counts: it may be of our user, or of any bare pod.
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
