package readiness

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/progressive-helm/progressive-helm/internal/lists"
	"github.com/progressive-helm/progressive-helm/internal/manifest"
)

// crashLimit is how often a container may crash before we give up on it.
const crashLimit = 3

// FixContainer is the remedy for a container that has ended with an error of its own.
const FixContainer = "fix the container's image, command or configuration"

// container is one container of a pod, with all that is known of it.
type container struct {
	corev1.ContainerStatus

	spec   corev1.Container
	init   bool
	pod    *corev1.Pod
	events Events
}

func newContainer(pod *corev1.Pod, status corev1.ContainerStatus, events Events) container {
	c := container{ContainerStatus: status, pod: pod, events: events}
	c.init = slices.ContainsFunc(pod.Status.InitContainerStatuses, func(s corev1.ContainerStatus) bool { return s.Name == status.Name })
	c.spec, _ = lists.Find(manifest.Containers(pod.Spec), func(spec corev1.Container) bool { return spec.Name == status.Name })
	return c
}

func (c container) String() string {
	if c.init {
		return "init container " + c.Name
	}
	return "container " + c.Name
}

// verdict says something of the container. The fault must not name its pod.
func (c container) verdict(fault, what, remedy string) Verdict {
	return Verdict{
		Pod: c.pod.Name, Container: c.Name, Fault: fault, Remedy: remedy,
		Reason: fmt.Sprintf("%s of pod %s %s", c, c.pod.Name, what), Gist: fmt.Sprintf("%s %s", c, what),
	}
}

// lastCrash returns how the container last stopped, if it was not meant to.
func (c container) lastCrash() *corev1.ContainerStateTerminated {
	last := cmp.Or(c.State.Terminated, c.LastTerminationState.Terminated)
	runsOnce := c.init && c.spec.RestartPolicy == nil || c.pod.Spec.RestartPolicy == corev1.RestartPolicyOnFailure
	if c.Ready || last == nil || last.ExitCode == 0 && runsOnce {
		return nil
	}
	return last
}

// crashLoop fails a container that has crashed too often. If its last crash proves
// nothing, it is allowed the time until the kubelet starts it again.
func (c container) crashLoop(clock Clock) Verdict {
	last, crashes := c.lastCrash(), int(c.RestartCount)
	if last == nil {
		return Verdict{}
	}
	if c.State.Running == nil {
		crashes++
	}
	// A container that could not be started has no start time.
	began := last.StartedAt.Time
	if began.Unix() <= 0 {
		began = last.FinishedAt.Time
	}
	if !clock.counts(began) {
		return Verdict{Allowance: Allowance{BackOff: min(10*time.Second<<min(max(crashes-1, 0), 5), 5*time.Minute)}}
	}
	if crashes < crashLimit {
		return Verdict{}
	}
	v := c.stopped(last, fmt.Sprintf("has crashed %d times", crashes))
	v.State, v.Mendable = Failed, true
	return v
}

func (c container) stopped(last *corev1.ContainerStateTerminated, what string) Verdict {
	how, remedy := c.ending(last)
	return c.verdict(c.Name+" "+how, fmt.Sprintf("%s (%s)", what, how), remedy)
}

// ending says how a run of the container ended, and what to do about it.
func (c container) ending(t *corev1.ContainerStateTerminated) (how, remedy string) {
	how = fmt.Sprintf("exit code %d", t.ExitCode)
	switch {
	case t.Reason == "OOMKilled":
		how = "out of memory"
		if limit := c.spec.Resources.Limits.Memory(); !limit.IsZero() {
			how += ", with a limit of " + limit.String()
		}
		return how, "raise the container's memory limit, or make the program use less"
	case t.Reason == "StartError" || t.Reason == "ContainerCannotRun":
		return t.Message, "check the container's command and mounts against the image"
	case t.ExitCode == 126 || t.ExitCode == 127:
		return how, "check that the container's command is in the image, and is executable"
	}
	// Signals end it with 137 or 143, and one that stops when asked to with 0.
	for _, probe := range []string{"Liveness", "Startup"} {
		if failure := c.probeFailure(probe); slices.Contains([]int32{0, 137, 143}, t.ExitCode) && failure.Reason != "" && !LastSeen(failure).Before(t.StartedAt.Time) {
			probe = strings.ToLower(probe)
			return fmt.Sprintf("%s, after its %s probe failed", how, probe), "correct the " + probe + " probe, or give the container more time to start"
		}
	}
	if t.ExitCode == 0 {
		return how, "give the container a command that keeps running, or run that command in a Job"
	}
	return how, FixContainer
}

