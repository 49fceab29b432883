package rollout

import (
	"context"
	"encoding/json"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/progressive-helm/progressive-helm/internal/cluster"
	"github.com/progressive-helm/progressive-helm/internal/manifest"
	"github.com/progressive-helm/progressive-helm/internal/readiness"
)

// Snapshot is a workload as a run found it, which is all that is needed to put it
// back. It is stored in the cluster: add fields, but never change one.
type Snapshot struct {
	Key manifest.Key `json:"key"`
	// Spec is the spec to return to, whole. A patch back to the previous manifest
	// would not do: defaults and hand edits would make a third template, and
	// restart every pod. It is empty if the run does not change the workload.
	Spec json.RawMessage `json:"spec,omitempty"`
	// Autoscaled is set if the number of replicas is not ours to restore.
	Autoscaled bool `json:"autoscaled,omitempty"`
	// Ready is how many pods were ready.
	Ready int `json:"ready"`
	// Revisions holds the template hashes of the pods that were there.
	Revisions []string `json:"revisions"`
	// Newest is when the last of them was created.
	Newest time.Time `json:"newest"`
	// AfterHooks is set if it gets ready only after the post hooks.
	AfterHooks bool `json:"afterHooks,omitempty"`
	// Timeout is its own, in nanoseconds, or 0.
	Timeout time.Duration `json:"timeout,omitempty"`
	// Driven is set if the run evicts its pods, and so the rollback does too.
	Driven bool `json:"driven,omitempty"`
}

// TakeSnapshot notes the state of a workload's pods, before it is given the next
// template, which is nil if it is to be deleted.
func TakeSnapshot(f readiness.Fleet, next *manifest.Workload) Snapshot {
	found := Snapshot{Key: f.Key(), Ready: readiness.Count(f.Pods(), readiness.Serving)}
	pods := f.Pods()
	if next != nil && readiness.SameTemplate(f.Spec.Template, next.Spec.Template) {
		pods = f.Old // the others are what is being rolled out
	}
	for _, pod := range pods {
		if revision := f.RevisionOf(pod.Labels); !slices.Contains(found.Revisions, revision) {
			found.Revisions = append(found.Revisions, revision)
		}
	}
	for _, pod := range f.Pods() {
		if pod.CreationTimestamp.After(found.Newest) {
			found.Newest = pod.CreationTimestamp.UTC()
		}
	}
	return found
}

// ReturnTo makes the object's spec the one to return to.
func (found *Snapshot) ReturnTo(o *unstructured.Unstructured) (err error) {
	found.Spec, err = json.Marshal(o.Object["spec"])
	return err
}

// Restore writes the spec back, which also ends any hold. It does not wait.
func (d Driver) Restore(ctx context.Context, found Snapshot) error {
	if found.Spec == nil {
		return nil
	}
	f, err := d.Cluster.Fleet(ctx, found.Key)
	if err != nil {
		return err
	}
	fields := cluster.Fields{"/spec": found.Spec}
	if found.Autoscaled {
		fields["/spec/replicas"] = f.Spec.Replicas
	}
	if f.Spec.ProgressDeadlineSeconds == heldDeadline {
		fields["/spec/"+deadlineField] = heldDeadline // until Restored: see Lift
	}
	return d.Cluster.Set(ctx, found.Key, fields)
}

// Restored is the goal that no pod of the failed release is left, and that the
// workload is no less ready than it was found. It follows Restore, and removes
// the failed pods itself where the controller will not.
func (d Driver) Restored(found Snapshot) Goal {
	deleted := map[string]types.UID{}
	goal := Goal{Key: found.Key, Terms: readiness.Terms{Timeout: found.Timeout}, Quiet: found.Spec == nil}
	goal.Check = func(ctx context.Context, clock readiness.Clock) (readiness.Verdict, error) {
		f, err := d.Cluster.Fleet(ctx, found.Key)
		if err != nil {
			return readiness.Verdict{}, err
		}
		if !f.Current() && (!f.Spec.Paused || !f.Observed()) {
			return f.JudgeNew(0, 0, clock), nil
		}
		r := found.recovery(f, clock.Now)
		v := r.judge(clock)
		if v.State == readiness.Ready {
			return d.tidy(ctx, f, v, found.deadline())
		}
		for set, replicas := range r.shrink() {
			key := manifest.NewKey(manifest.ReplicaSet, f.Namespace, set)
			if err := d.make(ctx, key, move{set: spec{"replicas": replicas}}); cluster.IgnoreAbsent(err) != nil {
				return v, err
			}
		}
		pod := r.victim()
		if pod == nil || deleted[pod.Name] != "" && deleted[pod.Name] != pod.UID {
			return v, nil // a pod that comes back as it was is not deleted for ever
		}
		deleted[pod.Name] = pod.UID
		if found.Driven && readiness.Serving(pod) {
			// A budget may say no. An error, as for someone who may not evict, must not
			// leave a rollback that nobody can finish.
			if v, err := d.help(ctx, found.Key, v, move{evict: pod}); err == nil {
				return v, nil
			}
		}
		return v, d.Cluster.DeletePod(ctx, pod)
	}
	return goal
}

// Withdrawn is Restored, but is reached once no pod of the failed release is left, or
// their replacements fail. Those may need an earlier layer to be rolled back before they get ready.
func (d Driver) Withdrawn(found Snapshot) Goal {
	goal := d.Restored(found)
	restored := goal.Check
	goal.Quiet, goal.Check = true, func(ctx context.Context, clock readiness.Clock) (readiness.Verdict, error) {
		f, err := d.Cluster.Fleet(ctx, found.Key)
		if err != nil {
			return readiness.Verdict{}, err
		}
		if r := found.recovery(f, clock.Now); f.Current() && (len(r.bad) == 0 || r.Trouble(r.made(), clock).State == readiness.Failed) {
			return readiness.Verdict{State: readiness.Ready}, nil
		}
		return restored(ctx, clock)
	}
	return goal
}

// Replaced reports whether the workload has another template than it was found with.
func (found Snapshot) Replaced(live *manifest.Workload) bool {
	var original manifest.WorkloadSpec
	return json.Unmarshal(found.Spec, &original) == nil && !readiness.SameTemplate(original.Template, live.Spec.Template)
}

// GiveUp removes the last traces of a hold from a workload that has not reached
// Restored, and leaves the rest to its controller.
func (d Driver) GiveUp(ctx context.Context, found Snapshot) error {
	s, err := d.Cluster.Look(ctx, found.Key)
	if err == nil && s.Object != nil && !s.Deleted {
		_, err = d.tidy(ctx, readiness.NewFleet(s), readiness.Verdict{}, found.deadline())
	}
	return err
}

// deadline returns the progress deadline to go back to. Without a spec there was
// no hold of this run, and whatever is live stays.
func (found Snapshot) deadline() int {
	var original manifest.WorkloadSpec
	if json.Unmarshal(found.Spec, &original) != nil {
		return heldDeadline
	}
	return original.ProgressDeadlineSeconds
}
