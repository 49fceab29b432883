package store

import (
	"context"
	"fmt"
	"time"

	"github.com/progressive-helm/progressive-helm/internal/cluster"
	"github.com/progressive-helm/progressive-helm/internal/release"
	"github.com/progressive-helm/progressive-helm/internal/report"
	"github.com/progressive-helm/progressive-helm/internal/state"
)

// Inspect adds the journal to a history. If the journal cannot be read, it returns the error
// beside a release that has none.
func (s *Store) Inspect(ctx context.Context, history release.History) (_ state.Release, err error) {
	found := state.Release{Facts: state.Facts{Address: s.Address}, History: history}
	latest := history.Latest
	if latest == nil {
		return found, nil
	}
	found.Reopened = s.reopenHeldCopy(ctx, &found.History)
	found.Revision, found.Status, found.Ours = latest.Number, latest.Status(), latest.Ours()
	found.HelmDeadline = time.Now().Add(s.Timeout - latest.Age())
	if found.Ours {
		found.Journal, err = s.LoadJournal(ctx, latest)
	}
	if found.Journal != nil {
		found.Pause = found.Journal.Pause
	}
	return found, err
}

// Phase classifies a release for a run that does not have its lock, and so must ask who has.
func (s *Store) Phase(ctx context.Context, found state.Release) state.Phase {
	found.Locked = found.Ours && found.Pause == nil && !s.Cluster.Abandoned(ctx, s.Namespace, s.Release)
	return found.Classify(time.Now())
}

// Read returns the release that the run is to work on. It hides the release's secrets, and puts
// its revisions in the report.
func (s *Store) Read(ctx context.Context) (state.Release, error) {
	history, err := s.Helm.History()
	if err != nil {
		return state.Release{}, s.Cluster.ExplainDenial(ctx, err, s.Helm.Rights())
	}
	found, err := s.Inspect(ctx, history)
	state.HideSecrets(found.Latest, s.Report)
	state.HideSecrets(found.Base, s.Report)
	if found.Base != nil && !found.Latest.Uninstalling() {
		s.Report.Update(func(r *report.Report) { r.Revision, r.PreviousRevision = found.Latest.Number, found.Base.Number })
	}
	return found, err
}

// AwaitHelm returns the release once no Helm can be at work on it, and refuses if that takes
// longer than the lock's timeout.
func (s *Store) AwaitHelm(ctx context.Context, found state.Release) (state.Release, error) {
	var read uint64
	start := time.Now()
	err := s.Cluster.Until(ctx, func() (bool, error) {
		if time.Since(start) >= s.LockTimeout {
			return false, report.Errorf(report.Locked, "revision %d has been %s for %s: Helm is working on the release, or was killed",
				found.Revision, found.Status, found.Latest.Age().Round(time.Second)).
				Try("if Helm is dead, run `%s`; or try again once the revision is older than --timeout, %s", s.CommandLine("abort"), s.Timeout)
		}
		s.Report.Waiting(fmt.Sprintf("revision %d is %s, and Helm may be working on it", found.Revision, found.Status))
		cursor, err := s.Helm.Cursor(ctx)
		if err == nil && cursor != read {
			read = cursor
			found, err = s.Read(ctx)
		}
		return found.Classify(time.Now()) != state.HelmPending, err
	})
	return found, err
}

// WatchLatest stops the run as soon as its pending revision is the latest no more. Helm knows
// nothing of the lock, so `helm rollback` and `helm uninstall` go ahead at any time.
func (s *Store) WatchLatest(ctx context.Context, revision *release.Revision) {
	var checked uint64
	end := s.Cluster.Monitor(ctx, s.stop, func(ctx context.Context) error {
		cursor, err := s.Helm.Cursor(ctx)
		if err == nil && cursor != checked {
			err = s.Helm.CheckLatest(revision)
		}
		if err == nil {
			checked = cursor
		} else if cluster.Stopped(err) {
			return err
		}
		return nil // records that cannot be read now are read again by ConfirmLatest
	})
	s.Cluster.AfterOutage(func() error { return s.checkLatest(revision) })
	s.endWatch = func() {
		end()
		s.Cluster.AfterOutage(nil)
	}
}

// EndWatch ends WatchLatest, if that is under way.
func (s *Store) EndWatch() { s.endWatch() }

// ConfirmLatest ends WatchLatest, and has the last word on whether the run may store its revision.
func (s *Store) ConfirmLatest(revision *release.Revision) error {
	s.endWatch()
	return s.checkLatest(revision)
}

func (s *Store) checkLatest(revision *release.Revision) error {
	err := s.Helm.CheckLatest(revision)
	if cluster.Stopped(err) {
		s.stop(err)
	}
	return err
}
