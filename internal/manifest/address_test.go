package manifest_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"

	"github.com/progressive-helm/progressive-helm/internal/manifest"
	"github.com/progressive-helm/progressive-helm/test/fixture"
)

func TestRoutedURL(t *testing.T) {
	const (
		ingress = "apiVersion: networking.k8s.io/v1\nkind: Ingress\nmetadata: {name: a}\nspec: "
		route   = "apiVersion: gateway.networking.k8s.io/v1\nkind: HTTPRoute\nmetadata: {name: a}\nspec: "
	)
	for text, want := range map[string]string{
		ingress + `{rules: [{host: shop.example.com}]}`:                                               "http://shop.example.com",
		ingress + `{tls: [{}], rules: [{host: "*.example.com"}, {host: a.example.com}]}`:              "https://a.example.com",
		ingress + `{rules: [{host: a.example.com, http: {paths: [{path: /shop}]}}]}`:                  "http://a.example.com/shop",
		ingress + `{rules: [{host: a.example.com, http: {paths: [{path: "/shop(/|$)(.*)"}]}}]}`:       "http://a.example.com",
		ingress + `{rules: [{host: "a.example.com> @name"}, {http: {paths: [{path: /no-host}]}}]}`:    "",
		route + `{hostnames: ["*.example.com", b.example.com]}`:                                       "https://b.example.com",
		"apiVersion: v1\nkind: ConfigMap\nmetadata: {name: a}\nspec: {hostnames: [c.example.com]}\n#": "",
	} {
		assert.Equal(t, want, manifest.RoutedURL([]manifest.Resource{fixture.Resource(text)}), text)
	}
}

func TestBalancedURL(t *testing.T) {
	for _, tc := range []struct{ ports, ingress, want string }{
		{"{port: 80}, {port: 443}", "{hostname: lb.example.com}", "https://lb.example.com:443"},
		{"{port: 8080, name: http}", `{ip: "2001:db8::1"}`, "http://[2001:db8::1]:8080"},
		{"{port: 5432}", "{ip: 192.0.2.1}", ""},
		{"{port: 80}", "", ""},
	} {
		service := fixture.Typed[corev1.Service]("apiVersion: v1\nkind: Service\nmetadata: {name: a}\nspec: {ports: [" + tc.ports +
			"]}\nstatus: {loadBalancer: {ingress: [" + tc.ingress + "]}}")
		assert.Equal(t, tc.want, manifest.BalancedURL(service))
	}
}
