package readiness

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/progressive-helm/progressive-helm/test/fixture"
)

// pod makes the pod p, whose container c has the given status.
func pod(status string) *corev1.Pod {
	return fixture.Typed[corev1.Pod](`{apiVersion: v1, kind: Pod, metadata: {name: p, creationTimestamp: "2030-01-01T11:59:40Z"},
		spec: {nodeName: n1, containers: [
			{name: c, resources: {limits: {memory: 8Mi}}},
			{name: web, readinessProbe: {httpGet: {path: /up, port: http}}},
			{name: slow, startupProbe: {tcpSocket: {port: 80}}}]},
		status: {` + status + "}}")
}

// event makes a warning about any object that has no UID, which was first and last
// seen so many seconds ago.
func event(reason, message string, first, last int) *corev1.Event {
	ago := func(seconds int) metav1.Time {
		return metav1.NewTime(fixture.Now.Add(-time.Duration(seconds) * time.Second))
	}
	return &corev1.Event{
		Type: corev1.EventTypeWarning, Reason: reason, Message: message, FirstTimestamp: ago(first), LastTimestamp: ago(last),
		InvolvedObject: corev1.ObjectReference{FieldPath: "spec.containers{c}"},
	}
}

func stopped(how string) string {
	return `lastState: {terminated: {` + how + `, startedAt: "2030-01-01T11:59:50Z"}}`
}

var crashed = stopped("exitCode: 1")

func looping(how string) string {
	return `containerStatuses: [{name: c, restartCount: 2, state: {waiting: {}}, ` + stopped(how) + `}]`
}

const (
	creating = `containerStatuses: [{name: c, state: {waiting: {reason: ContainerCreating}}}]`
	noImage  = `containerStatuses: [{name: c, image: x, state: {waiting: {reason: ErrImagePull, message: gone}}}]`
	noSecret = `secret "s" not found`
)

