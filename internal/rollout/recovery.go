package rollout

import (
	"fmt"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/progressive-helm/progressive-helm/internal/lists"
	"github.com/progressive-helm/progressive-helm/internal/manifest"
	"github.com/progressive-helm/progressive-helm/internal/readiness"
	"github.com/progressive-helm/progressive-helm/internal/report"
)

// recovery is a workload in mid-rollback. Its methods only decide.
type recovery struct {
	readiness.Fleet

	snapshot Snapshot
	// bad lists the pods of the failed release, and good all others that are staying.
	bad, good []*corev1.Pod
	// ready counts the good pods that serve, and want how many must.
	ready, want int
	// starting is set if a good pod that the rollback made is not ready yet.
	starting bool
}

func (snapshot Snapshot) recovery(f readiness.Fleet, now time.Time) recovery {
	r := recovery{Fleet: f, snapshot: snapshot, want: min(snapshot.Ready, f.Desired())}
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
		}
	}
	r.starting = slices.ContainsFunc(r.made(), func(pod *corev1.Pod) bool { return !readiness.Serving(pod) })
	return r
}

// failed reports whether the labels are those of the failed release's pods.
func (r recovery) failed(labels map[string]string) bool {
	revision := r.RevisionOf(labels)
	return revision != r.Revision && !slices.Contains(r.snapshot.Revisions, revision)
}

// made returns the good pods that were not there when the run began.
func (r recovery) made() []*corev1.Pod {
	return lists.Filter(r.good, func(pod *corev1.Pod) bool { return pod.CreationTimestamp.After(r.snapshot.Newest) })
}

func (r recovery) failedSets() []*appsv1.ReplicaSet {
	return lists.Filter(r.ReplicaSets, func(set *appsv1.ReplicaSet) bool {
		return r.failed(set.Labels) && *set.Spec.Replicas+set.Status.Replicas > 0
	})
}

func (r recovery) judge(undone int, clock readiness.Clock) readiness.Verdict {
	v := readiness.Verdict{State: readiness.Ready, Reason: fmt.Sprintf("%d of %d pods ready, and no pod of revision %d is left", r.ready, r.Desired(), undone)}
	lingering := fmt.Sprintf("revision %d still has %s", undone, report.Count(len(r.bad), "pod"))
	switch {
	case r.ready < r.want:
		v = r.Trouble(r.good, clock).Counting(fmt.Sprintf("%d of %d previous pods ready", r.ready, r.want))
		if len(r.bad) > 0 {
			v.Reason += "; " + lingering
		}
		// The crashing pod may have been so all along, and others may yet make up for it.
		if len(r.bad) > 0 || r.starting && r.Trouble(r.made(), clock).State != readiness.Failed {
			v.State = readiness.Progressing
		}
	case len(r.bad) > 0 || len(r.failedSets()) > 0:
		v = readiness.Verdict{Reason: lingering}
	}
	v.Progress = r.ready - len(r.bad)
	v.Allowance = v.Allowance.With(r.Allowance(clock.Now))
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
