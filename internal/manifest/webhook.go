package manifest

import (
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// AdmissionGroup is that of webhook configurations and admission policies.
const AdmissionGroup = admissionv1.GroupName

// Backends returns the Services that a webhook configuration, an APIService or a CRD
// makes the API server call, and the groups whose objects its webhooks name.
func (r Resource) Backends() (services []Key, groups []string) {
	service := func(path ...string) {
		if ref, found, _ := unstructured.NestedMap(r.Object, path...); found {
			namespace, _ := ref["namespace"].(string)
			name, _ := ref["name"].(string)
			services = append(services, NewKey(Service, namespace, name))
		}
	}
	switch key := r.Key(); {
	case key.Is(APIService):
		service("spec", "service")
	case key.Is(CRD):
		service("spec", "conversion", "webhook", "clientConfig", "service")
	case key.Group == AdmissionGroup && strings.HasSuffix(key.Kind, "WebhookConfiguration"):
		// The mutating kind has the same fields.
		config, err := As[admissionv1.ValidatingWebhookConfiguration](r.Unstructured)
		if err != nil {
			return nil, nil
		}
		for _, webhook := range config.Webhooks {
			if ref := webhook.ClientConfig.Service; ref != nil {
				services = append(services, NewKey(Service, ref.Namespace, ref.Name))
			}
			for _, rule := range webhook.Rules {
				groups = append(groups, rule.APIGroups...)
			}
		}
	}
	return services, groups
}
