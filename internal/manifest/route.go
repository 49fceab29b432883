package manifest

import (
	"net/http"
	"regexp"
	"slices"
	"strings"

	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/progressive-helm/progressive-helm/internal/lists"
)

// Route is one way in which an Ingress or an HTTPRoute sends requests to a Service.
type Route struct {
	// Host is "" for any, and for a wildcard.
	Host string
	// Path is "/" unless the route names a literal path, with which a plain GET reaches the pod unchanged.
	Path    string
	Service Key
	Port    networkingv1.ServiceBackendPort
	// Protocol is what an annotation says that the pods speak, in lower case, or "".
	Protocol string
}

// Routes returns those of an object. One that is invalid has none.
func Routes(o *unstructured.Unstructured) []Route {
	var routes []Route
	switch KeyOf(o).GroupKind() {
	case Ingress:
		routes = ingressRoutes(o)
	case HTTPRoute:
		routes = gatewayRoutes(o)
	}
	for i, route := range routes {
		if !isHost(route.Host) {
			routes[i].Host = ""
		}
		if !literalPath.MatchString(route.Path) {
			routes[i].Path = "/"
		}
	}
	return routes
}

// RoutedServices lists the Services that an object's routes lead to.
func RoutedServices(o *unstructured.Unstructured) []Key {
	return lists.Map(Routes(o), func(r Route) Key { return r.Service })
}

// literalPath leaves out regular expressions, globs, and the segments "." and "..".
var literalPath = regexp.MustCompile(`^(/\.?[\w~@-][\w.~@-]*)+/?$`)

// rewriting fits the annotations with which ingress controllers change a path on its way.
var rewriting = regexp.MustCompile(`(?i)rewrite|strip|middlewares|transforms|path-prefix|backend-path|snippet|redirect$`)

func ingressRoutes(o *unstructured.Unstructured) (routes []Route) {
	ingress, err := As[networkingv1.Ingress](o)
	if err != nil {
		return nil
	}
	var protocol string
	rewrites := false
	for key, value := range ingress.Annotations {
		rewrites = rewrites || rewriting.MatchString(key) && !strings.HasSuffix(key, "ssl-redirect")
		if strings.HasSuffix(key, "/backend-protocol") {
			protocol = strings.ToLower(value)
		}
	}
	add := func(host, path string, backend *networkingv1.IngressBackend) {
		if rewrites {
			path = "/"
		}
		if backend != nil && backend.Service != nil {
			routes = append(routes, Route{host, path, NewKey(Service, ingress.Namespace, backend.Service.Name), backend.Service.Port, protocol})
		}
	}
	for _, rule := range ingress.Spec.Rules {
		if rule.HTTP != nil {
			for _, path := range rule.HTTP.Paths {
				add(rule.Host, path.Path, &path.Backend)
			}
		}
	}
	add("", "/", ingress.Spec.DefaultBackend)
	return routes
}

// httpRoute has the fields of the Gateway API's kind that say where requests go.
type httpRoute struct {
	Spec struct {
		Hostnames []string `json:"hostnames"`
		Rules     []struct {
			Matches     []routeMatch  `json:"matches"`
			Filters     []routeFilter `json:"filters"`
			BackendRefs []struct {
				Group     string        `json:"group"`
				Kind      string        `json:"kind"`
				Namespace string        `json:"namespace"`
				Name      string        `json:"name"`
				Port      int32         `json:"port"`
				Filters   []routeFilter `json:"filters"`
			} `json:"backendRefs"`
		} `json:"rules"`
	} `json:"spec"`
}

type routeMatch struct {
	Path struct {
		Type  string `json:"type"`
		Value string `json:"value"`
	} `json:"path"`
	Method      string     `json:"method"`
	Headers     []struct{} `json:"headers"`
	QueryParams []struct{} `json:"queryParams"`
}

func (m routeMatch) fitsPlainGET() bool {
	return m.Path.Type != "RegularExpression" && (m.Method == "" || m.Method == http.MethodGet) && len(m.Headers)+len(m.QueryParams) == 0
}

type routeFilter struct {
	Type string `json:"type"`
}

func (f routeFilter) mayRewrite() bool { return f.Type == "URLRewrite" || f.Type == "ExtensionRef" }

func gatewayRoutes(o *unstructured.Unstructured) (routes []Route) {
	route, err := As[httpRoute](o)
	if err != nil {
		return nil
	}
	host, _ := lists.Find(route.Spec.Hostnames, isHost)
	for _, rule := range route.Spec.Rules {
		for _, backend := range rule.BackendRefs {
			if backend.Group != "" || backend.Kind != "" && backend.Kind != Service.Kind {
				continue
			}
			if backend.Namespace == "" {
				backend.Namespace = o.GetNamespace()
			}
			paths := lists.Map(lists.Filter(rule.Matches, routeMatch.fitsPlainGET), func(m routeMatch) string { return m.Path.Value })
			if paths == nil || slices.ContainsFunc(slices.Concat(rule.Filters, backend.Filters), routeFilter.mayRewrite) {
				paths = []string{"/"}
			}
			for _, path := range paths {
				routes = append(routes, Route{Host: host, Path: path, Service: NewKey(Service, backend.Namespace, backend.Name), Port: networkingv1.ServiceBackendPort{Number: backend.Port}})
			}
		}
	}
	return routes
}
