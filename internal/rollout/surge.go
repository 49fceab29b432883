package rollout

import (
	"context"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/progressive-helm/progressive-helm/internal/cluster"
	"github.com/progressive-helm/progressive-helm/internal/errtext"
	"github.com/progressive-helm/progressive-helm/internal/lists"
	"github.com/progressive-helm/progressive-helm/internal/manifest"
	"github.com/progressive-helm/progressive-helm/internal/plan"
	"github.com/progressive-helm/progressive-helm/internal/readiness"
	"github.com/progressive-helm/progressive-helm/internal/report"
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
}

// idleLimit is how long a DaemonSet's controller may leave a surge unused. No condition of a DaemonSet tells of a quota.
const idleLimit = 5 * time.Second

// PassedStep notes a step that new pods have passed. Whole is set if the cluster has started all of its tests.
func (r *Rollout) PassedStep(whole bool) { r.Passed = !r.obstructed() && (r.Passed || whole) }

func (r *Rollout) obstructed() bool { return r.crowded || r.conceded != nothing }

// Surge lets the rest of the rollout surge as far as was planned, and reports whether it will. It comes before Lift.
func (r *Rollout) Surge() bool {
	switch {
	case r.SurgePods == 0 || r.Next.Strategy().Type != manifest.Rolling: // with no dry run, the chart's own budget may not be known
	case r.obstructed():
		r.driver.Report.Announce("%s", r.DoesNotSurge("old pods have been in the way of new ones at a step"))
	case !r.Passed:
		r.driver.Report.Announce("%s", r.DoesNotSurge("no step has tested a new pod beside the old ones"))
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
	if !s.due && s.own == nil {
		return nil
	}
	if !f.Current() || len(f.Settled(r.MinReady(), now)) < readiness.Count(f.New, readiness.Staying) {
		s.busy = now
	}
	over := ready || !slices.ContainsFunc(f.Old, readiness.Staying)
	switch {
	case !f.Current():
		return nil
	case s.due:
		s.due = false
		if present, _ := f.Budget(f.Desired()); over || present >= r.SurgePods {
			return nil
		}
		r.beginSurge(f.Strategy().RollingUpdate, now)
		return move{set: surgeFields(r.Workload)}.on(r.Key())
	case over:
		return []Write{Do(func(ctx context.Context) error { return r.endSurge(ctx, nil) })}
	}
	if why := whyNoRoom(f, now.Sub(s.busy)); why != "" {
		return []Write{Do(func(ctx context.Context) error { return r.makeDo(ctx, f, why) })}
	}
	return nil
}

func placed(pod *corev1.Pod) bool {
	return readiness.Staying(pod) && readiness.Unschedulable(pod) == ""
}

// unplaced counts the new pods that a Deployment has asked for, and that are missing or have no node.
func unplaced(f readiness.Fleet) int {
	if set, found := lists.Find(f.ReplicaSets, f.Makes); found {
		return int(*set.Spec.Replicas) - readiness.Count(f.New, placed)
	}
	return 0
}

// whyNoRoom says why a surge cannot go on, or returns "". Idle is how long no new pod has been starting.
func whyNoRoom(f readiness.Fleet, idle time.Duration) string {
	switch deployment := f.Key().Is(manifest.Deployment); {
	case deployment && unplaced(f) <= 0: // any trouble is from before the last cut
	case errtext.NoRoom(f.CannotCreate()):
		return "a quota has no room for more new pods"
	case noRoom(f):
		return "the nodes have no room for more new pods"
	case !deployment && idle >= idleLimit:
		return "its controller makes no more new pods, as when a quota is full"
	}
	return ""
}

const surgeEnds = "%s stops surging, and goes on at its chart's own pace, because %s"

// makeDo lowers a Deployment's surge to the pods that have found room, or else ends the surge.
func (r *Rollout) makeDo(ctx context.Context, f readiness.Fleet, why string) error {
	extra := f.Asked() - unplaced(f) - f.Desired()
	if own, _ := r.Budget(f.Desired()); extra > own {
		r.driver.Report.Announce("%s lowers its surge to %s, because %s", r.Key(), report.Count(extra, "pod"), why)
		return r.driver.narrow(ctx, r.Key(), spec{budgetPath(r.Key()) + "maxSurge": extra}, placed)
	}
	r.driver.Report.Announce(surgeEnds, r.Key(), why)
	return r.endSurge(ctx, placed)
}

// yieldSurge is the Yield of a surge: many pods at once may crowd each other, or the old ones.
func (r *Rollout) yieldSurge(ctx context.Context, o Obstacle) (bool, error) {
	if r.surge.own == nil {
		return false, nil
	}
	r.driver.Report.Announce(surgeEnds, r.Key(), "a new pod "+o.String())
	return true, r.AbandonSurge(ctx)
}

// AbandonSurge gives a workload that surges its own budget back, and withdraws the new pods that are not ready.
func (r *Rollout) AbandonSurge(ctx context.Context) error {
	if r.surge.own != nil {
		r.surgedTo = r.Share(ctx).NewPods
	}
	return r.endSurge(ctx, readiness.Serving)
}

// endSurge gives the workload its own budget back. Of a Deployment's new pods it keeps those that stay, or all if that is nil.
func (r *Rollout) endSurge(ctx context.Context, stays func(*corev1.Pod) bool) error {
	own, path := r.surge.own, budgetPath(r.Key())
	if own == nil {
		return nil
	}
	err := r.driver.narrow(ctx, r.Key(), spec{path + "maxSurge": own.MaxSurge, path + "maxUnavailable": own.MaxUnavailable}, stays)
	if err == nil {
		r.surge.own = nil
	}
	return err
}

// narrow lowers a workload's maxSurge, and then cuts a Deployment's new ReplicaSet down to the pods that stay. Its
// controller would leave the others pending, and at the next change of size would make up for them with ready old pods.
func (d Driver) narrow(ctx context.Context, key manifest.Key, budget spec, stays func(*corev1.Pod) bool) error {
	if err := d.set(ctx, key, budget); err != nil || stays == nil || !key.Is(manifest.Deployment) {
		return err
	}
	// Until the controller has seen the write, it would ask for those pods again. And the watch
	// of the ReplicaSets may be behind that of the Deployment.
	var f readiness.Fleet
	inStep := func(set *appsv1.ReplicaSet) bool {
		return f.Makes(set) && int(set.Status.Replicas) == f.Status.UpdatedReplicas
	}
	deadline := time.Now().Add(idleLimit)
	err := d.Cluster.Until(ctx, func() (_ bool, err error) {
		f, err = d.Cluster.Fleet(ctx, key)
		return err != nil || f.Current() && slices.ContainsFunc(f.ReplicaSets, inStep) || time.Now().After(deadline), err
	})
	set, found := lists.Find(f.ReplicaSets, f.Makes)
	if !found || err != nil {
		return err
	}
	keep := max(readiness.Count(f.New, stays), int(set.Status.ReadyReplicas)) // a ReplicaSet deletes unready pods first
	if keep >= int(*set.Spec.Replicas) {
		return nil
	}
	err = d.set(ctx, manifest.NewKey(manifest.ReplicaSet, set.Namespace, set.Name), spec{"replicas": keep})
	if errtext.Denied(err) {
		return nil // the rollout can go on without the cut
	}
	return cluster.IgnoreAbsent(err)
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
