package deploy

import (
	"cmp"
	"context"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/progressive-helm/progressive-helm/internal/manifest"
	"github.com/progressive-helm/progressive-helm/internal/plan"
	"github.com/progressive-helm/progressive-helm/internal/readiness"
	"github.com/progressive-helm/progressive-helm/internal/report"
	"github.com/progressive-helm/progressive-helm/internal/rollout"
)

// PromoteOptions is everything that `promote` can be told. All else is as the deploy was told,
// and so are Timeout and Keep unless they are given.
type PromoteOptions struct {
	Target

	// Revision, unless it is 0, is the only one that may be promoted.
	Revision int
	// Full passes every later pause too.
	Full     bool
	Deadline time.Duration
	Keep     *bool
}

// Promote goes on with a paused rollout, to its verdict or its next pause. It needs no chart.
func Promote(ctx context.Context, o PromoteOptions, recorder *report.Recorder) (report.Outcome, *report.Cause) {
	options := Options{Target: o.Target, Deadline: o.Deadline, began: time.Now()}
	ctx, r, err := connect(ctx, o.Target, recorder)
	if err != nil {
		return report.Refused, causeOf(ctx, err)
	}
	defer r.close(ctx)
	forward, cancel := options.withDeadline(ctx)
	defer cancel()
	d := &deployment{run: r, options: options}

	paused, err := d.findPause(forward, o.Revision)
	if err == nil && paused == nil {
		return report.NothingToDo, nil
	}
	if err == nil {
		d.adopt(paused.Pause, o)
		err = d.prepareToResume(forward, paused, o.Full)
	}
	if err == nil {
		err = d.resume(forward)
	}
	if err != nil {
		return report.Refused, causeOf(forward, err)
	}
	return d.goOn(ctx, forward)
}

// findPause takes the lock, and returns the journal of the paused revision. That is nil if
// the release is at rest, and is what was asked for.
func (d *deployment) findPause(ctx context.Context, number int) (*journal, error) {
	err := d.takeLock(ctx)
	if err == nil {
		d.history, err = d.readHistory()
	}
	latest := d.history.Latest
	switch {
	case err != nil && !apierrors.IsNotFound(err):
		return nil, err
	case latest == nil:
		return nil, d.errNoRelease()
	case number != 0 && number != latest.Number:
		return nil, report.Errorf(report.InvalidInput, "the latest revision is %d, not %d", latest.Number, number).
			Try("an approval is for one revision only; see `%s`", d.command("status"))
	case latest.Deployed():
		return nil, nil
	case latest.Ours():
		if j, err := d.loadJournal(ctx, latest); err != nil || j != nil && j.Pause != nil {
			return j, err
		}
	}
	cause := report.Errorf(report.InvalidInput, "revision %d is not paused, but %s", latest.Number, latest.Status())
	if latest.Ours() {
		return nil, cause.Try("its run has failed or died, so run `%s`, or deploy again", d.abortCommand())
	}
	return nil, cause.Try("see `%s`", d.command("status"))
}

// adopt takes on what the deploy was told.
func (d *deployment) adopt(p *pause, given PromoteOptions) {
	t, o := p.Terms, &d.options
	d.resumed, d.takesOver = p, t.TakesOver
	d.Timeout, d.NoHooks, d.HistoryMax = cmp.Or(given.Timeout, t.Timeout), t.NoHooks, t.HistoryMax
	o.Target, o.Keep = d.Target, *cmp.Or(given.Keep, &t.Keep)
	o.Parallel, o.TestRetries, o.OnDelete, o.OverwriteEdits = t.Parallel, t.TestRetries, t.OnDelete, t.OverwriteEdits
	o.TakeOwnership, o.HideNotes, o.Description = t.TakeOwnership, t.HideNotes, t.Description
}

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

// markApplied tells the plan what was done and decided before the pause. It refuses if a
// workload is not where the pause left it.
func (d *deployment) markApplied(changes []plan.Change) (err error) {
	unwritten, standing := d.resumed.unwritten(), d.resumed.standing()
	for i := range changes {
		c := &changes[i]
		s, begun := standing[c.Key()]
		if c.Applied = !unwritten[c.Key()]; c.Applied {
			c.After = cmp.Or(c.Live, c.Unstructured)
		}
		var altered string
		switch {
		case begun && c.Live == nil:
			altered = "it has been deleted"
		case c.Applied && c.Live == nil && !c.Key().Is(manifest.Job, manifest.Pod):
			d.report.Warn("%s has been deleted during the pause, and is not made again", c.Key())
		case s.Hold != nil:
			if c.After, err = s.Hold.After(c.Live); err != nil {
				return err
			}
			altered = s.Hold.Altered(c.Fleet.Workload)
		}
		if altered != "" {
			cause := report.Errorf(report.Conflict, "%s cannot go on: %s", c.Key(), altered)
			cause.Resource, cause.Source = c.Key().String(), c.Source
			return cause.Try("undo that; or run `%s`, or deploy with --supersede", d.abortCommand())
		}
		if begun {
			c.Decided = &s.Course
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
	both.Created = merged(j.Created, newer.Created, unwritten, func(key manifest.Key) manifest.Key { return key })
	both.Workloads = merged(j.Workloads, newer.Workloads, unwritten, func(f rollout.Found) manifest.Key { return f.Key })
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
		if err := d.release.Hold(d.revision, d.held); err != nil {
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
		if r.Resume(s); s.Hold != nil && at.Tested {
			for pod := range s.Hold.Pods {
				l.targets.tested[pod] = true
			}
		}
	}
}

// recheck judges what the layer has rolled out before a pause. At the pause's own step, it also
// tests a pod that has been made since, and asks the gates.
func (l *layerRun) recheck(ctx context.Context) (err error) {
	start := time.Now()
	defer func() {
		if err != nil {
			l.result = resultOf(ctx, err)
			l.record(context.WithoutCancel(ctx), start)
		}
	}()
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
