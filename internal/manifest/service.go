package manifest

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
)

// InnerSpec returns the spec of a Service that has another's ports, but only inside the cluster. It has no selector.
func InnerSpec(service *corev1.Service) corev1.ServiceSpec {
	ports := slices.Clone(service.Spec.Ports)
	for i := range ports {
		ports[i].NodePort = 0
	}
	return corev1.ServiceSpec{Ports: ports, IPFamilies: service.Spec.IPFamilies, IPFamilyPolicy: service.Spec.IPFamilyPolicy}
}
