package deploy

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/progressive-helm/progressive-helm/internal/cluster"
	"github.com/progressive-helm/progressive-helm/internal/manifest"
	"github.com/progressive-helm/progressive-helm/internal/plan"
	"github.com/progressive-helm/progressive-helm/internal/readiness"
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
}

func (d *deployment) newLayerRun(layer plan.Layer) *layerRun {
	l := &layerRun{Layer: layer, d: d, rollouts: map[manifest.Key]*rollout.Rollout{}, steps: []report.Step{}}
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
	l.targets = newTargets(d.tester(), d.options.Parallel, plan.AnyEarly(layer.Tests))
	return l
}

// deploy writes everything that is not stepped and waits for its pods, since the
// stepped workloads may need them. Then it takes the steps.
func (l *layerRun) deploy(ctx context.Context) error {
	start := time.Now()
	defer func() { l.record(context.WithoutCancel(ctx), start) }()
	l.announce()

	if err := l.write(ctx); err != nil {
		return err
	}
	if len(l.steered) == 0 {
		return l.await(ctx, l.goals(readiness.WithItsLayer, everyChange))
	}
	first := l.goals(readiness.WithItsLayer, func(c plan.Change) bool {
		r := l.rollouts[c.Key()]
		return r != nil && !r.Stepped() || r == nil && c.Key().RunsPods() && c.Live == nil
	})
	if err := l.await(ctx, first); err != nil {
		if len(l.stepped) > 0 {
			advise(err, "if it needs the new version of %s, which has not been started yet, use --steps 100%%", l.stepped[0].Key())
		}
		return err
	}
	if len(l.steered) > len(l.stepped) {
		if err := l.step(report.RenamedStep, func() error { return l.testRenamed(ctx) }); err != nil {
			return err
		}
	}
	for _, stage := range l.Stages {
		if err := l.step(stage.Name, func() error { return l.take(ctx, stage) }); err != nil {
			return err
		}
	}
	return l.step(plan.Everything.String(), func() error { return l.finish(ctx) })
}

func (l *layerRun) announce() {
	changed := 0
	for _, c := range l.Changes {
		if c.Differs() {
			changed++
		}
	}
	l.d.report.Info("%d of %s to write", changed, report.Count(len(l.Changes), "resource"))
	for _, w := range l.Workloads {
		switch {
		case w.Stepped():
			l.d.report.Info("%s: %s to roll out in steps", w.Key(), report.Count(w.Replicas, "pod"))
		case !l.d.installing():
			l.d.report.Info("%s: no steps, because %s", w.Key(), w.Note)
		}
	}
}

// write applies all but the stepped workloads, in Helm's order: a kind at a
// time, and the objects of a kind at once.
func (l *layerRun) write(ctx context.Context) error {
	for rest := l.Changes; len(rest) > 0; {
		n := slices.IndexFunc(rest, func(c plan.Change) bool { return c.GetKind() != rest[0].GetKind() })
		if n < 0 {
			n = len(rest)
		}
		err := cluster.Each(ctx, rest[:n], func(_ int, c plan.Change) error { return writeError(ctx, c.Resource, l.writeOne(ctx, c)) })
		if err != nil {
			return err
		}
		rest = rest[n:]
	}
	return nil
}

func (l *layerRun) writeOne(ctx context.Context, c plan.Change) error {
	if r := l.rollouts[c.Key()]; r != nil {
		if r.Stepped() {
			return nil
		}
		return r.Lift(ctx)
	}
	if c.Key().Is(manifest.Job) {
		// Its TTL may remove it the moment that it ends.
		if _, err := l.d.cluster.Look(ctx, c.Key()); err != nil {
			return err
		}
	}
	if err := l.d.release.Apply(ctx, c.Previous, c.Unstructured); err != nil {
		return err
	}
	return l.d.cluster.AwaitKinds(ctx, []manifest.Resource{c.Resource})
}

// writeError names the resource behind an error, which may be nil.
func writeError(ctx context.Context, resource manifest.Resource, err error) error {
	if err == nil || ctx.Err() != nil {
		return err
	}
	cause := *causeOf(ctx, err)
	cause.Message = fmt.Sprintf("writing %s: %s", resource.Key(), cause.Message)
	cause.Resource, cause.Source = resource.Key().String(), resource.Source
	return &cause
}

// finish lifts every hold and waits for the whole layer.
func (l *layerRun) finish(ctx context.Context) error {
	for _, r := range l.stepped {
		if err := r.Lift(ctx); err != nil {
			return writeError(ctx, r.Resource, err)
		}
	}
	goals := l.goals(readiness.WithItsLayer, everyChange)
	for i, goal := range goals {
		if r := l.rollouts[goal.Key]; r == nil || !r.Stepped() {
			goals[i].Quiet = true // it has been announced before the steps
		}
	}
	if l.d.options.Parallel {
		return l.awaitAndTest(ctx, plan.Everything.String(), goals)
	}
	return l.await(ctx, goals)
}

func (l *layerRun) record(ctx context.Context, start time.Time) {
	layer := report.Layer{Name: l.Name, Workloads: l.shares(ctx), Steps: l.steps, Span: report.Since(start)}
	l.d.report.Update(func(r *report.Report) { r.Layers = append(r.Layers, layer) })
}

// recount brings the recorded shares of new pods up to date.
func (l *layerRun) recount(ctx context.Context) {
	shares := l.shares(ctx)
	l.d.report.Update(func(r *report.Report) {
		r.Layers[slices.IndexFunc(r.Layers, func(layer report.Layer) bool { return layer.Name == l.Name })].Workloads = shares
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
