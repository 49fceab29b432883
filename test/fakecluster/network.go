package fakecluster

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/labels"
)

func (c *Cluster) selected(namespace string, selector labels.Set) []*corev1.Pod {
	return slices.DeleteFunc(all[*corev1.Pod](c), func(pod *corev1.Pod) bool {
		return len(selector) == 0 || pod.Namespace != namespace || !labels.SelectorFromValidatedSet(selector).Matches(labels.Set(pod.Labels))
	})
}

// backends returns the pods that a Service leads to.
func (c *Cluster) backends(service *corev1.Service) []*corev1.Pod {
	return slices.DeleteFunc(c.selected(service.Namespace, service.Spec.Selector), func(pod *corev1.Pod) bool {
		return pod.Status.PodIP == "" || !ready(pod) && !service.Spec.PublishNotReadyAddresses
	})
}

// syncEndpoints keeps one EndpointSlice for a Service, and gives a load balancer its address.
func (c *Cluster) syncEndpoints(service *corev1.Service) {
	if service.Spec.Type == corev1.ServiceTypeLoadBalancer {
		service.Status.LoadBalancer.Ingress = []corev1.LoadBalancerIngress{{Hostname: service.Name + ".example"}}
	}
	if len(owned[*discoveryv1.EndpointSlice](c, service)) == 0 {
		c.add(&discoveryv1.EndpointSlice{ObjectMeta: childOf(service, labels.Set{discoveryv1.LabelServiceName: service.Name})})
	}
	slice := clone(owned[*discoveryv1.EndpointSlice](c, service)[0])
	slice.Endpoints = nil
	for _, pod := range c.backends(service) {
		slice.Endpoints = append(slice.Endpoints, discoveryv1.Endpoint{Addresses: []string{pod.Status.PodIP}})
	}
	c.update(slice)
}

// resolve returns the pods that a host name leads to from the client, whose hostAliases come first.
func (c *Cluster) resolve(client *corev1.Pod, host string) []*corev1.Pod {
	var address string
	for _, alias := range client.Spec.HostAliases {
		if slices.Contains(alias.Hostnames, host) {
			address = alias.IP
		}
	}
	for _, service := range all[*corev1.Service](c) {
		named := address == "" && service.Namespace == client.Namespace && service.Name == host
		if named || service.Spec.ClusterIP == address {
			return c.backends(service)
		}
	}
	return slices.DeleteFunc(all[*corev1.Pod](c), func(pod *corev1.Pod) bool { return address == "" || pod.Status.PodIP != address })
}
