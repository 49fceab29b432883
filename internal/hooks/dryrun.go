package hooks

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/progressive-helm/progressive-helm/internal/cluster"
	"github.com/progressive-helm/progressive-helm/internal/errtext"
	"github.com/progressive-helm/progressive-helm/internal/lists"
	"github.com/progressive-helm/progressive-helm/internal/manifest"
	"github.com/progressive-helm/progressive-helm/internal/plan"
)

// NeedsStandIns returns those of the workload's Services for which a new pod's own address will not do.
func NeedsStandIns(w *plan.Workload) []*corev1.Service {
	return lists.Filter(w.Services, func(service *corev1.Service) bool { return !direct(service, podToCome(w)) })
}

// TryStandIns makes a dry run of the Services that a route to one of the workload's new pods needs.
func TryStandIns(ctx context.Context, c cluster.DryRunner, w *plan.Workload, tag string) error {
	pod := podToCome(w)
	return lists.Each(NeedsStandIns(w), func(service *corev1.Service) error {
		_, err := cluster.Admissible(ctx, c, manifest.From(standInFor(service, pod, tag, TargetOf(pod, tag))), service)
		return err
	})
}

// TrySteered makes a dry run of a copy of the test that is steered at the workloads.
func TrySteered(ctx context.Context, c cluster.DryRunner, t plan.Test, workloads []*plan.Workload, copies manifest.Copies, tag string) error {
	aim := lists.Map(workloads, func(w *plan.Workload) *Route {
		pod := podToCome(w)
		return &Route{Pod: pod, aliases: lists.Map(w.Services, func(s *corev1.Service) alias { return alias{service: s, address: pod.Status.PodIP} })}
	})
	steered := steer(t, Aim(aim).preferring(aim[0]), copies, tag)
	if err := c.TryCreate(ctx, steered); err != nil {
		return err
	}
	return tryPodOfJob(ctx, c, steered, t)
}

// podToCome stands for a new pod of the workload in a dry run. It has a live pod's address if
// there is one, as a policy may allow only the cluster's own.
func podToCome(w *plan.Workload) *corev1.Pod {
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: w.GetName(), UID: "00000000-0000-0000-0000-000000000000"},
		Spec:       w.Next.Spec.Template.Spec,
		Status:     corev1.PodStatus{PodIP: "192.0.2.1"},
	}
	if w.Fleet != nil {
		if live, found := lists.Find(w.Fleet.Pods(), func(p *corev1.Pod) bool { return p.Status.PodIP != "" }); found {
			pod.Status.PodIP = live.Status.PodIP
		}
	}
	return pod
}

// tryPodOfJob returns the error with which the pod of a steered Job would be refused. The Job itself
// would only wait. A denial that the test's own pod gets too is ignored: it may be meant for our user.
func tryPodOfJob(ctx context.Context, c cluster.DryRunner, steered *unstructured.Unstructured, t plan.Test) error {
	if !t.Key().Is(manifest.Job) {
		return nil
	}
	try := func(job *unstructured.Unstructured) error {
		pod := manifest.PodTemplateOf(job.DeepCopy())
		pod.SetGroupVersionKind(manifest.Pod.WithVersion("v1"))
		pod.SetNamespace(job.GetNamespace())
		pod.SetGenerateName(steered.GetGenerateName())
		return c.TryCreate(ctx, pod)
	}
	if err := try(steered); errtext.OverQuota(err) || errtext.Denied(err) && try(t.Unstructured) == nil {
		return err
	}
	return nil
}
