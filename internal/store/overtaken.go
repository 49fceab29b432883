package store

import (
	"cmp"
	"context"
	"fmt"
	"reflect"
	"slices"

	"github.com/progressive-helm/progressive-helm/internal/manifest"
	"github.com/progressive-helm/progressive-helm/internal/release"
	"github.com/progressive-helm/progressive-helm/internal/report"
	"github.com/progressive-helm/progressive-helm/internal/rollout"
	"github.com/progressive-helm/progressive-helm/internal/state"
)

// EndOvertaken marks as failed each revision of ours that Helm has overtaken, and takes its holds out
// of every record, where `helm rollback` would find them. It must come before the journals are
// deleted. It only warns, as the next run tries again.
func (s *Store) EndOvertaken(ctx context.Context, found state.Release) {
	for _, o := range s.Helm.Overtaken(found.History) {
		if err := s.endOvertaken(ctx, o, found.Latest); err != nil {
			s.Report.Warn("revision %d may still have its holds, so do not roll back to it: %v", o.Number, err)
		}
	}
}

func (s *Store) endOvertaken(ctx context.Context, o release.Overtaken, latest *release.Revision) error {
	own, j, err := s.asRendered(ctx, o)
	if err != nil {
		return err
	}
	// The copies come first, as only the original tells them from other revisions.
	for _, v := range o.Copies {
		switch resources := rollout.WithoutHolds(v.Resources, own.Resources); {
		case reflect.DeepEqual(resources, v.Resources):
		case v == latest && v.Unfinished():
			v.Manifest, err = manifest.Format(resources) // its rollback stores this, once the holds have ended
		default:
			err = cmp.Or(v.SetResources(resources), s.Helm.Save(v))
		}
		if err != nil {
			return err
		}
	}
	if err := s.Helm.Fail(own, fmt.Sprintf("Upgrade %q failed: Helm stored revision %d before the rollout had ended", s.Release, o.Number+1)); err != nil {
		return err
	}
	s.Report.Warn("Helm had stored a later revision over the unfinished revision %d, which is now marked as failed", o.Number)
	if j != nil && j.Pause != nil {
		s.Report.Update(func(r *report.Report) { r.EndedPause = cmp.Or(r.EndedPause, &j.Pause.Pause) })
	}
	return nil
}

// asRendered returns an overtaken revision with the chart's own manifest, and its journal. If that
// has gone or cannot be read, the manifest is a guess.
func (s *Store) asRendered(ctx context.Context, o release.Overtaken) (*release.Revision, *state.Journal, error) {
	j, _ := s.LoadJournal(ctx, o.Revision)
	if j != nil {
		own, err := s.Helm.WithManifest(o.Revision, j.Manifest)
		return own, j, err
	}
	guess, err := manifest.Format(rollout.WithoutHolds(o.Resources, o.Before.Objects()))
	if err != nil {
		return nil, nil, err
	}
	own, err := s.Helm.WithManifest(o.Revision, guess)
	return own, nil, err
}

// reopenHeldCopy takes the latest revision for an unfinished one, if `helm rollback` has put the holds
// of an overtaken revision in service with it. To lift them would give that revision every pod, untested.
func (s *Store) reopenHeldCopy(ctx context.Context, history *release.History) bool {
	latest := history.Latest
	if latest.Uninstalling() || latest.Uninstalled() || latest.Unfinished() && latest.Age() < s.Timeout {
		return false
	}
	for _, o := range s.Helm.Overtaken(*history) {
		if !slices.Contains(o.Copies, latest) {
			continue
		}
		if own, _, err := s.asRendered(ctx, o); err == nil && s.HeldWorkloads(ctx, own.Resources) != nil {
			return s.Helm.Reopen(history)
		}
	}
	return false
}

// HeldWorkloads lists those of a chart's resources that are seen to have a hold in the cluster.
func (s *Store) HeldWorkloads(ctx context.Context, resources []manifest.Resource) (held []manifest.Key) {
	for _, own := range manifest.Workloads(resources) {
		live, _ := s.Cluster.Get(ctx, own.Key())
		if live == nil {
			continue
		}
		if w, err := manifest.As[manifest.Workload](live); err == nil && rollout.HasHold(w, own) {
			held = append(held, own.Key())
		}
	}
	return held
}
