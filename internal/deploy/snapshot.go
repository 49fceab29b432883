package deploy

import (
	"context"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/progressive-helm/progressive-helm/internal/cluster"
	"github.com/progressive-helm/progressive-helm/internal/manifest"
	"github.com/progressive-helm/progressive-helm/internal/plan"
)

// snapshot adds everything in the cluster that the plan depends on.
func (d *deployment) snapshot(ctx context.Context, in *plan.Input) error {
	var namespaces []string
	for _, c := range in.Changes {
		if c.Key().IsWorkload() && !slices.Contains(namespaces, c.GetNamespace()) {
			namespaces = append(namespaces, c.GetNamespace())
		}
	}
	err := cluster.Each(ctx, in.Changes, func(i int, c plan.Change) (err error) {
		if c.Live, err = d.cluster.GetLike(ctx, c.Unstructured); err != nil {
			return fmt.Errorf("reading %s: %w", c.Key(), err)
		}
		if c.Live != nil && c.Key().IsWorkload() {
			fleet, err := d.cluster.Fleet(ctx, c.Key())
			if err != nil {
				return err
			}
			c.Fleet = &fleet
		}
		in.Changes[i] = c
		return nil
	})
	if err == nil {
		in.Nearby, err = d.nearby(ctx, namespaces)
	}
	return err
}

func (d *deployment) nearby(ctx context.Context, namespaces []string) ([]*unstructured.Unstructured, error) {
	var nearby []*unstructured.Unstructured
	for _, namespace := range namespaces {
		for _, kind := range []schema.GroupKind{manifest.Service, manifest.Claim, manifest.Autoscaler, manifest.NetworkPolicy} {
			objects, err := d.cluster.List(ctx, kind, namespace, "")
			if apierrors.IsForbidden(err) {
				d.report.Warn("%s objects outside the release are not taken into account: %v", kind.Kind, err)
			} else if err != nil {
				return nil, fmt.Errorf("listing %s objects: %w", kind.Kind, err)
			}
			nearby = append(nearby, objects...)
		}
	}
	return nearby, nil
}
