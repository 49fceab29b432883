package plan

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/progressive-helm/progressive-helm/internal/manifest"
	"github.com/progressive-helm/progressive-helm/internal/readiness"
)

// AssumedNodes is the size of a DaemonSet where no cluster says.
const AssumedNodes = 10

// mostAssumed bounds the pods that are made up for one workload.
const mostAssumed = 10_000

// Assume stands in for a cluster: it has the release as it is rendered, but every
// workload is healthy and is to get new pods, and every Job is to run.
func Assume(in *Input) error {
	in.Install, in.Assumed = false, true
	for i := range in.Changes {
		c := &in.Changes[i]
		c.Live, c.After, c.Rerun = c.Unstructured, c.Unstructured, c.Key().Is(manifest.Job)
		if !c.Key().IsWorkload() {
			continue
		}
		c.After = withDefaults(c.Unstructured)
		live, err := manifest.As[manifest.Workload](c.After)
		if err != nil {
			return fmt.Errorf("%s: %w", c.Source, err)
		}
		c.Fleet = &readiness.Fleet{Workload: live}
		for n := max(live.Desired()-mostAssumed, 0); n < live.Desired(); n++ {
			c.Fleet.Old = append(c.Fleet.Old, &corev1.Pod{
				ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprintf("%s-%d", live.Name, live.Spec.Ordinals.Start+n)},
				Status:     corev1.PodStatus{Conditions: []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}},
			})
		}
	}
	return nil
}

// withDefaults fills in those of the API server's defaults that a plan reads.
func withDefaults(o *unstructured.Unstructured) *unstructured.Unstructured {
	o = o.DeepCopy()
	fill := func(section map[string]any, field string, value any) {
		if section[field] == nil {
			section[field] = value
		}
	}
	spec := manifest.Section(o.Object, "spec")
	fill(spec, "replicas", int64(1))
	switch key := manifest.KeyOf(o); {
	case key.Is(manifest.Deployment):
		rolling := manifest.Section(manifest.Section(spec, "strategy"), "rollingUpdate")
		fill(rolling, "maxSurge", "25%")
		fill(rolling, "maxUnavailable", "25%")
	case key.Is(manifest.DaemonSet):
		fill(manifest.Section(manifest.Section(spec, "updateStrategy"), "rollingUpdate"), "maxUnavailable", int64(1))
		manifest.Section(o.Object, "status")["desiredNumberScheduled"] = int64(AssumedNodes)
	}
	return o
}
