package manifest

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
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

// ConfigRefs returns the configuration that a pod in the namespace reads.
func ConfigRefs(pod corev1.PodSpec, namespace string) []ConfigRef {
	var refs []ConfigRef
	configMap := func(name, entry string) {
		refs = append(refs, ConfigRef{NewKey(ConfigMap, namespace, name), entry})
	}
	secret := func(name, entry string) {
		refs = append(refs, ConfigRef{NewKey(Secret, namespace, name), entry})
	}
	for _, volume := range pod.Volumes {
		switch {
		case volume.ConfigMap != nil:
			configMap(volume.ConfigMap.Name, "")
		case volume.Secret != nil:
			secret(volume.Secret.SecretName, "")
		case volume.Projected != nil:
			for _, source := range volume.Projected.Sources {
				if source.ConfigMap != nil {
					configMap(source.ConfigMap.Name, "")
				} else if source.Secret != nil {
					secret(source.Secret.Name, "")
				}
			}
		}
	}
	for _, c := range Containers(pod) {
		for _, source := range c.EnvFrom {
			if source.ConfigMapRef != nil {
				configMap(source.ConfigMapRef.Name, "")
			} else if source.SecretRef != nil {
				secret(source.SecretRef.Name, "")
			}
		}
		for _, variable := range c.Env {
			switch from := variable.ValueFrom; {
			case from == nil:
			case from.ConfigMapKeyRef != nil:
				configMap(from.ConfigMapKeyRef.Name, from.ConfigMapKeyRef.Key)
			case from.SecretKeyRef != nil:
				secret(from.SecretKeyRef.Name, from.SecretKeyRef.Key)
			}
		}
	}
	return refs
}

// SecretsRead returns the Secrets that a pod in the namespace reads, some perhaps twice.
func SecretsRead(pod corev1.PodSpec, namespace string) (secrets []Key) {
	for _, ref := range ConfigRefs(pod, namespace) {
		if ref.Object.Is(Secret) {
			secrets = append(secrets, ref.Object)
		}
	}
	return secrets
}
