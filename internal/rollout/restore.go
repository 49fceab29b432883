package rollout

import (
	"context"
	"encoding/json"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/progressive-helm/progressive-helm/internal/cluster"
	"github.com/progressive-helm/progressive-helm/internal/lists"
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
	// Revisions lists the template hashes of the pods that were there.
	Revisions []string `json:"revisions"`
	// Newest is when the last of them was created.
	Newest time.Time `json:"newest"`
	// AfterHooks is set if the workload gets ready only after the post hooks.
	AfterHooks bool `json:"afterHooks,omitempty"`
	// Timeout is the workload's own, in nanoseconds, or 0.
	Timeout time.Duration `json:"timeout,omitempty"`
	// Driven is set if the run evicts the pods, and so the rollback does too.
	Driven bool `json:"driven,omitempty"`
}

// TakeSnapshot notes the state of a workload's pods, before it is given the next
// template, which is nil if it is to be deleted.
func TakeSnapshot(f readiness.Fleet, next *manifest.Workload) Snapshot {
	snapshot := Snapshot{Key: f.Key(), Ready: readiness.Count(f.Pods(), readiness.Serving)}
	pods := f.Pods()
	if next != nil && readiness.SameTemplate(f.Spec.Template, next.Spec.Template) {
		pods = f.Old // the others are what is being rolled out
	}
	for _, pod := range lists.Unique(pods, func(pod *corev1.Pod) string { return f.RevisionOf(pod.Labels) }) {
		snapshot.Revisions = append(snapshot.Revisions, f.RevisionOf(pod.Labels))
	}
	for _, pod := range f.Pods() {
		if pod.CreationTimestamp.After(snapshot.Newest) {
			snapshot.Newest = pod.CreationTimestamp.UTC()
		}
	}
	return snapshot
}

// ReturnTo makes the object's spec the one to return to.
func (snapshot *Snapshot) ReturnTo(o *unstructured.Unstructured) (err error) {
	snapshot.Spec, err = json.Marshal(o.Object["spec"])
	return err
}

// Restore writes back the spec of a snapshot that has one, which also ends any hold or surge. It waits for no pod.
func (d Driver) Restore(ctx context.Context, snapshot Snapshot) error {
	f, err := d.Cluster.Fleet(ctx, snapshot.Key)
	if err != nil {
		return err
	}
	if snapshot.outgrown(f) {
		if err := d.narrow(ctx, f.Key(), spec{"strategy": rolling(1, 0, f.Desired())}, readiness.Serving); err != nil {
			return err
		}
	}
	fields := cluster.Fields{"/spec": snapshot.Spec}
	if snapshot.Autoscaled {
		fields["/spec/replicas"] = f.Spec.Replicas
	}
	if f.Spec.ProgressDeadlineSeconds == heldDeadline {
		fields["/spec/"+deadlineField] = heldDeadline // until the pods are back, or the time spent held would exceed the deadline
	}
	return d.Cluster.Set(ctx, snapshot.Key, fields)
}

// outgrown reports whether a Deployment is to get another size back while it has more pods than that size
// allows, as in a surge. Its controller would take the excess from the good and the failed pods alike.
func (snapshot Snapshot) outgrown(f readiness.Fleet) bool {
	original := *f.Workload
	original.Spec = manifest.WorkloadSpec{}
	if snapshot.Autoscaled || json.Unmarshal(snapshot.Spec, &original.Spec) != nil || original.Desired() == f.Desired() {
		return false
	}
	surge, _ := original.Budget(original.Desired())
	return snapshot.Replaced(f.Workload) && f.Strategy().Type == manifest.Rolling && f.Asked() > original.Desired()+surge
}

// Restored is the goal that no pod of the undone revision is left, and that the
// workload has as many ready pods as its snapshot records. It follows Restore, and removes
// the failed pods itself where the controller will not.
func (d Driver) Restored(snapshot Snapshot, undone int) Goal {
	deleted := map[string]types.UID{}
	goal := Goal{Key: snapshot.Key, Terms: readiness.Terms{Timeout: snapshot.Timeout}, Quiet: snapshot.Spec == nil}
	goal.Check = func(ctx context.Context, clock readiness.Clock) (readiness.Verdict, []Write, error) {
		f, err := d.Cluster.Fleet(ctx, snapshot.Key)
		if err != nil {
			return readiness.Verdict{}, nil, err
		}
		if !f.Current() && (!f.Spec.Paused || !f.Observed()) {
			return f.JudgeNew(0, 0, clock), nil, nil
		}
		r := snapshot.recovery(f, clock.Now)
		v := r.judge(undone, clock)
		if v.State == readiness.Ready {
			v, writes := tidy(f, v, snapshot.deadline())
			return v, writes, nil
		}
		var writes []Write
		for set, replicas := range r.shrink() {
			writes = append(writes, move{set: spec{"replicas": replicas}}.on(manifest.NewKey(manifest.ReplicaSet, f.Namespace, set))...)
		}
		pod := r.victim()
		if pod == nil || deleted[pod.Name] != "" && deleted[pod.Name] != pod.UID {
			return v, writes, nil // a pod that comes back as it was is not deleted for ever
		}
		deleted[pod.Name] = pod.UID
		removal := move{delete: []*corev1.Pod{pod}}
		if snapshot.Driven && readiness.Serving(pod) {
			// A budget may say no. But an error, as for a user who may not evict, must not leave a
			// rollback that nobody can finish.
			removal = move{evict: pod, orDelete: true}
		}
		return v, append(writes, removal.on(snapshot.Key)...), nil
	}
	return goal
}

// Withdrawn is Restored, but is reached once no pod of the failed release is left, or
// their replacements fail. Those may need an earlier layer to be rolled back before they get ready.
func (d Driver) Withdrawn(snapshot Snapshot, undone int) Goal {
	goal := d.Restored(snapshot, undone)
	restored := goal.Check
	goal.Quiet, goal.Check = true, func(ctx context.Context, clock readiness.Clock) (readiness.Verdict, []Write, error) {
		f, err := d.Cluster.Fleet(ctx, snapshot.Key)
		if err != nil {
			return readiness.Verdict{}, nil, err
		}
		if r := snapshot.recovery(f, clock.Now); f.Current() && (len(r.bad) == 0 || r.Trouble(r.made(), clock).State == readiness.Failed) {
			return readiness.Verdict{State: readiness.Ready}, nil, nil
		}
		return restored(ctx, clock)
	}
	return goal
}

// Replaced reports whether the workload has another template than it was found with.
func (snapshot Snapshot) Replaced(live *manifest.Workload) bool {
	var original manifest.WorkloadSpec
	return json.Unmarshal(snapshot.Spec, &original) == nil && !readiness.SameTemplate(original.Template, live.Spec.Template)
}

// ClearHold removes the last traces of a hold from a workload that has not reached
// Restored, and leaves the rest to its controller.
func (d Driver) ClearHold(ctx context.Context, snapshot Snapshot) error {
	s, err := d.Cluster.Look(ctx, snapshot.Key)
	if err != nil || s.Object == nil || s.Deleted {
		return err
	}
	v, writes := tidy(readiness.NewFleet(s), readiness.Verdict{}, snapshot.deadline())
	return d.write(ctx, &v, writes)
}

// deadline returns the progress deadline to go back to. Without a spec there was
// no hold of this run, and whatever is live stays.
func (snapshot Snapshot) deadline() int {
	var original manifest.WorkloadSpec
	if json.Unmarshal(snapshot.Spec, &original) != nil {
		return heldDeadline
	}
	return original.ProgressDeadlineSeconds
}
