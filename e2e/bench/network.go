package main

import (
	"math/rand/v2"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/informers"
	corelisters "k8s.io/client-go/listers/core/v1"
	discoverylisters "k8s.io/client-go/listers/discovery/v1"

	"github.com/progressive-helm/progressive-helm/e2e/understudy"
)

// network works out where a request to examples/web would go, from the cluster's real
// EndpointSlices, and what the pod there would answer.
type network struct {
	pods     corelisters.PodNamespaceLister
	services corelisters.ServiceNamespaceLister
	slices   discoverylisters.EndpointSliceNamespaceLister
}

func newNetwork(namespace string, watches informers.SharedInformerFactory) *network {
	return &network{
		pods:     watches.Core().V1().Pods().Lister().Pods(namespace),
		services: watches.Core().V1().Services().Lister().Services(namespace),
		slices:   watches.Discovery().V1().EndpointSlices().Lister().EndpointSlices(namespace),
	}
}

// endpoints returns the names of the pods that a Service sends requests to.
func (n *network) endpoints(service string) (names []string) {
	found, _ := n.slices.List(labels.SelectorFromSet(labels.Set{discoveryv1.LabelServiceName: service}))
	for _, slice := range found {
		for _, endpoint := range slice.Endpoints {
			if *endpoint.Conditions.Ready {
				names = append(names, endpoint.TargetRef.Name)
			}
		}
	}
	return names
}

// pick chooses at random, as kube-proxy does. It returns nil if there is no pod to answer.
func (n *network) pick(names []string) *corev1.Pod {
	if len(names) == 0 {
		return nil
	}
	pod, _ := n.pods.Get(names[rand.N(len(names))])
	return pod
}

// answer returns the version that a pod's page shows, or "" if it has none.
func answer(pod *corev1.Pod) string {
	if pod == nil || !strings.Contains(understudy.Script(pod), "index.html") {
		return ""
	}
	return pod.Labels[versionLabel]
}

// passes reports whether each of the test's 20 requests gets the version that it looks for.
func (n *network) passes(test *corev1.Pod) bool {
	endpoints := n.endpoints(n.resolve(test, webService))
	for range 20 {
		if version := answer(n.pick(endpoints)); version == "" || !strings.Contains(understudy.Script(test), "'^"+version+" '") {
			return false
		}
	}
	return true
}

// resolve returns the Service that a name leads to in a pod, which is "" if there is none.
func (n *network) resolve(pod *corev1.Pod, name string) string {
	i := slices.IndexFunc(pod.Spec.HostAliases, func(alias corev1.HostAlias) bool { return slices.Contains(alias.Hostnames, name) })
	if i < 0 {
		return name
	}
	services, _ := n.services.List(labels.Everything())
	for _, service := range services {
		if service.Spec.ClusterIP == pod.Spec.HostAliases[i].IP {
			return service.Name
		}
	}
	return ""
}
