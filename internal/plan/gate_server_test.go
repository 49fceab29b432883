package plan

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/progressive-helm/progressive-helm/test/fixture"
)

func TestWhichChangesMayBringOrMendAGatesServer(t *testing.T) {
	texts := map[string]string{
		"service": `{apiVersion: v1, kind: Service, metadata: {name: prom}, spec: {selector: {app: prom}, ports: [{port: 9090, nodePort: 30090}]}}`,
		"server": `{apiVersion: apps/v1, kind: StatefulSet, metadata: {name: db}, spec: {template: {metadata: {labels: {app: prom}},
			spec: {volumes: [{name: rules, configMap: {name: rules}}]}}}}`,
		"rules":    `{apiVersion: v1, kind: ConfigMap, metadata: {name: rules}}`,
		"web":      `{apiVersion: apps/v1, kind: Deployment, metadata: {name: web}, spec: {template: {metadata: {labels: {app: web}}}}}`,
		"settings": `{apiVersion: v1, kind: ConfigMap, metadata: {name: settings}, data: {host: metrics.example.com}}`,
		"custom":   `{apiVersion: monitoring.coreos.com/v1, kind: Prometheus, metadata: {name: main}}`,
		"ingress": `{apiVersion: networking.k8s.io/v1, kind: Ingress, metadata: {name: front},
			spec: {rules: [{host: metrics.example.com, http: {paths: [{backend: {service: {name: prom}}}]}}]}}`,
	}
	for _, tc := range []struct {
		// url is "" for the Service prom. In changes, + marks a new resource, and * one that changes beyond its labels.
		url, changes string
		outside      bool
		want         bool
	}{
		{"", "*web *settings", true, false},
		{"", "+server", true, true},
		{"", "+service", false, true},
		{"", "service server rules *web", false, false},
		{"", "service *server", false, true},
		{"", "service server *rules", false, true},
		{"", "+custom", false, true},
		{"", "custom *web", false, false},
		{"", "service server *custom", false, false},
		{"http://prom:9090", "+service", false, true},
		{"http://prom.shop.svc.cluster.local:9090", "service *server", false, true},
		{"http://prom.other:9090", "+service", false, false},
		{"http://10.0.0.1:30090", "service *server", false, true},
		{"http://10.0.0.1:30091", "+service +server", false, false},
		{"https://metrics.example.com", "+ingress", false, true},
		{"https://metrics.example.com", "ingress service *server", false, true},
		{"https://metrics.example.com", "ingress service server *web *settings", false, false},
	} {
		var changes []Change
		for word := range strings.FieldsSeq(tc.changes) {
			c := Change{Resource: fixture.Resource(texts[strings.TrimLeft(word, "+*")])}
			if c.After = c.Unstructured; word[0] != '+' {
				c.Live = c.DeepCopy()
				c.Live.SetLabels(map[string]string{"helm.sh/chart": "earlier"})
			}
			if word[0] == '*' {
				c.Live.Object["other"] = true
			}
			changes = append(changes, c)
		}
		g := Gate{URL: tc.url}
		if tc.url == "" {
			g.Service = &ServiceAddress{Name: "prom", Port: "9090"}
		}
		live := fixture.Resource(texts["service"]).Unstructured
		if !tc.outside {
			live = nil
		}
		assert.Equal(t, tc.want, g.MayGetServer("shop", live, changes), "%+v", tc)
	}
}
