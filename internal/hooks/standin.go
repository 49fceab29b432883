package hooks

import (
	"context"
	"maps"
	"regexp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/progressive-helm/progressive-helm/internal/errtext"
	"github.com/progressive-helm/progressive-helm/internal/manifest"
)

// standInFor returns a Service with the same ports that selects only the pod. It
// has none of the original's labels or annotations, which would attract load
// balancers, DNS records and scrapers.
func standInFor(service *corev1.Service, pod *corev1.Pod, tag, target string) *corev1.Service {
	ports := slices.Clone(service.Spec.Ports)
	for i := range ports {
		ports[i].NodePort = 0
	}
	return &corev1.Service{
		TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Service"},
		ObjectMeta: metav1.ObjectMeta{
			Namespace:       service.Namespace,
			GenerateName:    service.Name[:min(len(service.Name), 48)] + "-steered-",
			Labels:          map[string]string{manifest.TemporaryLabel: tag},
			OwnerReferences: []metav1.OwnerReference{{APIVersion: "v1", Kind: "Pod", Name: pod.Name, UID: pod.UID}},
		},
		Spec: corev1.ServiceSpec{
			Selector:                 map[string]string{manifest.TargetLabel: target},
			Ports:                    ports,
			PublishNotReadyAddresses: true,
			IPFamilies:               service.Spec.IPFamilies,
			IPFamilyPolicy:           service.Spec.IPFamilyPolicy,
		},
	}
}

// publishing fits the annotations that would send users to a stand-in, whatever a policy asks for.
var publishing = regexp.MustCompile(`^(external-dns\.|cloud\.google\.com/neg)`)

// admissible gives a stand-in those of the original's labels and annotations without which the cluster
// denies it, and no others. If none help, it also returns the error of the dry run.
func admissible(ctx context.Context, c DryRunner, bare, original *corev1.Service) (*corev1.Service, error) {
	standIn := bare.DeepCopy()
	try := func() error { return c.TryCreate(ctx, manifest.From(standIn)) }
	err := try()
	if !errtext.Denied(err) {
		return bare, err
	}
	maps.Copy(standIn.Labels, original.Labels)
	if err = try(); err != nil {
		standIn.Annotations = maps.Clone(original.Annotations)
		maps.DeleteFunc(standIn.Annotations, func(key, _ string) bool { return publishing.MatchString(key) })
		err = try()
	}
	if err != nil {
		return standIn, err
	}
	for _, entries := range []map[string]string{standIn.Labels, standIn.Annotations} {
		for _, key := range slices.Sorted(maps.Keys(entries)) {
			if value := entries[key]; key != manifest.TemporaryLabel {
				if delete(entries, key); try() != nil {
					entries[key] = value
				}
			}
		}
	}
	return standIn, nil
}
