package execute

import (
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/progressive-helm/progressive-helm/internal/edits"
	"github.com/progressive-helm/progressive-helm/internal/lists"
	"github.com/progressive-helm/progressive-helm/internal/manifest"
	"github.com/progressive-helm/progressive-helm/internal/outcome"
	"github.com/progressive-helm/progressive-helm/internal/readiness"
	"github.com/progressive-helm/progressive-helm/internal/report"
	"github.com/progressive-helm/progressive-helm/internal/rollout"
)

// Failure is what a failed execution has left in the cluster.
type Failure struct {
	// Workloads lists those that have their new template, and Held is set if any of them was given a hold.
	Workloads []outcome.Workload
	Held      bool
	// Irreversible names the work of hooks, which no rollback undoes.
	Irreversible []string
	// Edited names a workload that a person has edited during the run, or is "".
	Edited string
	Edits  *edits.Tracker
}

// Failure looks at what has been done, once Run has returned, and puts the harm in the report.
func (e *Execution) Failure(ctx context.Context) Failure {
	f := Failure{Edits: e.edits, Edited: e.edits.EditedWorkload(ctx, e.changedWorkloads())}
	for _, l := range e.layers {
		for _, r := range l.workloads((*rollout.Rollout).Written) {
			f.Workloads = append(f.Workloads, outcome.Workload{OnFailure: r.OnFailure, Done: l.result == report.Pass || r.Done(ctx)})
			f.Held = f.Held || r.Stepped()
		}
		l.reportHarm(ctx)
	}
	for _, hook := range e.hooksBegun {
		if hook.Runs() {
			f.Irreversible = append(f.Irreversible, fmt.Sprintf("whatever hook %s did: a rollback does not undo it", hook.Key()))
		} else if !hook.DeletedOn(manifest.OnSuccess) {
			f.Irreversible = append(f.Irreversible, fmt.Sprintf("hook %s, as revision %d made it", hook.Key(), e.prepared.Revision.Number))
		}
	}
	return f
}

// reportHarm names the layer's workloads that had pods, and now have no ready one or no old one.
func (l *layer) reportHarm(ctx context.Context) {
	if l.result == report.Skip {
		return
	}
	for _, key := range lists.Filter(l.Resources, manifest.Key.IsWorkload) {
		r := l.rollouts[key]
		written := r != nil && r.Written()
		found, _ := l.execution.prepared.Journal.SnapshotOf(key)
		if hadPods := found.Ready > 0 || written && len(found.Revisions) > 0; !hadPods {
			continue
		}
		fleet, err := l.store.Cluster.Fleet(ctx, key)
		if err != nil || fleet.Desired() == 0 {
			continue
		}
		if !slices.ContainsFunc(fleet.Pods(), serves) {
			l.report.Update(func(report *report.Report) { report.Down = append(report.Down, key.String()) })
		}
		if !written {
			continue
		}
		if r.Share(ctx).NewPods >= readiness.Count(fleet.Pods(), readiness.Staying) {
			l.report.Update(func(report *report.Report) { report.Replaced = append(report.Replaced, key.String()) })
		}
	}
}

// serves reports whether a pod is ready, and not merely between two crashes.
func serves(pod *corev1.Pod) bool {
	return readiness.Serving(pod) && !readiness.JustRestarted(pod, time.Now())
}
