package cluster

import (
	"context"
	"fmt"
	"maps"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/progressive-helm/progressive-helm/internal/lists"
	"github.com/progressive-helm/progressive-helm/internal/manifest"
	"github.com/progressive-helm/progressive-helm/internal/readiness"
	"github.com/progressive-helm/progressive-helm/internal/report"
)

// Look returns an object, and the related objects that its verdict needs, from the watches.
// Only the first look at a kind makes requests. Look before creating something
// that may be gone in a moment. The result must not be changed.
func (c *Client) Look(ctx context.Context, key manifest.Key) (readiness.Subject, error) {
	var s readiness.Subject
	objects, err := c.watch(ctx, scopeOf(key))
	if err != nil {
		return s, err
	}
	if s.Object, s.Deleted, err = objects.get(key.Name); s.Object == nil || err != nil {
		return s, err
	}
	switch o := s.Object.(type) {
	case *corev1.PersistentVolumeClaim:
		err = c.addConsumers(ctx, &s, o)
	case *corev1.Service:
		if o.Spec.Type == corev1.ServiceTypeLoadBalancer {
			s.Events = c.warnings(ctx, s)
		}
	default:
		if key.RunsPods() {
			err = c.addPods(ctx, &s, key)
			s.Events = c.warnings(ctx, s)
		}
		s.DeclaresStatus = key.Custom() && c.declaresStatus(key.GroupKind())
	}
	return s, err
}

// LookBatched is Look for one of many objects of a release. It finds the Secrets and
// ConfigMaps by Helm's label, with one watch for them all.
func (c *Client) LookBatched(ctx context.Context, key manifest.Key) (readiness.Subject, error) {
	if key.IsConfig() {
		helms := c.watchOptional(ctx, scope{kind: key.GroupKind(), namespace: key.Namespace, labels: manifest.ManagedByLabel + "=Helm"})
		if o, deleted, err := helms.get(key.Name); o != nil && !deleted && err == nil {
			return readiness.Subject{Object: o}, nil
		}
	}
	s, err := c.Look(ctx, key)
	return s, IgnoreAbsent(err)
}

// addPods finds the pods by owner: a test's pod often carries the workload's labels.
func (c *Client) addPods(ctx context.Context, s *readiness.Subject, key manifest.Key) (err error) {
	owners := []types.UID{s.Object.GetUID()}
	switch key.GroupKind() {
	case manifest.Pod:
		return nil
	case manifest.Deployment:
		s.ReplicaSets, err = controlledBy[*appsv1.ReplicaSet](ctx, c, manifest.ReplicaSet, key.Namespace, owners)
		owners = append(owners, lists.Map(s.ReplicaSets, (*appsv1.ReplicaSet).GetUID)...)
		// Under revisionHistoryLimit 0, a ReplicaSet goes before its pods do.
		owners = append(owners, c.watches.lookup(scope{kind: manifest.ReplicaSet, namespace: key.Namespace}).deletedUnder(s.Object)...)
	case manifest.DaemonSet:
		s.Revisions, err = controlledBy[*appsv1.ControllerRevision](ctx, c, manifest.ControllerRevision, key.Namespace, owners)
	}
	if err == nil {
		s.Pods, err = controlledBy[*corev1.Pod](ctx, c, manifest.Pod, key.Namespace, owners)
	}
	return err
}

// addConsumers finds out whether an unbound claim waits for a pod, and whether a pod mounts it.
func (c *Client) addConsumers(ctx context.Context, s *readiness.Subject, claim *corev1.PersistentVolumeClaim) error {
	if claim.Status.Phase == corev1.ClaimBound {
		return nil
	}
	if name := claim.Spec.StorageClassName; name != nil && *name != "" {
		o, _, _ := c.watchOptional(ctx, scope{kind: manifest.StorageClass}).get(*name)
		class, known := o.(*storagev1.StorageClass)
		s.BindsLate = known && class.VolumeBindingMode != nil && *class.VolumeBindingMode == storagev1.VolumeBindingWaitForFirstConsumer
	}
	ofClaims := c.watchOptional(ctx, scope{kind: manifest.ClusterEvent, namespace: claim.Namespace, fields: "involvedObject.kind=" + manifest.Claim.Kind})
	s.Events, _ = under[*corev1.Event](ofClaims, []types.UID{claim.UID})

	pods, err := c.watch(ctx, scope{kind: manifest.Pod, namespace: claim.Namespace})
	if err == nil {
		s.Pods, err = where(pods, func(pod *corev1.Pod) bool { return slices.Contains(manifest.Claims(pod.Spec), claim.Name) })
	}
	return err
}

func (c *Client) warnings(ctx context.Context, s readiness.Subject) readiness.Events {
	about := append([]types.UID{s.Object.GetUID()}, lists.Map(s.Pods, (*corev1.Pod).GetUID)...)
	all := c.watchOptional(ctx, scope{kind: manifest.ClusterEvent, namespace: s.Object.GetNamespace(), fields: "type=" + corev1.EventTypeWarning})
	events, _ := under[*corev1.Event](all, about)
	return events
}

// declaresStatus asks discovery, which every user may read, and not the CRD.
func (c *Client) declaresStatus(kind schema.GroupKind) bool {
	mapping, err := c.mapper.RESTMapping(kind)
	if err != nil {
		return false
	}
	served, err := c.Discovery.ServerResourcesForGroupVersion(mapping.Resource.GroupVersion().String())
	return err == nil && slices.ContainsFunc(served.APIResources, func(r metav1.APIResource) bool { return r.Name == mapping.Resource.Resource+"/status" })
}

