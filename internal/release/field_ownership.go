package release

import (
	"context"
	"fmt"
	"slices"

	"github.com/progressive-helm/progressive-helm/internal/cluster"
	"github.com/progressive-helm/progressive-helm/internal/manifest"
)

// ReturnFields follows the end of a revision. If Helm 4 applies the release on the server side, it
// leaves each object's fields owned as if Helm 4 had applied the latest revision. Otherwise Helm 4 would
// find a conflict in each field that we have changed, and would never remove one.
func (r *Release) ReturnFields(ctx context.Context, ended *Revision) error {
	if !r.methods.serverSide() {
		return nil
	}
	history, err := r.History()
	if err != nil || history.Base == nil || history.Latest.Unfinished() {
		return err
	}
	// A rollback leaves some of what the ended revision has added.
	resources := slices.Concat(history.Latest.Resources, manifest.Without(ended.Objects(), history.Latest.Resources))
	return cluster.Each(ctx, resources, func(_ int, resource manifest.Resource) error {
		if intact, _ := r.intact.Load(resource.Key()); intact == true {
			return nil
		}
		live, err := r.cluster.GetLike(ctx, resource.Unstructured)
		if live != nil && r.CheckAdoption(live) == nil {
			err = r.cluster.MarkApplied(ctx, r.withOwnership(resource.Unstructured), live)
		}
		if err != nil {
			return fmt.Errorf("giving Helm 4 its fields of %s back: %w", resource.Key(), err)
		}
		return nil
	})
}
