package deploy

import (
	"cmp"
	"context"
	"os"
	"slices"
	"sync"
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
			// A promotion that is refused can be tried again; one that fails has lost its pause.
			errs[i] = cmp.Or(d.mayCall(ctx, config), opened[i].Check(ctx, d.subject(), d.resumed != nil))
		}
		return nil
	})
	d.gates = map[string]*gate.Gate{}
	for i, config := range all {
		d.gates[config.Name] = opened[i]
	}
	return cmp.Or(err, together(ctx, errs...))
}

// mayCall finds a webhook that the API server would not let us reach. That would pass for its no.
func (d *deployment) mayCall(ctx context.Context, g plan.Gate) error {
	if g.Kind != report.Webhook || g.Service == nil {
		return nil
	}
	namespace := cmp.Or(g.Service.Namespace, d.release.Namespace)
	if d.cluster.MayPostTo(ctx, namespace, g.Service.InProxy()) {
		return nil
	}
	return report.Errorf(report.NoAccess, "gate %s cannot work: it needs the permission to create services/proxy in %s", g.Name, namespace).Try("grant it, or use a url")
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
	var asking atomic.Int32
	var goals []rollout.Goal
	holding, over := map[manifest.Key]bool{}, make(chan struct{})
	endHolds := sync.OnceFunc(func() { close(over) })
	for _, w := range workloads {
		if w.hold > 0 {
			holding[w.Key()] = true
		} else if !slices.ContainsFunc(l.Gates, w.gatedBy) {
			continue
		}
		goals = append(goals, w.Soak(w.hold, func() bool {
			if delete(holding, w.Key()); len(holding) > 0 {
				return false // or its wait for the gates would excuse the others from their timeout
			}
			endHolds()
			return asking.Load() > 0
		}))
	}
	if len(holding) == 0 {
		endHolds()
	}

	group, going := errgroup.WithContext(ctx)
	for _, config := range l.Gates {
		var keys []manifest.Key
		for _, w := range workloads {
			if w.gatedBy(config) {
				keys = append(keys, w.Key())
			}
		}
		if keys == nil {
			continue
		}
		asking.Add(1)
		group.Go(func() (err error) {
			defer report.Recover(&err)
			defer asking.Add(-1)
			return l.judge(going, l.d.gates[config.Name], step, over, keys)
		})
	}
	group.Go(func() (err error) {
		defer report.Recover(&err)
		return l.await(going, goals)
	})
	return group.Wait()
}

// gatedBy leaves out a preview pod, which gets no requests to measure.
func (w watching) gatedBy(g plan.Gate) bool { return g.Watches(w.Workload) && w.Written() }

// judge asks one gate about some workloads until the holds are over, and puts that in the report.
func (l *layerRun) judge(ctx context.Context, g *gate.Gate, step string, over <-chan struct{}, workloads []manifest.Key) error {
	entry := g.Entry(l.d.plan.NameOf(l.Layer), step)
	look := func() (gate.Subject, error) { return l.subject(ctx, entry, workloads) }
	var newPods, wanted int
	for _, key := range workloads {
		made, replicas := l.rollouts[key].Share(ctx)
		newPods, wanted = newPods+made, wanted+replicas
	}
	s, err := look()
	switch last := step == plan.Everything.String(); {
	case err != nil:
		return err
	case len(s.OldPods) == 0 && g.Compares() && last:
		return nil
	case newPods == 0 && (wanted == 0 || last):
		entry.Result, entry.Note = report.Skip, "there is no new pod" // and none is to come
	default:
		err = g.Watch(ctx, &entry, over, look)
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

// subject lists the workloads' pods that serve now. One that replaces a drained pod must not fail a gate by starting.
func (l *layerRun) subject(ctx context.Context, entry report.Gate, workloads []manifest.Key) (gate.Subject, error) {
	s := l.d.subject()
	s.Layer, s.Step = entry.Layer, entry.Step
	for _, key := range workloads {
		f, err := l.d.cluster.Fleet(ctx, key)
		if err != nil {
			return s, err
		}
		describe := func(pods []*corev1.Pod) (described []gate.Pod) {
			for _, pod := range readiness.Filter(pods, readiness.Serving) {
				described = append(described, gate.Pod{Name: pod.Name, Namespace: pod.Namespace, Workload: key.String(), IP: pod.Status.PodIP})
			}
			return described
		}
		for _, pod := range f.New {
			if key.Is(manifest.StatefulSet) && pod.CreationTimestamp.After(s.NameTaken) {
				s.NameTaken = pod.CreationTimestamp.Add(time.Second) // that is rounded down
			}
		}
		s.NewPods, s.OldPods = append(s.NewPods, describe(f.New)...), append(s.OldPods, describe(f.Old)...)
	}
	return s, nil
}
