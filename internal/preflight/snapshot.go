package preflight

import (
	"context"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/progressive-helm/progressive-helm/internal/cluster"
	"github.com/progressive-helm/progressive-helm/internal/lists"
	"github.com/progressive-helm/progressive-helm/internal/manifest"
	"github.com/progressive-helm/progressive-helm/internal/plan"
)

// snapshot adds everything in the cluster that the plan depends on.
func (c Checker) snapshot(ctx context.Context, in *plan.Input) error {
	listed := c.Cluster.Prefetch(ctx, plan.Resources(in.Changes))
	err := cluster.Each(ctx, in.Changes, func(i int, change plan.Change) (err error) {
		if change.Live = listed[change.Key()]; change.Live == nil {
			change.Live, err = c.Cluster.GetLike(ctx, change.Unstructured)
		}
		if err != nil {
			return fmt.Errorf("reading %s: %w", change.Key(), err)
		}
		if change.Live != nil && change.Key().IsWorkload() {
			fleet, err := c.Cluster.Fleet(ctx, change.Key())
			if err != nil {
				return err
			}
			change.Fleet = &fleet
		}
		in.Changes[i] = change
		return nil
	})
	if err == nil {
		in.Nearby, err = c.nearby(ctx, in.Changes)
	}
	return err
}

func (c Checker) nearby(ctx context.Context, changes []plan.Change) (nearby []*unstructured.Unstructured, _ error) {
	workloads := lists.Filter(changes, func(change plan.Change) bool { return change.Key().IsWorkload() })
	for _, change := range lists.Unique(workloads, plan.Change.GetNamespace) {
		for _, kind := range []schema.GroupKind{manifest.Service, manifest.Claim, manifest.Autoscaler, manifest.NetworkPolicy} {
			objects, err := c.Cluster.List(ctx, kind, change.GetNamespace(), "")
			if apierrors.IsForbidden(err) {
				c.Report.Warn("%s objects outside the release are not taken into account: %v", kind.Kind, err)
			} else if err != nil {
				return nil, fmt.Errorf("listing %s objects: %w", kind.Kind, err)
			}
			nearby = append(nearby, objects...)
		}
	}
	return append(nearby, c.balancers(ctx, workloads)...), nil
}

// balancers lists what may send users to a preview pod. Most clusters lack most of these kinds,
// and a deployer need not be allowed to list any, so an error is no news.
func (c Checker) balancers(ctx context.Context, workloads []plan.Change) (found []*unstructured.Unstructured) {
	deployments := lists.Filter(workloads, func(change plan.Change) bool { return change.Live != nil && change.Key().Is(manifest.Deployment) })
	for _, change := range lists.Unique(deployments, plan.Change.GetNamespace) {
		for _, kind := range plan.BalancerKinds {
			objects, _ := c.Cluster.List(ctx, kind, change.GetNamespace(), "")
			found = append(found, objects...)
		}
	}
	return found
}

// hideLiveSecrets hides the live data of the revision's Secrets, and of the others that its pods
// read: a template may have looked those up, and one pod may print another's.
func (c Checker) hideLiveSecrets(ctx context.Context, r Request) {
	known := map[manifest.Key]bool{}
	for _, change := range r.input.Changes {
		known[change.Key()] = true
		c.Report.Secrets.Add(manifest.SecretData(change.Live)...)
	}
	var read []manifest.Key
	for _, resource := range r.Revision.WithHooks() {
		if template := resource.Template(); template != nil {
			read = append(read, manifest.SecretsRead(template.Spec, resource.GetNamespace())...)
		}
	}
	c.Cluster.HideSecrets(ctx, slices.DeleteFunc(read, func(key manifest.Key) bool { return known[key] }))
}
