package plan

import (
	"cmp"
	"errors"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/progressive-helm/progressive-helm/internal/lists"
	"github.com/progressive-helm/progressive-helm/internal/manifest"
	"github.com/progressive-helm/progressive-helm/internal/readiness"
)

// relatedObjects are the objects that bear on the workloads once the release is written.
type relatedObjects struct {
	services []*corev1.Service
	// liveServices are the Services as they are before the release is written.
	liveServices []*corev1.Service
	claims       []*corev1.PersistentVolumeClaim
	policies     []*networkingv1.NetworkPolicy
	routes       []route
	// objects lists the release's resources, and the nearby objects that stay.
	objects []*unstructured.Unstructured
	// config has their entries, and those of the hooks.
	config configuration
}

func findRelated(in Input) (relatedObjects, error) {
	s := relatedObjects{objects: remaining(in)}
	s.config = configurationOf(s.objects, in.Hooks)
	s.routes = routesOf(s.objects, in.Changes)
	var errs [4]error
	s.services, errs[0] = ofKind[corev1.Service](s.objects, manifest.Service)
	s.liveServices, errs[1] = ofKind[corev1.Service](in.Nearby, manifest.Service)
	s.claims, errs[2] = ofKind[corev1.PersistentVolumeClaim](s.objects, manifest.Claim)
	s.policies, errs[3] = ofKind[networkingv1.NetworkPolicy](s.objects, manifest.NetworkPolicy)
	return s, errors.Join(errs[:]...)
}

// remaining lists what will exist: the release's resources in their new form,
// and the nearby objects that the release neither rewrites nor drops.
func remaining(in Input) (objects []*unstructured.Unstructured) {
	replaced := manifest.Index(in.Dropped)
	for _, change := range in.Changes {
		replaced[change.Key()] = change.Resource
		if change.Key().Is(manifest.HTTPRoute) {
			change.After = nil // the live route may be split
		}
		objects = append(objects, cmp.Or(change.After, change.Unstructured))
	}
	for _, o := range in.Nearby {
		_, goes := replaced[manifest.KeyOf(o)]
		if !goes && o.GetLabels()[manifest.TemporaryLabel] == "" {
			objects = append(objects, o)
		}
	}
	return objects
}

func ofKind[T any](objects []*unstructured.Unstructured, kind schema.GroupKind) ([]*T, error) {
	var found []*T
	for _, o := range objects {
		if !manifest.KeyOf(o).Is(kind) {
			continue
		}
		typed, err := manifest.As[T](o)
		if err != nil {
			return nil, err
		}
		found = append(found, typed)
	}
	return found, nil
}

// matches reports whether the Service's selector fits the workload's pods.
func matches(service *corev1.Service, w *manifest.Workload) bool {
	return service.Namespace == w.Namespace && service.Spec.Type != corev1.ServiceTypeExternalName &&
		len(service.Spec.Selector) > 0 &&
		labels.SelectorFromSet(service.Spec.Selector).Matches(labels.Set(w.Spec.Template.Labels))
}

// selects reports whether the Service sends traffic to the workload's pods. A
// worker often has the labels of a web server, but not its named port.
func selects(service *corev1.Service, w *manifest.Workload) bool {
	listens := len(service.Spec.Ports) == 0 || service.Spec.ClusterIP == corev1.ClusterIPNone ||
		slices.ContainsFunc(service.Spec.Ports, func(p corev1.ServicePort) bool { return TargetPort(p, w.Spec.Template.Spec) != 0 })
	return listens && matches(service, w)
}

// servicesOf returns the Services that are meant for the next pods. One that
// reaches only the live pods counts: losing its port is a fault for tests to find.
func (s relatedObjects) servicesOf(next *manifest.Workload, live *readiness.Fleet) []*corev1.Service {
	return lists.Filter(s.services, func(service *corev1.Service) bool {
		lostPort := live != nil && matches(service, next) && selects(service, live.Workload)
		return selects(service, next) || lostPort
	})
}

// partialServicesOf returns the Services that pick some of the workload's pods by a label which
// they get later: a pod's own name, or a role such as the leader's.
func (s relatedObjects) partialServicesOf(w *Workload) []*corev1.Service {
	return lists.Filter(s.services, func(service *corev1.Service) bool {
		return service.Namespace == w.GetNamespace() && w.narrowedBy(service.Spec.Selector) && !s.anyTemplateHas(service.Namespace, service.Spec.Selector)
	})
}

