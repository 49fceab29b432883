package fakecluster

import (
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/progressive-helm/progressive-helm/internal/lists"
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
		slice.Endpoints = append(slice.Endpoints, discoveryv1.Endpoint{Addresses: []string{pod.Status.PodIP}, TargetRef: &corev1.ObjectReference{UID: pod.UID}})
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

// proxy answers for a pod, as its AnswersVariable says, with its image as the body. A pod that has a migration's
// name after a status, as in "/=500:migrate", gives that status only until a Job of that name has been made.
func (c *Cluster) proxy(w http.ResponseWriter, r Request) {
	c.mu.Lock()
	defer c.mu.Unlock()
	pod, found := lists.Find(all[*corev1.Pod](c), func(pod *corev1.Pod) bool { return strings.Contains(r.Name, ":"+pod.Name+":") })
	if !found {
		reply(w, nil, apierrors.NewNotFound(r.kind.groupResource(), r.Name))
		return
	}
	for answer := range strings.FieldsSeq(variable(pod, AnswersVariable)) {
		rest, fits := strings.CutPrefix(answer, r.Path+"=")
		text, migration, _ := strings.Cut(rest, ":")
		if status, _ := strconv.Atoi(text); fits && !slices.ContainsFunc(c.writes, func(w Request) bool { return w.String() == "create Job/"+migration }) {
			w.WriteHeader(status)
		}
	}
	fmt.Fprint(w, pod.Spec.Containers[0].Image)
}
