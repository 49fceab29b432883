// Package remove deletes a release's objects: those that a chart has dropped or a rollback takes
// back, a run's temporary ones, and all of them at an uninstall. Each deletion can be made twice.
package remove

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/progressive-helm/progressive-helm/internal/cluster"
	"github.com/progressive-helm/progressive-helm/internal/lists"
	"github.com/progressive-helm/progressive-helm/internal/manifest"
	"github.com/progressive-helm/progressive-helm/internal/order"
	"github.com/progressive-helm/progressive-helm/internal/plan"
	"github.com/progressive-helm/progressive-helm/internal/release"
	"github.com/progressive-helm/progressive-helm/internal/state"
	"github.com/progressive-helm/progressive-helm/internal/store"
)

// Why an object is left in place.
const (
	keptByPolicy = ", which its resource policy keeps"
	KeptForData  = ", which may contain data"
)

// Objects starts to delete those of the objects that are the release's to delete. It returns
// the others as left, each with why.
func Objects(ctx context.Context, s *store.Store, keys []manifest.Key) (deleted []manifest.Key, left []string, err error) {
	for _, key := range keys {
		live, err := s.Cluster.Get(ctx, key)
		switch {
		case err != nil || live == nil:
		case manifest.HasKeepPolicy(live):
			left = append(left, key.String()+keptByPolicy)
		case s.Helm.OtherOwner(live) != "":
			left = append(left, fmt.Sprintf("%s, which now belongs to release %s", key, s.Helm.OtherOwner(live)))
		default:
			if err = s.Cluster.DeleteWithPods(ctx, key); err == nil {
				s.Report.Info("deleted %s", key)
				deleted = append(deleted, key)
			}
		}
		if err != nil {
			return deleted, left, fmt.Errorf("deleting %s: %w", key, err)
		}
	}
	return deleted, left, nil
}

// InLayers is Objects for a layer at a time, from the last, and waits until their pods have gone.
// It also waits for custom resources while a layer is still to go, which may have their operator.
func InLayers(ctx context.Context, s *store.Store, layers order.Order, keys []manifest.Key) (left []string, err error) {
	batches := layers.Backward(keys)
	for i, batch := range batches {
		deleted, staying, err := Objects(ctx, s, batch)
		left = append(left, staying...)
		if err != nil {
			return left, err
		}
		AwaitGone(ctx, s, slices.DeleteFunc(deleted, func(key manifest.Key) bool { return !key.RunsPods() && (!key.Custom() || i == len(batches)-1) }))
	}
	return left, context.Cause(ctx)
}

// Dropped is InLayers for the objects that a chart has no more.
func Dropped(ctx context.Context, s *store.Store, layers order.Order, keys []manifest.Key) error {
	left, err := InLayers(ctx, s, layers, keys)
	for _, object := range left {
		s.Report.Warn("left in place, although the chart has dropped it: %s", object)
	}
	return err
}

// AwaitGone waits for deleted objects to go, and only warns of a timeout: a slow deletion does not make a release bad.
func AwaitGone(ctx context.Context, s *store.Store, keys []manifest.Key) {
	if err := s.Cluster.AwaitGone(ctx, s.Timeout, keys...); err != nil && ctx.Err() == nil {
		s.Report.Warn("%v", err)
	}
}

// OrphanClaims lists the claims of a StatefulSet that is to be deleted, and takes their owner
// references away if its retention policy would delete them too.
func OrphanClaims(ctx context.Context, s *store.Store, key manifest.Key) (left []string, err error) {
	if !key.Is(manifest.StatefulSet) {
		return nil, nil
	}
	live, err := s.Cluster.Get(ctx, key)
	if live == nil || err != nil {
		return nil, err
	}
	set, err := manifest.As[appsv1.StatefulSet](live)
	if err != nil || len(set.Spec.VolumeClaimTemplates) == 0 {
		return nil, err
	}
	if err := s.Cluster.Set(ctx, key, cluster.Fields{"/spec/persistentVolumeClaimRetentionPolicy": nil}); err != nil {
		return nil, err
	}
	claims, err := s.Cluster.List(ctx, manifest.Claim, key.Namespace, "")
	for _, template := range set.Spec.VolumeClaimTemplates {
		named := regexp.MustCompile("^" + regexp.QuoteMeta(template.Name+"-"+key.Name) + `-\d+$`)
		for _, claim := range claims {
			if !named.MatchString(claim.GetName()) {
				continue
			}
			left = append(left, manifest.KeyOf(claim).String()+KeptForData)
			if len(claim.GetOwnerReferences()) > 0 {
				err = errors.Join(err, s.Cluster.Set(ctx, manifest.KeyOf(claim), cluster.Fields{"/metadata/ownerReferences": nil}))
			}
		}
	}
	return left, err
}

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