func (c container) probeFailure(probe string) *corev1.Event {
	return c.events.latest(c.pod, func(e *corev1.Event) bool {
		return e.Reason == "Unhealthy" && strings.HasPrefix(e.Message, probe) && c.isSubjectOf(e)
	})
}

// trouble says what keeps the container from being ready, if anything is known to.
func (c container) trouble(clock Clock) Verdict {
	if v := c.cannotStart(); v.Reason != "" {
		return v
	}
	var v Verdict
	if last := c.lastCrash(); last != nil {
		v = c.stopped(last, "has stopped")
	}
	if c.State.Running == nil || c.Ready {
		return v
	}
	// Between two crashes, it has the trouble of those that have just crashed.
	running := c.unready()
	running.Fault = cmp.Or(v.Fault, running.Fault)
	if c.RestartCount == 0 && clock.Now.Sub(c.State.Running.StartedAt.Time) < c.dueAfter() {
		running.Short = starting(c.pod)
	}
	return running
}

// dueAfter returns how long the container may run before it is news that it is not ready.
func (c container) dueAfter() time.Duration {
	const slack = 10
	seconds := int64(slack)
	if c.awaitsStartupProbe() {
		seconds = startupSeconds(c.spec.StartupProbe)
	} else if p := c.spec.ReadinessProbe; p != nil {
		seconds += int64(p.InitialDelaySeconds) + int64(p.PeriodSeconds)
	}
	return time.Duration(seconds) * time.Second
}

func (c container) awaitsStartupProbe() bool {
	return c.spec.StartupProbe != nil && (c.Started == nil || !*c.Started)
}

// runsUnready ends the fault of a container that runs, and is not ready.
const runsUnready = " runs"

// unready explains a container that runs.
func (c container) unready() Verdict {
	if c.init && c.spec.RestartPolicy == nil {
		return c.verdict(c.Name+" initializes", "has not finished", "find out what the init container waits for")
	}
	name, probe := "readiness", c.spec.ReadinessProbe
	if c.awaitsStartupProbe() {
		name, probe = "startup", c.spec.StartupProbe
	}
	what := "is running but not ready"
	if probe != nil {
		what = fmt.Sprintf("is running, but has not passed its %s probe (%s)", name, describeProbe(probe))
	}
	v := c.verdict(c.Name+runsUnready, what, "check that the container can pass its "+name+" probe")
	v.Gist = fmt.Sprintf("%s did not get ready", c)
	return v
}

func describeProbe(p *corev1.Probe) string {
	switch {
	case p.HTTPGet != nil:
		return fmt.Sprintf("GET %s on port %s", p.HTTPGet.Path, &p.HTTPGet.Port)
	case p.TCPSocket != nil:
		return "a connection to port " + p.TCPSocket.Port.String()
	case p.GRPC != nil:
		return fmt.Sprintf("gRPC on port %d", p.GRPC.Port)
	}
	return "a command"
}

// busyNode matches the errors that tell of the node, and not of the pod.
var busyNode = regexp.MustCompile(`failed to sync \w+ cache|context deadline exceeded|is reserved for`)

// cannotStart explains a container that has no image, or lacks its configuration.
// It has no log to show.
func (c container) cannotStart() Verdict {
	var v Verdict
	state := Failed
	switch w := cmp.Or(c.State.Waiting, &corev1.ContainerStateWaiting{}); {
	case slices.Contains(pullFailures, w.Reason):
		v = c.cannotPull(w)
	case w.Reason == "CreateContainerConfigError", w.Reason == "CreateContainerError":
		v = c.verdict(w.Message, "cannot start: "+w.Message, "create what the error names, or correct the pod's spec")
		v.Late = missingConfig.MatchString(w.Message)
		if busyNode.MatchString(w.Message) {
			state, v.Remedy = Progressing, "check the pod's node"
		}
	default:
		return v
	}
	v.State, v.Mendable = state, state == Failed
	v.Grace, v.Onset = max(v.Grace, grace), c.pod.CreationTimestamp.Time
	v.Container = ""
	return v
}

func (c container) isSubjectOf(e *corev1.Event) bool {
	return strings.HasSuffix(e.InvolvedObject.FieldPath, "{"+c.Name+"}")
}
