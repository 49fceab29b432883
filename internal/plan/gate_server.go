package plan

import (
	"net/url"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/progressive-helm/progressive-helm/internal/lists"
	"github.com/progressive-helm/progressive-helm/internal/manifest"
)

// MayGetServer reports whether some changes may bring or mend the server that the gate asks.
// Namespace is the release's. Live is the Service that the gate names, if that could be read.
func (g Gate) MayGetServer(namespace string, live *unstructured.Unstructured, changes []Change) bool {
	if g.Service != nil {
		return mayServe(g.Service.Key(namespace), live, changes)
	}
	address, err := url.Parse(g.URL)
	if err != nil {
		return false
	}
	// A runner in the cluster can use a Service's own name.
	if name := strings.Split(address.Hostname(), "."); len(name) <= 2 || name[2] == "svc" {
		service := ServiceAddress{Name: name[0], Namespace: append(name, "")[1]}
		if mayServe(service.Key(namespace), nil, changes) {
			return true
		}
	}
	return slices.ContainsFunc(changes, func(front Change) bool {
		return front.answersAt(address) && (front.reworks() || slices.ContainsFunc(changes, func(c Change) bool {
			return c.Key().Is(manifest.Service) && (c.Key() == front.Key() || hasText(front.Object["spec"], c.GetName())) && mayServe(c.Key(), nil, changes)
		}))
	})
}

// answersAt reports whether the resource is a Service, an Ingress or a route with an address's host or node port.
func (c Change) answersAt(address *url.URL) bool {
	if !c.Key().Is(manifest.Service, manifest.Ingress, manifest.HTTPRoute) && !c.Key().Custom() {
		return false
	}
	port, _ := strconv.ParseInt(address.Port(), 10, 32)
	return slices.ContainsFunc([]*unstructured.Unstructured{c.Unstructured, c.Live}, func(o *unstructured.Unstructured) bool {
		if o == nil || hasText(o.Object, address.Hostname()) {
			return o != nil
		}
		service, err := manifest.As[corev1.Service](o)
		return err == nil && port != 0 && slices.ContainsFunc(service.Spec.Ports, func(p corev1.ServicePort) bool { return int64(p.NodePort) == port })
	})
}

// hasText reports whether a text is a whole value anywhere within an object.
func hasText(within any, text string) bool {
	switch within := within.(type) {
	case map[string]any:
		for _, value := range within {
			if hasText(value, text) {
				return true
			}
		}
	case []any:
		return slices.ContainsFunc(within, func(value any) bool { return hasText(value, text) })
	}
	return within == text
}

// mayServe reports whether some changes rework a Service, its pods, or what those pods read. Where no
// resource has its pods, a custom resource may, by way of an operator.
func mayServe(key manifest.Key, service *unstructured.Unstructured, changes []Change) bool {
	changes = lists.Filter(changes, func(c Change) bool { return c.Key().Namespace == key.Namespace })
	if own, found := lists.Find(changes, func(c Change) bool { return c.Key() == key }); found {
		service = own.Unstructured
	}
	var selector labels.Set
	if service != nil {
		selector, _, _ = unstructured.NestedStringMap(service.Object, "spec", "selector")
	}
	serving := map[manifest.Key]bool{}
	for _, c := range changes {
		if template := c.Template(); template != nil && len(selector) > 0 && selector.AsSelector().Matches(labels.Set(template.Labels)) {
			serving[c.Key()] = true
			for _, ref := range manifest.ConfigRefs(template.Spec, key.Namespace) {
				serving[ref.Object] = true
			}
		}
	}
	return slices.ContainsFunc(changes, func(c Change) bool {
		return c.reworks() && (c.Key() == key || serving[c.Key()] || c.Key().Is(manifest.NetworkPolicy) || c.Key().Custom() && len(serving) == 0)
	})
}

// reworks is Differs for all but the metadata, in which most charts have their version.
func (c Change) reworks() bool {
	if c.Live == nil || c.Rerun {
		return c.Differs()
	}
	live, after := c.Live.DeepCopy(), c.After.DeepCopy()
	for _, o := range []*unstructured.Unstructured{live, after} {
		delete(o.Object, "metadata")
		delete(o.Object, "status")
	}
	return !equality.Semantic.DeepEqual(live, after)
}
