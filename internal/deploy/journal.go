package deploy

import (
	"bytes"
	"compress/gzip"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/progressive-helm/progressive-helm/internal/manifest"
	"github.com/progressive-helm/progressive-helm/internal/plan"
	"github.com/progressive-helm/progressive-helm/internal/readiness"
	"github.com/progressive-helm/progressive-helm/internal/release"
	"github.com/progressive-helm/progressive-helm/internal/report"
	"github.com/progressive-helm/progressive-helm/internal/rollout"
)

// The journal is stored in clusters, so every later version must read these formats.
// testdata/journal-v*.json hold it to that. Only one with a pause is in the second, so that a
// version which would take a pause for a dead run refuses it, and can still undo any other.
const (
	journalFormat = 1
	pausedFormat  = 2
	journalType   = "progressive-helm.io/journal"
	journalEntry  = "journal.json.gz"
	journalLabel  = "progressive-helm.io/release"
)

// journal is what any process needs, beside Helm's records, to undo a revision.
// It is written before the first change and deleted after the last.
type journal struct {
	// Format is set by encode.
	Format int `json:"format"`
	// Manifest is the chart's own, which the pending record does not hold.
	Manifest string `json:"manifest"`
	// Created holds the objects that did not exist before.
	Created []manifest.Key `json:"created"`
	// Workloads holds those that a rollback must bring back.
	Workloads []rollout.Snapshot `json:"workloads"`
	// Rerun holds the Jobs that are to be made again, as they were found.
	Rerun []foundJob `json:"rerun,omitempty"`
	// Kept holds the workloads that only `abort` rolls back once they are new.
	Kept []keptWorkload `json:"kept,omitempty"`
	// Last holds what is deleted only once the revision is deployed, as no rollback could
	// bring its data back. If SparesData is set, the data stays even then.
	Last       []manifest.Key `json:"last,omitempty"`
	SparesData bool           `json:"sparesData,omitempty"`
	// Untouched holds what a rollout that was paused has ended without coming to. It may have had days
	// of other people's changes, so no rollback writes it.
	Untouched []manifest.Key `json:"untouched,omitempty"`
	// Pause is set for just as long as the rollout waits for `promote`.
	Pause *pause `json:"pause,omitempty"`
}

type foundJob struct {
	Key manifest.Key `json:"key"`
	UID types.UID    `json:"uid"`
}

type keptWorkload struct {
	Key manifest.Key `json:"key"`
	// Reads holds what its new pods cannot start without.
	Reads []manifest.Key `json:"reads,omitempty"`
}

// newJournal notes the cluster as it is. Left holds the workloads whose replicas
// the run leaves alone.
func (d *deployment) newJournal(ctx context.Context, in plan.Input, left map[manifest.Key]bool) (*journal, error) {
	j := &journal{Manifest: d.revision.Manifest}
	for _, drop := range slices.Backward(d.plan.Dropped) {
		if drop.When == plan.AfterSuccess {
			j.Last, j.SparesData = append(j.Last, drop.Key()), d.restoring != nil
		}
	}
	autoscaled := plan.Autoscaled(in.Nearby)
	// It is the base that comes back, whatever a rollback starts from.
	var base map[manifest.Key]manifest.Resource
	if !d.installing() {
		base = manifest.Index(d.history.Base.Resources)
	}
	for _, c := range in.Changes {
		switch c.Previous = base[c.Key()].Unstructured; {
		case c.Applied:
		case c.Live == nil:
			j.Created = append(j.Created, c.Key())
			if c.Previous != nil && c.Key().IsWorkload() {
				// Someone has deleted it. The previous release is back only once it is whole.
				j.Workloads = append(j.Workloads, rollout.Snapshot{Key: c.Key(), Ready: math.MaxInt32})
			}
		case c.Rerun:
			j.Rerun = append(j.Rerun, foundJob{Key: c.Key(), UID: c.Live.GetUID()})
		case c.Fleet != nil:
			if c.OnFailure == plan.Keep && c.Previous != nil {
				j.Kept = append(j.Kept, keptWorkload{Key: c.Key(), Reads: reads(c.Resource)})
			}
			found, err := d.find(ctx, c, left[c.Key()] && !autoscaled[c.Key()])
			if err != nil {
				return nil, err
			}
			found.Autoscaled = left[c.Key()] && autoscaled[c.Key()]
			j.Workloads = append(j.Workloads, found)
		}
	}
	for _, dropped := range in.Dropped {
		if _, returns := base[dropped.Key()]; !returns || !dropped.Key().IsWorkload() {
			continue
		}
		live, err := d.cluster.Get(ctx, dropped.Key())
		if err != nil {
			return nil, err
		}
		if live == nil {
			continue
		}
		fleet, err := d.cluster.Fleet(ctx, dropped.Key())
		if err != nil {
			return nil, err
		}
		found := rollout.TakeSnapshot(fleet, nil)
		if err := found.ReturnTo(live); err != nil {
			return nil, err
		}
		j.Workloads = append(j.Workloads, found)
	}
	return j, nil
}

