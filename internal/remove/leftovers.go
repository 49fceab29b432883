package remove

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/progressive-helm/progressive-helm/internal/lists"
	"github.com/progressive-helm/progressive-helm/internal/manifest"
	"github.com/progressive-helm/progressive-helm/internal/order"
	"github.com/progressive-helm/progressive-helm/internal/release"
	"github.com/progressive-helm/progressive-helm/internal/state"
	"github.com/progressive-helm/progressive-helm/internal/store"
)

// Temporary deletes what the release's runs have made for their own use, in each namespace where
// the revision has pods, and returns the deleted objects.
func Temporary(ctx context.Context, s *store.Store, revision *release.Revision) ([]manifest.Key, error) {
	var deleted []manifest.Key
	withPods := lists.Filter(manifest.Keys(revision.WithHooks()), manifest.Key.RunsPods)
	for _, key := range lists.Unique(withPods, func(key manifest.Key) string { return key.Namespace }) {
		keys, err := s.Cluster.Sweep(ctx, key.Namespace, s.Tag())
		if err != nil {
			return nil, fmt.Errorf("removing temporary objects: %w", err)
		}
		deleted = append(deleted, keys...)
	}
	return deleted, nil
}

// Leftovers follows the end of a revision. It deletes the temporary objects and the journal, and
// supersedes the deployed revisions of the given history. It only warns, as the next run tries again.
func Leftovers(ctx context.Context, s *store.Store, ended *release.Revision, replaced release.History) {
	deleted, err := Temporary(ctx, s, ended)
	if err := errors.Join(s.Helm.Supersede(replaced), s.DeleteJournals(ctx), err); err != nil {
		s.Report.Warn("cleaning up did not finish: %v", err)
	}
	for _, key := range deleted {
		if key.Is(manifest.Pod) {
			s.Report.Info("waiting for %s to stop", key)
		}
	}
	AwaitGone(ctx, s, deleted)
}

// Last makes the deletions that a journal puts off until its revision is deployed.
func Last(ctx context.Context, s *store.Store, layers order.Order, j *state.Journal) error {
	if !j.SparesData {
		return Dropped(ctx, s, layers, j.Last)
	}
	var keys []manifest.Key
	for _, key := range j.Last {
		left, err := SpareClaims(ctx, s, key)
		s.Report.AddLeft(left...)
		switch {
		case err != nil:
			return err
		case key.StoresData():
			s.Report.AddLeft(key.String() + KeptForData)
		default:
			keys = append(keys, key)
		}
	}
	return Dropped(ctx, s, layers, keys)
}

// LastOfDeadRun is Last for a run that died just before those deletions. It spares the resources
// that the next revision wants again, and the objects that someone has made anew since.
func LastOfDeadRun(ctx context.Context, s *store.Store, latest *release.Revision, wanted []manifest.Resource) {
	if latest == nil || !latest.Deployed() {
		return
	}
	j, err := s.LoadJournal(ctx, latest)
	// Helm may have used the number again since the journal's own revision was deleted.
	if j != nil && j.Manifest == latest.Manifest {
		began := s.Helm.Began(ctx, latest)
		wantedAgain := manifest.Set(manifest.Keys(slices.Concat(latest.Resources, wanted)))
		j.Last = slices.DeleteFunc(j.Last, func(key manifest.Key) bool {
			live, _ := s.Cluster.Get(ctx, key)
			return live == nil || wantedAgain[key] || s.Helm.CheckAdoption(live) != nil || live.GetCreationTimestamp().After(began)
		})
		if len(j.Last) > 0 {
			s.Report.Warn("the run of revision %d had not made its last deletions, so this one has", latest.Number)
		}
		err = Last(ctx, s, nil, j)
	}
	if err != nil {
		s.Report.Warn("what revision %d has dropped may still be there: %v", latest.Number, err)
	}
}
