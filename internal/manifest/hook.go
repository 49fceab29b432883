package manifest

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/progressive-helm/progressive-helm/internal/lists"
)

// Event is a moment at which Helm runs hooks.
type Event string

// The events, as helm.sh/hook spells them.
const (
	PreInstall   Event = "pre-install"
	PostInstall  Event = "post-install"
	PreUpgrade   Event = "pre-upgrade"
	PostUpgrade  Event = "post-upgrade"
	PreRollback  Event = "pre-rollback"
	PostRollback Event = "post-rollback"
	PreDelete    Event = "pre-delete"
	PostDelete   Event = "post-delete"
	Test         Event = "test"
)

// Policy says when a hook is deleted, or when its log is printed.
type Policy string

// The policies, as helm.sh/hook-delete-policy spells them.
const (
	BeforeCreation Policy = "before-hook-creation"
	OnSuccess      Policy = "hook-succeeded"
	OnFailure      Policy = "hook-failed"
)

// Hook is a resource that Helm runs at some event instead of installing it.
type Hook struct {
	Resource

	// ID is the hook's position in its release record.
	ID     int
	Events []Event
	Weight int
	Delete []Policy
	Print  []Policy
}

// DeletedOn reports whether the policy deletes the hook. A hook that names no
// policy is deleted before it is created again, and a CRD never is.
func (h Hook) DeletedOn(p Policy) bool {
	if h.Key().Is(CRD) {
		return false
	}
	return slices.Contains(h.Delete, p) || len(h.Delete) == 0 && p == BeforeCreation
}

// Runs reports whether the hook has an end to wait for. Any other hook has
// passed once it is created.
func (h Hook) Runs() bool { return h.Key().Is(Pod, Job) }

// DeletedAfter reports whether the hook is deleted once it has passed, or has failed.
func (h Hook) DeletedAfter(passed bool) bool {
	if passed {
		return h.DeletedOn(OnSuccess)
	}
	return h.DeletedOn(OnFailure)
}

// IsTest reports whether the hook is run only as a test.
func (h Hook) IsTest() bool { return slices.Equal(h.Events, []Event{Test}) }

// OnDelete reports whether the hook is for uninstalling.
func (h Hook) OnDelete() bool {
	return slices.Contains(h.Events, PreDelete) || slices.Contains(h.Events, PostDelete)
}

// PodSpec returns the spec of the pod that a Pod or Job hook runs.
func (h Hook) PodSpec() (*corev1.PodSpec, error) {
	template, err := As[corev1.PodTemplateSpec](PodTemplateOf(h.Unstructured))
	if err != nil {
		return nil, err
	}
	return &template.Spec, nil
}

// PodTemplateOf returns the part of a Pod or Job that has the pod's metadata
// and spec. It shares its fields with the object.
func PodTemplateOf(o *unstructured.Unstructured) *unstructured.Unstructured {
	if KeyOf(o).Is(Pod) {
		return o
	}
	return &unstructured.Unstructured{Object: Section(Section(o.Object, "spec"), "template")}
}

// HooksFor returns the hooks of an event in the order that Helm runs them.
func HooksFor(hooks []Hook, event Event) []Hook {
	chosen := lists.Filter(hooks, func(h Hook) bool { return slices.Contains(h.Events, event) })
	slices.SortStableFunc(chosen, func(a, b Hook) int {
		return cmp.Or(cmp.Compare(a.Weight, b.Weight), cmp.Compare(a.GetName(), b.GetName()))
	})
	return chosen
}
