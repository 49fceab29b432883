package plan

import (
	"cmp"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/progressive-helm/progressive-helm/internal/manifest"
	"github.com/progressive-helm/progressive-helm/internal/readiness"
	"github.com/progressive-helm/progressive-helm/test/fixture"
)

// app describes a workload that goes from version 1 to version 2, and a Service
// of the same name.
type app struct {
	name, kind string
	// spec, pod and service are added to the new spec, pod spec and Service spec.
	spec, pod, service string
	// pods are the live ones, as for fixture.Pods.
	pods               string
	annotations, ports string
	unprobed, same     bool
}

const surging = "strategy: {rollingUpdate: {maxSurge: 1, maxUnavailable: 1}}"

func (a app) workload(version int, spec, pod string) manifest.Resource {
	probe := "readinessProbe: {},"
	if a.unprobed {
		probe = ""
	}
	return fixture.Resource(fmt.Sprintf(`{apiVersion: apps/v1, kind: %[1]s, metadata: {name: %[2]s, annotations: {%[3]s}},
		spec: {template: {metadata: {labels: {app: %[2]s, version: v%[4]d}}, spec: {containers: [{%[5]s ports: [{name: http, containerPort: 8080}]}], %[6]s}}, %[7]s}}`,
		cmp.Or(a.kind, "Deployment"), a.name, a.annotations, version, probe, pod, spec))
}

func (a app) addTo(t *testing.T, in *Input) {
	a.name, a.pods = cmp.Or(a.name, "app"), cmp.Or(a.pods, "NNNN")
	size := fmt.Sprintf("replicas: %d, ", len(a.pods))
	version := 2
	if a.same {
		version = 1
	}
	live, next := a.workload(1, size, ""), a.workload(version, size+cmp.Or(a.spec, surging), a.pod)
	typed, err := manifest.As[manifest.Workload](live.Unstructured)
	require.NoError(t, err)
	fleet := readiness.Fleet{Workload: typed}
	for _, pod := range fixture.Pods(a.pods) {
		if pod.Labels["pod-template-hash"] == "new" {
			fleet.New = append(fleet.New, pod)
		} else {
			fleet.Old = append(fleet.Old, pod)
		}
	}
	if a.kind == "DaemonSet" {
		require.NoError(t, unstructured.SetNestedField(next.Object, int64(len(a.pods)), "status", "desiredNumberScheduled"))
	}
	service := func(ports, rest string) manifest.Resource {
		return fixture.Resource(fmt.Sprintf("{apiVersion: v1, kind: Service, metadata: {name: %[1]s}, spec: {selector: {app: %[1]s}, ports: [%s], %s}}", a.name, ports, rest))
	}
	const ports = "{port: 80, targetPort: http}"
	before, after := service(ports, ""), service(cmp.Or(a.ports, ports), a.service)
	policy, err := PolicyOf(next, readiness.Skip)
	require.NoError(t, err)
	in.Nearby = append(in.Nearby, before.Unstructured)
	in.Changes = append(in.Changes,
		Change{Resource: after, Live: before.Unstructured, After: after.Unstructured},
		Change{Resource: next, Policy: policy, Live: live.Unstructured, After: next.Unstructured, Fleet: &fleet})
}

// asInstall takes all that is live out of an input.
func asInstall(in *Input) {
	in.Install = true
	for i := range in.Changes {
		in.Changes[i].Live, in.Changes[i].Fleet = nil, nil
	}
}

func testHook(name, container string) manifest.Hook {
	return manifest.Hook{
		Resource: fixture.Resource(fmt.Sprintf("{apiVersion: v1, kind: Pod, metadata: {name: %s}, spec: {containers: [{%s}]}}", name, container)),
		Events:   []manifest.Event{manifest.Test},
	}
}

// input has the apps, a test that calls the first, and any other objects.
func input(t *testing.T, list string, apps []app, others ...string) Input {
	steps, err := ParseSteps(list)
	require.NoError(t, err)
	in := Input{Settings: Settings{Steps: steps}, Hooks: []manifest.Hook{testHook("check", "args: [wget app]")}}
	for _, a := range apps {
		a.addTo(t, &in)
	}
	for _, o := range others {
		in.Nearby = append(in.Nearby, fixture.Resource(o).Unstructured)
	}
	return in
}

func build(t *testing.T, in Input) *Plan {
	t.Helper()
	p, err := Build(in)
	require.NoError(t, err)
	return p
}

const (
	claim      = "{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data}, spec: {accessModes: [ReadWriteOnce]}}"
	mountClaim = "volumes: [{persistentVolumeClaim: {claimName: data}}]"
)

