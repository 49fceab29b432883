package rollout

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/progressive-helm/progressive-helm/internal/cluster"
	"github.com/progressive-helm/progressive-helm/internal/manifest"
	"github.com/progressive-helm/progressive-helm/internal/plan"
	"github.com/progressive-helm/progressive-helm/internal/readiness"
)

// hold keeps a workload's controller from going further than a number of new
// pods, with no process watching. Its methods only decide.
type hold interface {
	// begin returns the fields to write together with the new template.
	begin(pods int) spec
	// advance returns what can safely be done now to get to that many new pods.
	advance(f readiness.Fleet, pods int, now time.Time) move
}

// spec holds whole values for top-level fields of a workload's spec.
type spec map[string]any

// move is a change to a workload. The zero value is none.
type move struct {
	set    spec
	delete []*corev1.Pod
}

func holdFor(w *plan.Workload) hold {
	switch w.Method {
	case plan.ByMinReady:
		return minReadyHold{w}
	case plan.ByPartition:
		return partitionHold{w}
	case plan.ByReplacement:
		return replacementHold{w}
	default:
		return nil
	}
}

func (d Driver) make(ctx context.Context, key manifest.Key, m move) error {
	if len(m.set) > 0 {
		fields := cluster.Fields{}
		for name, value := range m.set {
			fields["/spec/"+name] = value
		}
		if err := d.Cluster.Set(ctx, key, fields); err != nil {
			return err
		}
	}
	for _, pod := range m.delete {
		if err := d.Cluster.DeletePod(ctx, pod); err != nil {
			return err
		}
	}
	return nil
}
