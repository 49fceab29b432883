package cluster

import (
	"context"
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/progressive-helm/progressive-helm/internal/manifest"
	"github.com/progressive-helm/progressive-helm/internal/report"
)

// Delete starts to delete an object and its dependents. A missing object is
// no error.
func (c *Client) Delete(ctx context.Context, key manifest.Key) error {
	return c.delete(ctx, key, metav1.DeleteOptions{PropagationPolicy: new(metav1.DeletePropagationBackground)})
}

// DeleteWithPods is Delete, but the object stays until its pods have gone, so
// that AwaitGone covers them.
func (c *Client) DeleteWithPods(ctx context.Context, key manifest.Key) error {
	if !key.RunsPods() || key.Is(manifest.Pod) {
		return c.Delete(ctx, key)
	}
	return c.delete(ctx, key, metav1.DeleteOptions{PropagationPolicy: new(metav1.DeletePropagationForeground)})
}

// DeleteLeavingPods is Delete, but the object's dependents are orphaned.
func (c *Client) DeleteLeavingPods(ctx context.Context, key manifest.Key) error {
	return c.delete(ctx, key, metav1.DeleteOptions{PropagationPolicy: new(metav1.DeletePropagationOrphan)})
}

// DeletePod deletes that very pod, and never a successor of the same name.
func (c *Client) DeletePod(ctx context.Context, pod metav1.Object) error {
	key := manifest.NewKey(manifest.Pod, pod.GetNamespace(), pod.GetName())
	if err := c.deleteIf(ctx, key, metav1.Preconditions{UID: new(pod.GetUID())}); err != nil {
		return err
	}
	c.watches.deleted(key, pod.GetUID())
	return nil
}

// deleteIf deletes an object only if it meets the preconditions. A mismatch is no error.
func (c *Client) deleteIf(ctx context.Context, key manifest.Key, preconditions metav1.Preconditions) error {
	if err := c.delete(ctx, key, metav1.DeleteOptions{Preconditions: &preconditions}); !apierrors.IsConflict(err) {
		return err
	}
	return nil
}

func (c *Client) delete(ctx context.Context, key manifest.Key, options metav1.DeleteOptions) error {
	api, err := c.resource(key.GroupKind(), "", key.Namespace)
	if err == nil {
		ctx, done := withWriteGrace(ctx)
		defer done()
		err = api.Delete(ctx, key.Name, options)
	}
	return IgnoreAbsent(err)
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
		if objects := c.watches.lookup(scopeOf(key)); objects != nil {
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
					Remedy: stuckDeletionRemedy(key, s.Object.GetFinalizers()) + ", or raise --timeout",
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

func stuckDeletionRemedy(key manifest.Key, finalizers []string) string {
	if key.RunsPods() || len(finalizers) == 0 {
		return "check the finalizers of that object, and the nodes of any pods"
	}
	return "check the controller of the finalizer " + report.Some(finalizers)
}

// Sweep removes the temporary objects of any run of the tagged release in a
// namespace: preview pods, steered tests, their Services and their copies of configuration, and
// the labels on other pods. It returns the deleted objects, which may take a while to go.
// It leaves the Services of a traffic step.
func (c *Client) Sweep(ctx context.Context, namespace, tag string) ([]manifest.Key, error) {
	var deleted []manifest.Key
	for _, kind := range []schema.GroupKind{manifest.Service, manifest.Job, manifest.Pod, manifest.ConfigMap, manifest.Secret} {
		objects, err := c.List(ctx, kind, namespace, manifest.TemporaryLabel+"="+tag+",!"+manifest.CopyOfLabel)
		if err != nil && !apierrors.IsForbidden(err) { // a user who may not list a kind has made none
			return nil, err
		}
		for _, o := range objects {
			if err := c.Delete(ctx, manifest.KeyOf(o)); err != nil {
				return nil, err
			}
			deleted = append(deleted, manifest.KeyOf(o))
		}
	}
	pods, err := c.List(ctx, manifest.Pod, namespace, manifest.TargetLabel)
	if err != nil && !apierrors.IsForbidden(err) {
		return nil, err
	}
	return deleted, Each(ctx, pods, func(_ int, pod *unstructured.Unstructured) error {
		if !strings.HasPrefix(pod.GetLabels()[manifest.TargetLabel], tag) {
			return nil
		}
		return IgnoreAbsent(c.Label(ctx, manifest.KeyOf(pod), manifest.TargetLabel, nil))
	})
}

// askAgainAfter is when a refused eviction is tried again although no budget has
// been seen to change.
const askAgainAfter = 15 * time.Second

type refusal struct {
	why     string
	at      time.Time
	budgets uint64
}

// Evict deletes that very pod if its PodDisruptionBudget allows, and otherwise
// returns why not. Call it as often as is convenient: it asks again only when a
// budget has changed.
func (c *Client) Evict(ctx context.Context, pod *corev1.Pod) (why string, err error) {
	budgets := c.watchOptional(ctx, scope{kind: manifest.DisruptionBudget, namespace: pod.Namespace}).resourceVersion()
	stored, _ := c.refusals.Load(pod.UID)
	if last, ok := stored.(refusal); ok && last.budgets == budgets && time.Since(last.at) < askAgainAfter {
		return last.why, nil
	}

	eviction := &policyv1.Eviction{
		ObjectMeta:    metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name},
		DeleteOptions: &metav1.DeleteOptions{Preconditions: metav1.NewUIDPreconditions(string(pod.UID)), DryRun: c.dryRun},
	}
	// Without MaxRetries(0), client-go would sleep and retry on a 429.
	err = c.core.RESTClient().Post().Namespace(pod.Namespace).Resource("pods").Name(pod.Name).SubResource("eviction").
		VersionedParams(&metav1.CreateOptions{DryRun: c.dryRun}, scheme.ParameterCodec). // webhooks read the dry run from here
		Body(eviction).MaxRetries(0).Do(ctx).Error()
	switch {
	case apierrors.IsTooManyRequests(err):
		why = err.Error()
		if cause, found := apierrors.StatusCause(err, policyv1.DisruptionBudgetCause); found {
			why = cause.Message
		}
		c.refusals.Store(pod.UID, refusal{why: why, at: time.Now(), budgets: budgets})
	case err != nil && !apierrors.IsNotFound(err) && !apierrors.IsConflict(err):
		return "", fmt.Errorf("evicting pod %s: %w", pod.Name, err)
	case err == nil && c.dryRun == nil:
		c.watches.deleted(PodKey(pod), pod.UID)
	}
	return why, nil
}

// TryEvict returns the error with which the server would refuse an eviction, whatever the pod's budget says.
func (c *Client) TryEvict(ctx context.Context, pod *corev1.Pod) error {
	_, err := c.DryRun().Evict(ctx, pod)
	return err
}
