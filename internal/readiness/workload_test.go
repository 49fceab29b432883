package readiness

import (
	"bytes"
	"encoding/csv"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"pgregory.net/rapid"

	"github.com/progressive-helm/progressive-helm/internal/manifest"
	"github.com/progressive-helm/progressive-helm/test/fixture"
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
		v := Judge(subject(tc.kind, tc.spec, tc.pods), Policy{}, clock)
		assert.Equal(t, tc.want, v.State, "%+v", tc)
		assert.Equal(t, tc.reason, v.Reason, "%+v", tc)
	}
}

func TestPodsThatHelmWouldNotWaitForGetAWayOut(t *testing.T) {
	const onDelete = "updateStrategy: {type: OnDelete}"
	running := corev1.ContainerState{Running: &corev1.ContainerStateRunning{}}
	unpulled := corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: "ErrImagePull"}}
	for _, tc := range []struct {
		spec  string
		state corev1.ContainerState
		want  bool
	}{{onDelete, running, true}, {onDelete, unpulled, false}, {"", running, false}} {
		s := subject("StatefulSet", "replicas: 1, "+tc.spec, "n")
		s.Pods[0].Spec.Containers = []corev1.Container{{Name: "main"}}
		s.Pods[0].Status.ContainerStatuses = []corev1.ContainerStatus{{Name: "main", State: tc.state}}
		v := Judge(s, Policy{}, clock)
		assert.Equal(t, tc.want, strings.Contains(v.Remedy, "progressive-helm.io/wait: never"), "%+v: %s", tc, v.Remedy)
	}
}

func TestWorkloadIsSteadyOnceOnlyStoppingPodsAreLeft(t *testing.T) {
	for pods, want := range map[string]bool{"NNT": true, "NNO": false, "NnT": false, "NNN": false, "NT": false} {
		assert.Equal(t, want, Judge(subject("Deployment", "replicas: 2", pods), Policy{}, clock).Steady, pods)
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
		assert.Equal(t, Progressing, Judge(s, Policy{}, clock).State, name)
	}
}

func TestOnlyWhatThePodsNeedStretchesTheTimeout(t *testing.T) {
	const (
		pulling = "{name: slow, state: {waiting: {reason: ImagePullBackOff}}}"
		probing = "{name: slow, started: false, state: {running: {}}}"
		started = "{name: slow, started: true, state: {running: {}}}"
	)
	// The container is that of the last pod, and has a startup probe.
	for _, tc := range []struct{ spec, pods, container, want string }{
		{"", "OOn", probing, "10s for the startup probe"},
		{"", "OOn", pulling, ""},
		{"", "OOn", started, ""},
		{"", "OTn", started, "30s for the grace period of a pod that had to stop"},
		{", minReadySeconds: 90", "OOn", started, ""},
		{", minReadySeconds: 90", "OON", started, "1m30s for minReadySeconds"},
		{"", "OTn", probing, "10s for the startup probe and 30s for the grace period of a pod that had to stop"},
	} {
		s := subject("Deployment", "replicas: 2"+tc.spec, tc.pods)
		for _, pod := range s.Pods {
			pod.Spec.TerminationGracePeriodSeconds = new(int64(30))
		}
		last := s.Pods[len(s.Pods)-1]
		last.Spec.Containers = []corev1.Container{{Name: "slow", StartupProbe: &corev1.Probe{PeriodSeconds: 2, FailureThreshold: 5}}}
		last.Status.ContainerStatuses = pod("containerStatuses: [" + tc.container + "]").Status.ContainerStatuses
		assert.Equal(t, tc.want, Judge(s, Policy{}, clock).Allowance.String(), tc)
	}
}

func TestAPreviewPodGetsTheTimeOfItsStartupProbe(t *testing.T) {
	p := pod("containerStatuses: [{name: slow, started: false, state: {running: {}}}]")
	p.Spec.Containers[2].StartupProbe.InitialDelaySeconds = 40
	assert.Equal(t, Allowance{StartupProbe: 40 * time.Second}, Diagnose(p, nil, clock).Allowance)
}