func TestDiagnosis(t *testing.T) {
	for _, tc := range []struct {
		status         string
		event          *corev1.Event
		want           State
		reason, remedy string
	}{
		{`containerStatuses: [{name: c, restartCount: 1, state: {waiting: {}}, ` + crashed + `}]`, nil, Progressing, "container c of pod p has stopped (exit code 1)", FixContainer},
		{`containerStatuses: [{name: c, restartCount: 2, state: {running: {}}, ` + crashed + `}]`, nil, Progressing, "container c of pod p is running but not ready", "probe"},
		{looping("exitCode: 1"), nil, Failed, "container c of pod p has crashed 3 times (exit code 1)", FixContainer},
		{looping("exitCode: 0"), nil, Failed, "container c of pod p has crashed 3 times (exit code 0)", "keeps running"},
		{looping("exitCode: 127"), nil, Failed, "container c of pod p has crashed 3 times (exit code 127)", "is in the image"},
		{looping("exitCode: 128, reason: StartError, message: no such file"), nil, Failed, "container c of pod p has crashed 3 times (no such file)", "command and mounts"},
		{looping("exitCode: 137, reason: OOMKilled"), nil, Failed, "container c of pod p has crashed 3 times (out of memory, with a limit of 8Mi)", "memory limit"},
		{looping("exitCode: 137"), event("Unhealthy", "Liveness probe failed", 5, 5), Failed, "container c of pod p has crashed 3 times (exit code 137, after its liveness probe failed)", "liveness probe"},
		{looping("exitCode: 137"), event("Unhealthy", "Liveness probe failed", 50, 50), Failed, "container c of pod p has crashed 3 times (exit code 137)", FixContainer},
		{`initContainerStatuses: [{name: i, restartCount: 3, state: {running: {}}, ` + crashed + `}]`, nil, Failed, "init container i of pod p has crashed 3 times (exit code 1)", FixContainer},
		{`initContainerStatuses: [{name: i, state: {running: {}}}]`, nil, Progressing, "init container i of pod p has not finished", "waits for"},
		{`initContainerStatuses: [{name: i, restartCount: 5, state: {terminated: {exitCode: 0}}}]`, nil, Progressing, "pod p is starting", ""},
		{`containerStatuses: [{name: web, state: {running: {}}}]`, nil, Progressing, "container web of pod p is running, but has not passed its readiness probe (GET /up on port http)", "probe"},
		{`containerStatuses: [{name: slow, state: {running: {}}}]`, nil, Progressing, "container slow of pod p is running, but has not passed its startup probe (a connection to port 80)", "probe"},
		{noImage, nil, Failed, "container c of pod p cannot pull image x: gone", "pull secret"},
		{`containerStatuses: [{name: c, image: x, state: {waiting: {reason: ImagePullBackOff, message: "Back-off: ErrImagePull: gone"}}}]`, nil, Failed, "container c of pod p cannot pull image x: gone", "pull secret"},
		{`containerStatuses: [{name: c, state: {waiting: {reason: CreateContainerConfigError, message: '` + noSecret + `'}}}]`, nil, Failed, "container c of pod p cannot start: " + noSecret, "create"},
		{`containerStatuses: [{name: c, state: {waiting: {reason: CreateContainerConfigError, message: failed to sync secret cache}}}]`, nil, Progressing, "container c of pod p cannot start: failed to sync secret cache", "node"},
		{`conditions: [{type: PodScheduled, status: "False", message: "Insufficient cpu. preemption: no"}]`, nil, Progressing, "no node takes pod p: Insufficient cpu.", "requests"},
		{`conditions: [{type: PodScheduled, status: "False", message: unbound PersistentVolumeClaims}]`, nil, Progressing, "no node takes pod p: unbound PersistentVolumeClaims", "storage class"},
		{`conditions: [{type: ContainersReady, status: "True"}]`, nil, Progressing, "pod p has lost touch with its node n1", "node"},
		{creating, event("FailedMount", noSecret, 40, 24), Progressing, "pod p cannot start: " + noSecret, "create"},
		{creating, event("FailedMount", noSecret, 32, 0), Failed, "pod p cannot start: " + noSecret, "create"},
		{creating, event("FailedAttachVolume", "in use", 300, 0), Progressing, "pod p cannot start: in use", "volumes"},
		{`containerStatuses: [{name: c, state: {running: {}}}]`, event("FailedMount", noSecret, 40, 5), Progressing, "container c of pod p is running but not ready", "probe"},
	} {
		var events Events
		if tc.event != nil {
			events = Events{tc.event}
		}
		v := Diagnose(pod(tc.status), events, clock)
		assert.Equal(t, tc.want, v.State, tc.reason)
		assert.Equal(t, tc.reason, v.Reason)
		assert.Contains(t, v.Remedy, tc.remedy, tc.reason)
	}
}

func TestAProbeThatIsNotDueIsNoNews(t *testing.T) {
	starting := func(probe string, seconds, restarts int) *corev1.Pod {
		return fixture.Typed[corev1.Pod](fmt.Sprintf(`{apiVersion: v1, kind: Pod, metadata: {name: p}, spec: {containers: [{name: c, %s}]},
			status: {containerStatuses: [{name: c, restartCount: %d, state: {running: {startedAt: %q}}}]}}`,
			probe, restarts, fixture.Now.Add(-time.Duration(seconds)*time.Second).Format(time.RFC3339)))
	}
	const readinessProbe, startupProbe = "readinessProbe: {initialDelaySeconds: 20, periodSeconds: 5}", "startupProbe: {periodSeconds: 10, failureThreshold: 30}"
	young, overdue := starting(readinessProbe, 34, 0), starting(readinessProbe, 35, 0)

	assert.Equal(t, "pod p is starting", Diagnose(young, nil, clock).Short)
	assert.Contains(t, Diagnose(young, nil, clock).Reason, "has not passed its readiness probe", "a failure still says why")
	assert.NotEmpty(t, Diagnose(starting(startupProbe, 299, 0), nil, clock).Short)
	assert.Empty(t, Diagnose(overdue, nil, clock).Short)
	assert.Empty(t, Diagnose(starting(readinessProbe, 1, 1), nil, clock).Short)

	f := NewFleet(subject("Deployment", "replicas: 2", ""))
	f.New = []*corev1.Pod{young, young}
	assert.Equal(t, "0 of 2 new pods ready", f.JudgeNew(2, 0, clock).Short)
	f.New = []*corev1.Pod{young, overdue}
	assert.Empty(t, f.JudgeNew(2, 0, clock).Short)
}