// narrowedBy reports whether the selector asks for more than the workload's template has, and for
// nothing that it rules out.
func (w *Workload) narrowedBy(selector map[string]string) bool {
	template := labels.Set(w.Next.Spec.Template.Labels)
	own, _, _ := unstructured.NestedStringMap(w.Object, "spec", "selector", "matchLabels")
	narrows := len(own) > 0 && labels.SelectorFromSet(own).Matches(labels.Set(selector))
	if pod, byName := selector[appsv1.StatefulSetPodNameLabel]; byName {
		narrows = w.hasPod(pod)
	}
	return narrows && !labels.Conflicts(template, selector) && !labels.SelectorFromSet(selector).Matches(template)
}

func (s relatedObjects) anyTemplateHas(namespace string, selector map[string]string) bool {
	return slices.ContainsFunc(s.objects, func(o *unstructured.Unstructured) bool {
		template := manifest.Resource{Unstructured: o}.Template()
		return template != nil && o.GetNamespace() == namespace && labels.SelectorFromSet(selector).Matches(labels.Set(template.Labels))
	})
}

// abandoning returns the workload's Services that reach some old pods now, and will not once they are rewritten.
func (s relatedObjects) abandoning(w *Workload, old *manifest.Workload) []*corev1.Service {
	return lists.Filter(w.Services, func(service *corev1.Service) bool {
		live, reaches := lists.Find(s.liveServices, func(live *corev1.Service) bool { return live.Name == service.Name && selects(live, old) })
		return reaches && (!selects(service, old) || movesPort(live, service, old.Spec.Template.Spec))
	})
}

// cannotWait reports whether pods may need the new form of a Service before they can get ready: to find
// each other, or to call a port that it does not have yet.
func (s relatedObjects) cannotWait(service *corev1.Service) bool {
	live, found := lists.Find(s.liveServices, func(live *corev1.Service) bool { return ServiceKey(live) == ServiceKey(service) })
	return service.Spec.PublishNotReadyAddresses || found && slices.ContainsFunc(service.Spec.Ports, func(port corev1.ServicePort) bool {
		return !slices.ContainsFunc(live.Spec.Ports, func(p corev1.ServicePort) bool { return p.Port == port.Port })
	})
}

// switches returns the Services that must wait for the workload's new pods, as they are to leave its
// old pods, or those of another workload of the release.
func (s relatedObjects) switches(w *Workload, in Input) (keys []manifest.Key) {
	if w.Policy.Wait != readiness.WithItsLayer {
		return nil
	}
	old := manifest.Workloads(in.Dropped)
	for _, c := range in.Changes {
		if c.Fleet != nil {
			old = append(old, c.Fleet.Workload)
		}
	}
	services := lists.FlatMap(old, func(old *manifest.Workload) []*corev1.Service { return s.abandoning(w, old) })
	return lists.Map(lists.Unique(slices.DeleteFunc(services, s.cannotWait), ServiceKey), ServiceKey)
}

// movesPort reports whether a port that the Service keeps will lead to a port
// that the old pods are not known to have.
func movesPort(live, next *corev1.Service, old corev1.PodSpec) bool {
	for _, port := range next.Spec.Ports {
		i := slices.IndexFunc(live.Spec.Ports, func(p corev1.ServicePort) bool {
			return p.Protocol == port.Protocol && (p.Port == port.Port || p.Name == port.Name)
		})
		if i < 0 {
			continue
		}
		was, will := TargetPort(live.Spec.Ports[i], old), TargetPort(port, old)
		if will != was && !declares(old, will) {
			return true
		}
	}
	return false
}

// TargetPort returns the port of the pod that a Service's port leads to, or 0
// if the pod has none of that name.
func TargetPort(port corev1.ServicePort, pod corev1.PodSpec) int32 {
	name := port.TargetPort.StrVal
	switch {
	case name == "" && port.TargetPort.IntVal == 0:
		return port.Port
	case name == "":
		return port.TargetPort.IntVal
	}
	named, _ := lists.Find(ports(pod), func(p corev1.ContainerPort) bool { return p.Name == name })
	return named.ContainerPort
}

func declares(pod corev1.PodSpec, port int32) bool {
	return slices.ContainsFunc(ports(pod), func(p corev1.ContainerPort) bool { return p.ContainerPort == port })
}

func ports(pod corev1.PodSpec) []corev1.ContainerPort {
	return lists.FlatMap(manifest.Containers(pod), func(c corev1.Container) []corev1.ContainerPort { return c.Ports })
}

// exclusiveClaim returns the name of a claim that two of the workload's pods
// may be unable to mount at once, or "".
func (s relatedObjects) exclusiveClaim(w *manifest.Workload) string {
	for _, claim := range s.claims {
		shared := slices.Contains(claim.Spec.AccessModes, corev1.ReadWriteMany) || slices.Contains(claim.Spec.AccessModes, corev1.ReadOnlyMany)
		if !shared && claim.Namespace == w.Namespace && slices.Contains(w.Claims(), claim.Name) {
			return claim.Name
		}
	}
	return ""
}