func TestHowAWorkloadIsStepped(t *testing.T) {
	const (
		rolling  = "updateStrategy: {rollingUpdate: {maxUnavailable: 1}}"
		onDelete = "updateStrategy: {type: OnDelete}"
		drive    = "progressive-helm.io/on-delete: drive"
	)
	for _, tc := range []struct {
		app  app
		want Method
		note string
	}{
		{app{}, ByMinReady, ""},
		{app{pods: "N"}, ByMinReady, ""},
		{app{same: true, pods: "NNOO"}, ByMinReady, ""},
		{app{kind: "StatefulSet"}, ByPartition, ""},
		{app{kind: "StatefulSet", pods: "nNN"}, ByReplacement, ""},
		{app{kind: "StatefulSet", spec: "replicas: 2"}, ByReplacement, ""},
		{app{kind: "StatefulSet", spec: "replicas: 3", pods: "N"}, ByPartition, ""},
		{app{service: "selector: {version: v2}"}, ByMinReady, ""},
		{app{kind: "DaemonSet", spec: rolling}, ByReplacement, ""},
		{app{ports: "{port: 80, targetPort: 8080}"}, ByMinReady, ""},
		{app{ports: "{name: a, port: 80, targetPort: http}, {name: b, port: 90}"}, ByMinReady, ""},

		{app{kind: "StatefulSet", spec: onDelete, annotations: drive}, ByEviction, ""},
		{app{kind: "DaemonSet", spec: onDelete, annotations: drive}, ByEviction, ""},
		{app{kind: "StatefulSet", annotations: drive}, ByPartition, ""},
		{app{annotations: "krane.shopify.io/required-rollout: 50%"}, ByMinReady, ""},

		{app{kind: "StatefulSet", spec: onDelete, annotations: drive, pods: "N"}, NotStepped, "one pod"},
		{app{kind: "StatefulSet", spec: onDelete, annotations: "krane.shopify.io/required-rollout: full"}, NotStepped, "waits for someone else"},
		{app{annotations: "krane.shopify.io/required-rollout: none"}, NotStepped, "not waited for"},
		{app{annotations: "progressive-helm.io/wait: never"}, NotStepped, "not waited for"},
		{app{annotations: "progressive-helm.io/wait: after-hooks"}, NotStepped, "only after the post hooks"},
		{app{spec: "paused: true"}, NotStepped, "it is paused"},
		{app{spec: "replicas: 0"}, NotStepped, "no pods to replace"},
		{app{annotations: "progressive-helm.io/steps: 100%"}, NotStepped, "its only step is 100%"},
		{app{kind: "StatefulSet", spec: "updateStrategy: {rollingUpdate: {partition: 4}}"}, NotStepped, "partition spares"},
		{app{spec: "strategy: {type: Recreate}"}, NotStepped, "Recreate"},
		{app{kind: "StatefulSet", spec: onDelete}, NotStepped, "tests see the old ones"},
		{app{kind: "StatefulSet", pods: "N"}, NotStepped, "one pod"},
		{app{pods: "N", pod: mountClaim}, NotStepped, "one pod"},
		{app{kind: "DaemonSet", spec: "updateStrategy: {rollingUpdate: {maxSurge: 1}}"}, NotStepped, "while it surges"},
		{app{service: "selector: {version: v2}, publishNotReadyAddresses: true"}, NotStepped, "would not reach its old pods"},
	} {
		w := build(t, input(t, DefaultSteps, []app{tc.app}, claim)).Layers[0].Workloads[0]
		assert.Equal(t, tc.want, w.Method, "%+v", tc.app)
		assert.Contains(t, w.Note, tc.note, "%+v", tc.app)
	}
}

func TestWorkloadWhosePodsAreAllNewNeedsNoRollout(t *testing.T) {
	assert.Empty(t, build(t, input(t, DefaultSteps, []app{{same: true, spec: "replicas: 9"}})).Layers[0].Workloads)
}

func TestStepsCountThePodsThatAreMadeAndStay(t *testing.T) {
	for a, want := range map[app]int{
		{spec: "replicas: 2"}: 2, {spec: "replicas: 9"}: 4,
		{kind: "StatefulSet", spec: "replicas: 2"}: 2, {kind: "StatefulSet", spec: "replicas: 9"}: 9,
	} {
		assert.Equal(t, want, build(t, input(t, "1", []app{a})).Layers[0].Workloads[0].Replicas, "%+v", a)
	}
}

