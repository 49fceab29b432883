package rollout

import (
	"context"
	"fmt"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/progressive-helm/progressive-helm/internal/cluster"
	"github.com/progressive-helm/progressive-helm/internal/manifest"
	"github.com/progressive-helm/progressive-helm/internal/plan"
	"github.com/progressive-helm/progressive-helm/internal/readiness"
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
		bare.SetOwnerReferences(append(bare.GetOwnerReferences(), OwnedBy(w)))
	}
	return cluster.Admissible(ctx, c, bare, config.After)
}

// CopyPrefix begins the name of an object's copy.
func CopyPrefix(config *plan.Config) string { return config.GetName() + "-copy-" }

// CopyUnremovable says why an object is not tried first if its copy would be left behind, or returns "".
func CopyUnremovable(ctx context.Context, lacks func(context.Context, []cluster.Right) []cluster.Lack, config *plan.Config) string {
	missing := lacks(ctx, cluster.To(manifest.NewKey(config.Key().GroupKind(), config.GetNamespace(), ""), "list", "delete"))
	if missing == nil {
		return ""
	}
	return CopyDenied("you may not " + cluster.DescribeLacks(missing, "; "))
}

// CopyDenied says why an object is not tried first, given the cluster's answer.
func CopyDenied(answer any) string { return fmt.Sprintf("the cluster denies a copy of it: %v", answer) }

// aboutOriginals corrects the verdict on a preview pod that misses an entry of a copy. Nothing will add that entry.
func (r *Rollout) aboutOriginals(v readiness.Verdict) readiness.Verdict {
	for original, name := range r.copies {
		if v.Late && strings.Contains(v.Reason, name) {
			v.Reason = strings.ReplaceAll(v.Reason, name, original.Name) + ", as the release changes it"
			v.Gist = strings.ReplaceAll(v.Gist, name, original.Name)
			v.Late, v.Remedy = false, fmt.Sprintf("keep the entry in %s, or change the pod's spec", original)
		}
	}
	return v
}

// OwnedBy names a workload as an owner for garbage collection, and not as a controller: an unknown
// controller would freeze a pod's PodDisruptionBudget.
func OwnedBy(w *plan.Workload) metav1.OwnerReference {
	return metav1.OwnerReference{APIVersion: w.GetAPIVersion(), Kind: w.GetKind(), Name: w.GetName(), UID: w.Live.GetUID()}
}
