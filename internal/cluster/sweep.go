package cluster

import (
	"context"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/progressive-helm/progressive-helm/internal/manifest"
)

// Sweep removes the temporary objects of any run of the tagged release in a
// namespace: preview pods, steered tests, their Services, and the labels on the
// pods under test. It returns the deleted objects, which may take a while to go.
func (c *Client) Sweep(ctx context.Context, namespace, tag string) ([]manifest.Key, error) {
	var deleted []manifest.Key
	for _, kind := range []schema.GroupKind{manifest.Service, manifest.Job, manifest.Pod} {
		objects, err := c.List(ctx, kind, namespace, manifest.TemporaryLabel+"="+tag)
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
	for _, pod := range pods {
		if !strings.HasPrefix(pod.GetLabels()[manifest.TargetLabel], tag) {
			continue
		}
		if err := c.Label(ctx, manifest.KeyOf(pod), manifest.TargetLabel, nil); err != nil && !absent(err) {
			return nil, err
		}
	}
	return deleted, nil
}
