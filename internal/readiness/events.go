package readiness

import (
	"cmp"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/progressive-helm/progressive-helm/internal/lists"
)

// Events are what controllers and kubelets have said of some objects, in any order.
// Some troubles show nowhere else. An event outlives its trouble, and may be lost.
type Events []*corev1.Event

// eventLag is how long an event may seem to be the latest news when it is not, such
// as the last refusal of a template that has just been replaced.
const eventLag = 5 * time.Second

// LastSeen returns when an event last happened, whichever API reported it.
func LastSeen(e *corev1.Event) time.Time {
	if e.Series != nil {
		return e.Series.LastObservedTime.Time
	}
	return cmp.Or(e.LastTimestamp.Time, e.EventTime.Time)
}

// latest returns the object's last event that passes the test, or an empty one.
func (events Events) latest(o metav1.Object, test func(*corev1.Event) bool) *corev1.Event {
	found := lists.Filter(events, func(e *corev1.Event) bool { return e.InvolvedObject.UID == o.GetUID() && test(e) })
	if len(found) == 0 {
		return &corev1.Event{}
	}
	return slices.MaxFunc(found, func(a, b *corev1.Event) int {
		return cmp.Or(LastSeen(a).Compare(LastSeen(b)), cmp.Compare(a.Name, b.Name))
	})
}

func isWarning(e *corev1.Event) bool { return e.Type == corev1.EventTypeWarning }

func reasonIs(reasons ...string) func(*corev1.Event) bool {
	return func(e *corev1.Event) bool { return slices.Contains(reasons, e.Reason) }
}

// refusal explains the missing pods of a controller that keeps no condition for
// it, if it has been refused one since it last made one.
func (events Events) refusal(controller metav1.Object, pods []*corev1.Pod, clock Clock) Verdict {
	event := events.latest(controller, reasonIs("FailedCreate"))
	if event.Message == "" || slices.ContainsFunc(pods, func(p *corev1.Pod) bool { return p.CreationTimestamp.After(LastSeen(event)) }) {
		return Verdict{}
	}
	v := refused(event.Message, clock.counts(LastSeen(event)))
	v.Grace, v.Onset = eventLag, event.FirstTimestamp.Time
	return v
}

// Repeats reports whether an event says nothing that the verdict's reason does not.
func (v Verdict) Repeats(e *corev1.Event) bool {
	message := strings.TrimPrefix(strings.TrimSpace(e.Message), "Error: ")
	ofPull := strings.HasPrefix(message, failedPull) || slices.Contains(pullFailures, message)
	return v.PullError != "" && ofPull || strings.Contains(v.Reason, message)
}
