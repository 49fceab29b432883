package readiness

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/progressive-helm/progressive-helm/internal/errtext"
	"github.com/progressive-helm/progressive-helm/internal/lists"
)

// grace is how long a pull may fail, or a Secret be missing, before that is a failure.
const grace = 30 * time.Second

// Diagnose explains a pod that is not ready. It is Failed if the pod keeps
// crashing or cannot start, and Progressing otherwise.
func Diagnose(pod *corev1.Pod, events Events, clock Clock) Verdict {
	if JustRestarted(pod, clock.Now) {
		return Verdict{Pod: pod.Name, Container: Suspect(pod), Allowance: Allowance{Uptime: UnprobedUptime}, Reason: fmt.Sprintf("pod %s has restarted, and with no probe must stay up for %s", pod.Name, UnprobedUptime)}
	}
	v := diagnoseStart(pod, events, clock)
	v.Allowance = v.Allowance.With(toStart(pod))
	for _, status := range statuses(pod) {
		crashes := newContainer(pod, status, events).crashLoop(clock)
		if crashes.State == Failed && !v.Late { // it may be crashing for want of the container that is late
			return crashes
		}
		v.Allowance = v.Allowance.With(crashes.Allowance)
	}
	return v
}

// diagnoseStart is Diagnose without the count of crashes.
func diagnoseStart(pod *corev1.Pod, events Events, clock Clock) Verdict {
	ofPod := []Verdict{unscheduled(pod), unmounted(pod, events, clock)}
	ofContainers := lists.Map(statuses(pod), func(status corev1.ContainerStatus) Verdict { return newContainer(pod, status, events).trouble(clock) })
	v := slices.MinFunc(slices.Concat(ofPod, ofContainers, []Verdict{diagnoseGates(pod)}), bySeverity)
	if v.Pod = pod.Name; v.Reason == "" {
		v.Reason, v.Short = starting(pod), starting(pod)
	}
	return v
}

func starting(pod *corev1.Pod) string { return fmt.Sprintf("pod %s is starting", pod.Name) }

func unscheduled(pod *corev1.Pod) Verdict {
	why := Unschedulable(pod)
	if why == "" {
		return Verdict{}
	}
	// What the scheduler adds about preemption only repeats the count of nodes.
	why, _, _ = strings.Cut(why, " preemption: ")
	why = strings.TrimSuffix(why, " no new claims to deallocate,")
	v := Verdict{
		Fault: why, Gist: "no node takes its pod", Reason: fmt.Sprintf("no node takes pod %s: %s", pod.Name, why),
		Remedy: "check the pod's requests, node selector, affinity and tolerations against the nodes",
	}
	if lower := strings.ToLower(why); strings.Contains(lower, "volume") {
		v.Remedy = "check the pod's claims and their storage class"
	} else if strings.Contains(lower, "scheduling gates") {
		v.Remedy = "check the controller that is to lift the pod's scheduling gates"
	}
	return v
}

// missingConfig matches what the kubelet says of a missing Secret, ConfigMap or key, in a variable or a volume.
var missingConfig = regexp.MustCompile(`(secret|configmap) "[^"]*" not found|non-existent (secret|config) key|couldn't find key \S+ in (Secret|ConfigMap)`)

// unmounted explains a pod whose containers wait for their volumes or network. Its
// status does not say so. The kubelet tries ever less often, so a Secret counts as
// still missing only if a try has failed after the grace.
func unmounted(pod *corev1.Pod, events Events, clock Clock) Verdict {
	begun := slices.ContainsFunc(statuses(pod), func(c corev1.ContainerStatus) bool {
		return c.State.Waiting == nil || c.State.Waiting.Reason != "ContainerCreating" && c.State.Waiting.Reason != "PodInitializing"
	})
	event := events.latest(pod, reasonIs("FailedMount", "FailedAttachVolume", "FailedMapVolume", "FailedCreatePodSandBox"))
	if begun || event.Reason == "" {
		return Verdict{}
	}
	v := Verdict{Fault: event.Reason, Remedy: "check the pod's volumes and node"}
	if missing := events.latest(pod, func(e *corev1.Event) bool { return missingConfig.MatchString(e.Message) }); missing.Reason != "" {
		event, v.Fault, v.Remedy = missing, missing.Message, "create what the error names, or correct the pod's volumes"
		v.Late = true
		if last := LastSeen(event); last.Sub(event.FirstTimestamp.Time) >= grace && clock.counts(last.Add(-grace)) {
			v.State, v.Mendable = Failed, true
		}
	}
	v.Reason, v.Gist = fmt.Sprintf("pod %s cannot start: %s", pod.Name, event.Message), "its pod cannot start: "+event.Reason
	return v
}

