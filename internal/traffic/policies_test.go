package traffic

import (
	"testing"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/progressive-helm/progressive-helm/internal/manifest"
	"github.com/progressive-helm/progressive-helm/internal/plan"
)

func TestObstacle(t *testing.T) {
	service := &corev1.Service{ObjectMeta: metav1.ObjectMeta{Namespace: "prod", Name: "web", Labels: map[string]string{"tier": "front"}}}
	for name, tc := range map[string]struct {
		kind, spec     string
		abroad, header bool
		stands         bool
	}{
		"by reference":               {kind: "BackendTLSPolicy", spec: `targetRefs: [{group: "", kind: Service, name: web}]`, stands: true},
		"by one reference":           {kind: "HealthCheckPolicy", spec: `targetRef: {kind: Service, name: web}`, stands: true},
		"with no kind":               {kind: "TargetGroupConfiguration", spec: `targetReference: {name: web}`, stands: true},
		"by labels":                  {kind: "BackendConfigPolicy", spec: `targetSelectors: [{kind: Service, matchLabels: {tier: front}}]`, stands: true},
		"by other labels":            {kind: "BackendConfigPolicy", spec: `targetSelectors: [{kind: Service, matchLabels: {tier: back}}]`},
		"to every Service":           {kind: "BackendConfigPolicy", spec: `targetSelectors: [{kind: Service}]`},
		"by its short host name":     {kind: "DestinationRule", spec: `host: web`, stands: true},
		"by its full host name":      {kind: "DestinationRule", spec: `host: web.prod.svc.corp.local`, stands: true},
		"by a wildcard":              {kind: "DestinationRule", spec: `host: "*.prod.svc.cluster.local"`},
		"to another Service":         {kind: "BackendTLSPolicy", spec: `targetRefs: [{kind: Service, name: api}]`},
		"to another kind":            {kind: "SecurityPolicy", spec: `targetRefs: [{kind: Gateway, name: web}]`},
		"to the route":               {kind: "SecurityPolicy", spec: `targetRefs: [{kind: HTTPRoute, name: shop}]`, header: true},
		"to a rule":                  {kind: "SecurityPolicy", spec: `targetRefs: [{kind: HTTPRoute, name: shop, sectionName: admin}]`},
		"to a rule, with the header": {kind: "SecurityPolicy", spec: `targetRefs: [{kind: HTTPRoute, name: shop, sectionName: admin}]`, header: true, stands: true},
		"a grant for someone else":   {kind: "ReferenceGrant", spec: `to: [{kind: Service, name: web}]`},
		"a grant for just the name":  {kind: "ReferenceGrant", spec: `to: [{kind: Service, name: web}]`, abroad: true, stands: true},
		"a grant for every Service":  {kind: "ReferenceGrant", spec: `to: [{kind: Service}]`, abroad: true},
		"a field of another meaning": {kind: "MeshRetryPolicy", spec: `to: [text, {name: 7}], targetRef: text, host: 7`},
	} {
		route := manifest.NewKey(manifest.HTTPRoute, map[bool]string{false: "prod", true: "edge"}[tc.abroad], "shop")
		w := &plan.Workload{Services: []*corev1.Service{service}}
		w.Unstructured = object(t, "Deployment", "")
		w.Split = &plan.Split{Routes: []manifest.Key{route}, Services: []manifest.Key{plan.ServiceKey(service)}, Header: tc.header}

		assert.True(t, MayAttach(schema.GroupKind{Kind: tc.kind}), name)
		assert.Equal(t, tc.stands, Obstacle(w, []*unstructured.Unstructured{object(t, tc.kind, "spec: {"+tc.spec+"}")}) != "", name)
	}
}
