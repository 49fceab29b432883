package hooks

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/progressive-helm/progressive-helm/internal/manifest"
)

// standInFor returns a Service with the same ports that selects only the pod. It
// has none of the original's labels or annotations, which would attract load
// balancers, DNS records and scrapers.
func standInFor(service *corev1.Service, pod *corev1.Pod, tag, target string) *corev1.Service {
	spec := manifest.InnerSpec(service)
	spec.Selector, spec.PublishNotReadyAddresses = map[string]string{manifest.TargetLabel: target}, true
	return &corev1.Service{
		TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Service"},
		ObjectMeta: metav1.ObjectMeta{
			Namespace:       service.Namespace,
			GenerateName:    service.Name[:min(len(service.Name), 48)] + "-steered-",
			Labels:          map[string]string{manifest.TemporaryLabel: tag},
			OwnerReferences: []metav1.OwnerReference{{APIVersion: "v1", Kind: "Pod", Name: pod.Name, UID: pod.UID}},
		},
		Spec: spec,
	}
}
