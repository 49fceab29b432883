package undo

import (
	"context"
	"fmt"
	"math"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/progressive-helm/progressive-helm/internal/lists"
	"github.com/progressive-helm/progressive-helm/internal/manifest"
	"github.com/progressive-helm/progressive-helm/internal/plan"
	"github.com/progressive-helm/progressive-helm/internal/readiness"
	"github.com/progressive-helm/progressive-helm/internal/release"
	"github.com/progressive-helm/progressive-helm/internal/rollout"
	"github.com/progressive-helm/progressive-helm/internal/state"
	"github.com/progressive-helm/progressive-helm/internal/store"
	"github.com/progressive-helm/progressive-helm/internal/traffic"
)

// Unfinished reads what is needed to undo a release's latest revision, which another process has
// left unfinished. It writes nothing.
func Unfinished(ctx context.Context, s *store.Store, found state.Release, scope Scope) (r Request, err error) {
	r = Request{Failed: found.Latest, History: found.History, Journal: found.Journal, Scope: scope, Inherited: true}
	if r.Journal == nil {
		r.Journal, err = guessJournal(ctx, s, found.History)
	} else if r.Journal.Pause != nil {
		err = s.RefreshJournal(ctx, r.Journal)
	}
	if err == nil && found.Ours {
		r.Failed, err = s.Helm.WithManifest(found.Latest, r.Journal.Manifest)
	}
	if err != nil {
		return r, err
	}
	return r, r.checkKept(ctx, s)
}

// guessJournal makes up the journal of the history's latest revision, which is Helm's or has lost
// its own. How ready the workloads were is not known, so they must come back whole.
func guessJournal(ctx context.Context, s *store.Store, history release.History) (j *state.Journal, err error) {
	failed := history.Latest
	j = &state.Journal{Manifest: failed.Manifest}
	if j.Splits, err = traffic.Find(ctx, s.Cluster, s.Tag(), failed.Resources); err != nil {
		return nil, err
	}
	began := s.Helm.Began(ctx, failed)
	before := history.Base.Objects()
	for _, key := range manifest.Keys(manifest.Without(failed.Resources, before)) {
		live, err := s.Cluster.Get(ctx, key)
		if err != nil {
			return nil, err
		}
		if live == nil || s.Helm.CheckAdoption(live) == nil && !live.GetCreationTimestamp().Time.Before(began) {
			j.Created = append(j.Created, key)
		}
	}
	written := manifest.Index(failed.Resources)
	for _, previous := range lists.Filter(before, func(r manifest.Resource) bool { return r.Key().IsWorkload() }) {
		snapshot := rollout.Snapshot{Key: previous.Key(), Ready: math.MaxInt32}
		live, err := s.Cluster.Get(ctx, snapshot.Key)
		if next := written[snapshot.Key]; live != nil && next.Unstructured != nil {
			restored, _ := s.Helm.Try(ctx, next.Unstructured, previous.Unstructured, live) // after an error, Try guesses
			err = snapshot.ReturnTo(restored)
			snapshot.Autoscaled = replicasOf(next) == replicasOf(previous) // so the live number is not the revision's doing
			if change, _ := plan.ChangeOf(next, readiness.Skip); change.OnFailure == plan.Keep {
				j.Keep(next)
			}
		}
		if err != nil {
			return nil, fmt.Errorf("%s: %w", snapshot.Key, err)
		}
		j.Workloads = append(j.Workloads, snapshot)
	}
	if failed.Ours() {
		// With its holds in the manifest, a later rollback to this revision would restore them.
		j.Manifest, err = manifest.Format(rollout.WithoutHolds(failed.Resources, before))
	}
	return j, err
}

func replicasOf(workload manifest.Resource) int64 {
	replicas, _, _ := unstructured.NestedInt64(workload.Object, "spec", "replicas")
	return replicas
}
