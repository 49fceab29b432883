// Package manifest defines the plain types that every other package shares: a
// rendered resource, a hook, and a workload of any kind.
package manifest

import (
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/rand"

	"github.com/progressive-helm/progressive-helm/internal/lists"
)

// The kinds that get special treatment.
var (
	Deployment         = schema.GroupKind{Group: "apps", Kind: "Deployment"}
	StatefulSet        = schema.GroupKind{Group: "apps", Kind: "StatefulSet"}
	DaemonSet          = schema.GroupKind{Group: "apps", Kind: "DaemonSet"}
	ReplicaSet         = schema.GroupKind{Group: "apps", Kind: "ReplicaSet"}
	ControllerRevision = schema.GroupKind{Group: "apps", Kind: "ControllerRevision"}
	Job                = schema.GroupKind{Group: "batch", Kind: "Job"}
	Pod                = schema.GroupKind{Kind: "Pod"}
	Service            = schema.GroupKind{Kind: "Service"}
	ConfigMap          = schema.GroupKind{Kind: "ConfigMap"}
	Secret             = schema.GroupKind{Kind: "Secret"}
	Claim              = schema.GroupKind{Kind: "PersistentVolumeClaim"}
	Volume             = schema.GroupKind{Kind: "PersistentVolume"}
	Quota              = schema.GroupKind{Kind: "ResourceQuota"}
	Namespace          = schema.GroupKind{Kind: "Namespace"}
	Autoscaler         = schema.GroupKind{Group: "autoscaling", Kind: "HorizontalPodAutoscaler"}
	NetworkPolicy      = schema.GroupKind{Group: "networking.k8s.io", Kind: "NetworkPolicy"}
	Ingress            = schema.GroupKind{Group: "networking.k8s.io", Kind: "Ingress"}
	HTTPRoute          = schema.GroupKind{Group: "gateway.networking.k8s.io", Kind: "HTTPRoute"}
	Gateway            = schema.GroupKind{Group: HTTPRoute.Group, Kind: "Gateway"}
	EndpointSlice      = schema.GroupKind{Group: "discovery.k8s.io", Kind: "EndpointSlice"}
	ClusterEvent       = schema.GroupKind{Kind: "Event"}
	StorageClass       = schema.GroupKind{Group: "storage.k8s.io", Kind: "StorageClass"}
	DisruptionBudget   = schema.GroupKind{Group: "policy", Kind: "PodDisruptionBudget"}
	APIService         = schema.GroupKind{Group: "apiregistration.k8s.io", Kind: "APIService"}
	Lease              = schema.GroupKind{Group: "coordination.k8s.io", Kind: "Lease"}
	CRD                = schema.GroupKind{Group: "apiextensions.k8s.io", Kind: "CustomResourceDefinition"}
)

// Key identifies an object whatever API version it is written in.
type Key struct {
	Group     string `json:"group,omitempty"`
	Kind      string `json:"kind"`
	Namespace string `json:"namespace,omitempty"`
	Name      string `json:"name"`
}

// NewKey returns the key of the named object.
func NewKey(kind schema.GroupKind, namespace, name string) Key {
	return Key{Group: kind.Group, Kind: kind.Kind, Namespace: namespace, Name: name}
}

// KeyOf returns the key of an object.
func KeyOf(o *unstructured.Unstructured) Key {
	return NewKey(o.GroupVersionKind().GroupKind(), o.GetNamespace(), o.GetName())
}

// String gives the form that people read: Deployment/web.
func (k Key) String() string { return k.Kind + "/" + k.Name }

// GroupKind returns the object's kind.
func (k Key) GroupKind() schema.GroupKind { return schema.GroupKind{Group: k.Group, Kind: k.Kind} }

// Is reports whether the object is of one of the kinds.
func (k Key) Is(kinds ...schema.GroupKind) bool { return slices.Contains(kinds, k.GroupKind()) }

// Custom reports whether the object's kind is from outside the Kubernetes project.
func (k Key) Custom() bool {
	return strings.Contains(k.Group, ".") && !strings.HasSuffix(k.Group, ".k8s.io")
}

// IsWorkload reports whether a controller rolls the object's pods.
func (k Key) IsWorkload() bool { return k.Is(Deployment, StatefulSet, DaemonSet) }

// RunsPods reports whether writing the object starts pods at once.
func (k Key) RunsPods() bool { return k.IsWorkload() || k.Is(ReplicaSet, Job, Pod) }

// StoresData reports whether deleting the object loses something that creating
// it again does not bring back.
func (k Key) StoresData() bool { return k.Is(Claim, Volume, CRD, Namespace) }

// Resource is one object of a rendered chart.
type Resource struct {
	*unstructured.Unstructured

	// Source is the template that made it, such as web/templates/service.yaml.
	Source string
	// Added has the annotations that are honoured but never written: those that the
	// settings give it, and any that the API would reject. AddedBy says where each is.
	Added, AddedBy map[string]string
}

// Key returns the resource's identity.
func (r Resource) Key() Key { return KeyOf(r.Unstructured) }

// Clone returns a copy that may be changed freely.
func (r Resource) Clone() Resource {
	r.Unstructured, r.Added, r.AddedBy = r.DeepCopy(), maps.Clone(r.Added), maps.Clone(r.AddedBy)
	return r
}

// Index finds resources by their key.
func Index(resources []Resource) map[Key]Resource { return lists.Index(resources, Resource.Key) }

// Set makes keys quick to look up.
func Set(keys []Key) map[Key]bool {
	set := map[Key]bool{}
	for _, key := range keys {
		set[key] = true
	}
	return set
}

// Keys returns the keys of the resources, in their order.
func Keys(resources []Resource) []Key { return lists.Map(resources, Resource.Key) }

// Without returns the resources that are not among others, in their order.
func Without(resources, others []Resource) []Resource {
	index := Index(others)
	return slices.DeleteFunc(slices.Clone(resources), func(r Resource) bool { return index[r.Key()].Unstructured != nil })
}

// As reads an object into a typed struct. Fields that T lacks are ignored.
func As[T any](o *unstructured.Unstructured) (*T, error) {
	typed := new(T)
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(o.Object, typed); err != nil {
		if misfits := Misfits(o.Object, reflect.TypeFor[T]()); misfits != nil {
			err = errors.New(misfits[0].Says(false))
		}
		return nil, fmt.Errorf("%s is malformed: %w", KeyOf(o), err)
	}
	return typed, nil
}

// From is the reverse of As, for one of Kubernetes' own types, which always convert. The struct
// must carry its kind and API version.
func From(typed metav1.Object) *unstructured.Unstructured {
	fields, _ := runtime.DefaultUnstructuredConverter.ToUnstructured(typed)
	return &unstructured.Unstructured{Object: fields}
}

// GeneratedName returns a name such as the API server makes of a generateName.
func GeneratedName(prefix string) string { return prefix[:min(len(prefix), 58)] + rand.String(5) }