func TestAClosedGateIsNamed(t *testing.T) {
	p := pod(`conditions: [{type: ContainersReady, status: "True"}, {type: lb, status: "False", message: unhealthy target}]`)
	p.Spec.ReadinessGates = []corev1.PodReadinessGate{{ConditionType: "lb"}}
	assert.Equal(t, "pod p waits for its readiness gate lb: unhealthy target", Diagnose(p, nil, clock).Reason)
}

func TestTroubleFromBeforeADependencyCameUpProvesNothing(t *testing.T) {
	p := pod(`containerStatuses: [{name: c, restartCount: 3, state: {waiting: {}}, ` + crashed + `}]`)
	assert.Equal(t, Failed, Diagnose(p, nil, Clock{Since: fixture.Now.Add(-time.Minute)}).State)
	v := Diagnose(p, nil, Clock{Since: fixture.Now})
	assert.Equal(t, Progressing, v.State)
	assert.Equal(t, Allowance{BackOff: 80 * time.Second}, v.Allowance, "the kubelet's back-off")

	missing := Events{event("FailedMount", noSecret, 64, 0)}
	assert.Equal(t, Progressing, Diagnose(pod(creating), missing, Clock{Since: fixture.Now.Add(-20 * time.Second)}).State)
}

func TestAGlanceGivesGraceFromTheOnset(t *testing.T) {
	pulling, crashing := Subject{Object: pod(noImage)}, Subject{Object: pod(looping("exitCode: 1"))}
	assert.Equal(t, Progressing, Glance(pulling, Policy{}, fixture.Now).State)
	assert.Equal(t, Failed, Glance(pulling, Policy{}, fixture.Now.Add(10*time.Second)).State)
	assert.Equal(t, Failed, Glance(crashing, Policy{}, fixture.Now).State)
	assert.Equal(t, Progressing, Glance(crashing, Policy{}, fixture.Now.Add(time.Hour)).State, "that is no crash loop")
}

func TestTheSameTroubleIsToldOnce(t *testing.T) {
	s := subject("Deployment", "replicas: 6", "nnnnnN")
	for i, status := range []string{
		noImage, `containerStatuses: [{name: c, state: {waiting: {}}, ` + crashed + `}]`, looping("exitCode: 1"),
		`containerStatuses: [{name: c, restartCount: 2, state: {running: {}}, ` + crashed + `}]`,
	} {
		s.Pods[i].Status = pod(status).Status
	}
	v := Judge(s, Policy{}, clock)
	assert.Equal(t, "1 of 6 new pods ready: container c of pod app-2 has crashed 3 times (exit code 1); 2 more pods have the same trouble", v.Reason)
	require.Len(t, v.Others, 1)
	assert.Equal(t, "container c of pod app-0 cannot pull image x: gone", v.Others[0].Reason)
}

func TestAPullMustKeepFailing(t *testing.T) {
	for failures, want := range map[int]time.Duration{0: 30 * time.Second, 1: 5 * time.Minute, 2: 30 * time.Second} {
		events := Events{event("Failed", "Error: ImagePullBackOff", 9, 1)}
		for range failures {
			events = append(events, event("Failed", `Failed to pull image "x": 503`, 10, 10))
		}
		assert.Equal(t, want, Diagnose(pod(noImage), events, clock).Grace, "%d failures on record", failures)
	}
}

