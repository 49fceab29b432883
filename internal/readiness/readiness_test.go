package readiness

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"pgregory.net/rapid"

	"github.com/progressive-helm/progressive-helm/internal/fixture"
	"github.com/progressive-helm/progressive-helm/internal/manifest"
)

var clock = Clock{Now: fixture.Now}

func subject(kind, spec, pods string) Subject {
	s := Subject{Object: fixture.Workload(kind, spec), Pods: fixture.Pods(pods)}
	switch kind {
	case "Deployment":
		s.ReplicaSets = []*appsv1.ReplicaSet{fixture.ReplicaSet("old", 0), fixture.ReplicaSet("new", 0)}
	case "DaemonSet":
		s.Revisions = fixture.Revisions()
	}
	return s
}

func TestWorkloadVerdicts(t *testing.T) {
	const partition, onDelete = "replicas: 3, updateStrategy: {rollingUpdate: {partition: 2}}", "replicas: 3, updateStrategy: {type: OnDelete}"
	for _, tc := range []struct {
		kind, spec, pods string
		want             State
		reason           string
	}{
		{"Deployment", "replicas: 2", "NN", Ready, "2 of 2 new pods ready"},
		{"Deployment", "replicas: 2", "Nn", Progressing, "1 of 2 new pods ready: pod app-1 is starting"},
		{"Deployment", "replicas: 2", "NNT", Progressing, "2 of 2 new pods ready, 1 old not gone yet"},
		{"Deployment", "replicas: 2", "NNN", Progressing, "2 of 2 new pods ready, but it has more pods than it wants"},
		{"Deployment", "replicas: 0", "", Ready, "0 of 0 new pods ready"},
		{"Deployment", "replicas: 2, paused: true", "OO", Ready, "it is paused"},
		{"StatefulSet", partition, "OON", Ready, "1 new ready, 2 old kept by its update strategy"},
		{"StatefulSet", partition, "OOO", Progressing, "0 of 1 new pods ready"},
		{"StatefulSet", partition, "NNn", Progressing, "2 of 3 new pods ready: pod app-2 is starting"},
		{"StatefulSet", onDelete, "OOO", Ready, "0 new ready, 3 old kept by its update strategy"},
		{"StatefulSet", onDelete, "OO", Progressing, "0 of 1 new pods ready"},
		{"StatefulSet", onDelete, "o", Ready, "0 new ready, 1 old kept by its update strategy"},
		{"StatefulSet", onDelete, "OOOO", Progressing, "0 new ready, 3 old kept by its update strategy, 1 old not gone yet"},
		{"DaemonSet", "replicas: 2", "NN", Ready, "2 of 2 new pods ready"},
		{"DaemonSet", "replicas: 2", "NO", Progressing, "1 of 2 new pods ready"},
	} {
		v := Judge(subject(tc.kind, tc.spec, tc.pods), clock)
		assert.Equal(t, tc.want, v.State, "%+v", tc)
		assert.Equal(t, tc.reason, v.Reason, "%+v", tc)
	}
}

func TestWorkloadIsNotReadyUntilItsControllerAgrees(t *testing.T) {
	for name, spoil := range map[string]func(*Subject, *manifest.Workload){
		"an old generation":      func(_ *Subject, w *manifest.Workload) { w.Generation++ },
		"a pod not available":    func(_ *Subject, w *manifest.Workload) { w.Status.AvailableReplicas-- },
		"a pod not seen yet":     func(_ *Subject, w *manifest.Workload) { w.Status.Replicas++ },
		"no ReplicaSet in sight": func(s *Subject, _ *manifest.Workload) { s.ReplicaSets = s.ReplicaSets[:1] },
	} {
		s := subject("Deployment", "replicas: 2", "NN")
		spoil(&s, s.Object.(*manifest.Workload))
		assert.Equal(t, Progressing, Judge(s, clock).State, name)
	}
}

func TestAHoldDoesNotStretchTheTimeout(t *testing.T) {
	const grace = "template: {spec: {terminationGracePeriodSeconds: 3, containers: [{startupProbe: {periodSeconds: 2, failureThreshold: 5}}]}}"
	held := NewFleet(subject("Deployment", "replicas: 2, minReadySeconds: 2000000000, "+grace, "OOn"))
	assert.Equal(t, 13*time.Second, held.JudgeNew(1, 0, clock).Allowance)
	assert.Equal(t, 20*time.Second, Judge(subject("Deployment", "replicas: 2, minReadySeconds: 7, "+grace, "OOn"), clock).Allowance)
}

