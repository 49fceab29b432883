package traffic

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/progressive-helm/progressive-helm/internal/lists"
	"github.com/progressive-helm/progressive-helm/internal/manifest"
	"github.com/progressive-helm/progressive-helm/internal/plan"
)

const referenceGrant = "ReferenceGrant"

// MayAttach reports whether objects of a kind may change how a gateway calls a Service. The Gateway API asks that the name
// of such a kind ends in Policy. The others are its own grants, Istio's rules and the AWS controller's target groups.
func MayAttach(kind schema.GroupKind) bool {
	policy := strings.HasSuffix(kind.Kind, "Policy") && !strings.HasSuffix(kind.Kind, manifest.NetworkPolicy.Kind)
	return policy || slices.Contains([]string{referenceGrant, "DestinationRule", "TargetGroupConfiguration"}, kind.Kind)
}

// target is what a policy is attached to: by name, or by labels.
type target struct {
	Kind        string            `json:"kind"`
	Namespace   string            `json:"namespace"`
	Name        string            `json:"name"`
	SectionName string            `json:"sectionName"`
	MatchLabels map[string]string `json:"matchLabels"`

	MatchExpressions []metav1.LabelSelectorRequirement `json:"matchExpressions"`
}

// targetsOf reads each field by itself, as another kind of policy may mean something else by one of them.
func targetsOf(policy *unstructured.Unstructured) (targets []target) {
	spec, _ := policy.Object["spec"].(part)
	for _, field := range []string{"targetRef", "targetRefs", "targetSelectors", "targetReference", "to"} {
		items := parts(spec, field)
		if one, ok := spec[field].(part); ok {
			items = []part{one}
		}
		for _, item := range items {
			if t, err := manifest.As[target](&unstructured.Unstructured{Object: item}); err == nil {
				t.Kind, t.Namespace = cmp.Or(t.Kind, manifest.Service.Kind), cmp.Or(t.Namespace, policy.GetNamespace())
				targets = append(targets, *t)
			}
		}
	}
	return targets
}

func (t target) is(key manifest.Key) bool {
	return t.Kind == key.Kind && t.Namespace == key.Namespace && t.Name == key.Name
}

// picks reports whether a target is a Service, by a name or by labels that its copies lack.
func (t target) picks(service *corev1.Service) bool {
	selector, err := metav1.LabelSelectorAsSelector(&metav1.LabelSelector{MatchLabels: t.MatchLabels, MatchExpressions: t.MatchExpressions})
	if t.Name == "" && err == nil && selector.Matches(labels.Set(service.Labels)) && !selector.Matches(labels.Set{}) {
		t.Name = service.Name
	}
	return t.is(plan.ServiceKey(service))
}

// Obstacle says which of some policies a workload's requests would lose in a split, or returns "".
func Obstacle(w *plan.Workload, policies []*unstructured.Unstructured) string {
	abroad := slices.ContainsFunc(w.Split.Routes, func(route manifest.Key) bool { return route.Namespace != w.GetNamespace() })
	for _, policy := range lists.Filter(policies, func(o *unstructured.Unstructured) bool { return abroad || o.GetKind() != referenceGrant }) {
		key, targets := manifest.KeyOf(policy), targetsOf(policy)
		host, _ := manifest.SpecField(policy, "host").(string)
		for _, service := range w.SplitServices() {
			byHost := slices.Contains(plan.Hostnames(service, key.Namespace), host) || strings.HasPrefix(host, service.Name+"."+service.Namespace+".svc.")
			switch attached := byHost || slices.ContainsFunc(targets, func(t target) bool { return t.picks(service) }); {
			case attached && key.Kind == referenceGrant:
				return fmt.Sprintf("%s grants only %s by name, and not its temporary copies; a grant with no name covers those", key, plan.ServiceKey(service))
			case attached:
				return fmt.Sprintf("%s is attached to %s, and would not apply to that Service's temporary copies", key, plan.ServiceKey(service))
			}
		}
		if t, found := lists.Find(targets, func(t target) bool { return t.SectionName != "" && slices.ContainsFunc(w.Split.Routes, t.is) }); found && w.Split.Header {
			return fmt.Sprintf("%s is attached to rule %s of %s/%s, and would not apply to the requests with the header of traffic:0%%", key, t.SectionName, t.Kind, t.Name)
		}
	}
	return ""
}
