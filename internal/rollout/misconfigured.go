package rollout

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/progressive-helm/progressive-helm/internal/cluster"
	"github.com/progressive-helm/progressive-helm/internal/errtext"
	"github.com/progressive-helm/progressive-helm/internal/lists"
	"github.com/progressive-helm/progressive-helm/internal/manifest"
	"github.com/progressive-helm/progressive-helm/internal/readiness"
	"github.com/progressive-helm/progressive-helm/internal/report"
)

// A pod is misconfigured if it has started with configuration that is rolled back. Its template is
// the right one, so no controller replaces it.

// Replacing returns a workload's goal, which is then reached only once those of its pods have been
// replaced. If driven is set, a pod that serves is evicted, and not deleted.
func (d Driver) Replacing(goal Goal, misconfigured []types.UID, driven bool) Goal {
	if len(misconfigured) == 0 {
		return goal
	}
	r := &replacer{Driver: d, pods: slices.Clone(misconfigured), driven: driven}
	check := goal.Check
	goal.Check = func(ctx context.Context, clock readiness.Clock) (readiness.Verdict, []Write, error) {
		f, err := d.Cluster.Fleet(ctx, goal.Key)
		if err != nil {
			return readiness.Verdict{}, nil, err
		}
		left := lists.Filter(f.Pods(), func(pod *corev1.Pod) bool { return r.isMisconfigured(pod) && !readiness.Gone(pod, clock.Now) })
		// These cost nothing, and may be why the workload is not ready. The other templates' pods are the goal's own concern.
		unready := lists.Filter(f.New, func(pod *corev1.Pod) bool { return r.isMisconfigured(pod) && readiness.Ailing(pod) })
		if f.Current() && unready != nil {
			return r.verdict(f, -len(left), clock), []Write{r.removal(unready)}, nil
		}
		v, writes, err := check(ctx, clock)
		v.Progress -= len(left)
		if err != nil || v.State != readiness.Ready || len(left)+len(r.detached) == 0 && r.replaced(f, clock.Now) {
			return v, writes, err
		}
		return r.verdict(f, v.Progress, clock), append(writes, r.next(f, left, clock.Now)...), nil
	}
	return goal
}

// replacer replaces one workload's misconfigured pods, a batch at a time.
type replacer struct {
	Driver

	pods   []types.UID
	driven bool
	// serving is how many pods served before the last batch.
	serving int
	// detached has the pods of the last batch that serve until others have taken their places.
	detached []*corev1.Pod
	// cannotDetach is set once the cluster has denied that.
	cannotDetach bool
}

func (r *replacer) isMisconfigured(pod *corev1.Pod) bool { return slices.Contains(r.pods, pod.UID) }

// replaced reports whether available pods have made up for the last batch.
func (r *replacer) replaced(f readiness.Fleet, now time.Time) bool {
	available := func(pod *corev1.Pod) bool {
		return readiness.Lasted(pod, corev1.PodReady, f.MinReady(), now) && f.RevisionOf(pod.Labels) != noRevision
	}
	return readiness.Count(f.Pods(), available) >= min(r.serving, f.Desired())
}

func (r *replacer) verdict(f readiness.Fleet, progress int, clock readiness.Clock) (v readiness.Verdict) {
	if !r.replaced(f, clock.Now) {
		v = f.Trouble(lists.Filter(f.New, func(pod *corev1.Pod) bool { return readiness.Ailing(pod) && !r.isMisconfigured(pod) }), clock)
	}
	v.Reason = strings.TrimSuffix("replacing the pods that started with the configuration that is rolled back: "+v.Reason, ": ")
	v.Progress, v.Allowance = progress, v.Allowance.With(f.Allowance(clock.Now))
	return v
}

// next returns the writes that end the last batch, or begin another.
func (r *replacer) next(f readiness.Fleet, left []*corev1.Pod, now time.Time) []Write {
	switch {
	case !r.replaced(f, now) || slices.ContainsFunc(left, readiness.Terminating):
		return nil
	case r.detached != nil:
		return []Write{Do(r.removeDetached)}
	}
	r.serving = readiness.Count(f.Pods(), readiness.Serving)
	batch, surge := nextBatch(f, left, !r.cannotDetach)
	switch {
	case surge:
		return []Write{Do(func(ctx context.Context) error { return r.detach(ctx, f, batch) })}
	case r.driven && batch != nil:
		r.tell(batch...)
		return move{evict: batch[0], orDelete: true}.on(f.Key())
	}
	return []Write{r.removal(batch)}
}

