package fakecluster

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Behaviour is what a pod does. The image of the pod's first container decides: an image that is
// named after a Behaviour has that one, and any other image Works, until Treat says otherwise.
type Behaviour = string

// The behaviours.
const (
	// Works gets ready at once. A pod that is not restarted, such as a Job's, exits with 0.
	Works Behaviour = "works"
	// Crashes is in a crash loop. A pod that is not restarted exits with 1.
	Crashes Behaviour = "crashes"
	// Hangs runs, but neither gets ready nor ends.
	Hangs Behaviour = "hangs"
	// Lies gets ready, but fails the pods that call it: see CallsVariable.
	Lies Behaviour = "lies"
	// Crowded finds no node with room.
	Crowded Behaviour = "crowded"
	// Unpullable has gone from its registry. The pods that already run it go on.
	Unpullable Behaviour = "unpullable"
	// Meshed exits with 0, but an injected container keeps the pod running.
	Meshed Behaviour = "meshed"
)

// The environment variables that a pod heeds.
const (
	// CallsVariable names a Service. A pod that is not restarted fails unless that name leads to
	// some pods, and all of those work.
	CallsVariable = "CALLS"
	// PrintsVariable has a line for the pod's log.
	PrintsVariable = "PRINTS"
	// AnswersVariable has statuses for paths, as in "/=500 /cart=404". Any other path gets 200.
	AnswersVariable = "ANSWERS"
	// ToleratesVariable has a number. The pod crashes while more pods than that run another image under a controller.
	ToleratesVariable = "TOLERATES"
)

// Treat gives an image, or the pods with a generateName, a behaviour, in the pods that are running too.
func (c *Cluster) Treat(image string, behaviour Behaviour) {
	c.act(func() { c.behaviours[image] = behaviour })
}

func (c *Cluster) behaviourOf(pod *corev1.Pod) Behaviour {
	image := pod.Spec.Containers[0].Image
	if most, err := strconv.Atoi(variable(pod, ToleratesVariable)); err == nil {
		rival := func(other *corev1.Pod) bool {
			return other.Spec.Containers[0].Image != image && metav1.GetControllerOf(other) != nil
		}
		if int(count(all[*corev1.Pod](c), rival)) > most {
			return Crashes
		}
	}
	if config := c.configs[pod.UID]; config == Crashes || config == Lies {
		return config
	}
	return cmp.Or(c.behaviours[pod.GenerateName], c.behaviours[image], image)
}

func variable(pod *corev1.Pod, name string) string {
	for _, v := range pod.Spec.Containers[0].Env {
		if v.Name == name {
			return v.Value
		}
	}
	return ""
}

func (c *Cluster) runPod(pod *corev1.Pod) {
	if pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed {
		return
	}
	if pod.Status.PodIP == "" {
		c.configs[pod.UID] = c.readConfig(pod)
	}
	behaviour := c.behaviourOf(pod)
	if behaviour == Crowded {
		findNoNode(pod)
		return
	}
	if behaviour == Unpullable && pod.Status.PodIP == "" {
		waiting := corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: "ErrImagePull", Message: "not found"}}
		pod.Status = corev1.PodStatus{Phase: corev1.PodPending, ContainerStatuses: []corev1.ContainerStatus{{Name: pod.Spec.Containers[0].Name, Image: pod.Spec.Containers[0].Image, State: waiting}}}
		return
	}
	if pod.Status.PodIP == "" {
		pod.Status = corev1.PodStatus{Phase: corev1.PodRunning, PodIP: c.address(), StartTime: new(now())}
	}
	container := corev1.ContainerStatus{Name: pod.Spec.Containers[0].Name, Image: pod.Spec.Containers[0].Image}
	if len(pod.Status.ContainerStatuses) > 0 {
		container.RestartCount = pod.Status.ContainerStatuses[0].RestartCount
		container.LastTerminationState = pod.Status.ContainerStatuses[0].LastTerminationState
	}
	runsOnce := pod.Spec.RestartPolicy == corev1.RestartPolicyNever || pod.Spec.RestartPolicy == corev1.RestartPolicyOnFailure
	var injected []corev1.ContainerStatus
	switch {
	case behaviour == Meshed:
		container.State.Terminated = &corev1.ContainerStateTerminated{}
		injected = []corev1.ContainerStatus{{Name: "proxy", State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{}}}}
	case behaviour == Hangs:
		container.State.Running = &corev1.ContainerStateRunning{StartedAt: *pod.Status.StartTime}
	case runsOnce:
		container.State.Terminated = c.finish(pod)
	case behaviour == Crashes:
		c.crash(pod, &container)
	default:
		container.State.Running = &corev1.ContainerStateRunning{StartedAt: *pod.Status.StartTime}
		container.Ready = true
	}
	pod.Status.ContainerStatuses = append([]corev1.ContainerStatus{container}, injected...)
	setCondition(pod, corev1.ContainersReady, container.Ready)
	setCondition(pod, corev1.PodReady, container.Ready && len(pod.Spec.ReadinessGates) == 0)
}