// Removed is what Leftovers has found.
type Removed struct {
	Temporary, Journals []manifest.Key
	Splits              []plan.Split
}

// Names describes each thing that was removed.
func (r Removed) Names() []string {
	return slices.Concat(
		lists.Map(r.Temporary, func(key manifest.Key) string { return "the temporary " + key.String() }),
		lists.Map(r.Splits, func(split plan.Split) string { return "the traffic split of " + split.Workload.String() }),
		lists.Map(r.Journals, func(key manifest.Key) string { return "the journal " + key.String() }),
	)
}

// Leftovers follows the end of a revision. It deletes the temporary objects and the journal, gives
// Helm 4 its fields back, and supersedes the deployed revisions of the given history. It only warns, as
// the next run tries again. It waits for a pod to stop only under a quota, where that pod could keep
// the next command's pods out, and returns what it has removed.
func Leftovers(ctx context.Context, s *store.Store, ended *release.Revision, replaced release.History) Removed {
	deleted, errTemporary := Temporary(ctx, s, ended)
	errFields := s.Helm.ReturnFields(ctx, ended)
	errRecords := s.Helm.Supersede(replaced)
	journals, errJournals := s.DeleteJournals(ctx)
	splits, errSplits := Splits(ctx, s, ended, nil) // last, as it may take all the time that is left
	if err := errors.Join(errFields, errRecords, errJournals, errTemporary, errSplits); err != nil {
		s.Report.Warn("cleaning up did not finish: %v", err)
	}
	for _, key := range deleted {
		switch {
		case !key.Is(manifest.Pod):
		case s.Cluster.UnderQuota(ctx, key.Namespace):
			s.Report.Info("waiting for %s to stop, as a quota may count it", key)
			AwaitGone(ctx, s, []manifest.Key{key})
		case stillRuns(ctx, s, key):
			s.Report.Info("%s has been deleted, and is still stopping", key)
		}
	}
	return Removed{Temporary: deleted, Journals: journals, Splits: splits}
}

func stillRuns(ctx context.Context, s *store.Store, key manifest.Key) bool {
	subject, _ := s.Cluster.Look(ctx, key)
	pod, exists := subject.Object.(*corev1.Pod)
	return exists && !subject.Deleted && slices.ContainsFunc(pod.Status.ContainerStatuses, func(c corev1.ContainerStatus) bool { return c.State.Running != nil })
}

// Deferred makes the deletions that a journal puts off until its revision is deployed.
func Deferred(ctx context.Context, s *store.Store, layers order.Order, j *state.Journal) error {
	if !j.SparesData {
		return Dropped(ctx, s, layers, j.Deferred)
	}
	var keys []manifest.Key
	for _, key := range j.Deferred {
		left, err := OrphanClaims(ctx, s, key)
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

// DeferredOfDeadRun is Deferred for a run that died just before those deletions. It spares the resources
// that the next revision wants again, and the objects that someone has made anew since.
func DeferredOfDeadRun(ctx context.Context, s *store.Store, latest *release.Revision, wanted []manifest.Resource) {
	if latest == nil || !latest.Deployed() {
		return
	}
	j, err := s.LoadJournal(ctx, latest)
	// Helm may have used the number again since the journal's own revision was deleted.
	if j != nil && j.Manifest == latest.Manifest {
		began := s.Helm.Began(ctx, latest)
		wantedAgain := manifest.Set(manifest.Keys(slices.Concat(latest.Resources, wanted)))
		j.Deferred = slices.DeleteFunc(j.Deferred, func(key manifest.Key) bool {
			live, _ := s.Cluster.Get(ctx, key)
			return live == nil || wantedAgain[key] || s.Helm.CheckAdoption(live) != nil || live.GetCreationTimestamp().After(began)
		})
		if len(j.Deferred) > 0 {
			s.Report.Warn("the run of revision %d had not made its last deletions, so this one has", latest.Number)
		}
		err = Deferred(ctx, s, nil, j)
	}
	if err != nil {
		s.Report.Warn("what revision %d has dropped may still be there: %v", latest.Number, err)
	}
}
