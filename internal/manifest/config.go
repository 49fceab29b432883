package manifest

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// IsConfig reports whether the object is a ConfigMap or a Secret.
func (k Key) IsConfig() bool { return k.Is(ConfigMap, Secret) }

// ConfigDiff names the entries in which two forms of a ConfigMap or Secret differ.
type ConfigDiff struct {
	Object  Key
	Entries []string
}

// DiffConfig compares the entries of two forms of an object. A nil form has none.
func DiffConfig(object Key, a, b *unstructured.Unstructured) ConfigDiff {
	was, is := entries(a), entries(b)
	differing := maps.Clone(was)
	for name, value := range is {
		if old, had := was[name]; had && old == value {
			delete(differing, name)
		} else {
			differing[name] = value
		}
	}
	return ConfigDiff{object, slices.Sorted(maps.Keys(differing))}
}

func entries(o *unstructured.Unstructured) map[string]string {
	if o == nil {
		return map[string]string{}
	}
	all := Data(o)
	binary, _, _ := unstructured.NestedStringMap(o.Object, "binaryData")
	maps.Copy(all, binary)
	return all
}

// Affects reports whether one of the references covers an entry that differs.
func (d ConfigDiff) Affects(refs []ConfigRef) bool {
	return slices.ContainsFunc(refs, func(ref ConfigRef) bool { return ref.Object == d.Object && slices.ContainsFunc(d.Entries, ref.Covers) })
}

// ReadBy reports whether a resource runs pods that read an entry that differs.
func (d ConfigDiff) ReadBy(r Resource) bool { return d.Affects(r.Reads()) }

// Reads returns the configuration that the resource's pods read, if it runs any.
func (r Resource) Reads() []ConfigRef {
	if template := r.Template(); template != nil {
		return ConfigRefs(template.Spec, r.GetNamespace())
	}
	return nil
}

// ContainerRefs returns the configuration that one of a pod's containers has, as files or as variables.
func ContainerRefs(pod *corev1.Pod, c corev1.Container) []ConfigRef {
	mounted := slices.DeleteFunc(slices.Clone(pod.Spec.Volumes), func(v corev1.Volume) bool {
		return !slices.ContainsFunc(c.VolumeMounts, func(m corev1.VolumeMount) bool { return m.Name == v.Name })
	})
	return append(MountRefs(corev1.PodSpec{Volumes: mounted}, pod.Namespace), VariableRefs(pod.Namespace, c)...)
}

// Copies has the names of the temporary copies of ConfigMaps and Secrets, by their originals.
type Copies map[Key]string

// referrers lists the fields of a pod's spec that name a ConfigMap or a Secret.
var referrers = map[string]schema.GroupKind{
	"configMap": ConfigMap, "configMapRef": ConfigMap, "configMapKeyRef": ConfigMap,
	"secret": Secret, "secretRef": Secret, "secretKeyRef": Secret, "imagePullSecrets": Secret,
}

// Redirect has the pods of an object read the copies in place of their originals.
func (c Copies) Redirect(o *unstructured.Unstructured) {
	var walk func(field string, part any)
	walk = func(field string, part any) {
		switch part := part.(type) {
		case []any:
			for _, item := range part {
				walk(field, item)
			}
		case map[string]any:
			for inner, value := range part {
				name, _ := value.(string)
				if copied := c[NewKey(referrers[field], o.GetNamespace(), name)]; copied != "" && (inner == "name" || inner == "secretName") {
					part[inner] = copied
				}
				walk(inner, value)
			}
		}
	}
	walk("", o.Object["spec"])
}
