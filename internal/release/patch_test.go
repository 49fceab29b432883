package release

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/progressive-helm/progressive-helm/internal/lists"
	"github.com/progressive-helm/progressive-helm/test/fixture"
)

// shape is an object of some kind, around the part in which a test's forms differ.
type shape struct{ before, after string }

func (s shape) with(part string) *unstructured.Unstructured {
	return fixture.Resource("{metadata: {name: o}, " + s.before + part + s.after + "}").Unstructured
}

var (
	inPorts   = shape{"apiVersion: v1, kind: Service, spec: {ports: [", "]}"}
	inPodSpec = shape{"apiVersion: apps/v1, kind: Deployment, spec: {template: {spec: {", "}}}"}
	inEnv     = shape{inPodSpec.before + "containers: [{name: app, env: [", "]}]" + inPodSpec.after}
	inSet     = shape{"apiVersion: apps/v1, kind: StatefulSet, spec: {", "}"}
	inSecret  = shape{"apiVersion: v1, kind: Secret, ", ""}
	inClaim   = shape{"apiVersion: v1, kind: PersistentVolumeClaim, spec: {", "}"}
	inCustom  = shape{"apiVersion: a.io/v1, kind: A, spec: {", "}"}
)

func requirePatched(t *testing.T, want, previous, next, live *unstructured.Unstructured) {
	p, err := diff(previous, next, live)
	require.NoError(t, err)
	after, err := p.applyTo(live)
	require.NoError(t, err)
	assert.Equal(t, want, after)
	p, err = diff(next, next, after)
	require.NoError(t, err)
	again, err := p.applyTo(after)
	require.NoError(t, err)
	assert.Equal(t, after, again, "the same form again changes nothing")
}

func TestPatchesDoWhatIsMeant(t *testing.T) {
	const tcp, udp = "{name: t, port: 53}", "{name: u, port: 53, protocol: UDP}"
	const liveTCP, liveUDP = "{name: t, port: 53, protocol: TCP, nodePort: 30001}", "{name: u, port: 53, protocol: UDP, nodePort: 30002}"
	for name, tc := range map[string]struct {
		shape
		previous, next, live, want string
	}{
		"a port gains UDP":                 {inPorts, tcp, udp + "," + tcp, liveTCP, udp + "," + liveTCP},
		"a port loses TCP":                 {inPorts, tcp + "," + udp, udp, liveTCP + "," + liveUDP, liveUDP},
		"a port that was mixed up":         {inPorts, tcp, tcp, "{name: t, port: 53, protocol: UDP}", "{name: t, port: 53, protocol: TCP}"},
		"someone else's protocol stays":    {inPorts, tcp, tcp, liveTCP + "," + liveUDP, liveTCP + "," + liveUDP},
		"a variable is set once, of twice": {inEnv, "{name: A, value: a}, {name: A, value: b}", "{name: A, value: a}", "{name: A, value: a}, {name: A, value: b}, {name: INJECTED}", "{name: A, value: a}, {name: INJECTED}"},
		"another value comes last":         {inEnv, "{name: A, value: a}, {name: A, value: b}", "{name: A, value: b}, {name: A, value: a}", "{name: A, value: a}, {name: A, value: b}", "{name: A, value: b}, {name: A, value: a}"},
		"variables that were mixed up":     {inEnv, "{name: A, value: a}, {name: A, valueFrom: {}}", "{name: A, valueFrom: {}}", "{name: A, value: b}, {name: A, value: b}, {name: A}", "{name: A, valueFrom: {}}"},
		"a service account goes":           {inPodSpec, "serviceAccountName: a", "", "serviceAccountName: a, serviceAccount: a", ""},
		"a default strategy goes":          {inSet, "", "updateStrategy: {type: OnDelete}", "updateStrategy: {type: RollingUpdate, rollingUpdate: {partition: 0}}", "updateStrategy: {type: OnDelete}"},
		"a key of stringData goes":         {inSecret, "stringData: {a: a, b: b}", "stringData: {a: a}", "data: {a: YQ==, b: Yg==, other: Yw==}", "data: {a: YQ==, other: Yw==}"},
		"a key moves to stringData":        {inSecret, "data: {a: YQ==}", "stringData: {a: b}", "data: {a: YQ==, other: Yw==}", "data: {a: Yg==, other: Yw==}"},
		"a key is left for others to fill": {inSecret, "stringData: {a: null, b: b}", "stringData: {a: null, b: b}", "data: {a: YQ==, b: Yg==}", "data: {a: YQ==, b: Yg==}"},
		"the last key of stringData goes":  {inSecret, "stringData: {a: a}", "", "data: {a: YQ==, other: Yw==}", "data: {other: Yw==}"},
	} {
		t.Run(name, func(t *testing.T) {
			requirePatched(t, tc.with(tc.want), tc.with(tc.previous), tc.with(tc.next), tc.with(tc.live))
		})
	}
}

func TestPatchesUndoJustWhatFailedRevisionsHaveWritten(t *testing.T) {
	for name, tc := range map[string]struct {
		shape
		base             string
		failed           []string
		next, live, want string
	}{
		"each has added something":        {inEnv, "{name: A}", []string{"{name: A}, {name: B}", "{name: A}, {name: C}"}, "{name: A}", "{name: A}, {name: B}, {name: C}, {name: INJECTED}", "{name: A}, {name: INJECTED}"},
		"one was malformed":               {inEnv, "{name: A}", []string{"{value: nameless}"}, "{name: B}", "{name: A}", "{name: B}"},
		"a field was refused":             {inClaim, "", []string{"storageClassName: fast"}, "", "storageClassName: default", "storageClassName: default"},
		"a quantity has another spelling": {inClaim, "resources: {}", []string{"resources: {limits: {storage: 0.5Gi}}"}, "resources: {}", "resources: {limits: {storage: 512Mi}}", "resources: {}"},
		"a custom resource was written":   {inCustom, "a: 1, b: 1", []string{"a: 2, c: 2"}, "a: 1, b: 1", "a: 2, c: 2, other: 1", "a: 1, b: 1, other: 1"},
		"or was not":                      {inCustom, "a: 1, b: [1], c: 1", []string{"a: 2, b: [2]"}, "a: 2, b: [2]", "a: 1, b: [1], c: 1", "a: 2, b: [2]"},
	} {
		t.Run(name, func(t *testing.T) {
			footprint := Footprint(tc.with(tc.base), lists.Map(tc.failed, tc.with), tc.with(tc.live))
			requirePatched(t, tc.with(tc.want), footprint, tc.with(tc.next), tc.with(tc.live))
		})
	}
}
