package deploy

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/progressive-helm/progressive-helm/internal/cluster"
	"github.com/progressive-helm/progressive-helm/internal/manifest"
	"github.com/progressive-helm/progressive-helm/internal/plan"
	"github.com/progressive-helm/progressive-helm/internal/readiness"
	"github.com/progressive-helm/progressive-helm/internal/release"
	"github.com/progressive-helm/progressive-helm/internal/report"
	"github.com/progressive-helm/progressive-helm/internal/rollout"
)

// pause is what `promote` needs, beside the revision and the rest of its journal, to go on.
// It is stored in clusters: add fields, but never change one.
type pause struct {
	report.Pause

	Terms terms `json:"terms"`
	// Passed names the pauses at which the rollout has stopped, this one among them.
	Passed []string `json:"passed"`
	// Layers has an entry for each, in the revision's order.
	Layers []position `json:"layers"`
	// Unwritten holds the resources that the rollout has not come to.
	Unwritten []manifest.Key `json:"unwritten,omitempty"`
	// AfterFailure is set if a failed revision lies between this one and the deployed one. What is
	// unwritten may then be that one's, and so has to be rolled back too.
	AfterFailure bool           `json:"afterFailure,omitempty"`
	Account      report.Account `json:"account"`
}

// terms is what the deploy was told.
type terms struct {
	Steps       []plan.Step       `json:"steps"`
	Tests       plan.TestSettings `json:"tests"`
	Gates       []plan.Gate       `json:"gates,omitempty"`
	Parallel    bool              `json:"parallel,omitempty"`
	TestRetries int               `json:"testRetries,omitempty"`
	// OnDelete is 0, 1 or 2 for skip, wait or drive.
	OnDelete       readiness.OnDelete `json:"onDelete,omitempty"`
	Timeout        time.Duration      `json:"timeout"`
	Keep           bool               `json:"keep,omitempty"`
	NoHooks        bool               `json:"noHooks,omitempty"`
	OverwriteEdits bool               `json:"overwriteEdits,omitempty"`
	TakeOwnership  bool               `json:"takeOwnership,omitempty"`
	HideNotes      bool               `json:"hideNotes,omitempty"`
	Description    string             `json:"description,omitempty"`
	HistoryMax     int                `json:"historyMax,omitempty"`
	// TakesOver is set if the revision follows one that Helm had left pending.
	TakesOver bool `json:"takesOver,omitempty"`
}

// position is how far a layer has got.
type position struct {
	// Result is passed, paused, or skipped for one that has not begun.
	Result report.Result `json:"result"`
	// Taken is the place of its pause in the lists of steps, from 1.
	Taken int `json:"taken,omitempty"`
	// Tested is set if any of its new pods has passed an early test.
	Tested    bool               `json:"tested,omitempty"`
	Workloads []rollout.Standing `json:"workloads,omitempty"`
}

// standing returns the workloads of the layers that have begun.
func (p *pause) standing() map[manifest.Key]rollout.Standing {
	all := map[manifest.Key]rollout.Standing{}
	for _, layer := range p.Layers {
		for _, s := range layer.Workloads {
			all[s.Key] = s
		}
	}
	return all
}

func (p *pause) unwritten() map[manifest.Key]bool {
	keys := map[manifest.Key]bool{}
	for _, key := range p.Unwritten {
		keys[key] = true
	}
	return keys
}

// leavePaused ends a run at a pause. Its last write makes that so: until then, the rollout
// is one that a dead run has left.
func (d *deployment) leavePaused(ctx context.Context) error {
	o := d.options
	p := &pause{
		Pause:        report.Pause{Revision: d.revision.Number, Since: time.Now().UTC().Truncate(time.Second), Origin: d.Origin},
		AfterFailure: d.history.Latest != d.history.Base,
		Terms: terms{
			Steps: d.wishes.Steps, Tests: d.wishes.Tests, Gates: d.wishes.Gates, Parallel: o.Parallel, TestRetries: o.TestRetries,
			OnDelete: o.OnDelete, Timeout: d.Timeout, Keep: o.Keep, NoHooks: d.NoHooks, OverwriteEdits: o.OverwriteEdits,
			TakeOwnership: o.TakeOwnership, HideNotes: o.HideNotes, Description: o.Description, HistoryMax: d.HistoryMax, TakesOver: d.takesOver,
		},
	}
	if d.resumed != nil {
		p.Passed, p.Origin = slices.Clone(d.resumed.Passed), d.resumed.Origin
	}
	p.Account = d.report.Account()
	for _, l := range d.layers {
		if err := l.pause(ctx, p); err != nil {
			return err
		}
	}
	temporary, err := d.sweep(ctx, d.revision)
	if err != nil {
		return err
	}
	d.awaitGone(ctx, temporary)

	if err := cmp.Or(context.Cause(ctx), d.mayEnd(d.revision)); err != nil {
		return err
	}
	writes, cancel := cluster.WindDown(ctx)
	defer cancel()
	paused := *d.journal
	paused.Pause = p
	if err := cmp.Or(paused.checkSize(), d.release.Save(d.revision)); err != nil {
		return err
	}
	if err := d.replaceJournal(writes, d.revision, &paused); err != nil {
		_ = d.replaceJournal(writes, d.revision, d.journal) // it may have landed, and a rollback follows
		return err
	}
	d.tellOf(p)
	return nil
}

