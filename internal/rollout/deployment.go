package rollout

import (
	"fmt"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/progressive-helm/progressive-helm/internal/errtext"
	"github.com/progressive-helm/progressive-helm/internal/plan"
	"github.com/progressive-helm/progressive-helm/internal/readiness"
)

// With a minReadySeconds of 63 years, new pods become Ready and serve but never
// count as available. The controller then stops at maxSurge + maxUnavailable new
// pods. The API wants the progress deadline to be longer still.
const (
	heldMinReady = 2_000_000_000
	heldDeadline = heldMinReady + 1

	deadlineField = "progressDeadlineSeconds"
)

// minReadyHold holds a Deployment.
type minReadyHold struct {
	*plan.Workload
	conceded concession
}

// begin takes no old pod if it can surge, so that a rollback restarts none.
func (h minReadyHold) begin(pods int) spec {
	size := h.Replicas
	if h.Resizes() {
		size = h.Fleet.Desired()
	}
	surge, _ := h.Budget(size)
	surge, unavailable := min(surge, pods), 0
	if h.NoSurge || h.conceded == onePod {
		surge, unavailable = 0, 1
	}
	return spec{"replicas": size, "minReadySeconds": heldMinReady, deadlineField: heldDeadline, "strategy": rolling(surge, unavailable, size)}
}

// advance uses the chart's surge first. Beyond it, each new pod costs an old
// one, and an old pod goes only if the chart's budget can spare it.
func (h minReadyHold) advance(f readiness.Fleet, pods int, now time.Time) move {
	replicas := f.Desired()
	maxSurge, maxUnavailable := h.Budget(replicas)
	surging, taken := f.Budget(replicas)

	// Old pods that are unready or gone cost nothing.
	spare := max(taken, replicas-readiness.Count(f.Old, readiness.Serving))
	// The chart's own allowance is used only once a new pod has shown that it can
	// start. Until then, one old pod goes if no new pod can start without that.
	settled := len(f.Settled(h.MinReady(), now))
	crowded := maxUnavailable > 0 && (h.conceded != nothing || errtext.NoRoom(f.CannotCreate()))
	switch {
	case settled > 0:
		spare = max(spare, maxUnavailable+settled)
	case h.conceded == asHelm:
		return move{}
	case crowded:
		spare = max(spare, 1)
	}
	surge := min(maxSurge, max(pods-taken, 0))
	switch {
	case maxUnavailable == 0 && (surge == 0 || settled > 0 && noRoom(f)):
		surge = 1 // the only way on: each pod that gets ready makes room for the next
	case maxUnavailable > 0 && (surging == 0 || crowded):
		surge = 0
	}
	unavailable := min(pods-surge, spare)
	if h.conceded == asHelm {
		unavailable = max(unavailable, taken) // old pods that came back would be in the way again
	}
	if surge == surging && unavailable == taken {
		return move{}
	}
	return move{set: spec{"strategy": rolling(surge, unavailable, replicas)}}
}

// noRoom reports whether a new pod waits for room that an old pod could free.
func noRoom(f readiness.Fleet) bool {
	return errtext.NoRoom(f.CannotCreate()) ||
		slices.ContainsFunc(f.New, func(pod *corev1.Pod) bool { return errtext.NoRoom(readiness.Unschedulable(pod)) })
}

func rolling(surge, unavailable, replicas int) appsv1.DeploymentStrategy {
	return appsv1.DeploymentStrategy{
		Type: appsv1.RollingUpdateDeploymentStrategyType,
		RollingUpdate: &appsv1.RollingUpdateDeployment{
			MaxSurge:       new(intstr.FromInt(surge)),
			MaxUnavailable: new(share(unavailable, replicas)),
		},
	}
}

// share writes a number of pods as the percentage that rounds down to it, if
// there is one. Left as a count, it would take every old pod in a scale-down.
func share(pods, replicas int) intstr.IntOrString {
	percent := (pods*100 + replicas - 1) / max(replicas, 1) // someone may have scaled it to zero
	if percent < 0 || percent*replicas/100 != pods {
		return intstr.FromInt(pods)
	}
	return intstr.FromString(fmt.Sprintf("%d%%", percent))
}
