package cluster

import (
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/progressive-helm/progressive-helm/internal/manifest"
)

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
