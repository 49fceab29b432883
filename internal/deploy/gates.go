package deploy

import (
	"cmp"
	"context"
	"os"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"

	"github.com/progressive-helm/progressive-helm/internal/cluster"
	"github.com/progressive-helm/progressive-helm/internal/gate"
	"github.com/progressive-helm/progressive-helm/internal/manifest"
	"github.com/progressive-helm/progressive-helm/internal/plan"
	"github.com/progressive-helm/progressive-helm/internal/readiness"
	"github.com/progressive-helm/progressive-helm/internal/report"
	"github.com/progressive-helm/progressive-helm/internal/rollout"
)

// openGates refuses a gate that could never pass. A plan asks none: it may be for a job that
// has no secrets.
func (d *deployment) openGates(ctx context.Context, all []plan.Gate) error {
	if d.rehearsal != nil && d.rehearsal.readOnly {
		return nil
	}
	around := gate.Surroundings{Report: d.report, Getenv: os.Getenv, Namespace: d.release.Namespace, Timeout: d.Timeout}
	around.APIServer, around.Transport = d.cluster.Proxy()
	opened, errs := make([]*gate.Gate, len(all)), make([]error, len(all))
	err := cluster.Each(ctx, all, func(i int, config plan.Gate) error {
		if opened[i], errs[i] = gate.Open(config, around); errs[i] == nil && !d.installing() {
			errs[i] = opened[i].Check(ctx, d.subject())
		}
		return nil
	})
	d.gates = map[string]*gate.Gate{}
	for i, config := range all {
		d.gates[config.Name] = opened[i]
	}
	return cmp.Or(err, together(ctx, errs...))
}

func (d *deployment) subject() gate.Subject {
	return gate.Subject{
		Release: d.release.Name, Namespace: d.release.Namespace, Revision: d.revision.Number, Chart: d.revision.Chart(),
		NewPods: []gate.Pod{}, OldPods: []gate.Pod{},
	}
}

// watching is a workload that has come to a pod count, or if hold is not 0, to a hold.
type watching struct {
	*rollout.Rollout

	hold time.Duration
}

func (l *layerRun) everyWorkload() (all []watching) {
	for _, w := range l.Workloads {
		all = append(all, watching{Rollout: l.rollouts[w.Key()]})
	}
	return all
}

// watch sits out the holds of a step, and judges its gates. The first pod to be disturbed,
// or gate to fail, ends all of that.
func (l *layerRun) watch(ctx context.Context, step string, workloads []watching) error {
	group, going := errgroup.WithContext(ctx)
	var asking atomic.Int32
	gated := map[manifest.Key]bool{}
	for _, config := range l.Gates {
		var keys []manifest.Key
		var hold time.Duration
		for _, w := range workloads {
			// A preview pod gets no requests to measure.
			if config.Watches(w.Workload) && w.Written() {
				keys, hold, gated[w.Key()] = append(keys, w.Key()), max(hold, w.hold), true
			}
		}
		if keys == nil {
			continue
		}
		asking.Add(1)
		group.Go(func() (err error) {
			defer report.Recover(&err)
			defer asking.Add(-1)
			return l.judge(going, l.d.gates[config.Name], step, hold, keys)
		})
	}
	var goals []rollout.Goal
	for _, w := range workloads {
		if w.hold > 0 || gated[w.Key()] {
			goals = append(goals, w.Soak(w.hold, func() bool { return asking.Load() > 0 }))
		}
	}
	group.Go(func() (err error) {
		defer report.Recover(&err)
		return l.await(going, goals)
	})
	return group.Wait()
}

// judge asks one gate about some workloads until a hold has passed, and puts that in the report.
func (l *layerRun) judge(ctx context.Context, g *gate.Gate, step string, hold time.Duration, workloads []manifest.Key) error {
	entry := g.Entry(l.d.plan.NameOf(l.Layer), step)
	look := func() (gate.Subject, error) { return l.subject(ctx, entry, workloads) }
	s, err := look()
	switch last := step == plan.Everything.String(); {
	case err != nil:
		return err
	case len(s.OldPods) == 0 && g.Compares() && last:
		return nil
	case len(s.OldPods) == 0 && g.Compares():
		entry.Result, entry.Note = report.Skip, "there is no old pod to compare with"
	case len(s.NewPods) == 0 && last:
		entry.Result, entry.Note = report.Skip, "there is no new pod"
	default:
		err = g.Watch(ctx, &entry, hold, look)
	}

	switch entry.Result {
	case report.Pass:
		l.d.report.Good("gate %s passed: %s, where it wants %s", g.Name, entry.Measured(), entry.Allowed())
	case report.Fail:
		l.d.report.Bad("gate %s failed: %s", g.Name, entry.Note)
	case report.Skip:
		l.d.report.Warn("gate %s was not judged at step %s, as %s", g.Name, step, entry.Note)
	}
	l.d.report.Update(func(r *report.Report) { r.Gates = append(r.Gates, entry) })
	return err
}

// subject lists the workloads' pods as they are now.
func (l *layerRun) subject(ctx context.Context, entry report.Gate, workloads []manifest.Key) (gate.Subject, error) {
	s := l.d.subject()
	s.Layer, s.Step = entry.Layer, entry.Step
	for _, key := range workloads {
		f, err := l.d.cluster.Fleet(ctx, key)
		if err != nil {
			return s, err
		}
		describe := func(pods []*corev1.Pod) (described []gate.Pod) {
			for _, pod := range readiness.Filter(pods, readiness.Staying) {
				described = append(described, gate.Pod{Name: pod.Name, Namespace: pod.Namespace, Workload: key.String(), IP: pod.Status.PodIP})
			}
			return described
		}
		s.NewPods, s.OldPods = append(s.NewPods, describe(f.New)...), append(s.OldPods, describe(f.Old)...)
	}
	return s, nil
}
