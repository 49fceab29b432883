package rollout

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/progressive-helm/progressive-helm/internal/errtext"
	"github.com/progressive-helm/progressive-helm/internal/lists"
	"github.com/progressive-helm/progressive-helm/internal/manifest"
	"github.com/progressive-helm/progressive-helm/internal/plan"
	"github.com/progressive-helm/progressive-helm/internal/readiness"
)

// A chart surges slowly because it cannot know that a release is good. Once the steps have passed,
// the workload gets a larger maxSurge, until its last old pod has been told to stop.

// surge is where a workload is in that.
type surge struct {
	// due is set until the larger maxSurge is written, and own has from then on what the surge has replaced.
	due bool
	own *manifest.RollingUpdate
	// busy is when a new pod was last seen to be starting.
	busy time.Time
	// stays is set after a fallback, until a Deployment's new ReplicaSet has been cut down to the pods that pass it.
	stays func(*corev1.Pod) bool
}

// idleLimit is how long a controller may leave a surge unused. A DaemonSet has no condition that tells of a quota.
const idleLimit = 5 * time.Second

// Surge lets the rest of the rollout surge as far as was planned, and reports whether it will. It follows Lift.
func (r *Rollout) Surge() bool {
	switch {
	case r.SurgePods == 0:
	case !r.Passed:
		r.driver.Announce("%s", r.KeepsItsPace("no step has tested it"))
	case r.conceded != nothing:
		r.driver.Announce("%s", r.KeepsItsPace("its new pods have needed old ones to go first"))
	default:
		r.surge.due = true
	}
	return r.surge.due
}

// surgeWrites returns the write that begins the surge, ends it or falls back from it, if one is due.
// It waits until the controller has seen each earlier write: a controller that sees a new size and
// a new maxSurge together shares the extra pods out among the old and the new ReplicaSet.
func (r *Rollout) surgeWrites(f readiness.Fleet, ready bool, now time.Time) []Write {
	s := &r.surge
	if !f.Current() {
		return nil
	}
	over := ready || !slices.ContainsFunc(f.Old, readiness.Staying)
	if s.due || len(f.Settled(r.MinReady(), now)) < readiness.Count(f.New, readiness.Staying) {
		s.busy = now
	}
	switch {
	case s.due:
		s.due = false
		if present, _ := f.Budget(f.Desired()); over || present >= r.SurgePods {
			return nil
		}
		s.own = new(f.Strategy().RollingUpdate)
		return move{set: budgetFields(r.Key(), surged(r.Workload, *s.own))}.on(r.Key())
	case s.stays != nil:
		stays := s.stays
		s.stays = nil
		return cutDown(f, stays)
	case s.own == nil:
		return nil
	case over:
		return []Write{Do(r.EndSurge)}
	}
	why := whyNoRoom(f, now.Sub(s.busy))
	if why == "" {
		return nil
	}
	placed := func(pod *corev1.Pod) bool { return readiness.Staying(pod) && readiness.Unschedulable(pod) == "" }
	return []Write{Do(func(ctx context.Context) error { return r.fallBack(ctx, why, placed) })}
}

// whyNoRoom says why a surge cannot go on, or returns "". Idle is how long no new pod has been starting.
func whyNoRoom(f readiness.Fleet, idle time.Duration) string {
	switch {
	case errtext.NoRoom(f.CannotCreate()):
		return "a quota has no room for more new pods"
	case noRoom(f):
		return "the nodes have no room for more new pods"
	case idle >= idleLimit:
		return "its controller makes no more new pods, as when a quota is full"
	}
	return ""
}

// cutDown takes from a Deployment's new ReplicaSet the pods that a surge has asked for in vain.
// Its controller would leave them pending, or ask a quota for them ever more rarely.
func cutDown(f readiness.Fleet, stays func(*corev1.Pod) bool) []Write {
	set, found := lists.Find(f.ReplicaSets, f.Makes)
	if !found {
		return nil
	}
	keep := max(readiness.Count(f.New, stays), int(set.Status.ReadyReplicas)) // a ReplicaSet deletes unready pods first
	if keep >= int(*set.Spec.Replicas) {
		return nil
	}
	return move{set: spec{"replicas": keep}}.on(manifest.NewKey(manifest.ReplicaSet, set.Namespace, set.Name))
}

// yieldSurge is the Yield of a surge: many pods at once may crowd each other, or the old ones.
func (r *Rollout) yieldSurge(ctx context.Context, o Obstacle) (bool, error) {
	if r.surge.own == nil {
		return false, nil
	}
	return true, r.fallBack(ctx, fmt.Sprint("a new pod ", o), readiness.Serving)
}

func (r *Rollout) fallBack(ctx context.Context, why string, stays func(*corev1.Pod) bool) error {
	r.driver.Announce("%s goes back to its chart's own pace, because %s", r.Key(), why)
	r.surge.stays = stays
	return r.EndSurge(ctx)
}

// EndSurge gives a workload that surges its own budget back.
func (r *Rollout) EndSurge(ctx context.Context) error {
	if r.surge.own == nil {
		return nil
	}
	err := r.driver.set(ctx, r.Key(), budgetFields(r.Key(), *r.surge.own))
	if err == nil {
		r.surge.own = nil
	}
	return err
}

// surged returns a budget with the planned surge. The API lets no DaemonSet surge and take pods away too.
func surged(w *plan.Workload, budget manifest.RollingUpdate) manifest.RollingUpdate {
	budget.MaxSurge = intstr.FromInt(w.SurgePods)
	if w.Key().Is(manifest.DaemonSet) {
		budget.MaxUnavailable = intstr.FromInt(0)
	}
	return budget
}

func strategyField(workload manifest.Key) string {
	if workload.Is(manifest.Deployment) {
		return "strategy"
	}
	return "updateStrategy"
}

func budgetFields(workload manifest.Key, budget manifest.RollingUpdate) spec {
	path := strategyField(workload) + "/rollingUpdate/"
	return spec{path + "maxSurge": budget.MaxSurge, path + "maxUnavailable": budget.MaxUnavailable}
}

// showSurge adds a maxSurge to a workload's pending manifest, so that `helm rollback` takes the surge back after a kill.
func showSurge(w *plan.Workload, pending *unstructured.Unstructured) {
	strategy := manifest.Section(manifest.Section(pending.Object, "spec"), strategyField(w.Key()))
	budget := manifest.Section(strategy, "rollingUpdate")
	budget["maxSurge"] = cmp.Or[any](budget["maxSurge"], int64(w.SurgePods))
	if w.Key().Is(manifest.DaemonSet) {
		budget["maxUnavailable"] = int64(0)
	}
}
