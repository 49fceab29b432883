// Package execute rolls a prepared revision out: its hooks, its layers with their steps, tests and
// gates, and its deletions. It makes every change that a rollback undoes, and stores no record.
package execute

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/progressive-helm/progressive-helm/internal/edits"
	"github.com/progressive-helm/progressive-helm/internal/hooks"
	"github.com/progressive-helm/progressive-helm/internal/lists"
	"github.com/progressive-helm/progressive-helm/internal/manifest"
	"github.com/progressive-helm/progressive-helm/internal/plan"
	"github.com/progressive-helm/progressive-helm/internal/preflight"
	"github.com/progressive-helm/progressive-helm/internal/readiness"
	"github.com/progressive-helm/progressive-helm/internal/release"
	"github.com/progressive-helm/progressive-helm/internal/remove"
	"github.com/progressive-helm/progressive-helm/internal/report"
	"github.com/progressive-helm/progressive-helm/internal/rollout"
	"github.com/progressive-helm/progressive-helm/internal/state"
	"github.com/progressive-helm/progressive-helm/internal/store"
	"github.com/progressive-helm/progressive-helm/internal/traffic"
)

// Execution is the rollout of one revision, from its start or from a pause.
type Execution struct {
	store       *store.Store
	report      *report.Recorder
	prepared    preflight.Prepared
	layers      []*layer
	configs     []*config
	configByKey map[manifest.Key]*config
	edits       *edits.Tracker
	router      *traffic.Router
	// hooksBegun lists the hooks whose effects no rollback undoes.
	hooksBegun []manifest.Hook
	// onlyTests is set if the release must stay as it is.
	onlyTests bool

	// The layers share these. dropped has the key of each resource that has been dropped. One layer at a
	// time may be testing, as tests share their helpers, and one may be making way for its pods.
	dropped            sync.Map
	testing, makingWay sync.Mutex
}

// New puts each layer at its start, or where the pause has left it. It writes nothing.
func New(s *store.Store, prepared preflight.Prepared) *Execution {
	e := &Execution{store: s, report: s.Report, prepared: prepared, router: traffic.NewRouter(s.Rollouts())}
	if !s.OverwriteEdits {
		e.edits = edits.Track(s.Cluster, prepared.Revision, prepared.Plan.Changes())
	}
	if prepared.Purpose != release.ToRollBack {
		e.listConfigs()
	}
	e.layers = lists.Map(prepared.Plan.Layers, e.newLayer)
	if prepared.Pause != nil {
		e.resume(prepared.Pause)
	}
	return e
}

// Run rolls the revision out. If it stops at a pause, it returns the pause for the caller to store.
func (e *Execution) Run(ctx context.Context) (*state.Pause, error) {
	e.store.Helm.Edits = e.edits.Of
	defer func() { e.store.Helm.Edits = nil }() // a rollback keeps edits in its own way
	for _, warning := range e.prepared.Plan.StepWarnings {
		e.report.Info("%s", warning) // while there is still time to cancel
	}
	pre, post := e.prepared.Events()
	if e.prepared.Pause != nil {
		e.retell(e.prepared.Pause.Account)
	} else if err := e.runHooks(ctx, pre); err != nil {
		return nil, err
	}
	if err := e.dropAt(ctx, plan.BeforeLayers); err != nil {
		return nil, err
	}
	if err := e.edits.WhileUnedited(ctx, e.changedWorkloads(), e.report, e.runLayers); err != nil {
		return nil, err
	}
	if slices.ContainsFunc(e.layers, (*layer).paused) {
		pause, err := e.pause(ctx)
		if pause != nil {
			pause.Unwritten = e.withLateWrites(pause.Unwritten)
		}
		return pause, err
	}
	if err := e.dropAt(ctx, plan.AfterLayers); err != nil {
		return nil, err
	}
	if err := e.runHooks(ctx, post); err != nil {
		return nil, err
	}
	endpointsChanged, err := e.awaitAfterHooks(ctx)
	if err != nil {
		return nil, err
	}
	e.reportUnread(ctx)
	if err := e.sendFinalRequests(ctx); err != nil {
		return nil, err
	}
	return nil, e.runFinalTests(ctx, endpointsChanged)
}

// runLayers begins each layer once those that it needs are ready. After a pause, no layer goes on
// until all that had begun have been checked.
func (e *Execution) runLayers(ctx context.Context) error {
	for _, l := range e.layers {
		entry := report.Layer{Name: l.Name, After: l.After, Result: l.result, Workloads: l.shares(ctx), Steps: l.steps, Span: l.beforePause}
		if l.paused() {
			entry.Result = report.Stopped // unless the layer gets to go on
		}
		e.report.Update(func(r *report.Report) { r.Layers = append(r.Layers, entry) })
	}
	if err := walk(ctx, e.prepared.Plan.Order(), func(ctx context.Context, i int) (bool, error) { return false, e.layers[i].recheck(ctx) }); err != nil {
		return err
	}
	return walk(ctx, e.prepared.Plan.Order(), func(ctx context.Context, i int) (bool, error) {
		err := e.layers[i].run(ctx)
		for _, r := range e.layers[i].movers(anyWorkload) {
			r.BlamePreview(err)
		}
		return e.layers[i].paused(), err
	})
}

func (e *Execution) layered() bool { return len(e.layers) > 1 }

func (e *Execution) changedWorkloads() []*rollout.Rollout {
	changed := func(r *rollout.Rollout) bool { return r.Stepped() || r.Differs() }
	return lists.FlatMap(e.layers, func(l *layer) []*rollout.Rollout { return l.workloads(changed) })
}