func TestAHoldDoesNotStretchTheTimeout(t *testing.T) {
	held := NewFleet(subject("Deployment", "replicas: 2, minReadySeconds: 2000000000", "OONn"))
	assert.Zero(t, held.JudgeNew(2, 0, clock).Allowance)
}

func TestPodsThatWillNeverGoDoNotBlock(t *testing.T) {
	s := subject("Deployment", "replicas: 1", "NoT")
	s.Pods[1].Status.Phase = corev1.PodFailed // evicted
	assert.Equal(t, Progressing, Judge(s, Policy{}, clock).State)
	assert.Equal(t, Ready, Judge(s, Policy{}, Clock{Now: fixture.Now.Add(time.Minute)}).State, "the other is on a lost node")
}

// Pods and status come from separate watches, so each must be able to veto alone.
func TestOnlyAllNewAndReadyPodsAreReady(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		kind := rapid.SampledFrom([]string{"Deployment", "StatefulSet", "DaemonSet"}).Draw(t, "kind")
		replicas := rapid.IntRange(0, 6).Draw(t, "replicas")
		spec, policy := fmt.Sprintf("replicas: %d", replicas), Policy{OnDelete: OnDelete(rapid.IntRange(0, 2).Draw(t, "on-delete"))}
		if kind != "Deployment" && policy.OnDelete != Skip && rapid.Bool().Draw(t, "OnDelete") {
			spec += ", updateStrategy: {type: OnDelete}"
		}
		// Start from a finished rollout, and spoil it in up to three ways.
		pods, flawed := []byte(strings.Repeat("N", replicas)+".."), false
		w := fixture.Workload(kind, spec)
		counters := map[bool][]*int{
			true:  {&w.Status.UpdatedNumberScheduled, &w.Status.NumberReady},
			false: {&w.Status.UpdatedReplicas, &w.Status.ReadyReplicas},
		}[kind == "DaemonSet"]
		for _, flaw := range rapid.SliceOfN(rapid.SampledFrom([]string{"pod", "pod", "counter", "generation"}), 0, 3).Draw(t, "flaws") {
			switch {
			case flaw == "pod":
				pods[rapid.IntRange(0, len(pods)-1).Draw(t, "place")] = rapid.SampledFrom([]byte("NnOoT.")).Draw(t, "pod")
			case flaw == "generation":
				w.Generation, flawed = w.Generation+1, true
			case replicas > 0:
				*counters[rapid.IntRange(0, 1).Draw(t, "counter")], flawed = rapid.IntRange(0, replicas-1).Draw(t, "count"), true
			}
		}
		s := subject(kind, spec, string(pods))
		s.Object = w

		whole := !flawed && strings.ReplaceAll(string(pods), ".", "") == strings.Repeat("N", replicas)
		assert.Equal(t, whole, Judge(s, policy, clock).State == Ready, "%s", pods)
		butForStopping := !flawed && strings.NewReplacer(".", "", "T", "").Replace(string(pods)) == strings.Repeat("N", replicas)
		assert.Equal(t, butForStopping, Glance(s, policy, fixture.Now).State == Ready, "%s", pods)
	})
}

// testdata/counters.csv has the status counters of six rollouts on Kubernetes
// 1.14, from a public report to helm-spray. An empty cell was absent.
func TestRecordedRollouts(t *testing.T) {
	data, err := os.ReadFile("testdata/counters.csv")
	require.NoError(t, err)
	rows, err := csv.NewReader(bytes.NewReader(data)).ReadAll()
	require.NoError(t, err)
	require.Len(t, rows, 33)
	for _, row := range rows[1:] {
		cell := func(column string) int {
			n, _ := strconv.Atoi(row[slices.Index(rows[0], column)])
			return n
		}
		verdict, want := row[len(row)-1], cell("spec.replicas")
		status := manifest.WorkloadStatus{
			UpdateRevision: "new", Replicas: cell("replicas"), ReadyReplicas: cell("readyReplicas"),
			AvailableReplicas: cell("availableReplicas"), UpdatedReplicas: cell("updatedReplicas"),
		}
		// The pods are made to look finished, so that the counters alone decide.
		s := subject(row[0], fmt.Sprintf("replicas: %d", want), strings.Repeat("N", want))
		w := s.Object.(*manifest.Workload)
		w.Status = status
		assert.Equal(t, verdict != "progressing", Judge(s, Policy{}, clock).State == Ready, "%v", row)

		w.Generation++
		assert.Equal(t, Progressing, Judge(s, Policy{}, clock).State, "%v, once the spec has changed", row)
	}
}

