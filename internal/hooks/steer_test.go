package hooks

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/validation"

	"github.com/progressive-helm/progressive-helm/internal/manifest"
	"github.com/progressive-helm/progressive-helm/internal/plan"
	"github.com/progressive-helm/progressive-helm/test/fixture"
)

func service(name, spec string) *corev1.Service {
	return fixture.Typed[corev1.Service]("{apiVersion: v1, kind: Service, metadata: {name: " + name + ", annotations: {a: b}}, spec: {" + spec + "}}")
}

func TestSteer(t *testing.T) {
	const job = `
apiVersion: batch/v1
kind: Job
metadata: {name: check}
spec:
	ttlSecondsAfterFinished: 0
	template:
		spec:
			hostAliases: [{ip: 192.0.2.1, hostnames: [own]}]
			initContainers: [{name: i, env: [{name: WEB_API_SERVICE_HOST, value: mine}]}]
			containers: [{name: c, env: [{name: URL, value: $(WEB_API_SERVICE_HOST)}]}]`
	web, peers, admin := service("web-api", ""), service("peers", "clusterIP: None"), service("admin", "clusterIP: None")
	test := plan.Test{
		Hook:  manifest.Hook{Resource: fixture.Resource(job)},
		Hosts: map[manifest.Key][]string{plan.ServiceKey(web): {"WEB_API_SERVICE_HOST", "web-api", "web-api.shop.svc.corp"}},
	}
	aim := Aim{
		{aliases: []alias{{web, "192.0.2.2"}, {peers, "192.0.2.3"}, {admin, "192.0.2.3"}}},
	}

	assert.Equal(t, fixture.Resource(`
apiVersion: batch/v1
kind: Job
metadata: {generateName: check-, labels: {progressive-helm.io/temporary: tag}}
spec:
	template:
		metadata: {labels: {progressive-helm.io/temporary: tag}}
		spec:
			hostAliases:
				- {ip: 192.0.2.1, hostnames: [own]}
				- {ip: 192.0.2.2, hostnames: [web-api, web-api.shop, web-api.shop.svc, web-api.shop.svc.cluster.local, web-api.shop.svc.corp]}
				- ip: 192.0.2.3
					hostnames: [peers, peers.shop, peers.shop.svc, peers.shop.svc.cluster.local, admin, admin.shop, admin.shop.svc, admin.shop.svc.cluster.local]
			initContainers: [{name: i, env: [{name: WEB_API_SERVICE_HOST, value: mine}]}]
			containers: [{name: c, env: [{name: WEB_API_SERVICE_HOST, value: 192.0.2.2}, {name: URL, value: $(WEB_API_SERVICE_HOST)}]}]`).Unstructured,
		steer(test, aim, nil, "tag"))
	assert.Equal(t, fixture.Resource(job), test.Resource, "the chart's own test is unchanged")
}

func TestPodsOwnAddressServesUnlessAPortIsMapped(t *testing.T) {
	pod := fixture.Typed[corev1.Pod]("{apiVersion: v1, kind: Pod, metadata: {name: p}, spec: {containers: [{ports: [{name: http, containerPort: 8080}]}]}}")
	for spec, want := range map[string]bool{
		"ports: [{port: 8080, targetPort: http}, {port: 9}]":     true,
		"clusterIP: None, ports: [{port: 80, targetPort: 8080}]": true,
		"ports: [{port: 80, targetPort: http}]":                  false,
		"ports: [{port: 8080}, {port: 80, targetPort: 8080}]":    false,
	} {
		assert.Equal(t, want, direct(service("s", spec), pod), spec)
	}
}

func TestStandInAttractsNoOutsideTraffic(t *testing.T) {
	original := service(strings.Repeat("s", 63), "type: LoadBalancer, externalIPs: [192.0.2.1], internalTrafficPolicy: Local, ports: [{port: 80, nodePort: 30080}]")
	standIn := standInFor(original, fixture.Pods("N")[0], "tag", "target")
	assert.Empty(t, standIn.Annotations)
	assert.Empty(t, validation.NameIsDNS1035Label(standIn.GenerateName, true))
	assert.Equal(t, corev1.ServiceSpec{
		Selector: map[string]string{manifest.TargetLabel: "target"}, Ports: []corev1.ServicePort{{Port: 80}}, PublishNotReadyAddresses: true,
	}, standIn.Spec)
	assert.EqualValues(t, 30080, original.Spec.Ports[0].NodePort)
}

func TestATestRunsOnceForEachSetOfPodsThatItReaches(t *testing.T) {
	pods, front, store := fixture.Pods("NNN"), service("front", ""), service("store", "")
	route := func(i int, s *corev1.Service) *Route { return &Route{Pod: pods[i], aliases: []alias{{service: s}}} }
	aims := []Aim{{route(0, front), route(2, store)}, {route(1, front), route(2, store)}}
	calling := func(s *corev1.Service) plan.Test {
		return plan.Test{Names: []manifest.Key{plan.ServiceKey(s)}}
	}
	assert.Len(t, distinct(aims, calling(front)), 2)
	assert.Len(t, distinct(aims, calling(store)), 1)
	assert.Len(t, distinct(aims, plan.Test{}), 2, "it may call either")

	shared := distinct([]Aim{{route(0, front), route(1, front)}}, calling(front))
	assert.Equal(t, [][]string{{"app-0"}, {"app-1"}}, [][]string{shared[0].pods(), shared[1].pods()}, "one Service, two workloads")
}

func TestOnlyAFailureToConnectIsDoubted(t *testing.T) {
	for log, want := range map[string]bool{
		"":             true,
		"Terminated\n": true,
		"wget: can't connect to remote host (10.0.0.1): Network is unreachable": true,
		"curl: (7) Failed to connect to web port 80":                            true,
		"dial tcp 10.0.0.1:80: i/o timeout":                                     true,
		"wget: server returned error: HTTP/1.1 404 Not Found":                   false,
		"expected v2, got v1":                                                   false,
	} {
		assert.Equal(t, want, mayBeUnrouted(log), log)
	}
}
