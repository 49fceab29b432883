package rollout

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"

	"github.com/progressive-helm/progressive-helm/internal/cluster"
	"github.com/progressive-helm/progressive-helm/internal/lists"
	"github.com/progressive-helm/progressive-helm/internal/manifest"
	"github.com/progressive-helm/progressive-helm/internal/readiness"
)

// move is a change to a workload or a ReplicaSet, in one of three ways. The zero value is none.
type move struct {
	set    spec
	delete []*corev1.Pod
	// evict is a pod to delete if its PodDisruptionBudget allows. With orDelete, the pod is deleted
	// if the eviction fails for any other reason.
	evict    *corev1.Pod
	orDelete bool
}

// Write is a change that a Check asks for.
type Write struct {
	move
	key manifest.Key
	do  func(context.Context) error
}

// Do is the write that calls a function, for a change that is more than a move.
func Do(do func(context.Context) error) Write { return Write{do: do} }

func (m move) on(key manifest.Key) []Write { return []Write{{move: m, key: key}} }

// write makes the writes of a check, and adds to its verdict why an eviction was refused.
func (d Driver) write(ctx context.Context, v *readiness.Verdict, writes []Write) error {
	return lists.Each(writes, func(w Write) error {
		switch {
		case w.do != nil:
			return w.do(ctx)
		case w.evict != nil:
			if err := d.evict(ctx, v, w.evict); err == nil || !w.orDelete {
				return err
			}
			return d.Cluster.DeletePod(ctx, w.evict)
		case w.delete != nil:
			return lists.Each(w.delete, func(pod *corev1.Pod) error { return d.Cluster.DeletePod(ctx, pod) })
		case w.key.Is(manifest.ReplicaSet): // its Deployment may have just deleted it
			return cluster.IgnoreAbsent(d.set(ctx, w.key, w.set))
		}
		return d.set(ctx, w.key, w.set)
	})
}

func (d Driver) evict(ctx context.Context, v *readiness.Verdict, pod *corev1.Pod) error {
	why, err := d.Cluster.Evict(ctx, pod)
	if why != "" {
		v.Reason += fmt.Sprintf("; pod %s may not be evicted: %s", pod.Name, why)
		v.Remedy = "mend the other pods of the PodDisruptionBudget, or let the budget spare one"
	}
	return err
}

// set replaces fields of an object's spec, if there are any, in one request.
func (d Driver) set(ctx context.Context, key manifest.Key, values spec) error {
	if len(values) == 0 {
		return nil
	}
	fields := cluster.Fields{}
	for name, value := range values {
		fields["/spec/"+name] = value
	}
	return d.Cluster.Set(ctx, key, fields)
}
