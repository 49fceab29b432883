package deploy

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/progressive-helm/progressive-helm/internal/cluster"
	"github.com/progressive-helm/progressive-helm/internal/manifest"
	"github.com/progressive-helm/progressive-helm/internal/release"
	"github.com/progressive-helm/progressive-helm/internal/report"
)

// checkPause refuses to deploy over a pause, unless the user has asked for that.
func (d *deployment) checkPause(ctx context.Context) (paused bool, err error) {
	p, err := d.pauseOf(ctx, d.history.Latest)
	if p == nil || d.options.Supersede {
		return p != nil, err
	}
	d.report.Update(func(r *report.Report) { r.Pause = new(p.Pause) })
	cause := report.Errorf(report.PausedRollout, "revision %d has been paused since %s", p.Revision, p.Since.Format(time.RFC3339)).Try("%s", d.howToEnd(p))
	if d.options.rehearsed {
		return true, cause // the flag is not for a shared dependency
	}
	return true, cause.Try("or pass --supersede, which rolls it back first")
}

// maySupersede is checkPause, and also keeps a chart that would be refused from costing a pause.
func (d *deployment) maySupersede(ctx context.Context, chart *release.Chart) error {
	paused, err := d.checkPause(ctx)
	if !paused || err != nil {
		return err
	}
	if _, err = d.rehearse(ctx, d.options, chart, &rehearsal{}); err != nil && causeOf(ctx, err).Code == report.Rejected {
		return causeOf(ctx, err).Try("if it is the paused revision that is in the way, run `%s` first", d.abortCommand())
	}
	return err
}

// takeUp makes an unfinished revision the run's own, and ends its pause if it has one.
func (r *run) takeUp(ctx context.Context, revision *release.Revision, j *journal, keep bool) error {
	if j.Pause == nil {
		r.claim(revision, keep)
		return nil
	}
	r.ended = &j.Pause.Pause
	r.claim(revision, keep)
	return r.endPause(ctx, revision, j)
}

// endPause comes before any object is changed: what has been half promoted or half rolled back
// is a dead run's, and must not be promoted.
func (r *run) endPause(ctx context.Context, revision *release.Revision, j *journal) error {
	ended := j.Pause.Pause
	j.Pause = nil
	if err := r.replaceJournal(ctx, revision, j); cluster.Unreached(err) {
		r.next("no object was changed, but the pause may have ended: see `%s`", r.command("status"))
		return errors.Join(err, errStranded)
	} else if err != nil {
		return err
	}
	r.report.Update(func(rep *report.Report) { rep.EndedPause = &ended })
	return nil
}

// catchUp brings a paused journal up to date, so that a rollback does not undo what others have
// done meanwhile: scaled a workload, or changed or made what the rollout has not come to.
func (r *run) catchUp(ctx context.Context, j *journal) error {
	p, unwritten := j.Pause, j.Pause.unwritten()
	if !p.AfterFailure {
		j.leave(p.Unwritten)
	}
	for i, found := range j.Workloads {
		s, err := r.cluster.Look(ctx, found.Key)
		if err != nil {
			return err
		}
		if live, exists := s.Object.(*manifest.Workload); exists && p.scaled(live) {
			j.Workloads[i].Autoscaled = true
		}
	}
	var err error
	j.Created = slices.DeleteFunc(j.Created, func(key manifest.Key) bool {
		if !unwritten[key] {
			return false
		}
		live, failure := r.cluster.Get(ctx, key)
		err = cmp.Or(err, failure)
		return live != nil
	})
	return err
}