func TestWhatMayOnlyBeLate(t *testing.T) {
	waiting := func(reason, message string) string {
		return fmt.Sprintf(`containerStatuses: [{name: c, image: x, state: {waiting: {reason: %s, message: %q}}}]`, reason, message)
	}
	unconfigured := func(message string) string { return waiting("CreateContainerConfigError", message) }
	noPullSecret := func(last int) *corev1.Event {
		return event("FailedToRetrieveImagePullSecret", "Unable to retrieve some image pull secrets (key); attempting to pull the image may not succeed.", 90, last)
	}
	failedPull := func(why string, last int) *corev1.Event {
		return event("Failed", `Failed to pull image "x": `+why, 90, last)
	}
	denied, backOff := waiting("ErrImagePull", "401 Unauthorized"), waiting("ImagePullBackOff", "Back-off")
	for name, tc := range map[string]struct {
		status string
		events Events
		late   bool
	}{
		"a Secret":                          {unconfigured(noSecret), nil, true},
		"a ConfigMap":                       {unconfigured(`configmap "m" not found`), nil, true},
		"a Secret's key":                    {unconfigured("couldn't find key K in Secret n/s"), nil, true},
		"a ConfigMap's key":                 {unconfigured("couldn't find key K in ConfigMap n/m"), nil, true},
		"not an image that runs as root":    {unconfigured("container has runAsNonRoot and image will run as root"), nil, false},
		"a volume":                          {creating, Events{event("FailedMount", noSecret, 0, 0)}, true},
		"a volume's key, for long":          {creating, Events{event("FailedMount", "references non-existent secret key: K", 64, 0)}, true},
		"a pull secret":                     {denied, Events{noPullSecret(1), failedPull("401", 0)}, true},
		"one that has come since the pull":  {backOff, Events{noPullSecret(50), failedPull("401", 60)}, true},
		"not one that has come, and failed": {denied, Events{noPullSecret(50), failedPull("401", 0)}, false},
		"not a pull that is just denied":    {denied, Events{failedPull("401", 0)}, false},
		"not a wrong tag, secret or none":   {backOff, Events{noPullSecret(0), failedPull("x: not found", 0)}, false},
		"not a name that is no name":        {waiting("InvalidImageName", "bad"), Events{noPullSecret(0)}, false},
		"not a wrong registry":              {waiting("ErrImagePull", "dial tcp: lookup y: i/o timeout"), nil, false},
		"a registry's limit":                {backOff, Events{failedPull("429 Too Many Requests", 0)}, true},
		"a registry that is down":           {waiting("ErrImagePull", "503 Service Unavailable"), nil, true},
		"not a crash":                       {looping("exitCode: 1"), nil, false},
		"a crash beside what is late": {
			strings.TrimSuffix(looping("exitCode: 1"), "]") + `, {name: web, state: {waiting: {reason: CreateContainerConfigError, message: '` + noSecret + `'}}}]`, nil, true,
		},
	} {
		assert.Equal(t, tc.late, Diagnose(pod(tc.status), tc.events, clock).Late, name)
	}
	assert.Equal(t, "container c of pod p lacks a pull secret (key), and cannot pull image x: 401 Unauthorized", Diagnose(pod(denied), Events{noPullSecret(0)}, clock).Reason)

	missing := Subject{Object: pod(unconfigured(noSecret))}
	assert.Equal(t, Progressing, Glance(missing, Policy{}, fixture.Now).State)
	assert.Equal(t, Failed, Glance(missing, Policy{}, fixture.Now.Add(10*time.Second)).State, "it has been missing for long")
}

func TestAGlanceGivesAStalledResourceItsGrace(t *testing.T) {
	s := Subject{Object: object(`apiVersion: example.com/v1, kind: Widget, status: {conditions: [{type: Stalled, status: "True", lastTransitionTime: "2030-01-01T11:59:40Z"}]}`)}
	assert.Equal(t, Progressing, Glance(s, Policy{}, fixture.Now).State)
	assert.Equal(t, Failed, Glance(s, Policy{}, fixture.Now.Add(10*time.Second)).State)
}

func TestAPullErrorIsToldOnce(t *testing.T) {
	const backingOff = `containerStatuses: [{name: c, image: x, state: {waiting: {reason: ImagePullBackOff, message: Back-off}}}]`
	failed := event("Failed", `Failed to pull image "x": gone`, 9, 9)
	for _, status := range []string{noImage, backingOff} {
		v := Diagnose(pod(status), Events{failed}, clock)
		assert.Equal(t, "container c of pod p cannot pull image x: gone", v.Reason)
		assert.Equal(t, "container c of pod p cannot pull image x", v.Brief())
		assert.True(t, v.Repeats(failed))
		assert.True(t, v.Repeats(event("Failed", "Error: ImagePullBackOff", 9, 9)))
		assert.False(t, v.Repeats(event("FailedMount", noSecret, 9, 9)))
	}
}
