package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/progressive-helm/progressive-helm/internal/manifest"
	"github.com/progressive-helm/progressive-helm/internal/release"
	"github.com/progressive-helm/progressive-helm/internal/state"
)

// The journal's Secret is found by these, so never change them.
const (
	journalType  = "progressive-helm.io/journal"
	journalEntry = "journal.json.gz"
	journalLabel = "progressive-helm.io/release"
)

func (s *Store) journalSelector() string { return journalLabel + "=" + s.Release }

// LoadJournal returns nil if the revision's run died before it stored one, or someone has deleted it.
func (s *Store) LoadJournal(ctx context.Context, revision *release.Revision) (*state.Journal, error) {
	secret, err := s.Cluster.Get(ctx, s.JournalKey(revision.Number))
	if secret == nil || err != nil {
		return nil, err
	}
	return state.DecodeJournal(manifest.Data(secret)[journalEntry])
}

// JournalCursor returns a number that changes whenever one of the release's journals does.
func (s *Store) JournalCursor(ctx context.Context) (uint64, error) {
	return s.Cluster.Cursor(ctx, manifest.Secret, s.Namespace, s.journalSelector())
}

func (s *Store) createJournal(ctx context.Context, revision *release.Revision, j *state.Journal) error {
	secret, err := s.journalSecret(ctx, revision, j)
	if err == nil {
		_, err = s.DeleteJournals(ctx) // an uninstalled release may have left a journal of this name
	}
	if err == nil {
		_, err = s.Cluster.Create(ctx, secret)
	}
	return journalError(err)
}

// ReplaceJournal makes one write, such as that by which a pause begins or ends.
func (s *Store) ReplaceJournal(ctx context.Context, revision *release.Revision, j *state.Journal) error {
	secret, err := s.journalSecret(ctx, revision, j)
	if err == nil {
		err = s.Cluster.Replace(ctx, secret)
	}
	return journalError(err)
}

func journalError(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("storing the run's journal: %w", err)
}

// journalSecret puts the journal in a Secret that is owned by the revision's record.
func (s *Store) journalSecret(ctx context.Context, revision *release.Revision, j *state.Journal) (*unstructured.Unstructured, error) {
	data, errEncode := j.Encode()
	secret := &corev1.Secret{
		TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: "Secret"},
		ObjectMeta: metav1.ObjectMeta{Namespace: s.Namespace, Name: s.JournalKey(revision.Number).Name, Labels: map[string]string{journalLabel: s.Release}},
		Type:       journalType,
		Data:       map[string][]byte{journalEntry: data},
	}
	owner, err := s.Helm.Secret(ctx, revision)
	if owner != nil {
		secret.OwnerReferences = []metav1.OwnerReference{{APIVersion: "v1", Kind: "Secret", Name: owner.GetName(), UID: owner.GetUID()}}
	}
	return manifest.From(secret), cmp.Or(errEncode, err)
}

// DeleteJournals deletes the journals of all of the release's revisions, and returns their Secrets.
func (s *Store) DeleteJournals(ctx context.Context) (deleted []manifest.Key, _ error) {
	secrets, err := s.Cluster.List(ctx, manifest.Secret, s.Namespace, s.journalSelector())
	for _, secret := range secrets {
		failure := s.Cluster.Delete(ctx, manifest.KeyOf(secret))
		if err = errors.Join(err, failure); failure == nil {
			deleted = append(deleted, manifest.KeyOf(secret))
		}
	}
	return deleted, err
}

// RefreshJournal brings a paused journal up to date in memory, so that a rollback does not undo
// what others have done meanwhile: scaled a workload, or changed or made an unwritten resource.
func (s *Store) RefreshJournal(ctx context.Context, j *state.Journal) (err error) {
	if !j.Pause.AfterFailure {
		j.LeaveUntouched(j.Pause.Unwritten)
	}
	for i, snapshot := range j.Workloads {
		subject, err := s.Cluster.Look(ctx, snapshot.Key)
		if err != nil {
			return err
		}
		if live, exists := subject.Object.(*manifest.Workload); exists && j.Pause.Scaled(live) {
			j.Workloads[i].Autoscaled = true
		}
	}
	unwritten := manifest.Set(j.Pause.Unwritten)
	j.Created = slices.DeleteFunc(j.Created, func(key manifest.Key) bool {
		if !unwritten[key] {
			return false
		}
		live, failure := s.Cluster.Get(ctx, key)
		err = cmp.Or(err, failure)
		return live != nil
	})
	return err
}
