package execute

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/progressive-helm/progressive-helm/internal/cluster"
	"github.com/progressive-helm/progressive-helm/internal/hooks"
	"github.com/progressive-helm/progressive-helm/internal/lists"
	"github.com/progressive-helm/progressive-helm/internal/manifest"
	"github.com/progressive-helm/progressive-helm/internal/plan"
	"github.com/progressive-helm/progressive-helm/internal/readiness"
	"github.com/progressive-helm/progressive-helm/internal/report"
	"github.com/progressive-helm/progressive-helm/internal/rollout"
	"github.com/progressive-helm/progressive-helm/internal/store"
	"github.com/progressive-helm/progressive-helm/internal/traffic"
)

// layer takes one layer of the plan from its first write until all of it is ready. Each runs in
// a goroutine of its own.
type layer struct {
	plan.Layer
	execution *Execution
	store     *store.Store
	report    *report.Recorder
	rollouts  map[manifest.Key]*rollout.Rollout
	// shifts has an entry for each workload with traffic steps.
	shifts map[manifest.Key]*traffic.Shift
	// reconfigured has a rollout for each reconfigured workload that may get a preview pod.
	reconfigured []*rollout.Rollout
	// copies has those that the layer's preview pods and tests read now.
	copies manifest.Copies
	// misconfigured has the pods that `rollback` replaces, by their workloads.
	misconfigured map[manifest.Key][]types.UID
	targets       *targets
	// pulls is nil until the first step that starts pods for early tests.
	pulls hooks.Pulls
	at    Position
	// surveyed is set once the old pods have been asked whether they can be compared with.
	surveyed bool
	// result is Skip until the layer has run.
	result report.Result
	steps  []report.Step
	// notes says what the present step has left out, and untested is set if a test is among that.
	notes    []string
	untested bool
	// endpointsChanged is when the layer's Services may last have had their endpoints changed.
	endpointsChanged time.Time
	// beforePause is the time that the layer has had in earlier runs.
	beforePause report.Span

	// Other layers read these two. The background goals tell which of this layer's resources are
	// still starting, for as long as underWay is set: from the end of its Write to its own end.
	background []rollout.Goal
	underWay   atomic.Bool
	// They also wait for this layer's previews, if it has begun in this run. previewsPassed closes passed.
	begun          atomic.Bool
	passed         chan struct{}
	previewsPassed func()
}

func (e *Execution) newLayer(planned plan.Layer) *layer {
	l := &layer{Layer: planned, execution: e, store: e.store, report: e.report, rollouts: map[manifest.Key]*rollout.Rollout{}, steps: []report.Step{}, result: report.Skip}
	l.shifts = map[manifest.Key]*traffic.Shift{}
	for _, w := range planned.Workloads {
		l.rollouts[w.Key()] = e.store.Rollouts().New(w)
		if w.Split != nil {
			l.shifts[w.Key()] = e.router.Shift(l.rollouts[w.Key()], e.prepared.Revision.Number)
		}
	}
	l.reconfigured = lists.Map(lists.Filter(planned.Reconfigured, (*plan.Workload).Previews), e.store.Rollouts().New)
	l.copies, l.passed = manifest.Copies{}, make(chan struct{})
	l.previewsPassed = sync.OnceFunc(func() { close(l.passed) })
	l.background = l.backgroundGoals()
	l.targets = &targets{runner: e.store.Hooks(e.prepared.Revision), every: e.store.Parallel, tested: map[types.UID]bool{}, routes: map[types.UID]*hooks.Route{}}
	return l
}

// workloads returns the rollouts that pass the test, in the plan's order.
func (l *layer) workloads(test func(*rollout.Rollout) bool) []*rollout.Rollout {
	return lists.Filter(lists.Map(l.Workloads, func(w *plan.Workload) *rollout.Rollout { return l.rollouts[w.Key()] }), test)
}

// movers is workloads, with the reconfigured ones that may get a preview pod.
func (l *layer) movers(test func(*rollout.Rollout) bool) []*rollout.Rollout {
	return slices.Concat(l.workloads(test), lists.Filter(l.reconfigured, test))
}

func (l *layer) mover(move plan.Move) *rollout.Rollout {
	return l.movers(func(r *rollout.Rollout) bool { return r.Workload == move.Workload })[0]
}

func anyWorkload(*rollout.Rollout) bool { return true }

func (l *layer) paused() bool { return l.result == report.AtPause }

