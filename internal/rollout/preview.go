package rollout

import (
	"context"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/progressive-helm/progressive-helm/internal/cluster"
	"github.com/progressive-helm/progressive-helm/internal/errtext"
	"github.com/progressive-helm/progressive-helm/internal/manifest"
	"github.com/progressive-helm/progressive-helm/internal/plan"
	"github.com/progressive-helm/progressive-helm/internal/readiness"
	"github.com/progressive-helm/progressive-helm/internal/report"
)

// previewGate is a readiness gate that nothing ever opens, which keeps the
// preview pod out of every Service.
const previewGate = "progressive-helm.io/preview"

// PreviewPod is a pod of the new template, which reads the given copies of its configuration. Without a
// pod-template-hash, no ReplicaSet adopts it.
func PreviewPod(w *plan.Workload, tag string, lifetime time.Duration, copies manifest.Copies) *unstructured.Unstructured {
	template := w.Next.Spec.Template.DeepCopy()
	pod := &corev1.Pod{
		TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Pod"},
		ObjectMeta: metav1.ObjectMeta{
			Namespace:       w.GetNamespace(),
			GenerateName:    w.GetName() + "-preview-",
			Labels:          map[string]string{manifest.TemporaryLabel: tag},
			Annotations:     template.Annotations,
			OwnerReferences: []metav1.OwnerReference{OwnedBy(w)},
		},
		Spec: template.Spec,
	}
	maps.Copy(pod.Labels, w.Preview.Labels)
	pod.Spec.ReadinessGates = append(pod.Spec.ReadinessGates, corev1.PodReadinessGate{ConditionType: previewGate})
	pod.Spec.ActiveDeadlineSeconds = new(int64(lifetime.Seconds()))
	if len(w.Services) > 0 && w.Preview.Exposed == "" {
		skipDraining(&pod.Spec)
	}
	o := manifest.From(pod)
	copies.Redirect(o)
	return o
}

var (
	onlySleeps = regexp.MustCompile(`^((/usr)?(/bin/)?(ba)?sh -c )?((/usr)?/bin/)?sleep \d+s?;?$`)
	digits     = regexp.MustCompile(`\d+`)
)

// skipDraining takes the time out of a preStop hook that only sleeps until the Services have let go of the pod.
// The program still has its whole grace period. With several containers, one may be sleeping for another to finish.
func skipDraining(pod *corev1.PodSpec) {
	if len(pod.Containers) != 1 || pod.Containers[0].Lifecycle == nil {
		return
	}
	switch hook := pod.Containers[0].Lifecycle.PreStop; {
	case hook == nil:
	case hook.Sleep != nil:
		hook.Sleep.Seconds = min(hook.Sleep.Seconds, 1) // not every API server takes 0
	case hook.Exec != nil && onlySleeps.MatchString(strings.TrimSpace(strings.Join(hook.Exec.Command, " "))):
		last := &hook.Exec.Command[len(hook.Exec.Command)-1]
		*last = digits.ReplaceAllString(*last, "0")
	}
}

// StartPreview creates the preview pod, which stops by itself after lifetime
// even if this run dies. If the cluster will not have it, there is no preview:
// the next step shows whether the real pods fare better.
func (r *Rollout) StartPreview(ctx context.Context, lifetime time.Duration, copies manifest.Copies) error {
	for _, ref := range r.Reads() {
		if name := copies[ref.Object]; name != "" {
			r.copies[ref.Object] = name
		}
	}
	return r.createPreview(ctx, PreviewPod(r.Workload, r.driver.Tag, lifetime, copies))
}

func (r *Rollout) createPreview(ctx context.Context, preview *unstructured.Unstructured) error {
	pod, err := r.driver.Cluster.Create(ctx, preview)
	if errtext.Denied(err) {
		r.skipPreview(err.Error())
		return nil
	}
	if err != nil {
		return fmt.Errorf("creating a preview pod of %s: %w", r.Key(), err)
	}
	if r.Preview.Exposed != "" {
		r.driver.Report.Warn("the preview pod of %s may get traffic from the load balancer of Service/%s, because a NetworkPolicy needs its labels",
			r.Key(), r.Preview.Exposed)
	}
	r.preview, err = manifest.As[corev1.Pod](pod)
	return err
}

// Previewing reports whether the workload has a preview pod.
func (r *Rollout) Previewing() bool { return r.preview != nil }

func (r *Rollout) skipPreview(why string) {
	if r.isControl {
		return
	}
	r.driver.Report.Info("%s: no preview, because %s", r.Key(), why)
	r.driver.Report.Warn("%s had no preview: %s", r.Key(), why)
}

