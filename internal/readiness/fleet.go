package readiness

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"

	"github.com/progressive-helm/progressive-helm/internal/lists"
	"github.com/progressive-helm/progressive-helm/internal/manifest"
)

// Fleet is a workload with its pods, told apart by the template that made them.
type Fleet struct {
	*manifest.Workload

	// Revision is the hash of the present template, or "" until the controller
	// has given it one.
	Revision string
	// New lists the pods of that revision and Old the others, each in the order of
	// their ordinals. Pods that are being deleted are included; the remains of
	// evicted ones, which may stay for days, are not.
	New, Old    []*corev1.Pod
	ReplicaSets []*appsv1.ReplicaSet
	Events      Events

	// remains lists the pods of that revision that have ended.
	remains []*corev1.Pod
	// glancing is that of the policy.
	glancing bool
}

// words names the pods that have the present template, and the others. Only someone who follows
// a rollout can call them new and old: after a rollback, the older pods have that template.
func (f Fleet) words() (present, other string) {
	if f.glancing {
		return "up-to-date", "outdated"
	}
	return "new", "old"
}

// NewFleet sorts the pods of a subject, whose object must be a workload.
func NewFleet(s Subject) Fleet {
	workload, _ := s.Object.(*manifest.Workload)
	f := Fleet{Workload: workload, ReplicaSets: s.ReplicaSets, Events: s.Events}
	f.Revision = f.findRevision(s.Revisions)
	pods := slices.SortedFunc(slices.Values(s.Pods), func(a, b *corev1.Pod) int {
		return cmp.Or(cmp.Compare(f.Index(a), f.Index(b)), cmp.Compare(a.Name, b.Name))
	})
	for _, pod := range pods {
		switch isNew, over := f.Revision != "" && f.RevisionOf(pod.Labels) == f.Revision, ended(pod) && Staying(pod); {
		case isNew && over:
			f.remains = append(f.remains, pod)
		case isNew:
			f.New = append(f.New, pod)
		case !over:
			f.Old = append(f.Old, pod)
		}
	}
	return f
}

// findRevision compares templates where it can. Separate watches do not keep
// step, so the newest ReplicaSet in sight need not be the present one.
func (f Fleet) findRevision(revisions []*appsv1.ControllerRevision) string {
	if f.Key().Is(manifest.StatefulSet) && f.Observed() {
		return f.Status.UpdateRevision
	}
	// Of two equal ReplicaSets, the controller uses the older.
	for _, set := range slices.SortedFunc(slices.Values(f.ReplicaSets), func(a, b *appsv1.ReplicaSet) int {
		return cmp.Or(a.CreationTimestamp.Compare(b.CreationTimestamp.Time), cmp.Compare(a.Name, b.Name))
	}) {
		if SameTemplate(set.Spec.Template, f.Spec.Template) {
			return f.RevisionOf(set.Labels)
		}
	}
	for _, revision := range revisions {
		var saved manifest.Workload
		if json.Unmarshal(revision.Data.Raw, &saved) == nil && SameTemplate(saved.Spec.Template, f.Spec.Template) {
			return f.RevisionOf(revision.Labels)
		}
	}
	return ""
}

// SameTemplate reports whether two templates make the same pods.
func SameTemplate(a, b corev1.PodTemplateSpec) bool {
	a.Labels, b.Labels = maps.Clone(a.Labels), maps.Clone(b.Labels)
	delete(a.Labels, appsv1.DefaultDeploymentUniqueLabelKey)
	delete(b.Labels, appsv1.DefaultDeploymentUniqueLabelKey)
	return equality.Semantic.DeepEqual(a, b)
}

// RevisionOf reads the template's hash from the labels of a pod or its maker.
func (f Fleet) RevisionOf(labels map[string]string) string { return labels[f.RevisionLabel()] }

// Makes reports whether a ReplicaSet is that of the present template.
func (f Fleet) Makes(set *appsv1.ReplicaSet) bool { return f.RevisionOf(set.Labels) == f.Revision }

// Asked returns how many pods a Deployment's ReplicaSets want together.
func (f Fleet) Asked() (pods int) {
	for _, set := range f.ReplicaSets {
		pods += int(*set.Spec.Replicas)
	}
	return pods
}

// Observed reports whether the status describes the present spec.
func (f Fleet) Observed() bool { return f.Status.ObservedGeneration >= f.Generation }

// Current reports whether New and Old can be trusted.
func (f Fleet) Current() bool { return f.Observed() && f.Revision != "" }

// Pods returns the new and the old pods.
func (f Fleet) Pods() []*corev1.Pod { return slices.Concat(f.New, f.Old) }

// Index returns a pod's place in a StatefulSet, from 0. It is 0 for other kinds.
func (f Fleet) Index(pod *corev1.Pod) int {
	if !f.Key().Is(manifest.StatefulSet) {
		return 0
	}
	ordinal, _ := strconv.Atoi(pod.Name[strings.LastIndex(pod.Name, "-")+1:])
	return ordinal - f.Spec.Ordinals.Start
}

// Spared reports whether the spec tells the controller to leave an old pod be.
func (f Fleet) Spared(pod *corev1.Pod) bool {
	strategy := f.Strategy()
	return !f.Surplus(pod) && (strategy.Type == manifest.OnDelete || f.Index(pod) < strategy.RollingUpdate.Partition)
}

// Surplus reports whether a StatefulSet has been scaled down past the pod.
func (f Fleet) Surplus(pod *corev1.Pod) bool {
	return f.Key().Is(manifest.StatefulSet) && f.Index(pod) >= f.Desired()
}

// Settled returns the new pods that have been ready for minReady.
func (f Fleet) Settled(minReady time.Duration, now time.Time) []*corev1.Pod {
	return lists.Filter(f.New, func(p *corev1.Pod) bool { return Lasted(p, corev1.PodReady, minReady, now) && !JustRestarted(p, now) })
}

// Allowance returns how long one of its pods may take to be replaced by one that is
// available. It is not for a held Deployment, whose minReadySeconds is the hold.
func (f Fleet) Allowance(now time.Time) Allowance {
	return toReplace(f.Pods(), f.MinReady(), now)
}

// MinReady returns how long a pod must have been ready to count as available.
func (f Fleet) MinReady() time.Duration { return time.Duration(f.Spec.MinReadySeconds) * time.Second }

// CannotCreate returns why the API server refuses a Deployment's new pods, or "".
func (f Fleet) CannotCreate() string {
	for _, set := range f.ReplicaSets {
		if why := replicaFailure(set); why != "" && f.Makes(set) {
			return why
		}
	}
	return ""
}

func replicaFailure(set *appsv1.ReplicaSet) string {
	failure, _ := lists.Find(set.Status.Conditions, func(c appsv1.ReplicaSetCondition) bool {
		return c.Type == appsv1.ReplicaSetReplicaFailure && c.Status == corev1.ConditionTrue
	})
	return failure.Message
}