// run does one op after another, and puts the layer's result in the report.
func (l *layer) run(ctx context.Context) (err error) {
	if l.result == report.Pass {
		return nil // it passed before a pause
	}
	start := time.Now()
	defer func() { l.end(ctx, start, err) }()
	if !l.paused() {
		l.begun.Store(true)
		l.announce()
	}
	for op := Next(l.Layer, l.at); op != Done; op = Next(l.Layer, l.at) {
		if err := l.do(ctx, op); err != nil {
			return l.blameWebhooks(err)
		}
		l.at.Last = op
		l.report.Update(func(r *report.Report) { l.at.Runs = slices.Clone(r.Tests) })
	}
	if l.at.Last != Pause && l.execution.layered() && !l.Ground {
		l.report.Good("layer %s is ready (%s)", l.Name, report.Since(start).Took())
	}
	return nil
}

func (l *layer) do(ctx context.Context, op Op) error {
	switch op {
	case AwaitNeeds:
		return l.await(ctx, l.needs())
	case Write:
		err := l.write(ctx)
		if err == nil {
			l.noteMisconfigured(ctx)
			err = l.beginTrial(ctx)
		}
		l.endpointsChanged = time.Now()
		l.underWay.Store(err == nil)
		return err
	case AwaitAll:
		if err := l.endTrial(ctx); err != nil {
			return err
		}
		l.letOldPodsStop(ctx)
		if err := l.await(ctx, l.goalsAt(readiness.WithItsLayer, l.Awaited)); err != nil {
			return err
		}
		return l.soakAndAsk(ctx, lastStep, l.workloads(anyWorkload), nil)
	case AwaitUnstepped:
		return l.awaitUnstepped(ctx)
	case TestRenamed:
		return l.step(ctx, report.RenamedStep, l.testRenamed)
	case TakeStep, Pause:
		stage := l.Stages[l.at.Stages]
		l.at.Stages++
		return l.step(ctx, stage.Name, func(ctx context.Context) (report.Result, error) {
			l.note(stage.Skips...)
			if op == Pause {
				l.previewsPassed()
				return report.AtPause, nil
			}
			return l.take(ctx, stage)
		})
	case Lift:
		return l.step(ctx, lastStep, func(ctx context.Context) (report.Result, error) { return report.Pass, l.lift(ctx) })
	default:
		return l.testLayer(ctx)
	}
}

func (l *layer) announce() {
	changed := len(lists.Filter(l.Changes, plan.Change.Differs))
	tally := fmt.Sprintf("%d of %s to write", changed, report.Count(len(l.Changes), "resource"))
	if l.execution.layered() {
		l.report.Heading("Layer %s: %s", l.Name, tally)
	} else {
		l.report.Info("%s", tally)
	}
	for _, w := range l.Workloads {
		switch {
		case w.Resizes():
			l.report.Info("%s: %s to roll out in steps, in place of %d", w.Key(), report.Count(w.Next.Desired(), "pod"), w.Fleet.Desired())
		case w.Stepped():
			l.report.Info("%s: %s to roll out in steps", w.Key(), report.Count(w.Replicas, "pod"))
		case !l.execution.prepared.Installs():
			l.report.Info("%s: no steps, because %s", w.Key(), w.Note)
		}
	}
	for _, r := range l.reconfigured {
		l.report.Info("%s keeps its pods, and a preview pod tries its new configuration", r.Key())
	}
}

// failedResult tells a layer or a step that has failed from one that another layer has called off.
func failedResult(ctx context.Context) report.Result {
	if errors.Is(context.Cause(ctx), cluster.ErrLayerFailed) {
		return report.Stopped
	}
	return report.Fail
}

func (l *layer) end(ctx context.Context, start time.Time, err error) {
	l.underWay.Store(false)
	switch {
	case err != nil:
		l.result = failedResult(ctx)
	case l.at.Last == Pause:
		l.result = report.AtPause
	default:
		l.result = report.Pass
	}
	l.recount(ctx)
	l.updateEntry(func(entry *report.Layer) {
		entry.Result, entry.Steps, entry.Span = l.result, l.steps, report.Since(start)
		entry.StartedAt = cmp.Or(l.beforePause.StartedAt, entry.StartedAt)
		entry.Seconds += l.beforePause.Seconds
	})
}

// recount brings the report's shares of new pods up to date, even after a cancellation.
func (l *layer) recount(ctx context.Context) {
	shares := l.shares(context.WithoutCancel(ctx))
	l.updateEntry(func(entry *report.Layer) { entry.Workloads = shares })
}

func (l *layer) updateEntry(change func(*report.Layer)) {
	l.report.Update(func(r *report.Report) {
		change(&r.Layers[slices.IndexFunc(r.Layers, func(entry report.Layer) bool { return entry.Name == l.Name })])
	})
}

func (l *layer) shares(ctx context.Context) []report.Workload {
	shares := []report.Workload{}
	for _, r := range l.workloads(anyWorkload) {
		entry := r.Share(ctx)
		if at := l.shifts[r.Key()].Standing(); at != nil {
			entry.Traffic = new(at.Traffic)
		}
		shares = append(shares, entry)
	}
	return shares
}
