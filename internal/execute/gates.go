package execute

import (
	"context"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"

	"github.com/progressive-helm/progressive-helm/internal/gate"
	"github.com/progressive-helm/progressive-helm/internal/lists"
	"github.com/progressive-helm/progressive-helm/internal/manifest"
	"github.com/progressive-helm/progressive-helm/internal/plan"
	"github.com/progressive-helm/progressive-helm/internal/readiness"
	"github.com/progressive-helm/progressive-helm/internal/report"
	"github.com/progressive-helm/progressive-helm/internal/rollout"
)

// soakAndAsk sits out the soaks of a step, and meanwhile sends the workloads' requests and asks the gates
// about them. The first pod to restart or turn unready, or the first request or gate to fail, ends all of that.
func (l *layer) soakAndAsk(ctx context.Context, step string, workloads []*rollout.Rollout, soaks map[manifest.Key]time.Duration) error {
	var asking atomic.Int32
	var goals []rollout.Goal
	soaking, soaksOver := maps.Clone(soaks), make(chan struct{})
	endSoaks := sync.OnceFunc(func() { close(soaksOver) })
	for _, r := range workloads {
		if soaks[r.Key()] == 0 && !slices.ContainsFunc(l.Gates, func(g plan.Gate) bool { return l.asks(g, r) }) {
			continue
		}
		goals = append(goals, r.Soak(soaks[r.Key()], func() bool {
			delete(soaking, r.Key())
			if len(soaking) > 0 {
				return false // other soaks are under way, and a wait for the gates now would lengthen their timeout
			}
			endSoaks()
			return asking.Load() > 0
		}))
	}
	if len(soaking) == 0 {
		endSoaks()
	}
	group, going := errgroup.WithContext(ctx)
	for _, config := range l.Gates {
		about := lists.Filter(workloads, func(r *rollout.Rollout) bool { return l.asks(config, r) })
		if len(about) == 0 {
			continue
		}
		asking.Add(1)
		group.Go(func() (err error) {
			defer report.Recover(&err)
			defer asking.Add(-1)
			return l.ask(going, l.execution.prepared.Gates[config.Name], step, soaksOver, about)
		})
	}
	for _, r := range lists.Filter(workloads, func(r *rollout.Rollout) bool { return soaks[r.Key()] > 0 }) {
		s := l.sender(r, step)
		group.Go(func() (err error) {
			defer report.Recover(&err)
			return l.send(going, s, r.Workload, func(requests []plan.Request) error { return s.soak(going, requests, soaksOver) })
		})
	}
	group.Go(func() (err error) {
		defer report.Recover(&err)
		return l.await(going, goals)
	})
	return group.Wait()
}

// asks reports whether a gate has anything to say of a workload's new pods now. A preview pod gets no requests to measure.
func (l *layer) asks(g plan.Gate, r *rollout.Rollout) bool {
	var last plan.Step
	if at := l.shifts[r.Key()].Standing(); at != nil {
		last = plan.Step{Kind: plan.Traffic, Amount: at.Percent}
	}
	return g.Watches(r.Workload) && r.Written() && g.AskedAfter(last, len(r.Unswitched()) == 0)
}

// ask asks one gate about some workloads until the soaks are over, and puts its verdict in the report.
func (l *layer) ask(ctx context.Context, g *gate.Gate, step string, soaksOver <-chan struct{}, workloads []*rollout.Rollout) error {
	entry := g.Entry(l.execution.prepared.Plan.NameOf(l.Layer), step)
	look := func() (gate.Subject, error) { return l.subject(ctx, entry, workloads) }
	var newPods, wanted int
	for _, r := range workloads {
		share := r.Share(ctx)
		newPods, wanted = newPods+share.NewPods, wanted+share.Replicas
	}
	s, err := look()
	switch {
	case err != nil:
		return err
	case len(s.OldPods) == 0 && g.Compares() && step == lastStep:
		return nil
	case newPods == 0 && (wanted == 0 || step == lastStep):
		entry.Result, entry.Note = report.Skip, "there is no new pod" // and none is to come
	default:
		err = g.Watch(ctx, &entry, soaksOver, look)
	}
	switch entry.Result {
	case report.Pass:
		l.report.Good("gate %s passed: %s, where it wants %s", g.Name, entry.Measured(), entry.Allowed())
		if entry.Failures > 0 {
			l.report.Warn("gate %s said no %s at step %s, which its failureLimit allows", g.Name, report.Count(entry.Failures, "time"), step)
		}
	case report.Warned:
		l.report.Info("gate %s failed, but only warns: %s", g.Name, entry.Note)
	case report.Fail:
		l.report.Bad("gate %s failed: %s", g.Name, entry.Note)
	case report.Skip:
		l.report.Warn("gate %s was not judged at step %s, as %s", g.Name, step, entry.Note)
	}
	l.report.Update(func(r *report.Report) { r.Gates = append(r.Gates, entry) })
	return err
}

// subject lists the workloads' pods that serve now. A pod that replaces a drained one must not
// fail a gate by starting.
func (l *layer) subject(ctx context.Context, entry report.Gate, workloads []*rollout.Rollout) (gate.Subject, error) {
	s := l.execution.prepared.Subject
	s.Layer, s.Step = entry.Layer, entry.Step
	for _, r := range workloads {
		f, err := l.store.Cluster.Fleet(ctx, r.Key())
		if err != nil {
			return s, err
		}
		describe := func(pod *corev1.Pod) gate.Pod {
			return gate.Pod{Name: pod.Name, Namespace: pod.Namespace, Workload: r.Key().String(), IP: pod.Status.PodIP}
		}
		for _, pod := range f.New {
			if r.Key().Is(manifest.StatefulSet) && pod.CreationTimestamp.After(s.NameTaken) {
				s.NameTaken = pod.CreationTimestamp.Add(time.Second) // the timestamp is rounded down
			}
		}
		s.NewPods = append(s.NewPods, lists.Map(lists.Filter(f.New, readiness.Serving), describe)...)
		s.OldPods = append(s.OldPods, lists.Map(lists.Filter(f.Old, readiness.Serving), describe)...)
	}
	return s, nil
}
