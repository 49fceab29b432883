package readiness

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/progressive-helm/progressive-helm/test/fixture"
)

const (
	runs  = "running: {}"
	exit0 = "terminated: {exitCode: 0}"
	exit1 = "terminated: {exitCode: 1}"
)

// meshed makes a running pod with the containers c and proxy in the given states.
func meshed(policy corev1.RestartPolicy, own, proxy string) *corev1.Pod {
	p := pod(fmt.Sprintf(`phase: Running, containerStatuses: [{name: c, state: {%s}}, {name: proxy, state: {%s}}]`, own, proxy))
	p.Spec.RestartPolicy = policy
	return p
}

func TestAPodIsJudgedByItsOwnContainers(t *testing.T) {
	own, both := []corev1.Container{{Name: "c"}}, []corev1.Container{{Name: "c"}, {Name: "proxy"}}
	evicted := meshed("Never", exit0, runs)
	evicted.Status.Conditions = []corev1.PodCondition{{Type: corev1.DisruptionTarget, Status: corev1.ConditionTrue}}
	for name, tc := range map[string]struct {
		pod      *corev1.Pod
		declared []corev1.Container
		want     State
		outlived bool
	}{
		"they have passed":            {meshed("Never", exit0, runs), own, Ready, true},
		"they have passed on a retry": {meshed("OnFailure", exit0, runs), own, Ready, true},
		"they have failed":            {meshed("Never", exit1, runs), own, Failed, true},
		"they will be tried again":    {meshed("OnFailure", exit1, runs), own, Progressing, false},
		"they are always run again":   {meshed("Always", exit0, runs), own, Progressing, false},
		"they still run":              {meshed("Never", runs, exit0), own, Progressing, false},
		"the pod is about to succeed": {meshed("Never", exit0, exit0), own, Progressing, false},
		"the sidecar is the chart's":  {meshed("Never", exit0, runs), both, Progressing, false},
		"they were told to stop":      {evicted, own, Progressing, false},
		"none is known to be its own": {meshed("Never", exit0, runs), nil, Progressing, false},
	} {
		v := JudgeRun(Subject{Object: tc.pod, Declared: tc.declared})
		assert.Equal(t, tc.want, v.State, name)
		assert.Equal(t, tc.outlived, v.Outlived, name)
	}
}

func TestAJobIsJudgedByTheContainersOfItsTemplate(t *testing.T) {
	passed, failed, running := meshed("Never", exit0, runs), meshed("Never", exit1, runs), meshed("Never", runs, runs)
	for name, tc := range map[string]struct {
		spec     string
		pods     []*corev1.Pod
		want     State
		mendable bool
	}{
		"its pod has passed":           {"", []*corev1.Pod{passed}, Ready, false},
		"its pod runs":                 {"", []*corev1.Pod{running}, Progressing, false},
		"one of two has passed":        {"completions: 2,", []*corev1.Pod{running, passed}, Progressing, false},
		"both have, and one has ended": {"completions: 2,", []*corev1.Pod{passed, pod("phase: Succeeded")}, Ready, false},
		"a worker of its queue runs":   {"parallelism: 2,", []*corev1.Pod{running, passed}, Progressing, false},
		"its only try has failed":      {"backoffLimit: 0,", []*corev1.Pod{failed}, Failed, false},
		"its first try has failed":     {"backoffLimit: 1,", []*corev1.Pod{failed}, Failed, true},
	} {
		job := fixture.Typed[batchv1.Job](`{apiVersion: batch/v1, kind: Job, metadata: {name: j}, spec: {` + tc.spec + ` template: {spec: {containers: [{name: c}]}}}}`)
		v := Judge(Subject{Object: job, Pods: tc.pods}, Policy{}, clock)
		assert.Equal(t, tc.want, v.State, name)
		assert.Equal(t, tc.mendable, v.Mendable, name)
		assert.Equal(t, tc.want != Progressing, v.Outlived, name)
	}
}

func TestAPodIsCompletingOnlyOnTheKubeletsWord(t *testing.T) {
	const exited = `phase: Running, containerStatuses: [{name: c, state: {terminated: {exitCode: 0}}}], conditions: [{type: ContainersReady, status: "False", reason: `
	assert.True(t, Completing(pod(exited+"PodCompleted}]")))
	assert.False(t, Completing(pod(exited+"PodFailed}]")), "as when it was stopped at its deadline")
	assert.False(t, Completing(pod(exited+"ContainersNotReady}]")))
}