func TestPodsThatWillNeverGoDoNotBlock(t *testing.T) {
	s := subject("Deployment", "replicas: 1", "NoT")
	s.Pods[1].Status.Phase = corev1.PodFailed // evicted
	assert.Equal(t, Progressing, Judge(s, clock).State)
	assert.Equal(t, Ready, Judge(s, Clock{Now: fixture.Now.Add(time.Minute)}).State, "the other is on a lost node")
}

// The status claims all along that the rollout is complete.
func TestOnlyAllNewAndReadyPodsAreReady(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		kind := rapid.SampledFrom([]string{"Deployment", "StatefulSet", "DaemonSet"}).Draw(t, "kind")
		pods := rapid.StringMatching(`N{0,3}[NnOoT.]{0,2}`).Draw(t, "pods")
		live := strings.ReplaceAll(pods, ".", "")
		assert.Equal(t, live == "NNN", Judge(subject(kind, "replicas: 3", pods), clock).State == Ready)
	})
}

func pod(status string) *corev1.Pod {
	return fixture.Typed[corev1.Pod]("{apiVersion: v1, kind: Pod, metadata: {name: p}, status: {" + status + "}}")
}

const crashed = `lastState: {terminated: {exitCode: 1, startedAt: "2030-01-01T11:59:50Z"}}`

func TestDiagnosis(t *testing.T) {
	for _, tc := range []struct {
		status string
		want   State
		reason string
	}{
		{`containerStatuses: [{name: c, restartCount: 1, state: {waiting: {}}, ` + crashed + `}]`, Progressing, "container c of pod p has stopped (exit code 1)"},
		{`containerStatuses: [{name: c, restartCount: 2, state: {running: {}}, ` + crashed + `}]`, Progressing, "container c of pod p is running but not ready"},
		{`containerStatuses: [{name: c, restartCount: 2, state: {waiting: {}}, ` + crashed + `}]`, Failed, "container c of pod p has crashed 3 times (exit code 1)"},
		{`initContainerStatuses: [{name: i, restartCount: 3, state: {running: {}}, ` + crashed + `}]`, Failed, "container i of pod p has crashed 3 times (exit code 1)"},
		{`containerStatuses: [{name: c, image: x, state: {waiting: {reason: ErrImagePull, message: gone}}}]`, Failed, "container c of pod p cannot pull image x: gone"},
		{`conditions: [{type: PodScheduled, status: "False", message: Insufficient cpu}]`, Progressing, "no node takes pod p: Insufficient cpu"},
	} {
		v := Diagnose(pod(tc.status), clock)
		assert.Equal(t, tc.want, v.State, tc.reason)
		assert.Equal(t, tc.reason, v.Reason)
	}
}

func TestCrashFromBeforeADependencyCameUpProvesNothing(t *testing.T) {
	p := pod(`containerStatuses: [{name: c, restartCount: 5, state: {waiting: {}}, ` + crashed + `}]`)
	assert.Equal(t, Failed, Diagnose(p, Clock{Since: fixture.Now.Add(-time.Minute)}).State)
	assert.Equal(t, Progressing, Diagnose(p, Clock{Since: fixture.Now}).State)
}

func TestHookVerdicts(t *testing.T) {
	job := func(condition string) metav1.Object {
		return fixture.Typed[batchv1.Job](`{apiVersion: batch/v1, kind: Job, metadata: {name: j}, status: {conditions: [{status: "True", type: ` + condition + `}]}}`)
	}
	failed := pod(`phase: Failed, containerStatuses: [{name: c, state: {terminated: {exitCode: 3}}}]`)
	partly := pod(`phase: Running, containerStatuses: [{name: a, state: {running: {}}}, {name: b, state: {terminated: {exitCode: 3}}}]`)
	partly.Spec.RestartPolicy = corev1.RestartPolicyNever
	for name, tc := range map[string]struct {
		subject Subject
		want    State
	}{
		"a pod that succeeded":            {Subject{Object: pod("phase: Succeeded")}, Ready},
		"a pod that is merely ready":      {Subject{Object: fixture.Pods("N")[0]}, Progressing},
		"a pod that has failed in part":   {Subject{Object: partly}, Failed},
		"a pod that failed":               {Subject{Object: failed}, Failed},
		"a pod that exits 0 when deleted": {Subject{Object: pod("phase: Succeeded"), Deleted: true}, Failed},
		"a pod that retries by crashing":  {Subject{Object: pod(`containerStatuses: [{restartCount: 9, ` + crashed + `}]`)}, Progressing},
		"a Job with tries left":           {Subject{Object: job("Other"), Pods: []*corev1.Pod{failed}}, Progressing},
		"a Job whose pod has just passed": {Subject{Object: job("Other"), Pods: []*corev1.Pod{pod("phase: Succeeded")}}, Progressing},
		"a Job that failed":               {Subject{Object: job("Failed")}, Failed},
		"a Job that its TTL removed":      {Subject{Object: job("Complete"), Deleted: true}, Ready},
		"a Job deleted in mid-run":        {Subject{Object: job("Other"), Deleted: true}, Failed},
		"nothing":                         {Subject{}, Failed},
	} {
		assert.Equal(t, tc.want, JudgeRun(tc.subject).State, name)
	}
}

