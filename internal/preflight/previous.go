package preflight

import (
	"reflect"

	"github.com/progressive-helm/progressive-helm/internal/manifest"
	"github.com/progressive-helm/progressive-helm/internal/release"
	"github.com/progressive-helm/progressive-helm/internal/rollout"
)

// previous returns the resources that a revision starts from. A rollback, like Helm's, also
// undoes whatever a failed revision has left, and so does a takeover.
func (c Checker) previous(d Draft) []manifest.Resource {
	switch {
	case d.Installs():
		return nil
	case d.Purpose == release.ToRollBack || c.Options.TakesOver:
		return d.History.InService()
	}
	return d.History.Base.Resources
}

// correctPrevious corrects the base of each three-way patch, after a run has died between two writes.
func (c Checker) correctPrevious(r Request) {
	var base map[manifest.Key]manifest.Resource
	if c.Options.TakesOver {
		base = manifest.Index(r.History.Base.Resources)
	}
	for i, change := range r.input.Changes {
		if change.Live == nil {
			continue
		}
		if own := base[change.Key()].Unstructured; own != nil && reflect.DeepEqual(c.Helm.Guess(change.Previous, own, change.Live), change.Live) {
			change.Previous = own // Helm died before it wrote this object
		}
		r.input.Changes[i].Previous = rollout.WithStrayHold(change.Previous, change.Live)
	}
}