// PreviewReady is the goal that the preview pod can be tested, or has been given
// up for a reason that says nothing about the release.
func (r *Rollout) PreviewReady() Goal {
	return r.goal(func(ctx context.Context, clock readiness.Clock) (readiness.Verdict, []Write, error) {
		if r.preview == nil {
			return readiness.Verdict{State: readiness.Ready}, nil, nil
		}
		pod, err := r.driver.Cluster.Pod(ctx, r.preview)
		switch {
		case err != nil:
			return readiness.Verdict{}, nil, err
		case pod == nil:
			r.skipPreview("its pod was deleted")
		case pod.Status.Phase == corev1.PodFailed:
			r.skipPreview("its pod was stopped: " + pod.Status.Message)
		case r.Reconfigured && readiness.CannotPull(pod):
			r.skipPreview("its image, which does not change, cannot be pulled")
		case readiness.Lasted(pod, corev1.ContainersReady, r.Warmup, clock.Now):
			return readiness.Verdict{State: readiness.Ready, Reason: fmt.Sprintf("preview pod %s is up, out of the way of traffic", pod.Name)}, nil, nil
		case readiness.Lasted(pod, corev1.ContainersReady, 0, clock.Now):
			allowance := readiness.Allowance{readiness.Uptime: r.Warmup}
			return readiness.Verdict{Reason: fmt.Sprintf("preview pod %s has no probe, and must stay up for %s", pod.Name, r.Warmup), Allowance: allowance}, nil, nil
		default:
			s, err := r.driver.Cluster.Look(ctx, cluster.PodKey(pod))
			return r.aboutOriginals(readiness.Diagnose(pod, s.Events, clock)), nil, err
		}
		return readiness.Verdict{State: readiness.Ready}, []Write{Do(r.endPreview)}, nil
	}).OrYielding(r.yieldPreview)
}

// yieldPreview gives the preview up if a real pod may get past its obstacle, or none is to come.
func (r *Rollout) yieldPreview(ctx context.Context, o Obstacle) (bool, error) {
	if r.preview == nil {
		return false, nil
	}
	switch concedes := r.conceded.concede(r.Workload, o) != r.conceded; {
	case o == NoRoom:
	case len(r.copies) > 0 && (r.Reconfigured || o == Unexplained && concedes):
		if blocked, err := r.oldPodsInTheWay(ctx); !blocked || err != nil {
			return false, err
		}
	case r.Reconfigured && o == Contention:
	case !concedes:
		return false, nil
	}
	r.skipPreview(fmt.Sprintf("its pod %s beside the old pods", o))
	if err := r.endPreview(ctx); err != nil || r.Reconfigured {
		return true, err
	}
	_, err := r.yield(ctx, o)
	return true, err
}

// BlamePreview adds to a failure how the preview pod differs from a real one, in ways that the pod, or its test, may mind.
func (r *Rollout) BlamePreview(err error) {
	if r.preview == nil {
		return
	}
	if len(r.copies) > 0 {
		report.Advise(err, `the preview pod of %s had changed configuration; only if that is good, but needs something else to read the live object first, annotate the object "%s: false"`,
			r.Key(), manifest.TryFirstAnnotation)
	} else if r.Reconfigured {
		report.Advise(err, `if no extra pod of %s could work, whatever its configuration, leave "preview" out of --steps`, r.Key())
	}
	own := r.Next.Spec.Template.Labels
	for _, key := range slices.Sorted(maps.Keys(own)) {
		if value := r.Preview.Labels[key]; value != "" && value != own[key] {
			report.Advise(err, `the preview pod of %s has the label %s=%s, not %s, to keep load balancers away; if the pod needs the real label, `+
				`leave "preview" out of --steps, or out of the workload's annotation %s`, r.Key(), key, value, own[key], manifest.StepsAnnotation)
		}
	}
}

// MakeWay deletes the preview pod, and waits for it to go if its room may be needed: another workload
// would give up an old pod for that room, and a controller that a quota has refused is slow to ask again.
func (r *Rollout) MakeWay(ctx context.Context) error {
	if r.preview == nil {
		return nil
	}
	if !r.Alone || r.driver.Cluster.UnderQuota(ctx, r.GetNamespace()) {
		return r.endPreview(ctx)
	}
	return r.deletePreview(ctx)
}

func (r *Rollout) deletePreview(ctx context.Context) error {
	if r.preview == nil {
		return nil
	}
	if err := r.driver.Cluster.DeletePod(ctx, r.preview); err != nil {
		return fmt.Errorf("deleting the preview pod: %w", err)
	}
	r.preview, r.leaving = nil, &leaving{pod: r.preview, seen: time.Now()}
	return nil
}

// endPreview deletes the preview pod, and waits until it has gone.
func (r *Rollout) endPreview(ctx context.Context) error {
	if err := r.deletePreview(ctx); err != nil {
		return err
	}
	return r.driver.Cluster.Until(ctx, func() (bool, error) {
		stopping, err := r.leaving.stopping(ctx, r.driver.Cluster, time.Now())
		if stopping {
			r.driver.Report.Waiting(r.leaving.String())
		}
		return !stopping, err
	})
}

// handOver is how long the scheduler gets to give away the room of a pod that has gone.
const handOver = 2 * time.Second

// leaving is a preview pod that has been deleted. Its methods take nil, for none.
type leaving struct {
	pod *corev1.Pod
	// seen is when the pod was last known to be there.
	seen time.Time
}

func (l *leaving) String() string { return fmt.Sprintf("preview pod %s is stopping", l.pod.Name) }

func (l *leaving) stopping(ctx context.Context, c *cluster.Client, now time.Time) (bool, error) {
	if l == nil {
		return false, nil
	}
	s, err := c.Look(ctx, cluster.PodKey(l.pod))
	last, exists := s.Object.(*corev1.Pod)
	if !exists || s.Deleted || readiness.Gone(last, now) {
		return false, err
	}
	l.seen = now
	return true, err
}

// takesRoom reports whether the preview pod may be what keeps a new pod from starting.
func (l *leaving) takesRoom(ctx context.Context, c *cluster.Client, now time.Time) bool {
	stopping, _ := l.stopping(ctx, c, now) // the caller has had any error of this watch already
	return stopping || l != nil && now.Sub(l.seen) < handOver
}
