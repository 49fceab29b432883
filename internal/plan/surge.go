package plan

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/progressive-helm/progressive-helm/internal/manifest"
)

// Surge is how many extra pods a workload may have once its steps have passed: a number or a
// percentage, as in maxSurge. It is "" where nobody has chosen.
type Surge string

// ParseSurge reads the value of the flag, the setting or the annotation.
func ParseSurge(text string) (Surge, error) {
	digits, percent := strings.CutSuffix(strings.TrimSpace(text), "%")
	n, err := strconv.ParseUint(strings.TrimSpace(digits), 10, 31)
	switch {
	case err != nil || percent && n > 100:
		return "", errors.New("use a number of pods (5), a whole percentage up to 100%, or 0 for the chart's own pace")
	case percent:
		return Surge(fmt.Sprint(n, "%")), nil
	}
	return Surge(fmt.Sprint(n)), nil
}

// Of returns the extra pods of a workload with so many replicas. A percentage is rounded up.
func (s Surge) Of(replicas int) int {
	step, _ := parseStep(string(s)) // no surge is no step
	return step.Of(replicas)
}

// planSurge sets SurgePods. Where a surge that was asked for would not be safe, it returns a warning instead.
func (w *Workload) planSurge(asked Surge, around relatedObjects) (warnings []string) {
	if !w.Replaces || w.Key().Is(manifest.StatefulSet) {
		return nil
	}
	pods := cmp.Or(w.Surge, asked).Of(w.Next.Desired())
	surge, unavailable := w.Next.Budget(w.Next.Desired())
	// A DaemonSet either surges or takes pods away, and the second may be quicker.
	if pods <= surge || w.Key().Is(manifest.DaemonSet) && pods < unavailable {
		return nil
	}
	if why := w.cannotSurge(surge, around); why != "" {
		return []string{w.DoesNotSurge(why)}
	}
	w.SurgePods = pods
	return nil
}

// cannotSurge is given the surge that the chart allows.
func (w *Workload) cannotSurge(own int, around relatedObjects) string {
	switch {
	case !w.Stepped():
		return "it has no steps"
	case w.Driven():
		return "its strategy is OnDelete"
	case w.Key().Is(manifest.Deployment) && own == 0 && w.Surge == "":
		return fmt.Sprintf("the chart allows it no extra pod; the annotation %s overrules that", manifest.SurgeAnnotation)
	case w.Key().Is(manifest.DaemonSet) && writesToNode(w.Next.Spec.Template.Spec):
		return "two of its pods on one node could write to the same hostPath"
	}
	return noSecondPod(w, around)
}

// DoesNotSurge is the warning for a workload that does not get the surge that was asked for.
func (w *Workload) DoesNotSurge(why string) string {
	return fmt.Sprintf("%s does not surge, because %s", w.Key(), why)
}

func writesToNode(pod corev1.PodSpec) bool {
	return slices.ContainsFunc(pod.Volumes, func(v corev1.Volume) bool {
		writes := func(m corev1.VolumeMount) bool { return m.Name == v.Name && !m.ReadOnly }
		return v.HostPath != nil && slices.ContainsFunc(manifest.Containers(pod), func(c corev1.Container) bool { return slices.ContainsFunc(c.VolumeMounts, writes) })
	})
}
