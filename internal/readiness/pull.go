package readiness

import (
	"regexp"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// retryGrace is the grace of a pull that has failed only once. The status keeps the
// error all through the next try, which may be slow and good.
const retryGrace = 5 * time.Minute

// failedPull begins the kubelet's event about a pull that has failed.
const failedPull = "Failed to pull image"

var (
	// busyRegistry matches a pull that was put off, by the registry or by the kubelet's own limit.
	busyRegistry = regexp.MustCompile(`toomanyrequests|429 Too Many Requests|50[0234] (Internal Server Error|Bad Gateway|Service Unavailable|Gateway Time)|pull QPS exceeded`)
	// noSuchImage matches the failures of a pull that no credentials would mend.
	noSuchImage = regexp.MustCompile(`: not found|manifest unknown|^(InvalidImageName|ErrImageNeverPull)`)
	// secretNames finds the names in the kubelet's event about pull secrets.
	secretNames = regexp.MustCompile(`\(.+\)`)
)

// pullFailures are the reasons for which a container waits when its image cannot be had.
var pullFailures = []string{"ErrImagePull", "ImagePullBackOff", "InvalidImageName", "ErrImageNeverPull", "RegistryUnavailable", "ImageInspectError"}

// CannotPull reports whether one of the pod's containers has failed to get its image.
func CannotPull(pod *corev1.Pod) bool {
	return slices.ContainsFunc(statuses(pod), func(c corev1.ContainerStatus) bool {
		return c.State.Waiting != nil && slices.Contains(pullFailures, c.State.Waiting.Reason)
	})
}

// cannotPull explains a container that waits for its image.
func (c container) cannotPull(w *corev1.ContainerStateWaiting) Verdict {
	pulls, last := c.failedPulls()
	// The kubelet puts its back-off before the error itself, or leaves the error to an event.
	_, why, found := strings.Cut(w.Message, ": ErrImagePull: ")
	if !found && w.Reason == "ImagePullBackOff" {
		_, why, found = strings.Cut(last.Message, `": `)
	}
	if !found {
		why = w.Message
	}
	what := because("cannot pull image "+c.Image, why)
	v := c.verdict("pull "+c.Image, what, "check the image's name and tag, the pull secret, and that the nodes can reach the registry")
	told := w.Reason + " " + why + " " + last.Message
	switch secrets := c.missingPullSecrets(last); {
	case noSuchImage.MatchString(told):
	case secrets != "":
		v = c.verdict(v.Fault, "lacks a pull secret "+secrets+", and "+what, "create the pull secret, or correct its name")
		v.Late = true
	case busyRegistry.MatchString(told):
		v.Late, v.Remedy = true, "check the registry, and its limit on pulls"
	}
	v.Gist, v.PullError = "cannot pull image "+c.Image, why
	if pulls == 1 {
		v.Grace = retryGrace
	}
	return v
}

// failedPulls counts the failed pulls, and returns the last. There are none if events cannot be read.
func (c container) failedPulls() (pulls int, last *corev1.Event) {
	isFailedPull := func(e *corev1.Event) bool {
		return c.isSubjectOf(e) && strings.HasPrefix(e.Message, failedPull)
	}
	for _, e := range c.events {
		if e.InvolvedObject.UID == c.pod.UID && isFailedPull(e) {
			pulls += max(int(e.Count), 1)
		}
	}
	return pulls, c.events.latest(c.pod, isFailedPull)
}

// missingPullSecrets names, in brackets, the pull secrets that a failed pull had to do without, or returns "".
// The kubelet misses them just before each pull, and does not say when they have come.
func (c container) missingPullSecrets(pull *corev1.Event) string {
	missed := c.events.latest(c.pod, reasonIs("FailedToRetrieveImagePullSecret"))
	if LastSeen(pull).Sub(LastSeen(missed)) > grace {
		return ""
	}
	return secretNames.FindString(missed.Message)
}
