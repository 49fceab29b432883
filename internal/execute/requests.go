package execute

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"

	"github.com/progressive-helm/progressive-helm/internal/cluster"
	"github.com/progressive-helm/progressive-helm/internal/compare"
	"github.com/progressive-helm/progressive-helm/internal/lists"
	"github.com/progressive-helm/progressive-helm/internal/manifest"
	"github.com/progressive-helm/progressive-helm/internal/plan"
	"github.com/progressive-helm/progressive-helm/internal/readiness"
	"github.com/progressive-helm/progressive-helm/internal/report"
)

// atOnce is the most requests that one pod has to answer at a time.
const atOnce = 4

// sender sends one workload's requests at one step, and puts their verdicts in the report. The caller must Close it.
type sender struct {
	compare.Sampler
	*compare.Client

	execution   *Execution
	workload    manifest.Resource
	layer, step string
	// pods returns the workload's new pods that are ready, and its old ones.
	pods func(context.Context) (ready, old []*corev1.Pod, _ error)

	mu     sync.Mutex
	chosen *corev1.Pod
}

func (e *Execution) newSender(workload manifest.Resource, layer, step string) *sender {
	s := &sender{Client: e.store.Requests(), execution: e, workload: workload, layer: layer, step: step}
	s.Sampler = compare.Sampler{Look: s.look, Get: s.Client.Get, ColdStart: compare.ColdStart, Timeout: e.store.Timeout, Progress: e.report.Progress}
	s.pods = func(ctx context.Context) (ready, _ []*corev1.Pod, _ error) {
		f, err := e.store.Cluster.Fleet(ctx, workload.Key())
		return lists.Filter(f.New, readiness.Serving), nil, err
	}
	return s
}

// look keeps to the newest pod even if that turns unready, as it may on a request. Of the old pods
// it takes the two that are furthest apart, as a StatefulSet's first pod often has a role of its own.
func (s *sender) look(ctx context.Context) (compare.Pods, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	ready, old, err := s.pods(ctx)
	if s.chosen != nil && err == nil {
		s.chosen, err = s.execution.store.Cluster.Pod(ctx, s.chosen)
	}
	if s.chosen == nil && len(ready) > 0 {
		s.chosen = slices.MaxFunc(ready, func(a, b *corev1.Pod) int { return a.CreationTimestamp.Compare(b.CreationTimestamp.Time) })
	}
	if len(old) > 2 {
		old = []*corev1.Pod{old[0], old[len(old)-1]}
	}
	return compare.Pods{New: s.chosen, Old: old}, err
}

func (s *sender) entries(requests []plan.Request) []report.Request {
	return lists.Map(requests, func(r plan.Request) report.Request { return r.Entry(s.workload.Key(), s.layer, s.step) })
}

// judge begins no more requests once one has failed. Excuse may take the failure out of an entry.
func (s *sender) judge(ctx context.Context, requests []plan.Request, excuse func(plan.Request, *report.Request)) error {
	entries := s.entries(requests)
	group, failed := errgroup.WithContext(ctx)
	group.SetLimit(atOnce)
	for i, r := range requests {
		group.Go(func() (err error) {
			defer report.Recover(&err)
			if failed.Err() != nil {
				return context.Cause(failed)
			}
			if err := s.Judge(ctx, r, &entries[i]); err != nil {
				entries[i].Result = report.Stopped
				return err
			}
			if entries[i].Result == report.Fail {
				excuse(r, &entries[i])
			}
			if entries[i].Result == report.Fail {
				return errors.New(entries[i].Answered()) // conclude makes the cause
			}
			return nil
		})
	}
	return s.conclude(ctx, entries, group.Wait())
}

func (s *sender) soak(ctx context.Context, requests []plan.Request, over <-chan struct{}) error {
	entries := s.entries(requests)
	err := s.Soak(ctx, requests, entries, over)
	if failed := lists.Filter(entries, func(entry report.Request) bool { return entry.Result == report.Fail }); err != nil || failed != nil {
		entries = failed // the others have been cut short
	}
	return s.conclude(ctx, entries, err)
}

