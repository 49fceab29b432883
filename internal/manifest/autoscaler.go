package manifest

import "k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

// ScaleTarget returns the workload that an autoscaler runs.
func ScaleTarget(autoscaler *unstructured.Unstructured) Key {
	kind, _, _ := unstructured.NestedString(autoscaler.Object, "spec", "scaleTargetRef", "kind")
	name, _, _ := unstructured.NestedString(autoscaler.Object, "spec", "scaleTargetRef", "name")
	return Key{Group: Deployment.Group, Kind: kind, Namespace: autoscaler.GetNamespace(), Name: name}
}
