package store

import (
	"cmp"
	"context"
	"errors"

	"github.com/progressive-helm/progressive-helm/internal/cluster"
	"github.com/progressive-helm/progressive-helm/internal/manifest"
	"github.com/progressive-helm/progressive-helm/internal/release"
	"github.com/progressive-helm/progressive-helm/internal/report"
	"github.com/progressive-helm/progressive-helm/internal/state"
)

// These are joined to the error of a write that may have landed all the same.
var (
	ErrRevisionInDoubt = errors.New("the revision may be left pending")
	ErrPauseInDoubt    = errors.New("the pause may have ended")
)

// Pending names a revision that a run has made its own. The action stores it for its post step.
type Pending struct {
	Namespace string `json:"namespace"`
	Release   string `json:"release"`
	Revision  int    `json:"revision"`
	// Keep is set if the revision is to stay as it is when it fails.
	Keep bool `json:"keep,omitempty"`
	// Ends is the pause that the run has ended, or is about to.
	Ends *report.Pause `json:"ends,omitempty"`
}

func (s *Store) tellPending(revision *release.Revision, keep bool) {
	if s.OnPending != nil {
		s.OnPending(Pending{Namespace: s.Namespace, Release: s.Release, Revision: revision.Number, Keep: keep, Ends: s.endedPause})
	}
}

// Begin stores a revision as pending, then its journal, and only then the manifest with the holds,
// if that is not nil. After an error, the revision is gone again or in doubt.
func (s *Store) Begin(ctx context.Context, revision *release.Revision, purpose release.Purpose, j *state.Journal, held []manifest.Resource) error {
	s.tellPending(revision, s.KeepOnFailure)
	if err := s.Helm.Begin(revision, purpose, s.HistoryMax); cluster.Unreached(err) {
		return errors.Join(err, ErrRevisionInDoubt)
	} else if err != nil {
		return err
	}
	err := s.createJournal(ctx, revision, j)
	if err == nil && held != nil {
		err = s.Helm.SaveManifest(revision, held)
	}
	if err != nil && s.Helm.Forget(revision) != nil {
		return errors.Join(err, ErrRevisionInDoubt)
	}
	return err
}

// Inherit makes another run's unfinished revision this run's own, and ends its pause if it has one.
func (s *Store) Inherit(ctx context.Context, revision *release.Revision, j *state.Journal, keep bool) error {
	if j.Pause != nil {
		s.endedPause = &j.Pause.Pause
	}
	s.tellPending(revision, keep)
	return s.EndPause(ctx, revision, j)
}

// Pause ends a run at a pause. Until its last write, the rollout is one that a dead run has left.
func (s *Store) Pause(ctx context.Context, revision *release.Revision, j *state.Journal, pause *state.Pause) error {
	errLatest := s.ConfirmLatest(revision)
	if err := cmp.Or(context.Cause(ctx), errLatest); err != nil {
		return err
	}
	ctx, cancel := cluster.WindDown(ctx)
	defer cancel()
	paused, unpaused := *j, *j
	paused.Pause, unpaused.Pause = pause, nil
	if err := s.Helm.Save(revision); err != nil {
		return err
	}
	err := s.ReplaceJournal(ctx, revision, &paused)
	if err != nil {
		_ = s.ReplaceJournal(ctx, revision, &unpaused) // the pause may have landed, and a rollback follows
	}
	return err
}

// EndPause takes any pause out of the journal. It must come before any object is changed: a rollout
// that is half promoted or half rolled back is a dead run's, and must not be promoted.
func (s *Store) EndPause(ctx context.Context, revision *release.Revision, j *state.Journal) error {
	if j.Pause == nil {
		return nil
	}
	ended := j.Pause.Pause
	j.Pause = nil
	if err := s.ReplaceJournal(ctx, revision, j); cluster.Unreached(err) {
		return errors.Join(err, ErrPauseInDoubt)
	} else if err != nil {
		return err
	}
	s.Report.Update(func(r *report.Report) { r.EndedPause = &ended })
	return nil
}

// Save stores a revision as it stands, if it is still the latest.
func (s *Store) Save(revision *release.Revision) error {
	if err := s.ConfirmLatest(revision); err != nil {
		return err
	}
	return s.Helm.Save(revision)
}

// Succeed stores a revision as deployed, if it is still the latest.
func (s *Store) Succeed(revision *release.Revision, description string) error {
	if err := s.ConfirmLatest(revision); err != nil {
		return err
	}
	return s.Helm.Succeed(revision, cmp.Or(s.Description, description))
}