func TestWhichServicesWaitForNewPods(t *testing.T) {
	const pinned = "selector: {version: v2}"
	for a, waits := range map[app]bool{
		{}: false, {ports: "{port: 80, targetPort: 8080}"}: false,
		{service: pinned}: true, {ports: "{port: 80, targetPort: 9090}"}: true,
		{service: pinned, annotations: "progressive-helm.io/steps: 100%"}:       true,
		{service: pinned, annotations: "progressive-helm.io/wait: after-hooks"}: false,
		{ports: "{port: 80, targetPort: 9090}, {port: 90}"}:                     false,
		{service: pinned + ", publishNotReadyAddresses: true"}:                  false,
	} {
		in := input(t, "1", []app{a})
		assert.Equal(t, waits, build(t, in).Switches(in.Changes[0].Key()), "%+v", a)
	}
}

func TestPodWithNoProbeMustStayUp(t *testing.T) {
	workloads := build(t, input(t, "1", []app{{unprobed: true}, {name: "b", spec: "minReadySeconds: 3"}})).Layers[0].Workloads
	assert.Equal(t, 10*time.Second, workloads[0].MinReady())
	assert.Equal(t, 3*time.Second, workloads[1].MinReady())
}

func TestPreview(t *testing.T) {
	const ingress = "{apiVersion: networking.k8s.io/v1, kind: Ingress, metadata: {name: i}, spec: {defaultBackend: {service: {name: app}}}}"
	const policy = "{apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, metadata: {name: p}, spec: {podSelector: {matchLabels: {app: app}}}}"
	own := map[string]string{"app": "app", "version": "v2"}
	hidden := map[string]string{"app": "progressive-helm-preview", "version": "v2"}
	for _, tc := range []struct {
		app    app
		others []string
		want   PreviewPod
	}{
		{app{}, nil, PreviewPod{Labels: own}},
		{app{service: "type: LoadBalancer"}, nil, PreviewPod{Labels: hidden}},
		{app{}, []string{ingress}, PreviewPod{Labels: hidden}},
		{app{}, []string{ingress, policy}, PreviewPod{Labels: own, Exposed: "app"}},
		{app{name: "untested"}, nil, PreviewPod{Labels: map[string]string{"app": "untested", "version": "v2"}, ForRequests: true}},
		{app{name: "untested", ports: "{port: 80, targetPort: http, appProtocol: redis}"}, nil, PreviewPod{Skip: "no test or request is known to reach a preview pod"}},
		{app{kind: "StatefulSet"}, nil, PreviewPod{Skip: "only a Deployment can have one"}},
		{app{spec: "strategy: {rollingUpdate: {maxUnavailable: 1}}"}, nil, PreviewPod{Skip: "the chart allows no extra pod"}},
		{app{pod: mountClaim}, []string{claim}, PreviewPod{Skip: "claim data is not meant for two pods at once"}},
		{app{pod: "hostNetwork: true"}, nil, PreviewPod{Skip: "it listens on its node's ports"}},
		{app{service: "publishNotReadyAddresses: true"}, nil, PreviewPod{Skip: "Service/app sends traffic to pods that are not ready"}},
	} {
		assert.Equal(t, tc.want, build(t, input(t, DefaultSteps, []app{tc.app}, tc.others...)).Layers[0].Workloads[0].Preview, "%+v", tc.app)
	}
}

func TestWorkloadsTakeTheirNthStepsTogether(t *testing.T) {
	in := input(t, "preview,1,25%,1m,50%", []app{
		{},
		{name: "store", kind: "StatefulSet", spec: "updateStrategy: {rollingUpdate: {partition: 3}}"},
		{name: "own", annotations: `progressive-helm.io/steps: "3"`},
	})
	var got []string
	for _, stage := range build(t, in).Layers[0].Stages {
		line := []string{stage.Name + ":"}
		for _, move := range stage.Moves {
			line = append(line, move.Workload.GetName())
		}
		got = append(got, strings.Join(line, " "))
	}
	assert.Equal(t, []string{"preview and 3: app own", "1: app store", "25%:", "1m: app store", "50%: app"}, got)
}

func TestBadAnnotationsNameTheirTemplate(t *testing.T) {
	_, err := Build(input(t, "1", []app{{annotations: "progressive-helm.io/steps: half"}}))
	assert.ErrorContains(t, err, `Deployment/app in chart/templates/test.yaml: annotation progressive-helm.io/steps is "half": "half" is not a step`)

	in := input(t, "1", nil)
	in.Hooks[0].SetAnnotations(map[string]string{manifest.TestAnnotation: "late"})
	_, err = Build(in)
	assert.ErrorContains(t, err, `is "late"; use early, final or never`)
}

