package manifest

import (
	"cmp"
	"net"
	"net/url"
	"regexp"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/validation"
)

// plainPath leaves out the regular expressions that some controllers take for paths.
var plainPath = regexp.MustCompile(`^(/[\w.-]+)+/?$`)

// RoutedURL returns the first address that an Ingress or HTTPRoute among the resources
// names, or "". It is safe to put in a link.
func RoutedURL(resources []Resource) string {
	for _, r := range resources {
		var address string
		switch r.Key().GroupKind() {
		case Ingress:
			address = ingressURL(r)
		case HTTPRoute:
			// Whether it has TLS is the Gateway's business, and nearly all do.
			hosts, _, _ := unstructured.NestedStringSlice(r.Object, "spec", "hostnames")
			if i := slices.IndexFunc(hosts, isHost); i >= 0 {
				address = "https://" + hosts[i]
			}
		}
		if address != "" {
			return address
		}
	}
	return ""
}

func ingressURL(r Resource) string {
	typed, err := As[networkingv1.Ingress](r.Unstructured)
	if err != nil {
		return ""
	}
	for _, rule := range typed.Spec.Rules {
		if !isHost(rule.Host) {
			continue
		}
		address := url.URL{Scheme: "http", Host: rule.Host}
		if len(typed.Spec.TLS) > 0 {
			address.Scheme = "https"
		}
		if rule.HTTP != nil && len(rule.HTTP.Paths) > 0 {
			address.Path = plainPath.FindString(rule.HTTP.Paths[0].Path)
		}
		return address.String()
	}
	return ""
}

// BalancedURL returns the address of a live Service's load balancer, or "" if it has
// none or no port of it looks like HTTP.
func BalancedURL(service *corev1.Service) string {
	for _, at := range service.Status.LoadBalancer.Ingress {
		host := cmp.Or(at.Hostname, at.IP)
		if !isHost(host) && net.ParseIP(host) == nil {
			continue
		}
		for _, kind := range []struct {
			scheme string
			port   int32
		}{{"https", 443}, {"http", 80}} {
			for _, port := range service.Spec.Ports {
				if port.Port == kind.port || port.Name == kind.scheme {
					return kind.scheme + "://" + net.JoinHostPort(host, strconv.Itoa(int(port.Port)))
				}
			}
		}
	}
	return ""
}

func isHost(name string) bool { return len(validation.IsDNS1123Subdomain(name)) == 0 }