// Cursor returns a number that changes whenever an object with the labels does.
func (c *Client) Cursor(ctx context.Context, kind schema.GroupKind, namespace, labels string) (uint64, error) {
	objects, err := c.watch(ctx, scope{kind: kind, namespace: namespace, labels: labels})
	return objects.resourceVersion(), err
}

// Fleet is Look for a workload that must exist.
func (c *Client) Fleet(ctx context.Context, key manifest.Key) (readiness.Fleet, error) {
	s, err := c.Look(ctx, key)
	if err != nil {
		return readiness.Fleet{}, err
	}
	if s.Object == nil || s.Deleted {
		return readiness.Fleet{}, &report.Cause{
			Code: report.ResourceFailed, Resource: key.String(),
			Message: key.String() + " was deleted meanwhile", Remedy: "find out what deleted the resource",
		}
	}
	return readiness.NewFleet(s), nil
}

// PodsOf returns the pods of some workloads. It passes over one that cannot be read: a wait for that workload will tell.
func (c *Client) PodsOf(ctx context.Context, workloads ...manifest.Key) []*corev1.Pod {
	return lists.FlatMap(workloads, func(key manifest.Key) []*corev1.Pod {
		if f, err := c.Fleet(ctx, key); err == nil {
			return f.Pods()
		}
		return nil
	})
}

// Pod returns the present state of a pod, or nil if it is gone or going.
func (c *Client) Pod(ctx context.Context, pod *corev1.Pod) (*corev1.Pod, error) {
	s, err := c.Look(ctx, PodKey(pod))
	if now, ok := s.Object.(*corev1.Pod); ok && !s.Deleted && now.UID == pod.UID && !readiness.Terminating(now) {
		return now, err
	}
	return nil, err
}

// Refresh asks the server for some pods of a namespace that have been looked at, with one request,
// so that the next look shows them as they are now. A watch that hangs looks like one with no news.
func (c *Client) Refresh(ctx context.Context, pods []*corev1.Pod) error {
	if len(pods) == 0 {
		return nil
	}
	shared := labels.Set(maps.Clone(pods[0].Labels))
	for _, pod := range pods {
		maps.DeleteFunc(shared, func(key, value string) bool { return pod.Labels[key] != value })
	}
	f := c.watches.reflectorOf(scopeOf(PodKey(pods[0])))
	list, err := f.api.List(ctx, metav1.ListOptions{LabelSelector: shared.String()})
	if err != nil {
		return fmt.Errorf("reading its pods: %w", err)
	}
	f.cache.refresh(list, shared.AsSelector())
	return nil
}

// PodKey returns a pod's identity.
func PodKey(pod *corev1.Pod) manifest.Key {
	return manifest.NewKey(manifest.Pod, pod.Namespace, pod.Name)
}

func controlledBy[T metav1.Object](ctx context.Context, c *Client, kind schema.GroupKind, namespace string, owners []types.UID) ([]T, error) {
	objects, err := c.watch(ctx, scope{kind: kind, namespace: namespace})
	if err != nil {
		return nil, err
	}
	return under[T](objects, owners)
}

// UnderQuota reports whether a namespace has a ResourceQuota, or may have. A pod counts against one until it has stopped.
func (c *Client) UnderQuota(ctx context.Context, namespace string) bool {
	quotas, err := c.List(ctx, manifest.Quota, namespace, "")
	return err != nil || len(quotas) > 0
}

// InEndpoints reports whether a Service still sends new connections to any of some pods of a namespace.
func (c *Client) InEndpoints(ctx context.Context, namespace string, pods []*corev1.Pod) (bool, error) {
	uids := lists.Map(pods, (*corev1.Pod).GetUID)
	found, err := c.endpoints(ctx, namespace, func(s *discoveryv1.EndpointSlice) bool {
		return slices.ContainsFunc(s.Endpoints, func(e discoveryv1.Endpoint) bool {
			return takesConnections(e) && slices.Contains(uids, e.TargetRef.UID)
		})
	})
	return len(found) > 0, err
}

// HasEndpoint reports whether a Service has been given an endpoint.
func (c *Client) HasEndpoint(ctx context.Context, service manifest.Key) (bool, error) {
	found, err := c.endpointsOf(ctx, service)
	return len(found) > 0, err
}

// ReadyEndpoints counts the ready pods that a Service leads to.
func (c *Client) ReadyEndpoints(ctx context.Context, service manifest.Key) (int, error) {
	found, err := c.endpointsOf(ctx, service)
	// A pod has an endpoint for each address family.
	return len(lists.Unique(lists.Filter(found, takesConnections), func(e discoveryv1.Endpoint) types.UID { return e.TargetRef.UID })), err
}

func takesConnections(e discoveryv1.Endpoint) bool {
	return e.TargetRef != nil && (e.Conditions.Ready == nil || *e.Conditions.Ready)
}

func (c *Client) endpointsOf(ctx context.Context, service manifest.Key) ([]discoveryv1.Endpoint, error) {
	return c.endpoints(ctx, service.Namespace, func(s *discoveryv1.EndpointSlice) bool { return s.Labels[discoveryv1.LabelServiceName] == service.Name })
}

// endpoints returns those of a namespace's EndpointSlices that pass a test.
func (c *Client) endpoints(ctx context.Context, namespace string, test func(*discoveryv1.EndpointSlice) bool) ([]discoveryv1.Endpoint, error) {
	objects, err := c.watch(ctx, scope{kind: manifest.EndpointSlice, namespace: namespace})
	if err != nil {
		return nil, err
	}
	found, err := where(objects, test)
	return lists.FlatMap(found, func(s *discoveryv1.EndpointSlice) []discoveryv1.Endpoint { return s.Endpoints }), err
}
