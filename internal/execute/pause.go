package execute

import (
	"context"
	"slices"
	"time"

	"github.com/progressive-helm/progressive-helm/internal/cluster"
	"github.com/progressive-helm/progressive-helm/internal/lists"
	"github.com/progressive-helm/progressive-helm/internal/manifest"
	"github.com/progressive-helm/progressive-helm/internal/plan"
	"github.com/progressive-helm/progressive-helm/internal/remove"
	"github.com/progressive-helm/progressive-helm/internal/report"
	"github.com/progressive-helm/progressive-helm/internal/rollout"
	"github.com/progressive-helm/progressive-helm/internal/state"
)

// pause leaves every workload so that it stays where it is, removes the temporary objects, and
// returns all that `promote` needs.
func (e *Execution) pause(ctx context.Context) (*state.Pause, error) {
	prepared := e.prepared
	p := &state.Pause{
		Pause:   report.Pause{Revision: prepared.Revision.Number, Number: 1, Since: time.Now().UTC().Truncate(time.Second), Origin: e.store.Origin},
		Options: prepared.Options, AfterFailure: prepared.History.AfterFailure(), Account: e.report.Account(),
	}
	if earlier := prepared.Pause; earlier != nil {
		p.Number, p.Passed, p.Origin = earlier.Number+1, slices.Clone(earlier.Passed), earlier.Origin
	}
	for _, l := range e.layers {
		if err := l.addTo(ctx, p); err != nil {
			return nil, err
		}
	}
	for _, snapshot := range prepared.Journal.Workloads {
		if f, err := e.store.Cluster.Fleet(ctx, snapshot.Key); err == nil && !snapshot.Key.Is(manifest.DaemonSet) {
			p.Sizes = append(p.Sizes, state.Size{Key: snapshot.Key, Replicas: f.Desired()})
		}
	}
	temporary, err := remove.Temporary(ctx, e.store, prepared.Revision)
	if err != nil {
		return nil, err
	}
	remove.AwaitGone(ctx, e.store, temporary)
	return p, nil
}

func (l *layer) addTo(ctx context.Context, p *state.Pause) error {
	if l.result == report.Skip {
		p.Layers = append(p.Layers, state.PausedLayer{Result: l.result})
		p.Unwritten = append(p.Unwritten, l.Resources...)
		return nil
	}
	if l.paused() {
		p.Passed = append(p.Passed, l.lastStage().Pauses()...)
		p.Workloads = append(p.Workloads, slices.DeleteFunc(l.shares(ctx), func(w report.Workload) bool { return !w.Stepped })...)
	}
	stored := state.PausedLayer{Result: l.result, Taken: l.lastStage().Nth, Tested: len(l.targets.tested) > 0}
	stored.Tried = lists.Map(l.unwritten(), (*config).Key)
	for _, r := range l.workloads(anyWorkload) {
		if !r.Written() {
			p.Unwritten = append(p.Unwritten, r.Key())
		}
		snapshot, _ := l.execution.prepared.Journal.SnapshotOf(r.Key())
		paused, err := r.Pause(ctx, snapshot)
		if err != nil {
			return cluster.WriteError(ctx, r.Resource, err)
		}
		stored.Workloads = append(stored.Workloads, paused)
		if at := l.shifts[r.Key()].Standing(); at != nil {
			stored.Splits = append(stored.Splits, *at)
		}
		if paused.Hold != nil && paused.Method == plan.ByMinReady {
			l.report.Warn(plan.HeldRisk, r.Key())
		}
	}
	p.Layers = append(p.Layers, stored)
	return nil
}

// lastStage is empty if the layer has taken none.
func (l *layer) lastStage() plan.Stage {
	if l.at.Stages == 0 {
		return plan.Stage{}
	}
	return l.Stages[l.at.Stages-1]
}

// resume puts the execution where the paused run was.
func (e *Execution) resume(p *state.Pause) {
	for i, l := range e.layers {
		l.resume(p.Layers[i], p.Account.Layers[i])
	}
	pre, _ := e.prepared.Events()
	e.hooksBegun = e.store.HooksFor(e.prepared.Revision, pre)
}