func TestPoliciesOfWorkloads(t *testing.T) {
	const (
		onDelete = "replicas: 3, updateStrategy: {type: OnDelete}"
		four     = "replicas: 4, strategy: {rollingUpdate: {maxUnavailable: 30%}}"
	)
	wait, share := Policy{OnDelete: WaitFor}, func(n int) Policy { return Policy{Required: Required{Partial: true, Percent: n}} }
	budget := Policy{Required: Required{Partial: true, WithinBudget: true}}
	for _, tc := range []struct {
		kind, spec, pods string
		policy           Policy
		want             State
		reason           string
	}{
		{"StatefulSet", onDelete, "OON", wait, Progressing, "1 of 3 new pods ready; it waits for someone to delete its old pods, such as app-1"},
		{"StatefulSet", onDelete, "OOn", wait, Progressing, "0 of 3 new pods ready: pod app-2 is starting"},
		{"StatefulSet", onDelete, "NNN", wait, Ready, "3 of 3 new pods ready"},
		{"DaemonSet", onDelete, "ONN", Policy{OnDelete: Drive}, Progressing, "2 of 3 new pods ready"},
		{"StatefulSet", "replicas: 3, updateStrategy: {rollingUpdate: {partition: 2}}", "OON", wait, Ready, "1 new ready, 2 old kept by its update strategy"},
		{"Deployment", four, "OOOO", share(0), Ready, "0 of 0 new pods ready, which is as many of its 4 as it requires"},
		{"Deployment", four, "OOON", share(26), Progressing, "1 of 2 new pods ready"},
		{"Deployment", four, "OONN", share(26), Ready, "2 of 2 new pods ready, which is as many of its 4 as it requires"},
		{"Deployment", four + ", minReadySeconds: 61", "OONN", share(50), Progressing, "0 of 2 new pods ready"},
		{"Deployment", four, "OONN", budget, Progressing, "2 of 3 new pods ready"},
		{"Deployment", four, "ONNN", budget, Ready, "3 of 3 new pods ready, which is as many of its 4 as it requires"},
	} {
		v := Judge(subject(tc.kind, tc.spec, tc.pods), tc.policy, clock)
		assert.Equal(t, tc.want, v.State, "%+v", tc)
		assert.Equal(t, tc.reason, v.Reason, "%+v", tc)
	}
}

func TestDaemonSetsPodOnALostNodeDoesNotCount(t *testing.T) {
	for pods, want := range map[string]State{"NNo": Ready, "NNn": Ready, "NNO": Progressing, "Nno": Progressing, "NNoo": Progressing} {
		s := subject("DaemonSet", "replicas: 2", pods)
		s.Object.(*manifest.Workload).Status.NumberMisscheduled = 1
		assert.Equal(t, want, Judge(s, Policy{}, clock).State, pods)
	}
}

func TestAGlanceCountsThePodsThatARolloutLeavesAlone(t *testing.T) {
	for spec, kind := range map[string]string{"paused: true": "Deployment", "updateStrategy: {type: OnDelete}": "StatefulSet"} {
		assert.Equal(t, Ready, Glance(subject(kind, "replicas: 2, "+spec, "OO"), Policy{}, fixture.Now).State, spec)
		ailing := subject(kind, "replicas: 2, "+spec, "Oo")
		assert.Equal(t, Ready, Judge(ailing, Policy{}, clock).State, "a deploy may bring its fix")
		assert.Equal(t, "1 of 2 pods ready: pod app-1 is starting", Glance(ailing, Policy{}, fixture.Now).Reason, spec)
	}
}