// conclude reports the entries that have been begun, and returns the cause if one has failed, or else err.
func (s *sender) conclude(ctx context.Context, entries []report.Request, err error) error {
	if s.chosen != nil && s.ByProxy(s.chosen) {
		for i := range entries {
			entries[i].Host = ""
		}
	}
	s.record(lists.Filter(entries, func(entry report.Request) bool { return entry.Result != report.Planned }))
	failed, found := lists.Find(entries, func(entry report.Request) bool { return entry.Result == report.Fail })
	if !found {
		return err
	}
	cause := &report.Cause{
		Code: report.ComparisonFailed, Resource: failed.Resource, Source: s.workload.Source,
		Message: fmt.Sprintf("%s failed its %s on pod %s: %s", failed.Resource, failed.Kind, failed.Pod, failed.Line()),
		Gist:    fmt.Sprintf("%s failed its %s of GET %s", failed.Resource, failed.Kind, failed.Path),
		Log:     s.execution.store.Cluster.Log(ctx, manifest.NewKey(manifest.Pod, s.workload.GetNamespace(), failed.Pod), "", cluster.CrashLines),
	}
	if s.chosen != nil && readiness.Restarts(s.chosen) > 0 {
		cause.Message += "; the pod has restarted " + report.Count(readiness.Restarts(s.chosen), "time")
	}
	switch {
	case failed.Kind == report.Comparison:
		return cause.Try(`fix the new pods' image or configuration; if the release is good, give a slow starter a longer minReadySeconds, or turn the comparison off with --no-compare or the annotation "%s: false"`, manifest.CompareAnnotation)
	case failed.Note != "":
		cause.Code, cause.Log, cause.Gist, cause.Plain = report.CheckFailed, "", "", true
		cause.Message = fmt.Sprintf("the check of %s on %s could not be sent: %s", failed.Path, failed.Resource, failed.Note)
		return cause.Try("allow a port-forward to the pods, or drop the check")
	}
	cause.Code = report.CheckFailed
	return cause.Try("fix the new pods' image or configuration, or correct the check (%s)", failed.Address())
}

func (s *sender) record(entries []report.Request) {
	r := s.execution.report
	r.Update(func(all *report.Report) { all.Requests = append(all.Requests, entries...) })
	for _, entry := range entries {
		switch entry.Result {
		case report.Pass:
			r.Good("%s: %s", entry.Resource, entry.Line())
		case report.Fail:
			r.Bad("%s: %s", entry.Resource, entry.Line())
		case report.Warned:
			r.Announce("%s: %s: %s", entry.Resource, entry.Line(), entry.Note)
		}
	}
	skipped := lists.Filter(entries, func(entry report.Request) bool { return entry.Result == report.Skip })
	why := func(entry report.Request) string { return entry.Says() + entry.Note }
	for _, first := range lists.Unique(skipped, why) {
		alike := lists.Filter(skipped, func(entry report.Request) bool { return why(entry) == why(first) })
		r.Announce("%s was %s on GET %s: %s", first.Resource, first.Says(), report.Some(lists.Map(alike, func(entry report.Request) string { return entry.Path })), first.Note)
	}
}

// sendFinalRequests sends what needed the post hooks: each check, and the comparisons whose verdict has been put off.
func (e *Execution) sendFinalRequests(ctx context.Context) error {
	all := slices.Clone(e.prepared.Plan.Checked)
	for _, w := range e.prepared.Plan.Workloads() {
		if owed := lists.Filter(w.Comparisons, func(r plan.Request) bool { return r.Baseline != nil }); owed != nil {
			all = append(all, plan.Checked{Resource: w.Resource, Checks: owed})
		}
	}
	if len(all) > 0 {
		e.report.Heading("Final checks")
	}
	return untilOneFails(ctx, all, func(ctx context.Context, w plan.Checked) error {
		s := e.newSender(w.Resource, "", report.FinalStep)
		defer s.Close()
		return s.judge(ctx, w.Checks, func(plan.Request, *report.Request) {})
	})
}

// untilOneFails is cluster.Each for work that only reads. One workload's slow start must not hold up the rollback of another.
func untilOneFails[T any](ctx context.Context, workloads []T, do func(context.Context, T) error) error {
	going, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	_ = cluster.Each(going, workloads, func(_ int, w T) (err error) {
		defer func() {
			if err != nil {
				stop(err)
			}
		}()
		defer report.Recover(&err)
		return do(going, w)
	})
	return context.Cause(going)
}
