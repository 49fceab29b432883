package testcluster

import (
	"context"
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
)

// TrafficPod is the name of the pod that SendTraffic starts.
const TrafficPod = "traffic"

// Answers counts the requests that have been answered well, and the others.
type Answers func() (good, failed int, err error)

// SendTraffic starts a pod that asks a Service about 20 times a second, for no longer than the
// limit. A good answer begins with a version. It counts from when the first has come.
func SendTraffic(ctx context.Context, pods corev1client.PodInterface, service string, limit time.Duration) (Answers, error) {
	seconds := int64(limit.Seconds())
	script := fmt.Sprintf(`for i in $(seq %d); do timeout 2 wget -qO- %s || echo FAILED; sleep 0.05; done`, 20*seconds, service)
	_, err := pods.Create(ctx, &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: TrafficPod},
		Spec: corev1.PodSpec{
			RestartPolicy: corev1.RestartPolicyNever, ActiveDeadlineSeconds: &seconds, TerminationGracePeriodSeconds: new(int64(0)),
			Containers: []corev1.Container{{Name: TrafficPod, Image: BaseImage, Command: []string{"sh", "-c", script}}},
		},
	}, metav1.CreateOptions{})
	if err != nil {
		return nil, err
	}
	var goodBefore, failedBefore int
	answers := func() (good, failed int, err error) {
		log, err := pods.GetLogs(TrafficPod, &corev1.PodLogOptions{}).DoRaw(context.WithoutCancel(ctx))
		return strings.Count("\n"+string(log), "\nv") - goodBefore, strings.Count(string(log), "FAILED") - failedBefore, err
	}
	err = wait.PollUntilContextTimeout(ctx, 100*time.Millisecond, 5*time.Minute, true, func(context.Context) (bool, error) {
		good, failed, _ := answers() // it has no log until it has started
		if good > 0 {
			goodBefore, failedBefore = good, failed
		}
		return good > 0, nil
	})
	if err != nil {
		return nil, fmt.Errorf("waiting for traffic to flow: %w", err)
	}
	return answers, nil
}

// Serving reports whether a pod is Ready and is not being deleted.
func Serving(pod *corev1.Pod) bool {
	for _, c := range pod.Status.Conditions {
		if c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue {
			return pod.DeletionTimestamp == nil
		}
	}
	return false
}