// nextBatch picks the pods to replace at once, from the highest ordinal down. They go first if the
// workload's maxUnavailable can spare them. Otherwise surge is set, and their successors come first.
func nextBatch(f readiness.Fleet, left []*corev1.Pod, maySurge bool) (batch []*corev1.Pod, surge bool) {
	extra, unavailable := f.Budget(f.Desired())
	size := unavailable - max(f.Desired()-readiness.Count(f.Pods(), readiness.Serving), 0)
	if surge = size < 1 && extra > 0 && maySurge; surge {
		size = extra
	}
	batch = slices.Clone(left)
	slices.Reverse(batch)
	return batch[:min(max(size, 1), len(batch))], surge
}

// noRevision is the hash of no template.
const noRevision = "progressive-helm-replaced"

// detach has a controller make successors for pods that go on serving. A DaemonSet takes them for old
// pods, and rolls them. A ReplicaSet lets go of them, and they are temporary objects from then on.
func (r *replacer) detach(ctx context.Context, f readiness.Fleet, pods []*corev1.Pod) error {
	label := func(key string) string { return "/metadata/labels/" + strings.ReplaceAll(key, "/", "~1") }
	fields := cluster.Fields{label(appsv1.ControllerRevisionHashLabelKey): noRevision, label("pod-template-generation"): "0"}
	if f.Key().Is(manifest.Deployment) {
		fields = cluster.Fields{
			label(appsv1.DefaultDeploymentUniqueLabelKey): noRevision, label(manifest.TemporaryLabel): r.Tag,
			"/metadata/ownerReferences": []metav1.OwnerReference{{APIVersion: "apps/v1", Kind: manifest.Deployment.Kind, Name: f.Name, UID: f.UID}},
		}
	}
	for _, pod := range pods {
		switch err := cluster.IgnoreAbsent(r.Cluster.Set(ctx, cluster.PodKey(pod), fields)); {
		case errtext.Denied(err):
			r.cannotDetach = true
			r.Report.Announce("%s loses one pod at a time, beyond its maxUnavailable, as its pods cannot be labelled: %v", f.Key(), err)
			return nil
		case err != nil:
			return err
		}
		r.detached = append(r.detached, pod)
		r.tell(pod)
	}
	return nil
}

func (r *replacer) removeDetached(ctx context.Context) error {
	pods := r.detached
	r.detached = nil
	if err := r.remove(ctx, pods); err != nil {
		return err
	}
	return cluster.Each(ctx, pods, func(_ int, pod *corev1.Pod) error {
		return r.Cluster.AwaitGone(ctx, r.Timeout+readiness.ToStop(pod.Spec).Total(), cluster.PodKey(pod))
	})
}

func (r *replacer) removal(pods []*corev1.Pod) Write {
	return Do(func(ctx context.Context) error { return r.remove(ctx, pods) })
}

// remove leaves a pod that it may not delete: a missing permission must not keep a rollback from ending.
func (r *replacer) remove(ctx context.Context, pods []*corev1.Pod) error {
	return lists.Each(pods, func(pod *corev1.Pod) error {
		err := r.Cluster.DeletePod(ctx, pod)
		if errtext.Denied(err) {
			r.pods = slices.DeleteFunc(r.pods, func(uid types.UID) bool { return uid == pod.UID })
			r.Report.AddLeft(fmt.Sprintf("pod %s, which started with the configuration that was rolled back: %v", pod.Name, err))
			return nil
		}
		r.tell(pod)
		return err
	})
}

func (r *replacer) tell(pods ...*corev1.Pod) {
	for _, pod := range pods {
		var known bool
		r.Report.Update(func(all *report.Report) {
			if known = slices.Contains(all.Misconfigured, pod.Name); !known {
				all.Misconfigured = append(all.Misconfigured, pod.Name)
			}
		})
		if !known {
			r.Report.Info("replacing pod %s, which started with the configuration that is rolled back", pod.Name)
		}
	}
}

// RefreshFiles has the kubelets bring the pods' files up to date at once, and not within a minute or so:
// any change to a pod does that. The label goes with the run's temporary objects.
func (d Driver) RefreshFiles(ctx context.Context, pods []*corev1.Pod, diffs []manifest.ConfigDiff) {
	_ = cluster.Each(ctx, pods, func(_ int, pod *corev1.Pod) error {
		mounts := manifest.MountRefs(pod.Spec, pod.Namespace)
		if readiness.Staying(pod) && slices.ContainsFunc(diffs, func(diff manifest.ConfigDiff) bool { return diff.Affects(mounts) }) {
			_ = d.Cluster.Label(ctx, cluster.PodKey(pod), manifest.TargetLabel, new(d.Tag+"-refresh")) // without this, it only takes longer
		}
		return nil
	})
}
