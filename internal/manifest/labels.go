package manifest

import (
	"crypto/sha256"
	"encoding/hex"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// Annotations that a chart may set.
const (
	StepsAnnotation     = OurPrefix + "steps"
	SurgeAnnotation     = OurPrefix + "surge"
	TestAnnotation      = OurPrefix + "test"
	CompareAnnotation   = OurPrefix + "compare"
	WaitAnnotation      = OurPrefix + "wait"
	TimeoutAnnotation   = OurPrefix + "timeout"
	OnDeleteAnnotation  = OurPrefix + "on-delete"
	OnFailureAnnotation = OurPrefix + "on-failure"
	DependsOnAnnotation = OurPrefix + "depends-on"
	NeedsAnnotation     = OurPrefix + "needs"
	RecreateAnnotation  = OurPrefix + "recreate"
	TryFirstAnnotation  = OurPrefix + "try-first"
	RestartAnnotation   = OurPrefix + "restart-on-config"
	DrainAnnotation     = OurPrefix + "drain"

	GroupAnnotation = "helm.sh/resource-group"
	// GroupsAnnotation has two slashes, so no API server accepts it.
	GroupsAnnotation     = "helm.sh/depends-on/resource-groups"
	WerfWeightAnnotation = "werf.io/weight"
	SyncWaveAnnotation   = "argocd.argoproj.io/sync-wave"

	SuccessAnnotation      = "helm.sh/readiness-success"
	FailureAnnotation      = "helm.sh/readiness-failure"
	KraneRolloutAnnotation = "krane.shopify.io/required-rollout"
	KraneTimeoutAnnotation = "krane.shopify.io/timeout-override"

	HookAnnotation   = "helm.sh/hook"
	PolicyAnnotation = "helm.sh/resource-policy"
)

// OurPrefix begins the names of our own annotations.
const OurPrefix = "progressive-helm.io/"

// Settable lists the annotations that the settings can add to a resource.
var Settable = []string{
	StepsAnnotation, SurgeAnnotation, TestAnnotation, CompareAnnotation, WaitAnnotation, TimeoutAnnotation, OnDeleteAnnotation, OnFailureAnnotation,
	DependsOnAnnotation, NeedsAnnotation, RecreateAnnotation, TryFirstAnnotation, RestartAnnotation, DrainAnnotation, GroupAnnotation, GroupsAnnotation,
	WerfWeightAnnotation, SyncWaveAnnotation, SuccessAnnotation, FailureAnnotation, KraneRolloutAnnotation, KraneTimeoutAnnotation,
}

// RestartedAnnotation is on a live pod template, and has the revision whose configuration has restarted the pods.
const RestartedAnnotation = OurPrefix + "restarted-by-revision"

// ManagedByLabel has the value "Helm" on every object of a release.
const ManagedByLabel = "app.kubernetes.io/managed-by"

// Labels that exist only while a run does.
const (
	// TemporaryLabel marks an object that a run made for its own use. Its value
	// is the release's Tag, so that the next run can find what a dead one left.
	TemporaryLabel = "progressive-helm.io/temporary"
	// CopyOfLabel is on the temporary Services of a traffic step, and names the chart's Service. A route may
	// lead to those, so they outlast the other temporary objects.
	CopyOfLabel = "progressive-helm.io/copy-of"
	// TargetLabel singles out the pod under test. Its value starts with the
	// release's Tag.
	TargetLabel = "progressive-helm.io/target"
)

// Tag returns a short label value that stands for a release in any namespace.
func Tag(namespace, release string) string {
	sum := sha256.Sum256([]byte(namespace + "/" + release))
	return hex.EncodeToString(sum[:6])
}

// HasKeepPolicy reports whether the object asks never to be deleted.
func HasKeepPolicy(o metav1.Object) bool {
	return strings.EqualFold(strings.TrimSpace(o.GetAnnotations()[PolicyAnnotation]), "keep")
}

// SetLabel sets one label. Unlike SetLabels it keeps any label that is not a
// string, so that the API server can object to it.
func SetLabel(o *unstructured.Unstructured, key, value string) { setEntry(o, "labels", key, value) }

// SetAnnotation is SetLabel for an annotation.
func SetAnnotation(o *unstructured.Unstructured, key, value string) {
	setEntry(o, "annotations", key, value)
}

func setEntry(o *unstructured.Unstructured, field, key, value string) {
	entries := Section(Section(o.Object, "metadata"), field)
	for name, entry := range entries {
		if entry == nil {
			entries[name] = "" // as Helm reads a key with no value
		}
	}
	entries[key] = value
}

// Section returns the mapping under a key, and makes it if it is missing or null.
func Section(parent map[string]any, key string) map[string]any {
	section, ok := parent[key].(map[string]any)
	if !ok {
		section = map[string]any{}
		parent[key] = section
	}
	return section
}
