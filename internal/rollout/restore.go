package rollout

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/progressive-helm/progressive-helm/internal/cluster"
	"github.com/progressive-helm/progressive-helm/internal/manifest"
	"github.com/progressive-helm/progressive-helm/internal/readiness"
	"github.com/progressive-helm/progressive-helm/internal/report"
)

// Found is a workload as a run found it, which is all that is needed to put it
// back. It is stored in the cluster: add fields, but never change one.
type Found struct {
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
}

// Find notes the state of a workload's pods, before it is given the next
// template, which is nil if it is to be deleted.
func Find(f readiness.Fleet, next *manifest.Workload) Found {
	found := Found{Key: f.Key(), Ready: readiness.Count(f.Pods(), readiness.Serving)}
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
func (found *Found) ReturnTo(o *unstructured.Unstructured) (err error) {
	found.Spec, err = json.Marshal(o.Object["spec"])
	return err
}

// Restore writes the spec back, which also ends any hold. It does not wait.
func (d Driver) Restore(ctx context.Context, found Found) error {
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
func (d Driver) Restored(found Found) Goal {
	var original manifest.WorkloadSpec
	// Without a spec there was no hold, and so no deadline to put back.
	_ = json.Unmarshal(found.Spec, &original)
	deleted := map[string]bool{}

	goal := d.fleetGoal(found.Key, "", func(ctx context.Context, f readiness.Fleet, clock readiness.Clock) (readiness.Verdict, error) {
		if !f.Current() && (!f.Spec.Paused || !f.Observed()) {
			return f.JudgeNew(0, 0, clock), nil
		}
		r := found.recovery(f, clock.Now)
		if v := r.judge(clock); v.State == readiness.Ready {
			return d.tidy(ctx, f, v, original.ProgressDeadlineSeconds)
		}
		for set, replicas := range r.shrink() {
			key := manifest.NewKey(manifest.ReplicaSet, f.Namespace, set)
			if err := d.make(ctx, key, move{set: spec{"replicas": replicas}}); cluster.IgnoreAbsent(err) != nil {
				return readiness.Verdict{}, err
			}
		}
		// A pod that comes back as it was is not deleted for ever.
		if pod := r.victim(); pod != nil && !deleted[pod.Name] {
			deleted[pod.Name] = true
			return r.judge(clock), d.Cluster.DeletePod(ctx, pod)
		}
		return r.judge(clock), nil
	})
	goal.Quiet = found.Spec == nil
	return goal
}

// recovery is a workload in mid-rollback. Its methods only decide.
type recovery struct {
	readiness.Fleet

	found Found
	// bad holds the pods of the failed release, and good all others that are staying.
	bad, good []*corev1.Pod
	// ready counts the good pods that serve, and want how many must.
	ready, want int
	// starting is set if a good pod that the rollback made is not ready yet.
	starting bool
}

func (found Found) recovery(f readiness.Fleet, now time.Time) recovery {
	r := recovery{Fleet: f, found: found, want: min(found.Ready, f.Desired())}
	for _, pod := range f.Pods() {
		switch {
		case readiness.Gone(pod, now):
		case r.failed(pod.Labels):
			r.bad = append(r.bad, pod)
		case readiness.Serving(pod):
			r.good = append(r.good, pod)
			r.ready++
		case !readiness.Terminating(pod):
			r.good = append(r.good, pod)
			r.starting = r.starting || pod.CreationTimestamp.After(found.Newest)
		}
	}
	return r
}

// failed reports whether the labels are those of the failed release's pods.
func (r recovery) failed(labels map[string]string) bool {
	revision := r.RevisionOf(labels)
	return revision != r.Revision && !slices.Contains(r.found.Revisions, revision)
}

func (r recovery) failedSets() []*appsv1.ReplicaSet {
	return slices.DeleteFunc(slices.Clone(r.ReplicaSets), func(set *appsv1.ReplicaSet) bool {
		return !r.failed(set.Labels) || *set.Spec.Replicas == 0 && set.Status.Replicas == 0
	})
}

func (r recovery) judge(clock readiness.Clock) readiness.Verdict {
	v := readiness.Verdict{State: readiness.Ready, Reason: fmt.Sprintf("%d of %d pods ready, none of the failed release", r.ready, r.Desired())}
	switch {
	case r.ready < r.want:
		v = r.Trouble(r.good, clock)
		v.Reason = strings.TrimSuffix(fmt.Sprintf("%d of %d previous pods ready: %s", r.ready, r.want, v.Reason), ": ")
	case len(r.bad) > 0 || len(r.failedSets()) > 0:
		v = readiness.Verdict{Reason: fmt.Sprintf("the failed release still has %s", report.Count(len(r.bad), "pod"))}
	}
	v.Progress = r.ready - len(r.bad)
	v.Allowance = readiness.Allowance(r.Spec.Template.Spec) + time.Duration(r.Spec.MinReadySeconds)*time.Second
	return v
}

// shrink returns new sizes for a Deployment's failed ReplicaSets. Its controller
// keeps their pods while any old pod is unready. Once nothing is starting, they
// may keep only the places that good pods have yet to take.
func (r recovery) shrink() map[string]int {
	places := r.Desired()
	for _, set := range r.ReplicaSets {
		if !r.failed(set.Labels) {
			places -= int(*set.Spec.Replicas)
		}
	}
	expected := r.Desired() - places
	switch {
	case r.ready >= r.want:
		places = 0
	case r.starting || len(r.good) < expected || r.ready == len(r.good):
		return nil // the controller is not stuck
	}
	sizes := map[string]int{}
	for _, set := range r.failedSets() {
		if keep := max(places, 0); int(*set.Spec.Replicas) > keep {
			sizes[set.Name] = keep
		}
	}
	return sizes
}

// victim returns a failed pod of a StatefulSet or DaemonSet that its controller
// will not replace, or nil. They go one at a time.
func (r recovery) victim() *corev1.Pod {
	short := r.ready < r.want
	if r.Key().Is(manifest.Deployment) || len(r.bad) == 0 || slices.ContainsFunc(r.bad, readiness.Terminating) || short && r.starting {
		return nil
	}
	if i := slices.IndexFunc(r.bad, func(p *corev1.Pod) bool { return !readiness.Serving(p) }); i >= 0 {
		return r.bad[i]
	}
	last := r.bad[len(r.bad)-1]
	stuck := r.Spared(last) || r.ready < len(r.good)
	if !stuck || short && len(r.bad)+len(r.good) < r.Desired() {
		return nil
	}
	return last
}
