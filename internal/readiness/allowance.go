package readiness

import (
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// Delay is a reason for which an object may rightly show no progress.
type Delay int

// The delays.
const (
	StartupProbe Delay = iota
	GracePeriod
	MinReady
	BackOff
	Uptime
	Autoscaler
	Soak
	Outage
	delays
)

var delayNames = [delays]string{
	StartupProbe: "the startup probe", GracePeriod: "the grace period of a pod that had to stop", MinReady: "minReadySeconds",
	BackOff: "the back-off before a restart", Uptime: "a pod with no probe to stay up", Autoscaler: "the autoscaler",
	Soak: "the soak", Outage: "an outage of the cluster",
}

// Allowance is the time that each delay adds to a timeout.
type Allowance [delays]time.Duration

// With returns the longer time of the two for each delay.
func (a Allowance) With(b Allowance) Allowance {
	for delay := range a {
		a[delay] = max(a[delay], b[delay])
	}
	return a
}

// Total adds the times up.
func (a Allowance) Total() (total time.Duration) {
	for _, d := range a {
		total += d
	}
	return total
}

// String is such as "10s for the startup probe and 5s for minReadySeconds".
func (a Allowance) String() string {
	var parts []string
	for delay, d := range a {
		if d > 0 {
			parts = append(parts, fmt.Sprintf("%s for %s", d.Round(time.Second), delayNames[delay]))
		}
	}
	return strings.Join(parts, " and ")
}

// toStart returns the time of the longest startup probe that a running container of the pod has yet to pass.
func toStart(pod *corev1.Pod) (a Allowance) {
	for _, status := range statuses(pod) {
		if c := newContainer(pod, status, nil); c.State.Running != nil && c.awaitsStartupProbe() {
			a = a.With(Allowance{StartupProbe: time.Duration(startupSeconds(c.spec.StartupProbe)) * time.Second})
		}
	}
	return a
}

// startupSeconds returns how long a startup probe gives its container.
func startupSeconds(p *corev1.Probe) int64 {
	return int64(p.InitialDelaySeconds) + int64(p.PeriodSeconds)*int64(p.FailureThreshold)
}

// ToStop returns how long a pod may take to stop, by its own spec.
func ToStop(spec corev1.PodSpec) (a Allowance) {
	if seconds := spec.TerminationGracePeriodSeconds; seconds != nil {
		a[GracePeriod] = time.Duration(*seconds) * time.Second
	}
	return a
}

// toReplace returns the time that a controller's pods are seen to need: to stop, to become available once
// ready, and to pass a startup probe.
func toReplace(pods []*corev1.Pod, minReady time.Duration, now time.Time) (a Allowance) {
	for _, pod := range pods {
		switch {
		case Terminating(pod) && !Gone(pod, now):
			a = a.With(ToStop(pod.Spec))
		case Serving(pod) && !Lasted(pod, corev1.PodReady, minReady, now):
			a[MinReady] = minReady
		case Staying(pod):
			a = a.With(toStart(pod))
		}
	}
	return a
}
