package deploy

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/progressive-helm/progressive-helm/internal/cluster"
	"github.com/progressive-helm/progressive-helm/internal/manifest"
	"github.com/progressive-helm/progressive-helm/internal/plan"
	"github.com/progressive-helm/progressive-helm/internal/readiness"
	"github.com/progressive-helm/progressive-helm/internal/report"
)

// leavePaused ends a run at a pause. Its last write makes that so: until then, the rollout
// is one that a dead run has left.
func (d *deployment) leavePaused(ctx context.Context) error {
	o := d.options
	p := &pause{
		Pause:        report.Pause{Revision: d.revision.Number, Number: 1, Since: time.Now().UTC().Truncate(time.Second), Origin: d.Origin},
		AfterFailure: d.history.Latest != d.history.Base,
		Terms: terms{
			Steps: d.settings.Steps, Tests: d.settings.Tests, Gates: d.settings.Gates, Parallel: o.Parallel, TestRetries: o.TestRetries,
			OnDelete: readiness.OnDeleteWords[o.OnDelete], Timeout: d.Timeout, Keep: o.Keep, NoHooks: d.NoHooks, OverwriteEdits: o.OverwriteEdits,
			TakeOwnership: o.TakeOwnership, HideNotes: o.HideNotes, Description: o.Description, HistoryMax: d.HistoryMax, TakesOver: d.takesOver,
		},
	}
	if d.resumed != nil {
		p.Number, p.Passed, p.Origin = d.resumed.Number+1, slices.Clone(d.resumed.Passed), d.resumed.Origin
	}
	p.Account = d.report.Account()
	for _, l := range d.layers {
		if err := l.pause(ctx, p); err != nil {
			return err
		}
	}
	for _, found := range d.journal.Workloads {
		if f, err := d.cluster.Fleet(ctx, found.Key); err == nil && !found.Key.Is(manifest.DaemonSet) {
			p.Sizes = append(p.Sizes, size{found.Key, f.Desired()})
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
	if l.result == report.Skip {
		p.Layers, p.Unwritten = append(p.Layers, position{Result: l.result}), append(p.Unwritten, l.Resources...)
		return nil
	}
	if l.paused() {
		p.Passed = append(p.Passed, l.Stages[l.nextStage()-1].Pauses()...)
		p.Workloads = append(p.Workloads, slices.DeleteFunc(l.shares(ctx), func(w report.Workload) bool { return !w.Stepped })...)
	}
	at := position{Result: l.result, Taken: l.taken, Tested: len(l.targets.tested) > 0}
	for _, w := range l.everyWorkload() {
		if !w.Written() {
			p.Unwritten = append(p.Unwritten, w.Key())
		}
		s, err := w.Pause(ctx, l.d.journal.found(w.Key()))
		if err != nil {
			return writeError(ctx, w.Resource, err)
		}
		at.Workloads = append(at.Workloads, s)
		if s.Hold != nil && s.Method == plan.ByMinReady {
			l.d.report.Warn(plan.HeldRisk, w.Key())
		}
	}
	p.Layers = append(p.Layers, at)
	return nil
}
