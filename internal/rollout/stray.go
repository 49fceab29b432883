package rollout

import (
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/progressive-helm/progressive-helm/internal/cluster"
	"github.com/progressive-helm/progressive-helm/internal/manifest"
)

// WithStrayHold returns the previous form of a resource, with any hold that the live one has
// although no record tells of it, as after someone has deleted a pending revision. A patch
// from that form ends the hold. Only a Deployment's can be told from a person's choice.
func WithStrayHold(previous, live *unstructured.Unstructured) *unstructured.Unstructured {
	if previous == nil || !manifest.KeyOf(live).Is(manifest.Deployment) || manifest.SpecField(live, deadlineField) != int64(heldDeadline) {
		return previous
	}
	fields := []string{deadlineField}
	if manifest.SpecField(live, "minReadySeconds") == int64(heldMinReady) {
		fields = append(fields, "minReadySeconds", "strategy")
	}
	previous = previous.DeepCopy()
	for _, field := range fields {
		manifest.Section(previous.Object, "spec")[field] = manifest.SpecField(live, field)
	}
	return previous
}

// WithStraySurge returns the previous form of a workload, with the live strategy if that has a surge which no
// record tells of. A patch from that form ends the surge. A surge is a number, and nobody but Helm manages it.
func WithStraySurge(previous, live *unstructured.Unstructured) *unstructured.Unstructured {
	key := manifest.KeyOf(live)
	if previous == nil || !key.Is(manifest.Deployment, manifest.DaemonSet) {
		return previous
	}
	path := strings.Split("spec/"+budgetPath(key)+"maxSurge", "/")
	surge, _, _ := unstructured.NestedInt64(live.Object, path...)
	recorded, _, _ := unstructured.NestedFieldNoCopy(previous.Object, path...)
	others := func(entry metav1.ManagedFieldsEntry) bool {
		return entry.Manager != cluster.FieldManager && entry.FieldsV1 != nil && strings.Contains(entry.FieldsV1.String(), "f:maxSurge")
	}
	if surge == 0 || fmt.Sprint(recorded) == fmt.Sprint(surge) || slices.ContainsFunc(live.GetManagedFields(), others) {
		return previous
	}
	previous = previous.DeepCopy()
	manifest.Section(previous.Object, "spec")[path[1]] = manifest.SpecField(live, path[1])
	return previous
}
