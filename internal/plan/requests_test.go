package plan

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/progressive-helm/progressive-helm/internal/lists"
	"github.com/progressive-helm/progressive-helm/internal/manifest"
	"github.com/progressive-helm/progressive-helm/test/fixture"
)

func TestWhichPortsSpeakHTTP(t *testing.T) {
	const probe = "livenessProbe: {httpGet: {port: 7000, scheme: %s}}"
	for _, tc := range []struct{ port, container, want string }{
		{"{port: 80, targetPort: 7000}", "", "http"},
		{"{port: 443, targetPort: 7000}", "", "https"},
		{"{port: 7000, name: http-api}", "", "http"},
		{"{port: 7000, name: api-https}", "", "https"},
		{"{port: 1, targetPort: web}", "ports: [{name: web, containerPort: 7000}]", "http"},
		{"{port: 7000, appProtocol: HTTPS}", "", "https"},
		{"{port: 7000, appProtocol: kubernetes.io/ws}", "", "http"},
		{"{port: 7000, name: tcp-api}", fmt.Sprintf(probe, "HTTP"), "http"},
		{"{port: 80, name: http, targetPort: 7000}", fmt.Sprintf(probe, "HTTPS"), "https"},

		{"{port: 7000}", "", ""},
		{"{port: 6379, name: tcp-redis}", fmt.Sprintf(probe, "HTTP"), ""},
		{"{port: 80, name: http, targetPort: 6379}", "", ""},
		{"{port: 80, targetPort: 5432}", "", ""},
		{"{port: 80, appProtocol: postgresql}", "", ""},
		{"{port: 80, appProtocol: kubernetes.io/h2c}", "", ""},
		{"{port: 443, name: grpc-web}", "", ""},
		{"{port: 80, name: tcp}", "", ""},
		{"{port: 80}", "readinessProbe: {grpc: {port: 80}}", ""},
		{"{port: 443, protocol: UDP}", "", ""},
		{"{port: 80, targetPort: absent}", "", ""},
		{"{port: 7000, name: http-metrics}", fmt.Sprintf(probe, "HTTP"), ""},
	} {
		service := fixture.Typed[corev1.Service]("{apiVersion: v1, kind: Service, metadata: {name: s}, spec: {ports: [" + tc.port + "]}}")
		pod := fixture.Typed[corev1.Pod]("{apiVersion: v1, kind: Pod, metadata: {name: p}, spec: {containers: [{" + tc.container + "}]}}")
		served := relatedObjects{}.servedPorts([]*corev1.Service{service}, pod.Spec)
		assert.Equal(t, tc.want, strings.Join(lists.Map(served, func(p servedPort) string { return p.Scheme() }), ""), "%+v", tc)
	}
}

// ingress leads some paths of a host to port 80 of a Service.
func ingress(annotations, host, service string, paths ...string) string {
	paths = lists.Map(paths, func(path string) string {
		return fmt.Sprintf("{path: %q, backend: {service: {name: %s, port: {number: 80}}}}", path, service)
	})
	return fmt.Sprintf("{apiVersion: networking.k8s.io/v1, kind: Ingress, metadata: {name: %s, annotations: {%s}}, spec: {rules: [{host: %q, http: {paths: [%s]}}]}}",
		service, annotations, host, strings.Join(paths, ", "))
}

func httpRoute(rule string) string {
	return "{apiVersion: gateway.networking.k8s.io/v1, kind: HTTPRoute, metadata: {name: r}, spec: {hostnames: ['*.example', g.example], rules: [{" + rule + "}]}}"
}

func withOwn(in Input, objects ...string) Input {
	for _, text := range objects {
		in.Changes = append(in.Changes, Change{Resource: fixture.Resource(text)})
	}
	return in
}

// described gives each request as host:port/path, with a "!" if a route of the chart promises the path.
func described(requests []Request) string {
	return strings.Join(lists.Map(requests, func(r Request) string {
		return fmt.Sprintf("%s%s:%d%s%s", map[bool]string{true: "https://"}[r.New.TLS], r.Host, r.New.Number, r.Path, map[bool]string{true: "!"}[r.Promised])
	}), " ")
}

