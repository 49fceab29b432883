package deploy

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/progressive-helm/progressive-helm/internal/cluster"
	"github.com/progressive-helm/progressive-helm/internal/manifest"
	"github.com/progressive-helm/progressive-helm/internal/plan"
	"github.com/progressive-helm/progressive-helm/internal/report"
	"github.com/progressive-helm/progressive-helm/internal/rollout"
)

// layerRun takes one layer from its first write until all of it is ready.
type layerRun struct {
	plan.Layer

	d        *deployment
	rollouts map[manifest.Key]*rollout.Rollout
	// steered holds the stepped workloads and the renamed ones.
	stepped, steered []*rollout.Rollout
	targets          *targets
	steps            []report.Step
	// notes holds what the present step has left out.
	notes []string
	// onItsWay counts while busy is set: once it is written, until its end. Other
	// layers read both.
	onItsWay []rollout.Goal
	busy     atomic.Bool
	// result is Skip until it has run, and taken how many steps of the lists lie behind it.
	result report.Result
	taken  int
	// stirred is when its Services may last have had their endpoints changed.
	stirred time.Time
	// earlier is the time that it has had before a pause.
	earlier report.Span
}

func (d *deployment) newLayerRun(layer plan.Layer) *layerRun {
	l := &layerRun{Layer: layer, d: d, rollouts: map[manifest.Key]*rollout.Rollout{}, steps: []report.Step{}, result: report.Skip}
	for _, w := range layer.Workloads {
		r := d.driver().New(w)
		l.rollouts[w.Key()] = r
		if w.Stepped() {
			l.stepped = append(l.stepped, r)
		}
		if w.Steered() {
			l.steered = append(l.steered, r)
		}
	}
	l.onItsWay = l.asides()
	l.targets = newTargets(d.tester(), d.options.Parallel, plan.AnyEarly(layer.Tests))
	return l
}

// run takes the layer from what it needs to its verdict, and puts that in the report.
func (l *layerRun) run(ctx context.Context) (err error) {
	if l.result == report.Pass {
		return nil // before a pause
	}
	start := time.Now()
	defer func() {
		l.busy.Store(false)
		l.result = resultOf(ctx, err)
		l.record(context.WithoutCancel(ctx), start)
	}()
	l.announce()
	for _, part := range []func(context.Context) error{l.awaitNeeds, l.deploy, l.guard} {
		if err := part(ctx); err != nil {
			return l.blameWebhooks(err)
		}
	}
	if l.d.layered() && !l.Ground {
		l.d.report.Good("layer %s is ready (%s)", l.Name, report.Since(start).Took())
	}
	return nil
}

func resultOf(ctx context.Context, err error) report.Result {
	switch {
	case err == nil:
		return report.Pass
	case errors.Is(err, errPaused):
		return report.AtPause
	case errors.Is(context.Cause(ctx), cluster.ErrCalledOff):
		return report.Stopped
	}
	return report.Fail
}

// deploy writes everything that is not stepped and waits for its pods, since the
// stepped workloads may need them. Then it takes the steps.
func (l *layerRun) deploy(ctx context.Context) error {
	if err := l.write(ctx); err != nil {
		return err
	}
	l.stirred = time.Now()
	if l.busy.Store(true); len(l.steered) == 0 {
		if err := l.await(ctx, l.goals(everyChange)); err != nil {
			return err
		}
		return l.watch(ctx, plan.Everything.String(), l.everyWorkload())
	}
	first := l.goals(func(c plan.Change) bool {
		r := l.rollouts[c.Key()]
		return r != nil && !r.Stepped() || r == nil && c.Starts()
	})
	if err := l.await(ctx, first); err != nil {
		if len(l.stepped) > 0 {
			advise(err, "if it needs the new version of %s, which has not been started yet, put it in a later layer, or use --steps 100%%", l.stepped[0].Key())
		}
		return err
	}
	if len(l.steered) > len(l.stepped) && l.taken == 0 {
		if err := l.step(ctx, report.RenamedStep, func() error { return l.testRenamed(ctx) }); err != nil {
			return err
		}
	}
	for _, stage := range l.Stages[l.nextStage():] {
		l.taken = stage.Nth
		if err := l.step(ctx, stage.Name, func() error { return l.take(ctx, stage) }); err != nil {
			return err
		}
	}
	return l.step(ctx, plan.Everything.String(), func() error { return l.finish(ctx) })
}

// nextStage returns the position of the first stage that has not been taken.
func (l *layerRun) nextStage() int {
	if i := slices.IndexFunc(l.Stages, func(s plan.Stage) bool { return s.Nth > l.taken }); i >= 0 {
		return i
	}
	return len(l.Stages)
}

func (l *layerRun) paused() bool { return l.result == report.AtPause }

func (l *layerRun) announce() {
	if l.paused() {
		return // recheck has
	}
	changed := 0
	for _, c := range l.Changes {
		if c.Differs() {
			changed++
		}
	}
	if tally := fmt.Sprintf("%d of %s to write", changed, report.Count(len(l.Changes), "resource")); l.d.layered() {
		l.d.report.Heading("Layer %s: %s", l.Name, tally)
	} else {
		l.d.report.Info("%s", tally)
	}
	for _, w := range l.Workloads {
		switch {
		case w.Stepped():
			l.d.report.Info("%s: %s to roll out in steps", w.Key(), report.Count(w.Replicas, "pod"))
		case !l.d.installing():
			l.d.report.Info("%s: no steps, because %s", w.Key(), w.Note)
		}
	}
}

// finish lifts every hold and waits for the whole layer.
func (l *layerRun) finish(ctx context.Context) error {
	for _, r := range l.stepped {
		if err := l.patiently(ctx, r.Change, r.Lift); err != nil {
			return writeError(ctx, r.Resource, err)
		}
	}
	goals := l.goals(everyChange)
	for i, goal := range goals {
		if r := l.rollouts[goal.Key]; r == nil || !r.Stepped() {
			goals[i].Quiet = true // it has been announced before the steps
		}
	}
	var err error
	if l.d.options.Parallel {
		err = l.awaitAndTest(ctx, plan.Everything.String(), goals)
	} else {
		err = l.await(ctx, goals)
	}
	if err != nil {
		return err
	}
	return l.watch(ctx, plan.Everything.String(), l.everyWorkload())
}

func (l *layerRun) record(ctx context.Context, start time.Time) {
	l.recount(ctx)
	l.update(func(entry *report.Layer) {
		entry.Result, entry.Steps, entry.Span = l.result, l.steps, report.Since(start)
		entry.StartedAt, entry.Seconds = cmp.Or(l.earlier.StartedAt, entry.StartedAt), entry.Seconds+l.earlier.Seconds
	})
}

// recount brings the recorded shares of new pods up to date.
func (l *layerRun) recount(ctx context.Context) {
	shares := l.shares(ctx)
	l.update(func(entry *report.Layer) { entry.Workloads = shares })
}

func (l *layerRun) update(change func(*report.Layer)) {
	l.d.report.Update(func(r *report.Report) {
		change(&r.Layers[slices.IndexFunc(r.Layers, func(layer report.Layer) bool { return layer.Name == l.Name })])
	})
}

func (l *layerRun) shares(ctx context.Context) []report.Workload {
	shares := []report.Workload{}
	for _, w := range l.Workloads {
		entry := report.Workload{Resource: w.Key().String(), Stepped: w.Stepped(), Note: w.Note}
		entry.NewPods, entry.Replicas = l.rollouts[w.Key()].Share(ctx)
		shares = append(shares, entry)
	}
	return shares
}
