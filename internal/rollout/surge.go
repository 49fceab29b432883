package rollout

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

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

// Surge lets the rest of the rollout surge as far as was planned, and reports whether it will. It comes before Lift.
func (r *Rollout) Surge() bool {
	switch {
	case r.SurgePods == 0 || r.Next.Strategy().Type != manifest.Rolling: // with no dry run, the chart's own budget may not be known
	case !r.Passed:
		r.driver.Announce("%s", r.KeepsItsPace("no step has tested it"))
	case r.conceded != nothing:
		r.driver.Announce("%s", r.KeepsItsPace("its new pods have needed old ones to go first"))
	default:
		r.surge.due = true
	}
	return r.surge.due
}

// beginSurge notes the budget that the surge replaces.
func (r *Rollout) beginSurge(own manifest.RollingUpdate, now time.Time) {
	r.surge = surge{own: &own, busy: now}
}

// surgeWrites returns the write that ends the surge or falls back from it, if one is due, once the controller
// has seen each earlier write. It also begins the surge of a Deployment that changes its size: a controller
// that saw both changes at once would share the extra pods out among the old and the new ReplicaSet.
func (r *Rollout) surgeWrites(f readiness.Fleet, ready bool, now time.Time) []Write {
	s := &r.surge
	if !f.Current() {
		return nil
	}
	over := ready || !slices.ContainsFunc(f.Old, readiness.Staying)
	if len(f.Settled(r.MinReady(), now)) < readiness.Count(f.New, readiness.Staying) {
		s.busy = now
	}
	switch {
	case s.due:
		s.due = false
		if present, _ := f.Budget(f.Desired()); over || present >= r.SurgePods {
			return nil
		}
		r.beginSurge(f.Strategy().RollingUpdate, now)
		return move{set: surgeFields(r.Workload)}.on(r.Key())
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
	path := budgetPath(r.Key())
	err := r.driver.set(ctx, r.Key(), spec{path + "maxSurge": r.surge.own.MaxSurge, path + "maxUnavailable": r.surge.own.MaxUnavailable})
	if err == nil {
		r.surge.own = nil
	}
	return err
}

func budgetPath(workload manifest.Key) string {
	if workload.Is(manifest.Deployment) {
		return "strategy/rollingUpdate/"
	}
	return "updateStrategy/rollingUpdate/"
}

func surgeFields(w *plan.Workload) spec {
	fields := spec{budgetPath(w.Key()) + "maxSurge": int64(w.SurgePods)}
	if w.Key().Is(manifest.DaemonSet) {
		fields[budgetPath(w.Key())+"maxUnavailable"] = int64(0) // the API lets no DaemonSet both surge and take pods away
	}
	return fields
}

// addSurge gives a workload's manifest the fields that a surge sets.
func addSurge(w *plan.Workload, o *unstructured.Unstructured) {
	for field, value := range surgeFields(w) {
		section, names := o.Object, strings.Split("spec/"+field, "/")
		for _, name := range names[:len(names)-1] {
			section = manifest.Section(section, name)
		}
		section[names[len(names)-1]] = value
	}
}
