package plan

import (
	"strings"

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
// decide, as an autoscaler does neither. What the count must come to goes in the change's policy.
//
// Call it before asking the server what the changes will do.
func LeaveReplicas(in Input) map[manifest.Key]bool {
	objects := remaining(in)
	targeted, minimums, left := Autoscaled(objects), minReplicas(objects), map[manifest.Key]bool{}
	for i := range in.Changes {
		c := &in.Changes[i]
		c.Policy.MinReplicas = minimums[c.Key()]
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

// minReplicas returns the highest minimum that an autoscaler among the objects has for each workload.
// An autoscaler that names another API group does not find the workload.
func minReplicas(objects []*unstructured.Unstructured) map[manifest.Key]int {
	minimums := map[manifest.Key]int{}
	for _, o := range objects {
		version, _, _ := unstructured.NestedString(o.Object, "spec", "scaleTargetRef", "apiVersion")
		if target := manifest.ScaleTarget(o); manifest.KeyOf(o).Is(manifest.Autoscaler) && strings.HasPrefix(version, target.Group+"/") {
			minimum, _ := manifest.SpecField(o, "minReplicas").(int64)
			minimums[target] = max(minimums[target], int(minimum))
		}
	}
	return minimums
}

func scaledToZero(o *unstructured.Unstructured) bool {
	return manifest.SpecField(o, "replicas") == int64(0)
}

func withoutReplicas(o *unstructured.Unstructured) *unstructured.Unstructured {
	o = o.DeepCopy()
	unstructured.RemoveNestedField(o.Object, "spec", "replicas")
	return o
}