func TestWhatAWorkloadIsComparedOn(t *testing.T) {
	const toApp = "backendRefs: [{name: app, port: 80}]"
	for _, tc := range []struct{ own, nearby, want string }{
		{"", "", "app:8080/"},
		{ingress("", "a.example", "app", "/", "/cart", "/v1.0/"), "", "a.example:8080/ a.example:8080/cart! a.example:8080/v1.0/!"},
		{ingress("", "a.example", "app", "/"), httpRoute(toApp), "a.example:8080/ g.example:8080/"},
		{"", ingress("", "a.example", "app", "/cart"), "a.example:8080/ a.example:8080/cart"},
		{ingress("", "*.example", "app", "/cart"), "", "app:8080/ app:8080/cart!"},
		{ingress("", "a.example", "other", "/cart"), "", "app:8080/"},
		{ingress("", "a.example", "app", "/*", "/api(/|$)(.*)", "/../../secrets", "/a/./b", "/%2e%2e/x", ""), "", "a.example:8080/"},
		{ingress("nginx.ingress.kubernetes.io/rewrite-target: /", "a.example", "app", "/cart"), "", "a.example:8080/"},
		{ingress("nginx.ingress.kubernetes.io/ssl-redirect: 'true'", "a.example", "app", "/cart"), "", "a.example:8080/ a.example:8080/cart!"},
		{ingress("nginx.ingress.kubernetes.io/backend-protocol: HTTPS", "a.example", "app", "/"), "", "https://a.example:8080/"},
		{ingress("nginx.ingress.kubernetes.io/backend-protocol: GRPC", "a.example", "app", "/"), "", ""},
		{httpRoute("matches: [{path: {value: /cart}}, {path: {value: /pay}, method: POST}, {path: {value: /b}, headers: [{name: a}]}], " + toApp), "", "g.example:8080/ g.example:8080/cart!"},
		{httpRoute("matches: [{path: {type: RegularExpression, value: /cart}}], " + toApp), "", "g.example:8080/"},
		{httpRoute("matches: [{path: {value: /cart}}], filters: [{type: URLRewrite}], " + toApp), "", "g.example:8080/"},
		{httpRoute("matches: [{path: {value: /cart}}], backendRefs: [{name: app, port: 80, namespace: elsewhere}]"), "", "app:8080/"},
	} {
		given := func(text string) []string {
			return lists.Filter([]string{text}, func(text string) bool { return text != "" })
		}
		w := build(t, withOwn(input(t, "1", []app{{}}, given(tc.nearby)...), given(tc.own)...)).Workloads()[0]
		assert.Equal(t, tc.want, described(w.Comparisons), "%+v", tc)
		assert.Equal(t, tc.want == "", w.Uncompared != "")
	}
}

func TestTheOldPodsAreAskedOnTheirOwnPort(t *testing.T) {
	w := build(t, input(t, "1", []app{{ports: "{name: a, port: 80, targetPort: 9000}, {name: https, port: 443, targetPort: 8080}"}})).Workloads()
	assert.Empty(t, w[0].Comparisons, "a Service that gains a port cannot wait, so there are no steps")

	w = build(t, input(t, "1", []app{{ports: "{port: 80, targetPort: 9000}"}})).Workloads()
	assert.Equal(t, []Request{{Path: "/", Host: "app", New: Port{Number: 9000}, Old: Port{Number: 8080}}}, w[0].Comparisons)
}

func TestWhichHookMayBeAMigration(t *testing.T) {
	w := &Workload{Next: fixture.Workload("Deployment", "")}
	w.Next.Spec.Template.Spec.Containers = []corev1.Container{{Image: "shop:2"}}
	for container, want := range map[string]bool{
		"image: 'shop:2'": true, "image: flyway/flyway": true, "image: tools, args: [rake, 'db:setup']": true, "image: curl, args: [announce]": false,
	} {
		_, awaited := w.AwaitedHook([]manifest.Hook{testHook("after", container)})
		assert.Equal(t, want, awaited, container)
	}
}

