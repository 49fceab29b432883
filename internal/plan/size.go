package plan

import (
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/progressive-helm/progressive-helm/internal/manifest"
)

// Resizes reports whether a stepped workload's size is to change with its template.
func (w *Workload) Resizes() bool {
	return w.Stepped() && w.Fleet != nil && !w.Key().Is(manifest.DaemonSet) && w.Fleet.Desired() != w.Next.Desired()
}

// grows reports whether a live Deployment or StatefulSet is to get more replicas.
func (c Change) grows() bool {
	replicas, _ := manifest.SpecField(c.After, "replicas").(int64)
	return c.Fleet != nil && int(replicas) > c.Fleet.Desired()
}

// growth returns how many pods a Deployment is to gain.
func (w *Workload) growth() int {
	if w.Fleet == nil || !w.Key().Is(manifest.Deployment) {
		return 0
	}
	return max(w.Next.Desired()-w.Fleet.Desired(), 0)
}

// Budget returns how many pods a rollout at this size may add, and how many it may take out of
// service. A Deployment that has yet to grow has the bounds of the size that it is to get.
func (w *Workload) Budget(size int) (surge, unavailable int) {
	if w.growth() == 0 {
		return w.Next.Budget(size)
	}
	surge, unavailable = w.Next.Budget(w.Next.Desired())
	missing := max(w.Next.Desired()-size, 0)
	return surge + missing, max(unavailable-missing, 0)
}

// SetsBudget reports whether the chart chooses a Deployment's maxUnavailable. A chart whose new pods need old
// ones gone must: the default spares no pod of fewer than four.
func (w *Workload) SetsBudget() bool {
	value, _, _ := unstructured.NestedFieldNoCopy(w.Object, "spec", "strategy", "rollingUpdate", "maxUnavailable")
	return value != nil
}

// HelmRemoves returns how many pods fewer a stepped workload may have under Helm before any new pod is ready.
func (w *Workload) HelmRemoves() int {
	if !w.Stepped() || w.Key().Is(manifest.DaemonSet) {
		return 0
	}
	removed := w.Fleet.Desired() - w.Next.Desired()
	if w.Key().Is(manifest.Deployment) {
		_, unavailable := w.Next.Budget(w.Next.Desired())
		removed += unavailable
	}
	return max(removed, 0)
}

// HelmFindsRoom reports whether those pods leave room for a new one, where a number that have gone already do not.
func (w *Workload) HelmFindsRoom(gone int) bool {
	enough := func(pods int) bool { return pods > 0 && couldMakeRoom(w.Fleet.Workload, pods, w.Next) }
	return enough(w.HelmRemoves()) && !enough(gone)
}

// PodsAt returns how many pods are new after a step, when the workload has the
// given size. A traffic step leaves an old pod for the other requests.
func (w *Workload) PodsAt(step Step, replicas int) int {
	pods := step.Of(replicas)
	if surges := w.Method == ByMinReady && !w.NoSurge; step.Splits() && !surges && replicas > 1 {
		pods = min(pods, replicas-1)
	}
	return max(min(pods, w.Policy.Required.Of(w.Next, replicas), replicas-w.Next.Strategy().RollingUpdate.Partition), 0)
}
