package deploy

import (
	"context"
	"fmt"
	"math"
	"reflect"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/progressive-helm/progressive-helm/internal/manifest"
	"github.com/progressive-helm/progressive-helm/internal/plan"
	"github.com/progressive-helm/progressive-helm/internal/readiness"
	"github.com/progressive-helm/progressive-helm/internal/release"
	"github.com/progressive-helm/progressive-helm/internal/report"
	"github.com/progressive-helm/progressive-helm/internal/rollout"
)

// historyAfterHelm reads the history once no Helm can be at work on it, and refuses if that
// takes longer than patience. Helm has no lock: only its age tells that a pending revision is dead.
func (r *run) historyAfterHelm(ctx context.Context, patience time.Duration) (release.History, error) {
	history, err := r.readHistory()
	free := func() bool { return !history.HelmsPending() || history.Latest.Age() >= r.Timeout }
	if err != nil || free() {
		return history, r.allLacks(ctx, err, r.ownRights())
	}
	var read uint64
	start := time.Now()
	err = r.cluster.Until(ctx, func() (bool, error) {
		latest := history.Latest
		holder := fmt.Sprintf("revision %d has been %s for %s: Helm is working on the release, or was killed",
			latest.Number, latest.Status(), latest.Age().Round(time.Second))
		if time.Since(start) >= patience {
			return false, report.Errorf(report.Locked, "%s", holder).
				Try("if it is dead, run `%s`; or try again once the revision is older than --timeout, %s", r.abortCommand(), r.Timeout)
		}
		r.report.Waiting(fmt.Sprintf("revision %d is %s, and Helm may be working on it", latest.Number, latest.Status()))
		position, err := r.release.Cursor(ctx)
		if err == nil && position != read {
			read = position
			history, err = r.readHistory()
		}
		return free(), err
	})
	return history, err
}

// takeOver goes on from a revision that a dead Helm has left pending as from a failed one. It
// is not rolled back first: it may have been in service for weeks. Only begin stores this.
func (d *deployment) takeOver() {
	if !d.history.HelmsPending() {
		return
	}
	d.report.Warn("revision %d was left %s by Helm %s ago, and is taken to have failed",
		d.history.Latest.Number, d.history.Latest.Status(), d.history.Latest.Age().Round(time.Second))
	d.history.GiveUp()
	d.takesOver = true
}

// startFromLive corrects what each patch starts from where a dead run has got only so far.
func (d *deployment) startFromLive(changes []plan.Change) {
	var base map[manifest.Key]manifest.Resource
	if d.takesOver {
		base = manifest.Index(d.history.Base.Resources)
	}
	for i, c := range changes {
		if c.Live == nil {
			continue
		}
		if own := base[c.Key()].Unstructured; own != nil && reflect.DeepEqual(d.release.Guess(c.Previous, own, c.Live), c.Live) {
			changes[i].Previous = own // Helm had not come to it
		}
		changes[i].Previous = rollout.WithStrayHold(changes[i].Previous, c.Live)
	}
}

// guessJournal makes up the journal of the history's latest revision, which is Helm's or has lost its own.
// How ready the workloads were is not known, so they must come back whole.
func (r *run) guessJournal(ctx context.Context, history release.History) (*journal, error) {
	failed := history.Latest
	j := &journal{Manifest: failed.Manifest}
	began := r.release.Began(ctx, failed)
	var before []manifest.Resource
	if history.Base != nil {
		before = history.Base.Resources
	}
	for _, added := range manifest.Without(failed.Resources, before) {
		live, err := r.cluster.Get(ctx, added.Key())
		if err != nil {
			return nil, err
		}
		if live == nil || r.release.CheckAdoption(live) == nil && !live.GetCreationTimestamp().Time.Before(began) {
			j.Created = append(j.Created, added.Key())
		}
	}
	written := manifest.Index(failed.Resources)
	for _, previous := range slices.DeleteFunc(slices.Clone(before), func(r manifest.Resource) bool { return !r.Key().IsWorkload() }) {
		found := rollout.Snapshot{Key: previous.Key(), Ready: math.MaxInt32}
		live, err := r.cluster.Get(ctx, found.Key)
		if next := written[found.Key]; live != nil && next.Unstructured != nil {
			restored, _ := r.release.Try(ctx, next.Unstructured, previous.Unstructured, live) // or else its guess
			err = found.ReturnTo(restored)
			found.Autoscaled = replicasOf(next) == replicasOf(previous) // so whatever is live is not the revision's doing
			if c, _ := plan.ChangeOf(next, readiness.Skip); c.OnFailure == plan.Keep {
				j.Kept = append(j.Kept, keptWorkload{Key: found.Key, Reads: reads(next)})
			}
		}
		if err != nil {
			return nil, fmt.Errorf("%s: %w", found.Key, err)
		}
		j.Workloads = append(j.Workloads, found)
	}
	var err error
	if failed.Ours() {
		// Or a rollback to this very revision would bring its holds back.
		j.Manifest, err = manifest.Format(rollout.WithoutHolds(failed.Resources, before))
	}
	return j, err
}

func replicasOf(workload manifest.Resource) int64 {
	replicas, _, _ := unstructured.NestedInt64(workload.Object, "spec", "replicas")
	return replicas
}