// postHooks returns the event that follows the layers, and the hooks that the run executes then.
func (e *Execution) postHooks() (manifest.Event, []manifest.Hook) {
	_, post := e.prepared.Events()
	return post, e.store.HooksFor(e.prepared.Revision, post)
}

func (e *Execution) runHooks(ctx context.Context, event manifest.Event) error {
	begun, err := e.edits.RunHooks(ctx, e.store, e.prepared.Revision, event)
	e.hooksBegun = append(e.hooksBegun, begun...)
	return err
}

// awaitAfterHooks waits for the resources that need the post hooks. It returns when the release's
// Services last had their endpoints changed by this run.
func (e *Execution) awaitAfterHooks(ctx context.Context) (endpointsChanged time.Time, _ error) {
	for _, l := range e.layers {
		goals := l.goalsAt(readiness.AfterHooks, l.Changes)
		if len(goals) > 0 {
			e.report.Heading("Waiting for what needed the hooks")
			err := e.store.Rollouts().Await(ctx, l.own(goals))
			l.recount(ctx)
			if err != nil {
				return endpointsChanged, err
			}
		}
		if (e.prepared.Plan.Changed || len(goals) > 0) && l.endpointsChanged.After(endpointsChanged) {
			endpointsChanged = l.endpointsChanged
		}
	}
	return endpointsChanged, nil
}

func (e *Execution) runFinalTests(ctx context.Context, endpointsChanged time.Time) error {
	for _, t := range e.prepared.Plan.Tests {
		if t.When == plan.Never {
			e.report.AddTest(report.Test{Name: t.GetName(), GenerateName: t.GetGenerateName(), Source: t.Source, Step: report.FinalStep, Result: report.Skip, Reach: report.Unknown, Note: t.Why})
		}
	}
	tests := plan.AtTheEnd(e.prepared.Plan.Tests)
	if len(tests) == 0 {
		return nil
	}
	e.report.Heading("Final tests")
	stopping, found := lists.Find(e.changedWorkloads(), func(r *rollout.Rollout) bool { return r.OldPodsAreStopping(ctx) })
	err := e.store.Hooks(e.prepared.Revision).Test(ctx, hooks.Round{Step: report.FinalStep, Tests: tests, Since: endpointsChanged})
	if found {
		report.Advise(err, `old pods of %s had left the endpoints, but were still stopping; if the test has met one, annotate the workload "%s: stopped"`,
			stopping.Key(), manifest.WaitAnnotation)
	}
	return err
}

// drop deletes those of the resources that the chart no longer has which pass the test.
func (e *Execution) drop(ctx context.Context, test func(plan.Drop) bool) error {
	var keys []manifest.Key
	for _, drop := range slices.Backward(e.prepared.Plan.Dropped) {
		if _, gone := e.dropped.Load(drop.Key()); !gone && test(drop) {
			e.dropped.Store(drop.Key(), true)
			keys = append(keys, drop.Key())
		}
	}
	return remove.Dropped(ctx, e.store, e.prepared.BaseLayers, keys)
}

func (e *Execution) dropAt(ctx context.Context, moment plan.Moment) error {
	return e.drop(ctx, func(drop plan.Drop) bool { return drop.When == moment })
}

// dropFor returns the Yield that deletes the dropped workloads which may be in the way of a workload's
// new pods. Helm deletes them all before it waits.
func (e *Execution) dropFor(workload manifest.Key) rollout.Yield {
	return func(ctx context.Context, o rollout.Obstacle) (yielded bool, _ error) {
		if !e.makingWay.TryLock() {
			e.makingWay.Lock()
			yielded = true // what another layer has just deleted may have been in this one's way too
		}
		defer e.makingWay.Unlock()
		err := e.drop(ctx, func(drop plan.Drop) bool {
			helps := drop.Key().IsWorkload()
			switch o {
			case rollout.NoRoom:
				helps = slices.Contains(drop.RoomFor, workload)
			case rollout.Unexplained:
				helps = slices.Contains(drop.RivalOf, workload)
			case rollout.Contention:
				helps = helps && drop.When == plan.AfterLayers && drop.GetNamespace() == workload.Namespace
			}
			if helps {
				e.report.Announce("%s was deleted before the tests, as with Helm, because a pod of %s %s", drop.Key(), workload, o)
			}
			yielded = yielded || helps
			return helps
		})
		return yielded, err
	}
}

// withLateWrites corrects a list of unwritten resources for those that are not written with their layer:
// the Services that go with a workload, and the configuration that is held back.
func (e *Execution) withLateWrites(unwritten []manifest.Key) []manifest.Key {
	var switched []manifest.Key
	waiting := e.HeldBack()
	for _, l := range e.layers {
		for _, r := range l.workloads(anyWorkload) {
			waiting = append(waiting, r.Unswitched()...)
			switched = append(switched, lists.Filter(r.Switches, func(key manifest.Key) bool { return !slices.Contains(r.Unswitched(), key) })...)
		}
	}
	return slices.DeleteFunc(slices.Concat(unwritten, waiting), func(key manifest.Key) bool { return slices.Contains(switched, key) })
}

// NotBegun lists the resources of the layers that have not begun.
func (e *Execution) NotBegun() []manifest.Key {
	skipped := lists.Filter(e.layers, func(l *layer) bool { return l.result == report.Skip })
	return lists.FlatMap(skipped, func(l *layer) []manifest.Key { return l.Resources })
}
