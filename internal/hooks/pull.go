package hooks

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/progressive-helm/progressive-helm/internal/cluster"
	"github.com/progressive-helm/progressive-helm/internal/lists"
	"github.com/progressive-helm/progressive-helm/internal/manifest"
	"github.com/progressive-helm/progressive-helm/internal/plan"
)

// Pulls has, for some images of tests, the pod that has made a node pull that image ahead of the test.
type Pulls map[string]manifest.Key

// PullAhead has nodes pull the images of the early tests, while the pods to be tested are starting. It leaves
// out the given images, which nodes have already. It only saves time, so whatever fails is left to the tests.
func (r Runner) PullAhead(ctx context.Context, tests []plan.Test, present []string) Pulls {
	pulls := Pulls{}
	for _, t := range tests {
		pod, err := t.PodSpec()
		if !t.Runs() || t.When != plan.Early || err != nil {
			continue
		}
		wanted := lists.Filter(manifest.Containers(*pod), func(c corev1.Container) bool {
			_, begun := pulls[c.Image]
			return !begun && !slices.Contains(present, c.Image) && c.ImagePullPolicy != corev1.PullNever
		})
		// Under a quota, the pod could take the test's own room.
		if len(wanted) == 0 || r.Cluster.UnderQuota(ctx, t.GetNamespace()) {
			continue
		}
		if made, err := r.Cluster.Create(ctx, manifest.From(r.puller(t, pod, wanted))); err == nil {
			for _, c := range wanted {
				pulls[c.Image] = manifest.KeyOf(made)
			}
		}
	}
	return pulls
}

// puller is a pod that may go where the test may, and pulls as the test does, but runs nothing of the test
// and asks for no room. In an image that lacks `true`, the container fails once the image is there.
func (r Runner) puller(t plan.Test, test *corev1.PodSpec, containers []corev1.Container) *corev1.Pod {
	pod := &corev1.Pod{
		TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: "Pod"},
		ObjectMeta: metav1.ObjectMeta{Namespace: t.GetNamespace(), GenerateName: "pull-" + t.GetName() + "-", Labels: map[string]string{manifest.TemporaryLabel: r.Tag}},
		Spec: corev1.PodSpec{
			NodeName: test.NodeName, NodeSelector: test.NodeSelector, Affinity: test.Affinity, Tolerations: test.Tolerations, RuntimeClassName: test.RuntimeClassName,
			ImagePullSecrets: test.ImagePullSecrets, ServiceAccountName: test.ServiceAccountName, AutomountServiceAccountToken: new(false),
			SecurityContext: test.SecurityContext, RestartPolicy: corev1.RestartPolicyNever,
			ActiveDeadlineSeconds: new(int64(r.Timeout.Seconds()) + 1), TerminationGracePeriodSeconds: new(int64(0)),
		},
	}
	pod.Spec.Containers = lists.Map(containers, func(c corev1.Container) corev1.Container {
		return corev1.Container{Name: c.Name, Image: c.Image, ImagePullPolicy: c.ImagePullPolicy, SecurityContext: c.SecurityContext, Command: []string{"true"}}
	})
	return pod
}

// EndPulls deletes the pods. One that stays goes with the run's other temporary objects.
func (r Runner) EndPulls(ctx context.Context, pulls Pulls) {
	for _, pod := range pulls {
		_ = r.Cluster.Delete(ctx, pod)
	}
}

// nearImages returns a steered copy that prefers the nodes which have pulled its images, unless a policy forbids that.
func (r Runner) nearImages(ctx context.Context, steered *unstructured.Unstructured, t plan.Test, pulls Pulls) *unstructured.Unstructured {
	var terms []any
	pod, _ := t.PodSpec() // the plan has read it
	for _, c := range manifest.Containers(*pod) {
		if key, pulled := pulls[c.Image]; pulled {
			if node := nodeOf(ctx, r.Cluster, key); node != "" {
				terms = append(terms, preferNode(node))
			}
		}
	}
	if terms == nil {
		return steered
	}
	near := steered.DeepCopy()
	const preferred = "preferredDuringSchedulingIgnoredDuringExecution"
	affinity := manifest.Section(manifest.Section(manifest.Section(manifest.PodTemplateOf(near).Object, "spec"), "affinity"), "nodeAffinity")
	own, _ := affinity[preferred].([]any)
	affinity[preferred] = append(own, terms...)
	if r.Cluster.TryCreate(ctx, near) != nil || tryPodOfJob(ctx, r.Cluster, near, t) != nil {
		return steered
	}
	return near
}

// nodeOf also knows the node of a pod that has been deleted.
func nodeOf(ctx context.Context, c *cluster.Client, key manifest.Key) string {
	s, _ := c.Look(ctx, key)
	if pod, known := s.Object.(*corev1.Pod); known {
		return pod.Spec.NodeName
	}
	return ""
}

// preferNode has the least weight, so that the test's own preferences come first.
func preferNode(name string) map[string]any {
	field := map[string]any{"key": metav1.ObjectNameField, "operator": string(corev1.NodeSelectorOpIn), "values": []any{name}}
	return map[string]any{"weight": int64(1), "preference": map[string]any{"matchFields": []any{field}}}
}