// pause adds the layer to a pause.
func (l *layerRun) pause(ctx context.Context, p *pause) error {
	at := position{Result: l.result, Taken: l.taken, Tested: len(l.targets.tested) > 0}
	for _, c := range l.Changes {
		if r := l.rollouts[c.Key()]; l.result == report.Skip || r != nil && !r.Written() {
			p.Unwritten = append(p.Unwritten, c.Key())
		}
	}
	if l.paused() {
		p.Passed = append(p.Passed, l.Stages[l.nextStage()-1].Pauses()...)
		p.Workloads = append(p.Workloads, slices.DeleteFunc(l.shares(ctx), func(w report.Workload) bool { return !w.Stepped })...)
	}
	for _, w := range l.Workloads {
		if l.result == report.Skip {
			break
		}
		s, err := l.rollouts[w.Key()].Pause(ctx, l.d.journal.found(w.Key()))
		if err != nil {
			return writeError(ctx, w.Resource, err)
		}
		if at.Workloads = append(at.Workloads, s); s.Hold != nil && s.Method == plan.ByMinReady {
			l.d.report.Warn(plan.HeldRisk, w.Key())
		}
	}
	p.Layers = append(p.Layers, at)
	return nil
}

// pauseOf returns nil unless the revision, which may be nil, is paused.
func (r *run) pauseOf(ctx context.Context, revision *release.Revision) (*pause, error) {
	if revision == nil || !revision.Ours() {
		return nil, nil
	}
	j, err := r.loadJournal(ctx, revision)
	if j == nil {
		return nil, err
	}
	return j.Pause, nil
}

// tellOf puts in the report that the release stands at a pause, and how to end that.
func (r *run) tellOf(p *pause) {
	r.report.Update(func(rep *report.Report) { rep.Pause = new(p.Pause) })
	r.next("%s", r.howToEnd(p))
}

func (r *run) howToEnd(p *pause) string {
	return fmt.Sprintf("to go on, run `%[1]s --revision %[3]d`; to roll back, run `%[2]s --revision %[3]d`", r.command("promote"), r.abortCommand(), p.Revision)
}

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

// endPause comes before any other write: what has been half promoted or half rolled back
// is a dead run's, and must not be promoted.
func (r *run) endPause(ctx context.Context, revision *release.Revision, j *journal) error {
	ended := j.Pause.Pause
	j.Pause = nil
	if err := r.replaceJournal(ctx, revision, j); err != nil {
		return err
	}
	r.report.Update(func(rep *report.Report) { rep.EndedPause = &ended })
	return nil
}

// catchUp brings a paused journal up to date, so that a rollback does not undo what others have
// done meanwhile: scaled a workload, or changed or made what the rollout has not come to.
func (r *run) catchUp(ctx context.Context, j *journal) error {
	unwritten, standing := j.Pause.unwritten(), j.Pause.standing()
	for i, found := range j.Workloads {
		s, err := r.cluster.Look(ctx, found.Key)
		if err != nil {
			return err
		}
		was, begun := standing[found.Key]
		switch live, exists := s.Object.(*manifest.Workload); {
		case !exists || s.Deleted:
		case unwritten[found.Key] && !j.Pause.AfterFailure:
			j.Workloads[i] = rollout.Find(readiness.NewFleet(s), nil)
			j.Workloads[i].AfterHooks, j.Workloads[i].Timeout = found.AfterHooks, found.Timeout
		case begun && !unwritten[found.Key] && live.Desired() != was.Replicas && !found.Key.Is(manifest.DaemonSet):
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
