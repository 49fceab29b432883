package rollout

import (
	"context"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/progressive-helm/progressive-helm/internal/cluster"
	"github.com/progressive-helm/progressive-helm/internal/manifest"
	"github.com/progressive-helm/progressive-helm/internal/plan"
)

// CopyOf returns a temporary copy of the new content of a ConfigMap or Secret, for the preview pods of some
// workloads. Beside it comes the error with which the cluster would deny the copy.
func CopyOf(ctx context.Context, c cluster.DryRunner, config *plan.Config, readers []*plan.Workload, tag string) (*unstructured.Unstructured, error) {
	bare := &unstructured.Unstructured{Object: map[string]any{}}
	for field, value := range config.After.DeepCopy().Object {
		if field != "metadata" {
			bare.Object[field] = value
		}
	}
	bare.SetNamespace(config.GetNamespace())
	bare.SetGenerateName(CopyPrefix(config))
	manifest.SetLabel(bare, manifest.TemporaryLabel, tag)
	for _, w := range readers {
		bare.SetOwnerReferences(append(bare.GetOwnerReferences(), ownedBy(w)))
	}
	return cluster.Admissible(ctx, c, bare, config.After)
}

// CopyPrefix begins the name of an object's copy.
func CopyPrefix(config *plan.Config) string { return config.GetName() + "-copy-" }

// ToRemoveCopy returns the rights without which a copy would be left behind.
func ToRemoveCopy(config *plan.Config) []cluster.Right {
	return cluster.To(manifest.NewKey(config.Key().GroupKind(), config.GetNamespace(), ""), "list", "delete")
}

// CopyDenied says why an object is not tried first, given the cluster's answer.
func CopyDenied(answer any) string { return fmt.Sprintf("the cluster denies a copy of it: %v", answer) }

// ownedBy names a workload as an owner for garbage collection, and not as a controller: an unknown
// controller would freeze a pod's PodDisruptionBudget.
func ownedBy(w *plan.Workload) metav1.OwnerReference {
	return metav1.OwnerReference{APIVersion: w.GetAPIVersion(), Kind: w.GetKind(), Name: w.GetName(), UID: w.Live.GetUID()}
}