func findNoNode(pod *corev1.Pod) {
	pod.Status.Phase = corev1.PodPending
	pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodScheduled, Status: corev1.ConditionFalse, Message: "0/4 nodes are available: 4 Insufficient cpu."}}
}

// finish ends a pod that is not restarted. The message of the result is part of the pod's log.
func (c *Cluster) finish(pod *corev1.Pod) *corev1.ContainerStateTerminated {
	end := &corev1.ContainerStateTerminated{StartedAt: now(), FinishedAt: now()}
	passed := c.behaviourOf(pod) != Crashes
	if service := variable(pod, CallsVariable); service != "" {
		reached := c.resolve(pod, service)
		passed = passed && len(reached) > 0
		for _, other := range reached {
			end.Message += fmt.Sprintf("reached %s\n", other.Spec.Containers[0].Image)
			passed = passed && c.behaviourOf(other) != Lies
		}
	}
	pod.Status.Phase = corev1.PodSucceeded
	if !passed {
		pod.Status.Phase = corev1.PodFailed
		end.ExitCode = 1
	}
	return end
}

// crash shows a container that has crashed three times, and last did so just now.
func (c *Cluster) crash(pod *corev1.Pod, container *corev1.ContainerStatus) {
	if container.RestartCount == 0 {
		c.add(&corev1.Event{
			ObjectMeta:     metav1.ObjectMeta{Namespace: pod.Namespace, GenerateName: pod.Name + "."},
			InvolvedObject: corev1.ObjectReference{Kind: "Pod", Namespace: pod.Namespace, Name: pod.Name, UID: pod.UID},
			Type:           corev1.EventTypeWarning, Reason: "BackOff", Message: "Back-off restarting failed container", Count: 3, LastTimestamp: now(),
		})
	}
	container.RestartCount = 3
	container.State.Waiting = &corev1.ContainerStateWaiting{Reason: "CrashLoopBackOff"}
	container.LastTerminationState.Terminated = &corev1.ContainerStateTerminated{ExitCode: 1, StartedAt: now(), FinishedAt: now()}
}

func setCondition(pod *corev1.Pod, kind corev1.PodConditionType, met bool) {
	next := corev1.PodCondition{Type: kind, Status: corev1.ConditionFalse, LastTransitionTime: now()}
	if met {
		next.Status = corev1.ConditionTrue
	}
	i := slices.IndexFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool { return c.Type == kind })
	if i < 0 {
		pod.Status.Conditions = append(pod.Status.Conditions, next)
	} else if pod.Status.Conditions[i].Status != next.Status {
		pod.Status.Conditions[i] = next
	}
}

// log has a line that names the image, the line of PrintsVariable, and a line for each pod that was called.
func (c *Cluster) log(r Request) (string, error) {
	o, err := c.existing(r)
	if err != nil {
		return "", err
	}
	pod := o.(*corev1.Pod)
	var log strings.Builder
	fmt.Fprintln(&log, "started", pod.Spec.Containers[0].Image)
	if line := variable(pod, PrintsVariable); line != "" {
		fmt.Fprintln(&log, line)
	}
	for _, container := range pod.Status.ContainerStatuses {
		if end := container.State.Terminated; end != nil {
			log.WriteString(end.Message)
		}
	}
	return log.String(), nil
}
