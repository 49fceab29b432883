package order

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/progressive-helm/progressive-helm/internal/manifest"
)

// supplies lists the groups of custom resources that run nothing, and that pods may be
// unable to start without.
var supplies = []string{
	"cert-manager.io", "external-secrets.io", "generators.external-secrets.io", "bitnami.com", "secrets-store.csi.x-k8s.io",
	"secrets.hashicorp.com", "security.openshift.io", "cilium.io", "k8s.cni.cncf.io",
}

// Passive reports whether writing the object starts no pod, and sends no request to one.
func Passive(key manifest.Key) bool {
	if slices.Contains(supplies, key.Group) {
		return true
	}
	active := key.Custom() || key.RunsPods() || key.Is(manifest.Autoscaler, manifest.APIService) ||
		slices.Contains([]string{"CronJob", "ReplicationController", "Ingress"}, key.Kind) ||
		slices.Contains([]string{manifest.AdmissionGroup, "gateway.networking.k8s.io"}, key.Group)
	return !active
}

// Configures reports whether the object is passive, and is there for pods to read. A
// Service is passive too, but belongs with the pods behind it.
func Configures(key manifest.Key) bool { return Passive(key) && !key.Is(manifest.Service) }

// pods is an item that runs pods, with their template and the configuration that they read.
type pods struct {
	*item

	template *corev1.PodTemplateSpec
	reads    []manifest.ConfigRef
}

// uses reports whether the pods are behind a Service, or read a claim, configuration, or
// the Secret that a custom resource yields.
func (p pods) uses(other *item) bool {
	key := other.Key()
	switch {
	case key.Namespace != p.GetNamespace():
		return false
	case key.Is(manifest.Service):
		selector, _, _ := unstructured.NestedStringMap(other.Object, "spec", "selector")
		return len(selector) > 0 && labels.SelectorFromSet(selector).Matches(labels.Set(p.template.Labels))
	case key.Is(manifest.Claim):
		return slices.Contains(manifest.Claims(p.template.Spec), key.Name)
	}
	yields := []string{key.Name, other.text("spec", "secretName"), other.text("spec", "target", "name")}
	return slices.ContainsFunc(p.reads, func(ref manifest.ConfigRef) bool {
		return ref.Object == key || key.Custom() && slices.Contains(yields, ref.Object.Name)
	})
}

func (it *item) text(fields ...string) string {
	text, _, _ := unstructured.NestedString(it.Object, fields...)
	return text
}

// slow reports whether a passive resource may take time to get ready.
func (it *item) slow() bool {
	_, hasSuccess := it.Annotation(manifest.SuccessAnnotation)
	_, hasFailure := it.Annotation(manifest.FailureAnnotation)
	key := it.Key()
	return hasSuccess || hasFailure || key.Custom() || key.Is(manifest.Claim) ||
		key.Is(manifest.Service) && it.text("spec", "type") == string(corev1.ServiceTypeLoadBalancer)
}

// lacksCABundle reports whether it is a webhook configuration that has no CA, and asks no
// injector for one.
func (it *item) lacksCABundle() bool {
	for key := range it.GetAnnotations() {
		if strings.Contains(key, "inject-ca") {
			return false
		}
	}
	webhooks, _ := it.Object["webhooks"].([]any)
	return slices.ContainsFunc(webhooks, func(webhook any) bool {
		fields, _ := webhook.(map[string]any)
		bundle, _, _ := unstructured.NestedString(fields, "clientConfig", "caBundle")
		return bundle == ""
	})
}