// retell puts what a paused run has found in the report of its promotion.
func (e *Execution) retell(account report.Account) {
	e.report.WarnAll(account.Warnings)
	e.report.Update(func(r *report.Report) {
		r.Tests = append(r.Tests, account.Tests...)
		r.Gates, r.Requests = account.Gates, account.Requests
	})
}

func (l *layer) resume(stored state.PausedLayer, told report.Layer) {
	l.result, l.at = stored.Result, PositionAfter(l.Layer, stored.Taken)
	l.steps, l.beforePause = append(l.steps, told.Steps...), told.Span
	for _, at := range stored.Splits {
		l.shifts[at.Workload].Resume(at)
	}
	for _, paused := range stored.Workloads {
		r := l.rollouts[paused.Key]
		if r == nil || !r.Applied {
			continue
		}
		r.Resume(paused)
		if paused.Hold != nil && stored.Tested {
			for pod := range paused.Hold.Pods {
				l.targets.tested[pod] = true
			}
		}
	}
}

// recheck judges what the layer has rolled out before a pause, if anything. At the pause's own
// step, it also tests any pod that has been made since, sends the requests, and asks the gates.
func (l *layer) recheck(ctx context.Context) (err error) {
	if l.result == report.Skip {
		return nil
	}
	start := time.Now()
	defer func() {
		if err != nil {
			l.end(ctx, start, err)
		}
	}()
	if err := l.write(ctx); err != nil { // only objects that were deleted during the pause need a write
		return err
	}
	var goals []rollout.Goal
	written := l.rolledOut()
	for _, r := range written {
		if err := r.Unpark(ctx); err != nil {
			return cluster.WriteError(ctx, r.Resource, err)
		}
		goals = append(goals, r.StillHealthy(l.lastStage().Nth))
	}
	if !l.paused() {
		return l.await(ctx, goals)
	}
	l.steps = slices.DeleteFunc(l.steps, func(s report.Step) bool { return s.Result == report.AtPause })
	return l.step(ctx, report.PauseStep, func(ctx context.Context) (report.Result, error) {
		l.note("the rollout was paused for " + report.Since(l.execution.prepared.Pause.Since).Took())
		if _, err := l.awaitAndTest(ctx, report.PauseStep, goals); err != nil {
			return report.Fail, err
		}
		held := slices.DeleteFunc(written, func(r *rollout.Rollout) bool { return !r.Stepped() })
		if err := l.compareAndCheck(ctx, report.PauseStep, held); err != nil {
			return report.Fail, err
		}
		return report.Pass, l.soakAndAsk(ctx, report.PauseStep, held, nil)
	})
}

// Advanced reports whether a promotion has written configuration or begun a step that adds pods, once Run has
// returned. Until it has, no other layer can have begun either: each waits for a layer that is paused.
func (e *Execution) Advanced() bool {
	if slices.ContainsFunc(e.configs, func(c *config) bool { return c.begun }) {
		return true
	}
	for i, stored := range e.prepared.Pause.Layers {
		l := e.layers[i]
		if stored.Result != report.AtPause {
			continue
		}
		moves := lists.FlatMap(l.Stages[PositionAfter(l.Layer, stored.Taken).Stages:l.at.Stages], func(s plan.Stage) []plan.Move { return s.Moves })
		if slices.ContainsFunc(moves, func(m plan.Move) bool { return m.Step.Counts() }) ||
			slices.ContainsFunc(l.steps, func(s report.Step) bool { return s.Step == lastStep }) {
			return true
		}
	}
	return false
}

// ReturnToPause leaves the objects as the pause had them, after a promotion that has not advanced.
func (e *Execution) ReturnToPause(ctx context.Context) error {
	for _, l := range e.layers {
		for _, r := range l.workloads(anyWorkload) {
			if err := r.Repark(ctx); err != nil {
				return cluster.WriteError(ctx, r.Resource, err)
			}
		}
	}
	_, err := remove.Temporary(ctx, e.store, e.prepared.Revision)
	return err
}