// find notes a live workload, with its spec if the run or an autoscaler that it
// brings may change that.
func (d *deployment) find(ctx context.Context, c plan.Change, newAutoscaler bool) (rollout.Snapshot, error) {
	next, err := manifest.As[manifest.Workload](c.After)
	if err != nil {
		return rollout.Snapshot{}, err
	}
	found, original := rollout.TakeSnapshot(*c.Fleet, next), c.Live
	found.AfterHooks, found.Timeout, found.Driven = c.Policy.Wait == readiness.AfterHooks, c.Policy.Timeout, c.Policy.Drives(next)
	switch {
	case c.Previous != nil && d.history.Latest != d.history.Base:
		// A failed revision came between, so the live spec may not be the base's.
		failed := manifest.Index(d.history.Latest.Resources)[c.Key()].Unstructured
		if restored, err := d.release.Try(ctx, failed, c.Previous, c.Live); err == nil {
			original = restored
		}
	case !c.Differs() && len(c.Fleet.Old) == 0 && !newAutoscaler:
		return found, nil
	}
	return found, found.ReturnTo(original)
}

// leave takes objects out of any rollback.
func (j *journal) leave(untouched []manifest.Key) {
	j.Untouched = untouched
	j.Workloads = slices.DeleteFunc(j.Workloads, func(f rollout.Snapshot) bool { return slices.Contains(untouched, f.Key) })
}

// found returns the entry of a workload, which is empty if it has none.
func (j *journal) found(workload manifest.Key) rollout.Snapshot {
	if i := slices.IndexFunc(j.Workloads, func(f rollout.Snapshot) bool { return f.Key == workload }); i >= 0 {
		return j.Workloads[i]
	}
	return rollout.Snapshot{}
}

func (j *journal) encode() ([]byte, error) {
	j.Format = journalFormat
	if j.Pause != nil {
		j.Format = pausedFormat
	}
	var packed bytes.Buffer
	writer := gzip.NewWriter(&packed)
	err := errors.Join(json.NewEncoder(writer).Encode(j), writer.Close())
	return packed.Bytes(), err
}

func (j *journal) checkSize() error {
	data, err := j.encode()
	if len(data) > corev1.MaxSecretSize {
		return release.TooLarge("the run's journal", len(data))
	}
	return err
}

func decodeJournal(data string) (*journal, error) {
	var j journal
	reader, err := gzip.NewReader(strings.NewReader(data))
	if err == nil {
		err = json.NewDecoder(reader).Decode(&j)
	}
	switch {
	case j.Format > pausedFormat:
		return nil, report.Errorf(report.InvalidInput, "the unfinished rollout is stored in format %d, and this version reads up to format %d", j.Format, pausedFormat).
			Try("use the version of progressive-helm that began it, or a newer one")
	case err != nil:
		return nil, report.Errorf(report.InvalidInput, "the journal of the unfinished rollout is damaged: %v", err).
			Try("use `helm rollback` to return to the deployed revision")
	}
	return &j, nil
}

func (r *run) journalKey(revision *release.Revision) manifest.Key {
	return manifest.NewKey(manifest.Secret, r.release.Namespace, fmt.Sprintf("progressive-helm.%s.v%d", r.release.Name, revision.Number))
}

// saveJournal stores a revision's first journal.
func (r *run) saveJournal(ctx context.Context, revision *release.Revision, j *journal) error {
	secret, err := r.journalSecret(ctx, revision, j)
	if err == nil {
		// An uninstalled release may have left one of this name.
		err = r.deleteJournals(ctx)
	}
	if err == nil {
		_, err = r.cluster.Create(ctx, secret)
	}
	if err != nil {
		return fmt.Errorf("storing the run's journal: %w", err)
	}
	return nil
}

// replaceJournal makes one write, by which a pause begins or ends.
func (r *run) replaceJournal(ctx context.Context, revision *release.Revision, j *journal) error {
	secret, err := r.journalSecret(ctx, revision, j)
	if err == nil {
		err = r.cluster.Replace(ctx, secret)
	}
	if err != nil {
		return fmt.Errorf("storing the run's journal: %w", err)
	}
	return nil
}

// journalSecret returns the journal in a Secret that goes when the revision's does.
func (r *run) journalSecret(ctx context.Context, revision *release.Revision, j *journal) (*unstructured.Unstructured, error) {
	key := r.journalKey(revision)
	data, err := j.encode()
	if err != nil {
		return nil, err
	}
	secret := &corev1.Secret{
		TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: "Secret"},
		ObjectMeta: metav1.ObjectMeta{Namespace: key.Namespace, Name: key.Name, Labels: map[string]string{journalLabel: r.release.Name}},
		Type:       journalType,
		Data:       map[string][]byte{journalEntry: data},
	}
	owner, err := r.release.Secret(ctx, revision)
	if err != nil {
		return nil, err
	}
	if owner != nil {
		secret.OwnerReferences = []metav1.OwnerReference{{APIVersion: "v1", Kind: "Secret", Name: owner.GetName(), UID: owner.GetUID()}}
	}
	return manifest.From(secret)
}

// loadJournal returns nil if the run died before it stored one, or someone has deleted it.
func (r *run) loadJournal(ctx context.Context, revision *release.Revision) (*journal, error) {
	secret, err := r.cluster.Get(ctx, r.journalKey(revision))
	if secret == nil || err != nil {
		return nil, err
	}
	return decodeJournal(manifest.Data(secret)[journalEntry])
}

func (r *run) deleteJournals(ctx context.Context) error {
	secrets, err := r.cluster.List(ctx, manifest.Secret, r.release.Namespace, journalLabel+"="+r.release.Name)
	for _, secret := range secrets {
		err = errors.Join(err, r.cluster.Delete(ctx, manifest.KeyOf(secret)))
	}
	return err
}
