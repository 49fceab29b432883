package execute

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/progressive-helm/progressive-helm/internal/cluster"
	"github.com/progressive-helm/progressive-helm/internal/lists"
	"github.com/progressive-helm/progressive-helm/internal/manifest"
	"github.com/progressive-helm/progressive-helm/internal/plan"
	"github.com/progressive-helm/progressive-helm/internal/report"
	"github.com/progressive-helm/progressive-helm/internal/rollout"
)

func (l *layer) sender(r *rollout.Rollout, step string) *sender {
	s := l.execution.newSender(r.Resource, l.execution.prepared.Plan.NameOf(l.Layer), step)
	s.ColdStart = max(s.ColdStart, time.Duration(r.Next.Spec.MinReadySeconds)*time.Second)
	now := *r // a soak's goal may change the rollout while the requests are sent
	s.pods = func(ctx context.Context) (ready, old []*corev1.Pod, err error) {
		if ready, _, err = now.Pods(ctx); err == nil {
			old, err = now.OldPods(ctx)
		}
		return ready, old, err
	}
	return s
}

// judge sends a workload's requests at a step. Under Helm, a new pod that needs its migration fails requests
// until the post hook has run, and the release passes. So where a hook may be that, a failed comparison is put off.
func (l *layer) judge(ctx context.Context, s *sender, w *plan.Workload, requests []plan.Request) error {
	post, hooks := l.execution.postHooks()
	pending := lists.Filter(hooks, manifest.Hook.Runs)
	hook, awaited := w.AwaitedHook(pending)
	var mu sync.Mutex
	err := s.judge(ctx, requests, func(request plan.Request, entry *report.Request) {
		if !awaited || request.Check != nil || w.Reconfigured {
			return
		}
		entry.Result = report.Skip
		entry.Note = fmt.Sprintf("the new pod gives %s, but may need the %s hook %s, and is judged after that", entry.New, post, hook.Key())
		baseline := s.Baseline(ctx, request, entry.Old)
		mu.Lock()
		defer mu.Unlock()
		w.Comparisons[slices.IndexFunc(w.Comparisons, func(c plan.Request) bool { return c.ID() == request.ID() })].Baseline = baseline
	})
	if len(pending) > 0 {
		report.Advise(err, `the %s hook %s has not run yet: if the pod needs that hook, annotate the workload "%s: 100%%"`, post, pending[0].Key(), manifest.StepsAnnotation)
	}
	return err
}

// survey asks the old pods before the layer's first step, while they are all there to disagree,
// and drops the comparisons for which they are no specification.
func (l *layer) survey(ctx context.Context, step string) error {
	if l.surveyed {
		return nil
	}
	l.surveyed = true
	return cluster.Each(ctx, l.movers(func(r *rollout.Rollout) bool { return r.Stepped() && !r.Written() }), func(_ int, r *rollout.Rollout) error {
		if r.Uncompared != "" {
			l.report.Update(func(all *report.Report) {
				all.Requests = append(all.Requests, r.UncomparedEntry(l.execution.prepared.Plan.NameOf(l.Layer)))
			})
			r.Uncompared = "" // or a promotion would say so again
		}
		s := l.sender(r, step)
		defer s.Close()
		reasons, err := s.Survey(ctx, r.Comparisons)
		if err != nil {
			return err
		}
		var usable []plan.Request
		entries := s.entries(r.Comparisons)
		for i, why := range reasons {
			if why == "" {
				usable = append(usable, r.Comparisons[i])
			} else {
				entries[i].Result, entries[i].Note = report.Skip, why
			}
		}
		r.Comparisons = usable
		return s.conclude(ctx, entries, nil)
	})
}

// compareAndCheck sends each workload's requests to a new pod, and reads that pod's log for new errors.
func (l *layer) compareAndCheck(ctx context.Context, step string, workloads []*rollout.Rollout) error {
	return untilOneFails(ctx, workloads, func(ctx context.Context, r *rollout.Rollout) error {
		s := l.sender(r, step)
		return l.send(ctx, s, r.Workload, func(requests []plan.Request) error { return l.judge(ctx, s, r.Workload, requests) })
	})
}

// send does the work of a step or a soak with those of a workload's requests that can be sent, and closes the sender.
func (l *layer) send(ctx context.Context, s *sender, w *plan.Workload, work func([]plan.Request) error) error {
	defer s.Close()
	pods, err := s.look(ctx)
	if err != nil || pods.New == nil {
		return err
	}
	// That the steps have used up the old pods is news only if no earlier step has compared them.
	var compared bool
	l.report.Update(func(all *report.Report) {
		compared = slices.ContainsFunc(all.Requests, func(r report.Request) bool { return r.Resource == w.Key().String() && r.Old != nil })
	})
	if requests := lists.Filter(w.Requests(), func(r plan.Request) bool { return r.Check != nil || pods.Old != nil || !compared }); requests != nil {
		err = work(requests)
	}
	if w.Compared && ctx.Err() == nil {
		l.showNewErrors(ctx, w, pods)
	}
	if other, found := lists.Find(l.Workloads, func(other *plan.Workload) bool { return other != w && other.Stepped() }); found {
		report.Advise(err, "if the workload needs the new version of another, such as %s, put the workload in a later layer", other.Key())
	}
	return err
}
