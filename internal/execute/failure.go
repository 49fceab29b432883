package execute

import (
	"context"
	"fmt"

	"github.com/progressive-helm/progressive-helm/internal/edits"
	"github.com/progressive-helm/progressive-helm/internal/manifest"
	"github.com/progressive-helm/progressive-helm/internal/outcome"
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

// Failure looks at what has been done, once Run has returned.
func (e *Execution) Failure(ctx context.Context) Failure {
	f := Failure{Edits: e.edits, Edited: e.edits.EditedWorkload(ctx, e.changedWorkloads())}
	for _, l := range e.layers {
		for _, r := range l.workloads((*rollout.Rollout).Written) {
			f.Workloads = append(f.Workloads, outcome.Workload{OnFailure: r.OnFailure, Done: l.result == report.Pass || r.Done(ctx)})
			f.Held = f.Held || r.Stepped()
		}
	}
	for _, hook := range e.hooksBegun {
		if hook.Runs() {
			f.Irreversible = append(f.Irreversible, fmt.Sprintf("whatever hook %s did: a rollback does not undo it", hook.Key()))
		} else if !hook.DeletedOn(manifest.OnSuccess) {
			f.Irreversible = append(f.Irreversible, fmt.Sprintf("hook %s, as the failed revision made it", hook.Key()))
		}
	}
	return f
}
