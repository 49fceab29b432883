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
	"github.com/progressive-helm/progressive-helm/internal/rollout"
)

// prepareToResume is prepare for a paused revision. The layers that it has begun keep their
// course. The others are checked and planned against the cluster as it is now.
func (d *deployment) prepareToResume(ctx context.Context, paused *journal, full bool) error {
	in, err := d.recallIntent(paused, full)
	if err != nil {
		return err
	}
	d.report.Heading("Promoting %s in %s: %s, revision %d", d.release.Name, d.release.Namespace, d.revision.Chart(), d.revision.Number)
	if err := d.survey(ctx, &in); err != nil {
		return err
	}
	if err := d.checkStanding(in.Changes); err != nil {
		return err
	}
	if err := d.markApplied(in.Changes); err != nil {
		return err
	}
	left, err := d.checkAndBuild(ctx, in)
	if err == nil {
		err = d.equip(ctx, in, left)
	}
	if err == nil {
		err = d.catchUp(ctx, paused)
	}
	if err != nil {
		return err
	}
	d.journal = paused.continuedBy(d.journal)
	return context.Cause(ctx)
}

// recallIntent is intent for a paused revision.
func (d *deployment) recallIntent(paused *journal, full bool) (in plan.Input, err error) {
	p, stored := d.resumed, d.history.Latest
	d.report.Update(func(r *report.Report) { r.Chart = stored.Chart() })
	if d.revision, err = d.release.WithManifest(stored, paused.Manifest); err != nil {
		return in, err
	}
	in.Order = d.orderOf(d.revision)
	if d.history.Base == nil || len(in.Order) != len(p.Layers) || len(p.Layers) != len(p.Account.Layers) {
		return in, report.Errorf(report.InvalidInput, "the records of revision %d and of the one before it are not whole", stored.Number).
			Try("run `%s`, and deploy again", d.abortCommand())
	}
	if d.history, err = d.release.BeforeLatest(d.history); err != nil {
		return in, err
	}
	resources, err := d.distinct()
	if err != nil {
		return in, err
	}
	in.Settings = plan.Settings{Steps: p.Terms.Steps, Tests: p.Terms.Tests, Gates: p.Terms.Gates}
	in.Promotion, in.Hooks = &plan.Promotion{Passed: p.Passed, Full: full}, d.revision.Hooks
	in.Dropped = manifest.Without(stored.Resources, resources)
	in.Changes, err = d.changesOf(resources)
	return in, err
}

// checkStanding refuses if a workload is not where the pause has left it.
func (d *deployment) checkStanding(changes []plan.Change) error {
	standing := d.resumed.standing()
	for _, c := range changes {
		var altered string
		if s, begun := standing[c.Key()]; begun && c.Live == nil {
			altered = "it has been deleted"
		} else if s.Hold != nil {
			altered = s.Hold.Altered(c.Fleet.Workload)
		}
		if altered != "" {
			cause := report.Errorf(report.Conflict, "%s cannot go on: %s", c.Key(), altered)
			cause.Resource, cause.Source = c.Key().String(), c.Source
			return cause.Try("run `%s`, or deploy with --supersede", d.abortCommand())
		}
	}
	return nil
}

// markApplied tells the plan what was done and decided before the pause.
func (d *deployment) markApplied(changes []plan.Change) (err error) {
	unwritten, standing := d.resumed.unwritten(), d.resumed.standing()
	for i := range changes {
		c := &changes[i]
		s, begun := standing[c.Key()]
		if begun {
			c.Decided = &s.Stepping
		}
		switch {
		case unwritten[c.Key()]:
		case c.Live == nil && !c.Key().Is(manifest.Job, manifest.Pod): // those must not run twice
			d.report.Warn("%s was deleted during the pause, and is made again", c.Key())
		case s.Hold != nil:
			c.Applied = true
			if c.After, err = s.Hold.After(c.Live, d.resumed.scaled(c.Fleet.Workload)); err != nil {
				return err
			}
		default:
			c.Applied, c.After = true, cmp.Or(c.Live, c.Unstructured)
		}
	}
	return nil
}

