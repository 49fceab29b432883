package cluster

import (
	"context"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/progressive-helm/progressive-helm/internal/manifest"
	"github.com/progressive-helm/progressive-helm/internal/readiness"
	"github.com/progressive-helm/progressive-helm/internal/report"
)

// Look returns an object and what it controls, as the watches have them. Only
// the first look at a kind makes requests. Look before creating something that
// may be gone in a moment. What it returns must not be changed.
func (c *Client) Look(ctx context.Context, key manifest.Key) (readiness.Subject, error) {
	var s readiness.Subject
	objects, err := c.watch(ctx, scopeOf(key))
	if err != nil {
		return s, err
	}
	if s.Object, s.Deleted, err = objects.get(key.Name); s.Object == nil || err != nil {
		return s, err
	}

	// Pods are found by owner: a test's pod often carries the workload's labels.
	owners := []types.UID{s.Object.GetUID()}
	switch key.GroupKind() {
	case manifest.Deployment:
		s.ReplicaSets, err = controlledBy[*appsv1.ReplicaSet](ctx, c, manifest.ReplicaSet, key.Namespace, owners)
		for _, set := range s.ReplicaSets {
			owners = append(owners, set.UID)
		}
		// Under revisionHistoryLimit 0, a ReplicaSet goes before its pods do.
		if sets, _ := c.watches.lookup(scope{kind: manifest.ReplicaSet, namespace: key.Namespace}); sets != nil {
			owners = append(owners, sets.goneFrom(s.Object)...)
		}
	case manifest.DaemonSet:
		s.Revisions, err = controlledBy[*appsv1.ControllerRevision](ctx, c, manifest.ControllerRevision, key.Namespace, owners)
	case manifest.StatefulSet, manifest.Job:
	default:
		return s, nil
	}
	if err == nil {
		s.Pods, err = controlledBy[*corev1.Pod](ctx, c, manifest.Pod, key.Namespace, owners)
	}
	return s, err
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
			Message: key.String() + " was deleted meanwhile", Remedy: "find out what deleted it",
		}
	}
	return readiness.NewFleet(s), nil
}

// Pod returns the present state of a pod, or nil if it is gone or going.
func (c *Client) Pod(ctx context.Context, pod *corev1.Pod) (*corev1.Pod, error) {
	s, err := c.Look(ctx, PodKey(pod))
	if now, ok := s.Object.(*corev1.Pod); ok && !s.Deleted && now.UID == pod.UID && !readiness.Terminating(now) {
		return now, err
	}
	return nil, err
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
	return where(objects, func(o T) bool {
		owner := metav1.GetControllerOfNoCopy(o)
		return owner != nil && slices.Contains(owners, owner.UID)
	})
}

// HasEndpoint reports whether a Service has been given an endpoint.
func (c *Client) HasEndpoint(ctx context.Context, service manifest.Key) (bool, error) {
	objects, err := c.watch(ctx, scope{kind: manifest.EndpointSlice, namespace: service.Namespace})
	if err != nil {
		return false, err
	}
	found, err := where(objects, func(s *discoveryv1.EndpointSlice) bool {
		return s.Labels[discoveryv1.LabelServiceName] == service.Name && len(s.Endpoints) > 0
	})
	return len(found) > 0, err
}

// AwaitGone waits until objects that were deleted are no longer there.
func (c *Client) AwaitGone(ctx context.Context, timeout time.Duration, keys ...manifest.Key) error {
	deadline := time.Now().Add(timeout)
	for _, key := range keys {
		// Most objects go at once, and then need no watch.
		live, err := c.Get(ctx, key)
		if err != nil {
			return err
		}
		if live == nil {
			continue
		}
		if objects, _ := c.watches.lookup(scopeOf(key)); objects != nil {
			objects.wrote(live)
		}
		err = c.Until(ctx, func() (bool, error) {
			s, err := c.Look(ctx, key)
			if err != nil || s.Object == nil || s.Deleted || s.Object.GetUID() != live.GetUID() {
				return true, err
			}
			if time.Now().After(deadline) {
				return true, &report.Cause{
					Code: report.Timeout, Resource: key.String(), Message: key.String() + " was deleted, but is still there",
					Remedy: "check its finalizers and its node, or raise --timeout",
				}
			}
			return false, nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}
