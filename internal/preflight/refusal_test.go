package preflight

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/progressive-helm/progressive-helm/internal/manifest"
	"github.com/progressive-helm/progressive-helm/internal/report"
	"github.com/progressive-helm/progressive-helm/test/fixture"
)

func TestRefusalListsEveryProblem(t *testing.T) {
	service := func(name string) manifest.Resource {
		return fixture.Resource("{apiVersion: v0, kind: Service, metadata: {name: " + name + "}}")
	}
	served := func(schema.GroupKind) []string { return []string{"v1"} }
	assert.NoError(t, refusal([]dryRun{{Resource: service("a")}}, served))

	problems := []dryRun{{Resource: service("a")}, {Resource: service("b"), err: errors.New("one")}, {Resource: service("c"), err: &meta.NoKindMatchError{}}}
	cause := report.CauseOf(refusal(problems, served), report.Internal)
	assert.Equal(t, "2 objects cannot be written:\nService/b (chart/templates/test.yaml): one\n"+
		"Service/c (chart/templates/test.yaml): the cluster does not serve the kind Service in v0, but only in v1", cause.Message)
	assert.Equal(t, "Service/b", cause.Resource)
	assert.Regexp(t, "^correct the chart or its values; update the chart", cause.Remedy)
}

func TestAKindThatIsNotServedHasTheRemedyForItsGroup(t *testing.T) {
	for _, tc := range []struct {
		apiVersion, kind string
		served           []string
		why, remedy      string
	}{
		{"monitoring.coreos.com/v1", "ServiceMonitor", nil, "does not serve the kind ServiceMonitor in monitoring.coreos.com/v1$", "^first install the CRDs of monitoring.coreos.com, or the operator"},
		{"gateway.networking.k8s.io/v1", "HTTPRoute", nil, "HTTPRoute", "^first install the CRDs"},
		{"example.com/v2", "Widget", []string{"v1"}, "but only in example.com/v1$", "the chart and of the CRDs of example.com"},
		{"batch/v1beta1", "CronJob", []string{"v1"}, "in batch/v1beta1, but only in batch/v1$", "^update the chart"},
		{"extensions/v1beta1", "Ingress", nil, "Ingress in extensions/v1beta1$", "^update the chart"},
		{"policy/v1beta1", "PodSecurityPolicy", nil, "PodSecurityPolicy", "update the chart"},
		{"apps/v1", "Deploymnet", nil, "Deploymnet", "^check the spelling"},
		{"app/v1", "Deployment", nil, "app/v1", "^check the spelling"},
	} {
		why, remedy := unserved(schema.FromAPIVersionAndKind(tc.apiVersion, tc.kind), tc.served)
		assert.Regexp(t, tc.why, why)
		assert.Regexp(t, tc.remedy, remedy)
	}
}

func TestAValueOfTheWrongTypeIsNamedWithItsField(t *testing.T) {
	const pod = "apiVersion: v1, kind: Pod, spec: {containers: [{name: a}, {%s}]}"
	for _, tc := range [][2]string{
		{"apiVersion: v1, kind: Service, spec: {ports: [{port: 80}, {port: abc, targetPort: http}]}", `spec.ports[1].port is "abc", but must be a whole number`},
		{"apiVersion: v1, kind: Service, spec: {ports: [{port: 3000000000}]}", `spec.ports[0].port is 3000000000, but must be in the range of int32`},
		{"apiVersion: v1, kind: Service, spec: {ports: {a: b}, selector: [a], unknown: 1, type: null}", `spec.ports is a mapping, but must be a list; spec.selector is a list, but must be a mapping`},
		{fmt.Sprintf(pod, "resources: {limits: {cpu: lots, memory: 1}}"), `spec.containers[1].resources.limits.cpu is "lots", but must be a quantity such as 500m or 2Gi`},
		{fmt.Sprintf(pod, "tty: 'true'"), `spec.containers[1].tty is "true", but must be a boolean`},
		{fmt.Sprintf(pod, "args: "+strings.Repeat("x", 101)), `spec.containers[1].args is a string, but must be a list`},
		{fmt.Sprintf(pod, "env: [{name: PORT, value: 80}]"), `spec.containers[1].env[0].value is 80, but must be a string`},
		{fmt.Sprintf(pod, "env: [{name: DB_PASSWORD, value: 1234}]"), `spec.containers[1].env[0].value is a whole number, but must be a string`},
		{"apiVersion: v1, kind: ConfigMap, data: {debug: true, password: 1234}", `data.debug is true, but must be a string; data.password is a whole number, but must be a string`},
		{"apiVersion: v1, kind: Secret, stringData: {a: 1234}", `stringData.a is a whole number, but must be a string`},
		{"apiVersion: v1, kind: Secret, data: {a: 'a b'}", `data.a is a string, but must be encoded in base64`},
		{"apiVersion: v1, kind: Secret, data: sesame", `data is a string, but must be a mapping`},
		{"apiVersion: v1, kind: ConfigMap, data: {a: b}", "the server's words"},
	} {
		why, _ := dryRun{Resource: fixture.Resource("{metadata: {name: a}, " + tc[0] + "}"), err: apierrors.NewBadRequest("the server's words")}.explain(nil)
		assert.Equal(t, tc[1], why)
	}

	widget := fixture.Resource("{apiVersion: example.com/v1, kind: Widget, metadata: {name: a}, spec: {sizes: [1, big]}}")
	invalid := field.TypeInvalid(field.NewPath("spec", "sizes").Index(1), "string", `spec.sizes[1] in body must be of type integer: "string"`)
	why, _ := dryRun{Resource: widget, err: apierrors.NewInvalid(widget.Key().GroupKind(), "a", field.ErrorList{invalid})}.explain(nil)
	assert.Equal(t, `spec.sizes[1] is "big", but must be of type integer`, why)
}