func TestTheKubeletVouchesOnlyForAPortThatItProbes(t *testing.T) {
	const ready, crashed = "conditions: [{type: ContainersReady, status: 'True'}]", ", containerStatuses: [{restartCount: 1}]"
	for _, tc := range []struct {
		probe, status string
		want          bool
	}{
		{"httpGet: {port: web}", ready, true}, {"tcpSocket: {port: 80}", ready, true},
		{"httpGet: {port: 81}", ready, false}, {"exec: {}", ready, false}, {"tcpSocket: {port: 80}", "", false}, {"tcpSocket: {port: 80}", ready + crashed, false},
	} {
		pod := fixture.Typed[corev1.Pod](fmt.Sprintf(`{apiVersion: v1, kind: Pod, metadata: {name: p}, status: {%s},
			spec: {containers: [{ports: [{name: web, containerPort: 80}], readinessProbe: {%s}}]}}`, tc.status, tc.probe))
		assert.Equal(t, tc.want, Listens(pod, Port{Number: 80}), "%+v", tc)
	}
}

func TestComparisonsHaveACeiling(t *testing.T) {
	p := build(t, withOwn(input(t, "1", []app{{}}), ingress("", "", "app", strings.Fields("/a /b /c /d /e /f /g /h /i /j /k")...)))
	assert.Len(t, p.Workloads()[0].Comparisons, maxComparisons)
	assert.Contains(t, p.Warnings[0], "only 10 of its 12 paths")
}

func TestWhichWorkloadACheckIsFor(t *testing.T) {
	db := app{name: "db", kind: "StatefulSet", ports: "{name: sql, port: 5432}"}
	one, two := []app{{same: true}, db}, []app{{}, {name: "api"}, db}
	routes := []string{ingress("", "a.example", "app", "/"), ingress("", "a.example", "api", "/api")}
	for _, tc := range []struct {
		check  Check
		apps   []app
		routes []string
		want   string
	}{
		{Check{Path: "/cart?a=b"}, one, nil, "app app:8080/cart?a=b"},
		{Check{Path: "/", Host: "h", Scheme: "https", Port: "http"}, one, nil, "app https://h:8080/"},
		{Check{Path: "/", Port: "80"}, one, nil, "app app:8080/"},
		{Check{Path: "/", Port: "9999", Workload: "statefulset/db"}, one, nil, "db db:9999/"},
		{Check{Path: "/api/cart"}, two, routes, "api a.example:8080/api/cart"},
		{Check{Path: "/apis"}, two, routes, "app a.example:8080/apis"},
		{Check{Path: "/", Workload: "ap*"}, two, nil, "app app:8080/, api api:8080/"},

		{Check{Path: "/"}, two, nil, "the chart has Deployment/app, Deployment/api"},
		{Check{Path: "/"}, []app{db}, nil, "the chart has none"},
		{Check{Path: "/", Workload: "web"}, one, nil, "is for the workload web, and the chart has Deployment/app, StatefulSet/db"},
		{Check{Path: "/", Port: "htp"}, one, nil, "the port htp, which no Service or container"},
		{Check{Path: "/", Workload: "db"}, one, nil, "finds no port of StatefulSet/db"},
		{Check{Path: "/", Workload: "app", Port: "admin"}, one, nil, "finds no port of Deployment/app"},
	} {
		in := input(t, "1", tc.apps, tc.routes...)
		in.Checks = []Check{tc.check, tc.check} // as from a file and a flag
		if p, err := Build(in); err != nil {
			assert.ErrorContains(t, err, tc.want)
		} else {
			assert.Equal(t, tc.want, strings.Join(lists.Map(p.Checked, func(c Checked) string { return c.GetName() + " " + described(c.Checks) }), ", "))
		}
	}
}

func TestACheckPathStaysWithinThePod(t *testing.T) {
	for _, text := range []string{"", "cart", "http://a.example/cart", "/a b", "/a#b", "/a\nb", "/../secrets", "/a/%2e%2E/b", "/a%2f..%2fb", "/" + strings.Repeat("a", maxCheckPath)} {
		_, err := ParseCheckPath(text)
		assert.Error(t, err, "%.40q", text)
	}
	path, err := ParseCheckPath("/käse?a=..")
	require.NoError(t, err)
	assert.Equal(t, "/k%C3%A4se?a=..", path)
}
