package plan

import (
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/progressive-helm/progressive-helm/internal/manifest"
)

// Autoscaled returns the workloads that autoscalers among the objects target.
func Autoscaled(objects []*unstructured.Unstructured) map[manifest.Key]bool {
	targeted := map[manifest.Key]bool{}
	for _, o := range objects {
		if manifest.KeyOf(o).Is(manifest.Autoscaler) {
			targeted[manifest.ScaleTarget(o)] = true
		}
	}
	return targeted
}

// LeaveReplicas takes spec.replicas out of each change whose live workload an
// autoscaler is to run, so that writing it keeps the present count. It returns
// the keys of those workloads. Scaling to or from zero remains the chart's to
// decide, as an autoscaler does neither.
//
// Call it before asking the server what the changes will do.
func LeaveReplicas(in Input) map[manifest.Key]bool {
	targeted, left := Autoscaled(remaining(in)), map[manifest.Key]bool{}
	for i := range in.Changes {
		c := &in.Changes[i]
		if !targeted[c.Key()] || c.Live == nil || scaledToZero(c.Unstructured) || scaledToZero(c.Live) {
			continue
		}
		left[c.Key()] = true
		c.Unstructured = withoutReplicas(c.Unstructured)
		if c.Previous != nil {
			c.Previous = withoutReplicas(c.Previous)
		}
	}
	return left
}

func scaledToZero(o *unstructured.Unstructured) bool {
	return manifest.SpecField(o, "replicas") == int64(0)
}

func withoutReplicas(o *unstructured.Unstructured) *unstructured.Unstructured {
	o = o.DeepCopy()
	unstructured.RemoveNestedField(o.Object, "spec", "replicas")
	return o
}
