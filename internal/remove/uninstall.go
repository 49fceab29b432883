package remove

import (
	"cmp"
	"context"
	"slices"

	"github.com/progressive-helm/progressive-helm/internal/lists"
	"github.com/progressive-helm/progressive-helm/internal/manifest"
	"github.com/progressive-helm/progressive-helm/internal/order"
	"github.com/progressive-helm/progressive-helm/internal/release"
	"github.com/progressive-helm/progressive-helm/internal/report"
	"github.com/progressive-helm/progressive-helm/internal/state"
	"github.com/progressive-helm/progressive-helm/internal/store"
)

// Uninstall deletes a release from its last layer to its first, each once the later ones have gone.
func Uninstall(ctx context.Context, s *store.Store, history release.History, keepHistory bool) error {
	// The release's own Namespace goes last, as it takes the records and the lock along.
	var own []manifest.Key
	if !history.Latest.Uninstalled() {
		keys := deletable(s, history)
		if i := slices.Index(keys, manifest.NewKey(manifest.Namespace, "", s.Namespace)); i >= 0 {
			own = []manifest.Key{keys[i]}
			keys = slices.Delete(keys, i, i+1)
		}
		if err := deleteWithHooks(ctx, s, history.Latest, keys); err != nil {
			return err
		}
	}
	if err := endRecords(s, history, keepHistory); err != nil {
		return err
	}
	_, left, err := Objects(ctx, s, own)
	s.Report.AddLeft(left...)
	return err
}

// deletable goes by the stored manifest, as Helm does, where any resource policy keeps an object.
func deletable(s *store.Store, history release.History) (keys []manifest.Key) {
	for _, resource := range history.InService() {
		if _, kept := resource.Annotation(manifest.PolicyAnnotation); kept {
			s.Report.AddLeft(resource.Key().String() + keptByPolicy)
		} else {
			keys = append(keys, resource.Key())
		}
	}
	return keys
}

func deleteWithHooks(ctx context.Context, s *store.Store, latest *release.Revision, keys []manifest.Key) error {
	layers := state.RecallLayers(latest, s.Report)
	// Once the status is stored, the pre-delete hooks have passed. They may need what has gone since.
	if !latest.Uninstalling() {
		if _, err := s.RunHooks(ctx, latest, manifest.PreDelete); err != nil {
			return err
		}
		if err := s.Helm.BeginUninstall(latest); err != nil {
			return err
		}
	}
	AwaitGone(ctx, s, Leftovers(ctx, s, latest, release.History{}).Temporary)
	for _, batch := range teardown(layers, keys) {
		deleted, left, err := Objects(ctx, s, batch)
		s.Report.AddLeft(left...)
		if err != nil {
			return err
		}
		// Pods and custom resources may need an earlier layer in order to stop. Other objects can only be slow.
		active := func(key manifest.Key) bool { return key.RunsPods() || key.Custom() }
		if err := s.Cluster.AwaitGone(ctx, s.Timeout, lists.Filter(deleted, active)...); err != nil {
			return err
		}
		AwaitGone(ctx, s, slices.DeleteFunc(deleted, active))
	}
	_, err := s.RunHooks(ctx, latest, manifest.PostDelete)
	return cmp.Or(err, context.Cause(ctx))
}

// teardown sorts objects into batches, each of which has gone before the next is deleted.
// Within a layer, custom resources go before the pods that may have to finalize them, and
// the pods go before their configuration.
func teardown(layers order.Order, keys []manifest.Key) (batches [][]manifest.Key) {
	release.SortForUninstall(keys)
	for _, layer := range layers.Backward(keys) {
		batches = append(batches,
			lists.Filter(layer, manifest.Key.Custom),
			lists.Filter(layer, func(key manifest.Key) bool { return !key.Custom() && !order.Configures(key) }),
			lists.Filter(layer, func(key manifest.Key) bool { return !key.Custom() && order.Configures(key) }))
	}
	return slices.DeleteFunc(batches, func(batch []manifest.Key) bool { return batch == nil })
}

func endRecords(s *store.Store, history release.History, keepHistory bool) error {
	if keepHistory {
		return s.Helm.EndUninstall(history, cmp.Or(s.Description, "Uninstallation complete"))
	}
	err := s.Helm.Purge(history)
	if err == nil {
		s.Report.Update(func(r *report.Report) { r.Revision = 0 })
	}
	return err
}
