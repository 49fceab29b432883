package manifest

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/progressive-helm/progressive-helm/internal/lists"
)

// Containers returns all of a pod's containers.
func Containers(pod corev1.PodSpec) []corev1.Container {
	return slices.Concat(pod.InitContainers, pod.Containers)
}

// Template returns the pod template of a resource that runs pods. It is nil for any
// other, and for one that is malformed.
func (r Resource) Template() *corev1.PodTemplateSpec {
	if !r.Key().RunsPods() {
		return nil
	}
	template, _ := As[corev1.PodTemplateSpec](PodTemplateOf(r.DeepCopy()))
	return template
}

// ConfigRef is a ConfigMap or Secret that a pod reads: one entry, or all.
type ConfigRef struct {
	Object Key
	Entry  string
}

// Covers reports whether the entry of that name is read.
func (r ConfigRef) Covers(entry string) bool { return r.Entry == "" || r.Entry == entry }

// ConfigRefs returns the configuration that a pod in the namespace reads.
func ConfigRefs(pod corev1.PodSpec, namespace string) []ConfigRef {
	return append(MountRefs(pod, namespace), VariableRefs(namespace, Containers(pod)...)...)
}

// MountRefs returns the configuration that a pod in the namespace has as files.
func MountRefs(pod corev1.PodSpec, namespace string) (refs []ConfigRef) {
	add := func(kind schema.GroupKind, name string, items []corev1.KeyToPath) {
		if len(items) == 0 {
			items = []corev1.KeyToPath{{}}
		}
		for _, item := range items {
			refs = append(refs, ConfigRef{NewKey(kind, namespace, name), item.Key})
		}
	}
	for _, volume := range pod.Volumes {
		switch {
		case volume.ConfigMap != nil:
			add(ConfigMap, volume.ConfigMap.Name, volume.ConfigMap.Items)
		case volume.Secret != nil:
			add(Secret, volume.Secret.SecretName, volume.Secret.Items)
		case volume.Projected != nil:
			for _, source := range volume.Projected.Sources {
				if source.ConfigMap != nil {
					add(ConfigMap, source.ConfigMap.Name, source.ConfigMap.Items)
				} else if source.Secret != nil {
					add(Secret, source.Secret.Name, source.Secret.Items)
				}
			}
		}
	}
	return refs
}

// VariableRefs returns the configuration that containers in the namespace have as variables.
func VariableRefs(namespace string, containers ...corev1.Container) (refs []ConfigRef) {
	add := func(kind schema.GroupKind, name, entry string) {
		refs = append(refs, ConfigRef{NewKey(kind, namespace, name), entry})
	}
	for _, c := range containers {
		for _, source := range c.EnvFrom {
			if source.ConfigMapRef != nil {
				add(ConfigMap, source.ConfigMapRef.Name, "")
			} else if source.SecretRef != nil {
				add(Secret, source.SecretRef.Name, "")
			}
		}
		for _, variable := range c.Env {
			switch from := variable.ValueFrom; {
			case from == nil:
			case from.ConfigMapKeyRef != nil:
				add(ConfigMap, from.ConfigMapKeyRef.Name, from.ConfigMapKeyRef.Key)
			case from.SecretKeyRef != nil:
				add(Secret, from.SecretKeyRef.Name, from.SecretKeyRef.Key)
			}
		}
	}
	return refs
}

// SecretsRead returns the Secrets that a pod in the namespace reads, some perhaps twice.
func SecretsRead(pod corev1.PodSpec, namespace string) []Key {
	objects := lists.Map(ConfigRefs(pod, namespace), func(ref ConfigRef) Key { return ref.Object })
	return lists.Filter(objects, func(key Key) bool { return key.Is(Secret) })
}
