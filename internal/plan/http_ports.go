package plan

import (
	"cmp"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/progressive-helm/progressive-helm/internal/lists"
	"github.com/progressive-helm/progressive-helm/internal/manifest"
	"github.com/progressive-helm/progressive-helm/internal/readiness"
)

// Port is one on which a pod speaks HTTP.
type Port struct {
	Number int32 `json:"number"`
	TLS    bool  `json:"tls,omitempty"`
}

// servedPort is a Service's port that leads to a pod's Port.
type servedPort struct {
	Port

	service *corev1.Service
	spec    corev1.ServicePort
	// routes has those that lead to the port, the release's own first.
	routes []route
}

type route struct {
	manifest.Route

	// own is set for a route of the new chart.
	own bool
}

func routesOf(objects []*unstructured.Unstructured, changes []Change) (routes []route) {
	own := manifest.Set(lists.Map(changes, Change.Key))
	for _, o := range objects {
		for _, r := range manifest.Routes(o) {
			routes = append(routes, route{r, own[manifest.KeyOf(o)]})
		}
	}
	return routes
}

// servedPorts returns the ports of some Services on which a pod is known to answer users in HTTP, those with a route first.
func (s relatedObjects) servedPorts(services []*corev1.Service, pod corev1.PodSpec) (served []servedPort) {
	for _, service := range services {
		for _, spec := range service.Spec.Ports {
			if p, speaks := s.servedPort(service, spec, pod); speaks {
				served = append(served, p)
			}
		}
	}
	slices.SortStableFunc(served, func(a, b servedPort) int { return cmp.Compare(min(len(b.routes), 1), min(len(a.routes), 1)) })
	return served
}

func (s relatedObjects) servedPort(service *corev1.Service, spec corev1.ServicePort, pod corev1.PodSpec) (_ servedPort, speaksHTTP bool) {
	p := servedPort{Port: Port{Number: TargetPort(spec, pod)}, service: service, spec: spec}
	p.routes = lists.Filter(s.routes, func(r route) bool {
		return r.Service == ServiceKey(service) && (r.Port.Number == spec.Port || r.Port.Name != "" && r.Port.Name == spec.Name)
	})
	declared, _ := lists.Find(ports(pod), func(c corev1.ContainerPort) bool { return c.ContainerPort == p.Number })
	name := strings.ToLower(spec.Name + "-" + declared.Name)
	// A worker's metrics are no reason to start a preview pod, which would read its queue.
	forMetrics := strings.Contains(name, "metric") || strings.Contains(name, "prom") || strings.HasSuffix(service.Name, "-metrics")
	if p.Number == 0 || cmp.Or(spec.Protocol, corev1.ProtocolTCP) != corev1.ProtocolTCP || forMetrics && p.routes == nil {
		return p, false
	}
	protocol := p.protocol(pod, name)
	p.TLS = protocol == "https"
	return p, protocol == "http" || protocol == "https"
}

// otherProtocols has the ports of well-known servers that speak no HTTP. A chart that `helm create` has begun may still call one "http".
var otherProtocols = []int32{22, 25, 53, 389, 587, 1433, 1883, 2181, 3306, 4222, 5432, 5672, 6379, 6432, 9042, 9092, 11211, 26257, 26379, 27017, 50051}

// protocol goes by the surest sign that there is. It is "" without any, as a GET can upset a server that speaks something else.
func (p servedPort) protocol(pod corev1.PodSpec, name string) string {
	if probed := probedProtocol(pod, p.Number); probed != "" {
		return probed
	}
	if p.spec.AppProtocol != nil {
		said := strings.ToLower(*p.spec.AppProtocol)
		return cmp.Or(map[string]string{"kubernetes.io/ws": "http", "kubernetes.io/wss": "https"}[said], said)
	}
	if slices.Contains(otherProtocols, p.Number) {
		return ""
	}
	for _, r := range p.routes {
		if r.Protocol != "" {
			return r.Protocol
		}
	}
	named := func(words ...string) bool {
		return slices.ContainsFunc(strings.Split(name, "-"), func(word string) bool { return slices.Contains(words, word) })
	}
	switch number := p.spec.Port; {
	case named("grpc", "grpcs", "h2c", "http2"):
		return ""
	case named("https", "websecure"):
		return "https"
	case named("http", "web"):
		return "http"
	case named("tcp", "tls") && p.routes == nil:
		return ""
	case number == 443 || number == 8443:
		return "https"
	case number == 80 || number == 8080 || p.routes != nil:
		return "http"
	}
	return ""
}

// probedProtocol returns what a probe speaks on a port, or "".
func probedProtocol(pod corev1.PodSpec, number int32) string {
	if p, found := lists.Find(probedPorts(pod), func(p Port) bool { return p.Number == number }); found {
		return p.Scheme()
	}
	if slices.ContainsFunc(probes(pod), func(p *corev1.Probe) bool { return p.GRPC != nil && p.GRPC.Port == number }) {
		return "grpc"
	}
	return ""
}

func probedPorts(pod corev1.PodSpec) (probed []Port) {
	for _, probe := range probes(pod) {
		if get := probe.HTTPGet; get != nil {
			probed = append(probed, Port{TargetPort(corev1.ServicePort{TargetPort: get.Port}, pod), get.Scheme == corev1.URISchemeHTTPS})
		}
	}
	return probed
}

func probes(pod corev1.PodSpec) []*corev1.Probe {
	all := lists.FlatMap(manifest.Containers(pod), func(c corev1.Container) []*corev1.Probe {
		return []*corev1.Probe{c.ReadinessProbe, c.LivenessProbe, c.StartupProbe}
	})
	return lists.Filter(all, func(p *corev1.Probe) bool { return p != nil })
}

// Listens reports whether the kubelet finds a pod listening on a port, by a readiness probe that has been passing since the pod's start.
func Listens(pod *corev1.Pod, port Port) bool {
	probesPort := func(c corev1.Container) bool {
		p := cmp.Or(c.ReadinessProbe, &corev1.Probe{})
		target := cmp.Or(cmp.Or(p.HTTPGet, &corev1.HTTPGetAction{}).Port, cmp.Or(p.TCPSocket, &corev1.TCPSocketAction{}).Port)
		return TargetPort(corev1.ServicePort{TargetPort: target}, pod.Spec) == port.Number
	}
	return readiness.Lasted(pod, corev1.ContainersReady, 0, time.Time{}) && readiness.Restarts(pod) == 0 && slices.ContainsFunc(pod.Spec.Containers, probesPort)
}

// Scheme is that of a URL.
func (p Port) Scheme() string {
	if p.TLS {
		return "https"
	}
	return "http"
}