// continuedBy returns the journal with a newer one's word on what is still to be written or dropped.
func (j *journal) continuedBy(newer *journal) *journal {
	both, unwritten := *j, j.Pause.unwritten()
	for _, found := range newer.Workloads {
		unwritten[found.Key] = true
	}
	both.Untouched = nil // the rollout is about to come to it
	both.Created = merged(j.Created, newer.Created, unwritten, func(key manifest.Key) manifest.Key { return key })
	both.Workloads = merged(j.Workloads, newer.Workloads, unwritten, func(f rollout.Snapshot) manifest.Key { return f.Key })
	both.Rerun = merged(j.Rerun, newer.Rerun, unwritten, func(job foundJob) manifest.Key { return job.Key })
	both.Kept = merged(j.Kept, newer.Kept, unwritten, func(w keptWorkload) manifest.Key { return w.Key })
	return &both
}

func merged[T any](older, newer []T, outdated map[manifest.Key]bool, keyOf func(T) manifest.Key) []T {
	return append(slices.DeleteFunc(slices.Clone(older), func(entry T) bool { return outdated[keyOf(entry)] }), newer...)
}

// resume ends the pause, and puts the run where the paused one was.
func (d *deployment) resume(ctx context.Context) error {
	// The stored manifest must show any hold that is planned anew. More of them do no harm.
	if d.held != nil {
		if err := d.release.SaveManifest(d.revision, d.held); err != nil {
			return err
		}
	}
	if err := d.takeUp(ctx, d.revision, d.journal, d.options.Keep); err != nil {
		return err
	}
	p := d.resumed
	for i, l := range d.layers {
		l.resume(p.Layers[i], p.Account.Layers[i])
	}
	if pre, _ := d.hookEvents(); !d.NoHooks {
		d.hooksRun = manifest.HooksFor(d.revision.Hooks, pre)
	}
	for _, warning := range p.Account.Warnings {
		d.report.Warn("%s", warning)
	}
	d.report.Update(func(r *report.Report) {
		r.Revision, r.Changed = d.revision.Number, true
		r.Tests, r.Gates = append(r.Tests, p.Account.Tests...), p.Account.Gates
	})
	return nil
}

func (l *layerRun) resume(at position, told report.Layer) {
	l.result, l.taken, l.steps, l.earlier = at.Result, at.Taken, append(l.steps, told.Steps...), told.Span
	for _, s := range at.Workloads {
		r := l.rollouts[s.Key]
		if r == nil || !r.Applied {
			continue
		}
		r.Resume(s)
		if s.Hold != nil && at.Tested {
			for pod := range s.Hold.Pods {
				l.targets.tested[pod] = true
			}
		}
	}
}

// recheck judges what the layer has rolled out before a pause. At the pause's own step, it also
// tests a pod that has been made since, and asks the gates.
func (l *layerRun) recheck(ctx context.Context) (err error) {
	if l.result == report.Skip {
		return nil
	}
	start := time.Now()
	defer func() {
		if err != nil {
			l.result = resultOf(ctx, err)
			l.record(context.WithoutCancel(ctx), start)
		}
	}()
	if err := l.write(ctx); err != nil { // what has been deleted meanwhile
		return err
	}
	var goals []rollout.Goal
	var held []watching
	for _, w := range l.everyWorkload() {
		if !w.Written() || w.Policy.Wait != readiness.WithItsLayer {
			continue
		}
		if err := w.Unpark(ctx); err != nil {
			return writeError(ctx, w.Resource, err)
		}
		if goals = append(goals, w.StillHealthy(l.taken)); w.Stepped() {
			held = append(held, w)
		}
	}
	if !l.paused() {
		return l.await(ctx, goals)
	}
	l.steps = slices.DeleteFunc(l.steps, func(s report.Step) bool { return s.Result == report.AtPause })
	return l.step(ctx, report.PauseStep, func() error {
		l.note("promoted after " + report.Since(l.d.resumed.Since).Took())
		if err := l.awaitAndTest(ctx, report.PauseStep, goals); err != nil {
			return err
		}
		return l.watch(ctx, report.PauseStep, held)
	})
}

// leaveUnbegun notes, for whoever rolls a failed promotion back, the layers that it has not begun.
func (d *deployment) leaveUnbegun(ctx context.Context) {
	if d.resumed == nil || d.resumed.AfterFailure {
		return
	}
	var keys []manifest.Key
	for _, l := range d.layers {
		if l.result == report.Skip {
			keys = append(keys, l.Resources...)
		}
	}
	if keys == nil {
		return
	}
	d.journal.leave(keys)
	writes, cancel := cluster.WindDown(ctx)
	defer cancel()
	if err := d.replaceJournal(writes, d.revision, d.journal); err != nil {
		d.report.Warn("a later `abort` would also restore the layers that were not begun: %v", err)
	}
}