func TestWarningsSayWhatIsNotChecked(t *testing.T) {
	in := input(t, "1", []app{{}, {name: "api"}, {name: "worker", ports: "{port: 80, targetPort: http, appProtocol: amqp}"}, {name: "db", spec: "strategy: {type: Recreate}"}})
	in.Tests.Skip = []string{"typo"}
	assert.Equal(t, []string{
		`--skip-test "typo" matches no test`,
		"no early test is known to reach Deployment/worker, so its steps check only that its pods get ready",
		"Deployment/db is not stepped: its strategy is Recreate, so all of its pods are replaced at once",
	}, build(t, in).Warnings)

	in = input(t, "1", []app{{}})
	in.Hooks = nil
	assert.Empty(t, build(t, in).Warnings)
	in.NoCompare = true
	assert.Equal(t, []string{"the chart has no tests, so only readiness is checked"}, build(t, in).Warnings)
}

func TestLeaveReplicas(t *testing.T) {
	const autoscaler = "{apiVersion: autoscaling/v2, kind: HorizontalPodAutoscaler, metadata: {name: h}, spec: {scaleTargetRef: {kind: Deployment, name: app}}}"
	for name, tc := range map[string]struct {
		app     app
		dropped bool
		left    bool
	}{
		"targeted":                  {app{}, false, true},
		"another workload":          {app{name: "other"}, false, false},
		"scaled to zero":            {app{spec: "replicas: 0"}, false, false},
		"the autoscaler is dropped": {app{}, true, false},
	} {
		in := input(t, "1", []app{tc.app}, autoscaler)
		if tc.dropped {
			in.Dropped = []manifest.Resource{fixture.Resource(autoscaler)}
		}
		workload := &in.Changes[1]
		workload.Previous = workload.Live
		assert.Equal(t, tc.left, LeaveReplicas(in)[workload.Key()], name)
		for _, o := range []*unstructured.Unstructured{workload.Unstructured, workload.Previous} {
			_, has, _ := unstructured.NestedInt64(o.Object, "spec", "replicas")
			assert.Equal(t, !tc.left, has, name)
		}
	}
}

func TestWhenADroppedResourceGoes(t *testing.T) {
	asks := func(cpu string) string { return "containers: [{resources: {requests: {cpu: " + cpu + "}}}]" }
	for name, tc := range map[string]struct {
		dropped   manifest.Resource
		when      Moment
		makesRoom bool
	}{
		"an autoscaler":                     {fixture.Resource("{apiVersion: autoscaling/v2, kind: HorizontalPodAutoscaler, metadata: {name: h}}"), BeforeLayers, false},
		"a claim":                           {fixture.Resource(strings.Replace(claim, "name: data", "name: other", 1)), AfterSuccess, false},
		"one that takes its claims along":   {app{name: "old", kind: "StatefulSet"}.workload(1, "persistentVolumeClaimRetentionPolicy: {whenDeleted: Delete}", ""), AfterSuccess, false},
		"one with the claim that is needed": {app{name: "old"}.workload(1, "", mountClaim), BeforeLayers, false},
		"one as large as a new pod":         {app{name: "old"}.workload(1, "replicas: 2", asks("500m")), AfterLayers, true},
		"one with the same host port":       {app{name: "old"}.workload(1, "", "containers: [{ports: [{hostPort: 9100}]}]"), AfterLayers, true},
		"one too small to help":             {app{name: "old"}.workload(1, "replicas: 2", asks("100m")), AfterLayers, false},
	} {
		in := input(t, "1", []app{{pod: mountClaim + ", initContainers: [{ports: [{hostPort: 9100}]}], " + asks("1")}}, claim)
		in.Changes[1].Live, in.Changes[1].Fleet, in.Dropped = nil, nil, []manifest.Resource{tc.dropped}
		drop := build(t, in).Dropped[0]
		assert.Equal(t, tc.when, drop.When, name)
		assert.Equal(t, tc.makesRoom, len(drop.RoomFor) > 0, name)
	}
}

func TestWorkloadThatLosesItsServicesPortIsStillTested(t *testing.T) {
	w := build(t, input(t, DefaultSteps, []app{{pod: "containers: [{ports: [{name: renamed, containerPort: 8080}]}]"}})).Layers[0].Workloads[0]
	assert.Len(t, w.Services, 1)
	assert.Empty(t, w.Note+w.Preview.Skip)
}