func TestRefusedPodsAreExplained(t *testing.T) {
	for _, tc := range []struct {
		pods, message string
		ago           int
		want          State
		reason        string
	}{
		{"N.", "exceeded quota", 0, Progressing, "1 of 2 new pods ready: its pods cannot be created: exceeded quota"},
		{"N.", "exceeded quota", 61, Progressing, "1 of 2 new pods ready"},
		{"Nn", "exceeded quota", 0, Progressing, "1 of 2 new pods ready: pod app-1 is starting"},
		{"N.", "violates PodSecurity", 0, Failed, "1 of 2 new pods ready: its pods cannot be created: violates PodSecurity"},
		{"N.", "violates PodSecurity", 20, Progressing, "1 of 2 new pods ready: its pods cannot be created: violates PodSecurity"},
	} {
		s := subject("StatefulSet", "replicas: 2", tc.pods)
		s.Events = Events{event("FailedCreate", tc.message, tc.ago, tc.ago)}
		v := Judge(s, Policy{}, Clock{Now: fixture.Now, Since: fixture.Now.Add(-10 * time.Second)})
		assert.Equal(t, tc.want, v.State, "%+v", tc)
		assert.Equal(t, tc.reason, v.Reason, "%+v", tc)
	}
}

func TestARefusalThatMayBeOfTheTemplateBeforeFailsNothingAtOnce(t *testing.T) {
	s := subject("StatefulSet", "replicas: 2", "N.")
	s.Events = Events{event("FailedCreate", "violates PodSecurity", 3, 0)}
	wait := NewWait(time.Minute, fixture.Now, Terms{})
	at := func(now time.Time) State {
		return wait.Observe([]Verdict{Judge(s, Policy{}, wait.Clock(now))}, now).State
	}
	assert.Equal(t, Progressing, at(fixture.Now))
	assert.Equal(t, Failed, at(fixture.Now.Add(5*time.Second)))
}

func TestScalingDownIsProgress(t *testing.T) {
	progress := func(pods string) int {
		return Judge(subject("StatefulSet", "replicas: 1", pods), Policy{}, clock).Progress
	}
	assert.Greater(t, progress("NN"), progress("NNN"))
}

func TestPodWithNoProbeIsNotReadyBetweenItsCrashes(t *testing.T) {
	for _, tc := range []struct {
		container, status string
		want              State
	}{
		{"c", `restartCount: 7, state: {running: {startedAt: "2030-01-01T11:59:59Z"}}`, Progressing},
		{"c", `restartCount: 7, state: {running: {startedAt: "2030-01-01T11:59:50Z"}}`, Ready},
		{"c", `restartCount: 0, state: {running: {startedAt: "2030-01-01T11:59:59Z"}}`, Ready},
		{"web", `restartCount: 7, state: {running: {startedAt: "2030-01-01T11:59:59Z"}}`, Ready},
	} {
		p := pod(`conditions: [{type: Ready, status: "True"}], containerStatuses: [{ready: true, name: ` + tc.container + ", " + tc.status + "}]")
		s := subject("Deployment", "replicas: 1", "N")
		s.Pods[0].Spec, s.Pods[0].Status = p.Spec, p.Status
		for _, v := range []Verdict{Judge(s, Policy{}, clock), Glance(s, Policy{}, fixture.Now), Judge(Subject{Object: p}, Policy{}, clock)} {
			assert.Equal(t, tc.want, v.State, "%+v", tc)
			assert.Equal(t, tc.want != Ready, strings.Contains(v.Reason, "must stay up for 10s"), v.Reason)
		}
	}
}

func TestAGlanceAtAPartialRolloutNeedsAPodInService(t *testing.T) {
	for pods, want := range map[string]State{"nn": Progressing, "On": Ready} {
		assert.Equal(t, want, Glance(subject("Deployment", "replicas: 2", pods), Policy{Required: Required{Partial: true}}, fixture.Now).State, pods)
	}
}

func TestPodThatItsNodeExpelsIsExplained(t *testing.T) {
	s := subject("Deployment", "replicas: 1", "nn")
	s.Pods[0].Status = corev1.PodStatus{Phase: corev1.PodFailed, Reason: "Evicted", Message: "too much ephemeral storage"}
	assert.Equal(t, "0 of 1 new pods ready: pod app-0 was stopped by its node: too much ephemeral storage", Judge(s, Policy{}, clock).Reason)
	assert.Equal(t, "0 of 1 new pods ready: pod app-1 is starting", Judge(s, Policy{}, Clock{Now: fixture.Now, Since: fixture.Now}).Reason, "that was before")
}