// diagnoseGates explains a pod that is not ready although all of its containers are.
func diagnoseGates(pod *corev1.Pod) Verdict {
	if condition(pod, corev1.ContainersReady).Status != corev1.ConditionTrue {
		return Verdict{}
	}
	for _, gate := range pod.Spec.ReadinessGates {
		if c := condition(pod, gate.ConditionType); c.Status != corev1.ConditionTrue {
			return Verdict{
				Fault:  string(gate.ConditionType),
				Reason: because(fmt.Sprintf("pod %s waits for its readiness gate %s", pod.Name, gate.ConditionType), c.Message),
				Remedy: "check the controller that is to open the gate",
			}
		}
	}
	if !Lost(pod) {
		return Verdict{}
	}
	return Verdict{Fault: "node " + pod.Spec.NodeName, Reason: fmt.Sprintf("pod %s has lost touch with its node %s", pod.Name, pod.Spec.NodeName), Remedy: "check the node"}
}

// refused explains that the API server will not create a controller's pods, unless
// why is "". Only a fresh refusal is sure to be about the present template.
func refused(why string, fresh bool) Verdict {
	if why == "" {
		return Verdict{}
	}
	v := Verdict{Fault: why, Reason: "its pods cannot be created: " + why, Remedy: "correct the pod's spec"}
	if errtext.NoRoom(why) {
		v.Remedy += ", or raise the quota"
	} else if fresh && strings.Contains(why, "violates PodSecurity") {
		v.State, v.Mendable = Failed, true
	}
	return v
}

// diagnoseEvicted explains the latest of the pods that a node has refused or evicted, and
// that their controller only makes again.
func diagnoseEvicted(remains []*corev1.Pod, clock Clock) Verdict {
	remains = lists.Filter(remains, func(p *corev1.Pod) bool { return p.Status.Message != "" && clock.counts(p.CreationTimestamp.Time) })
	if len(remains) == 0 {
		return Verdict{}
	}
	pod := slices.MaxFunc(remains, func(a, b *corev1.Pod) int { return a.CreationTimestamp.Compare(b.CreationTimestamp.Time) })
	return Verdict{
		Pod: pod.Name, Fault: pod.Status.Reason, Reason: fmt.Sprintf("pod %s was stopped by its node: %s", pod.Name, pod.Status.Message),
		Remedy: "check the pod's requests, limits and security settings against the node",
	}
}

// diagnoseAll gives one verdict for each different trouble among the pods.
func diagnoseAll(pods []*corev1.Pod, events Events, clock Clock) (verdicts []Verdict) {
	alike := map[string]int{}
	for _, pod := range lists.Filter(pods, func(p *corev1.Pod) bool { return Ailing(p) || JustRestarted(p, clock.Now) }) {
		v := Diagnose(pod, events, clock)
		i := slices.IndexFunc(verdicts, func(known Verdict) bool { return known.Fault == v.Fault })
		if i < 0 {
			verdicts = append(verdicts, v)
			continue
		}
		alike[v.Fault]++
		if bySeverity(v, verdicts[i]) < 0 {
			verdicts[i] = v
		}
	}
	for i, v := range verdicts {
		switch n := alike[v.Fault]; {
		case n == 0 || v.Fault == "":
		case n == 1:
			verdicts[i].Reason += "; 1 more pod has the same trouble"
		default:
			verdicts[i].Reason += fmt.Sprintf("; %d more pods have the same trouble", n)
		}
	}
	return verdicts
}

// worstOf returns the verdict that matters most, with the other troubles in it. It
// needs at least one.
func worstOf(verdicts ...Verdict) Verdict {
	slices.SortStableFunc(verdicts, bySeverity)
	worst := verdicts[0]
	for _, v := range verdicts[1:] {
		worst.Allowance = worst.Allowance.With(v.Allowance)
		if v.Fault != "" {
			worst.Others = append(worst.Others, v)
		}
	}
	return worst
}

// bySeverity puts failures first, the surest before the others, and then troubles
// before mere news. What is late comes before the failures that it may cause.
func bySeverity(a, b Verdict) int {
	rank := func(v Verdict) int {
		return slices.Index([]bool{v.State == Failed && !v.Mendable, v.Late, v.State == Failed, v.Fault != "" && v.Short == "", v.Fault != "", v.Reason != "", true}, true)
	}
	return cmp.Or(cmp.Compare(rank(a), rank(b)), cmp.Compare(a.Grace, b.Grace))
}