func TestOtherKinds(t *testing.T) {
	service := func(rest string) metav1.Object {
		return fixture.Typed[corev1.Service]("{apiVersion: v1, kind: Service, metadata: {name: s}, " + rest + "}")
	}
	object := func(rest string) metav1.Object {
		return fixture.Resource("{metadata: {name: o}, " + rest + "}").Unstructured
	}
	for name, tc := range map[string]struct {
		object metav1.Object
		want   State
	}{
		"a plain Service":            {service("spec: {}"), Ready},
		"a balancer with no address": {service("spec: {type: LoadBalancer}"), Progressing},
		"a balancer":                 {service("spec: {type: LoadBalancer}, status: {loadBalancer: {ingress: [{hostname: h}]}}"), Ready},
		"a pending claim":            {object("apiVersion: v1, kind: PersistentVolumeClaim, status: {phase: Pending}"), Progressing},
		"an unready custom resource": {object(`apiVersion: a.io/v1, kind: A, status: {conditions: [{type: Ready, status: "False"}]}`), Progressing},
		"a status of its own kind":   {object("apiVersion: a.io/v1, kind: A, status: {conditions: fine}"), Ready},
	} {
		assert.Equal(t, tc.want, Judge(Subject{Object: tc.object}, clock).State, name)
	}
}

func TestWait(t *testing.T) {
	var (
		ready    = Verdict{State: Ready}
		coming   = Verdict{}
		crashing = Verdict{State: Failed, Mendable: true}
		pulling  = Verdict{State: Failed, Mendable: true, Grace: 30 * time.Second}
		lost     = Verdict{State: Failed}
	)
	type look struct {
		second   int
		verdicts []Verdict
	}
	at := func(second int, verdicts ...Verdict) look { return look{second, verdicts} }
	// Each look but the last must find the wait still going on.
	for name, tc := range map[string]struct {
		looks []look
		want  Standing
	}{
		"nothing to wait for":                {[]look{at(0)}, Standing{State: Ready}},
		"a lost Job ends it at once":         {[]look{at(0, coming, lost)}, Standing{State: Failed, Culprit: 1}},
		"a crash waits for the database":     {[]look{at(0, crashing, coming), at(50, crashing, ready), at(51, crashing, ready)}, Standing{State: Failed}},
		"a pull has its grace":               {[]look{at(0, pulling), at(29, pulling), at(30, pulling)}, Standing{State: Failed}},
		"the grace starts afresh":            {[]look{at(0, pulling, coming), at(20, pulling, ready), at(49, pulling, ready), at(50, pulling, ready)}, Standing{State: Failed}},
		"a timeout blames what has failed":   {[]look{at(0, coming, crashing), at(60, coming, crashing)}, Standing{State: Failed, Culprit: 1, TimedOut: true}},
		"progress renews the timeout":        {[]look{at(0, coming), at(59, Verdict{Progress: 1}), at(118, Verdict{Progress: 1}), at(119, ready)}, Standing{State: Ready}},
		"regaining ground is no progress":    {[]look{at(0, Verdict{Progress: 1}), at(20, coming), at(40, Verdict{Progress: 1}), at(60, coming)}, Standing{State: Failed, TimedOut: true}},
		"a startup probe adds its allowance": {[]look{at(0, coming), at(69, Verdict{Allowance: 10 * time.Second}), at(70, coming)}, Standing{State: Failed, TimedOut: true}},
	} {
		wait := NewWait(time.Minute, fixture.Now)
		for i, l := range tc.looks {
			got := wait.Observe(l.verdicts, fixture.Now.Add(time.Duration(l.second)*time.Second))
			if i == len(tc.looks)-1 {
				assert.Equal(t, tc.want, got, name)
			} else {
				assert.Equal(t, Progressing, got.State, "%s, at %d s", name, l.second)
			}
		}
	}
}
