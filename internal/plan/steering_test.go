package plan

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/progressive-helm/progressive-helm/internal/manifest"
	"github.com/progressive-helm/progressive-helm/internal/report"
	"github.com/progressive-helm/progressive-helm/test/fixture"
)

// hookWith returns a test whose pod has the given spec.
func hookWith(spec string) manifest.Hook {
	return manifest.Hook{
		Resource: fixture.Resource("{apiVersion: v1, kind: Pod, metadata: {name: check}, spec: {" + spec + "}}"),
		Events:   []manifest.Event{manifest.Test},
	}
}

func TestNamesThatAreBuiltFromVariables(t *testing.T) {
	const (
		config    = "{apiVersion: v1, kind: ConfigMap, metadata: {name: names}, data: {BASE: app}}"
		namespace = "{name: NS, valueFrom: {fieldRef: {fieldPath: metadata.namespace}}}"
		base      = "{name: BASE, value: app}"
	)
	for container, want := range map[string][]string{
		"args: ['curl app.$(NS).svc'], env: [" + namespace + "]":                                 {"app"},
		"args: ['curl ${BASE}-api'], env: [" + base + "]":                                        {"app-api"},
		"args: ['curl $MY_BASE-api'], envFrom: [{prefix: MY_, configMapRef: {name: names}}]":     {"app-api"},
		"args: ['curl $URL'], env: [" + base + ", {name: URL, value: 'http://$(BASE)-api'}]":     {"app-api"},
		"env: [" + base + ", " + namespace + ", {name: URL, value: '$(BASE)-api.$(NS):80'}]":     {"app-api"},
		"env: [{name: ARGS, value: '$(ARGS) app'}]":                                              {"app"},
		"args: ['curl http://app$path ${scheme}app-api']":                                        {"app", "app-api"},
		"args: ['curl $BASE.$UNKNOWN.svc'], env: [" + base + "]":                                 {"app"},
		"args: ['echo Testing $BASE...; smoke'], env: [" + base + "]":                            {"app"},
		"args: ['curl $H || echo No $H.'], env: [{name: H, value: app.shop.svc.cluster.local}]":  {"app"},
		"args: ['curl $BASE.example.com shop-$BASE'], env: [" + base + "]":                       nil,
		"args: ['curl ${APP_SERVICE_HOST}:80']":                                                  {"app"},
		"args: ['curl $APP_SERVICE_HOST'], env: [{name: APP_SERVICE_HOST, value: shop.example}]": nil,
		"args: ['curl ${other}-app ${tenant}.app app.${elsewhere}']":                             nil,
		"args: ['curl app.shop.svc.${domain} app.shop.svc.cluster_local app.shop.svc.local-']":   nil,
	} {
		in := input(t, "1", []app{{}, {name: "app-api"}}, config)
		in.Hooks = []manifest.Hook{testHook("check", container)}
		test := build(t, in).Tests[0]
		assert.Equal(t, want, namesOf(test.Addresses), container)
		assert.Equal(t, Early, test.When, container)
	}
}

func TestATestThatCallsSinglePodsRunsAtTheEnd(t *testing.T) {
	service := func(name, selector string) string {
		return "{apiVersion: v1, kind: Service, metadata: {name: " + name + "}, spec: {selector: {" + selector + "}, ports: [{port: 80}]}}"
	}
	others := []string{
		service("first", "statefulset.kubernetes.io/pod-name: db-0"),
		service("leader", "app: db, role: leader"),
		service("foreign", "app: db, statefulset.kubernetes.io/pod-name: other-0"),
		service("canary", "app: db, version: v9"),
		service("tool", "app: db, part: tool"),
		"{apiVersion: v1, kind: Pod, metadata: {name: tool, labels: {app: db, part: tool}}}",
	}
	for word, want := range map[string]When{
		"db-${i}.db": Final, "db-$i.db.shop.svc": Final, "db-$((n-1)).db": Final, "db-{0..2}.db": Final, "db-%d.db": Final,
		"${pod}.db": Final, "db-0.${peers}": Final, "db-0.db.$ns": Final, "first": Final, "leader.shop": Final,
		"db": Early, "db-backup.tar": Early, "db-1.2.3": Early, "db-$i.log": Early, "foreign": Early, "canary": Early, "tool": Early,
	} {
		in := input(t, "1", []app{{name: "db", kind: "StatefulSet", service: "clusterIP: None"}}, others...)
		require.NoError(t, unstructured.SetNestedField(in.Changes[1].Object, "db", "spec", "selector", "matchLabels", "app"))
		in.Hooks = []manifest.Hook{testHook("check", "args: ['ping "+word+"']")}
		test := build(t, in).Tests[0]
		if assert.Equal(t, want, test.When, word) && want == Final {
			assert.Equal(t, "its command, variables or files name "+word+", and that name cannot be pointed at a new pod", test.Why)
		}
	}
}

func TestATestThatAsksKubectlAboutAWorkloadRunsAtTheEnd(t *testing.T) {
	for container, want := range map[string]When{
		"args: ['kubectl rollout status deployment/app']":                      Final,
		"args: ['/bin/kubectl get pods -l version=v2 | wc -l']":                Final,
		"image: 'example.com:5000/kubectl:1', args: [get, deployment, app]":    Final,
		"command: [kubectl, -n, $(NS), get, 'pods,services', -l, app=app]":     Final,
		`args: ["kubectl wait \\\n statefulset.apps/app"]`:                     Final,
		"args: ['PW=$(kubectl get secret app-pod); curl -u $PW app/pods']":     Early,
		"image: 'example.com/kubectl:1', command: [curl, app]":                 Early,
		"args: ['kubectl apply -f widget.yaml && kubectl wait widget/sample']": Early,
	} {
		in := input(t, "1", []app{{}})
		in.Hooks = []manifest.Hook{testHook("check", container)}
		assert.Equal(t, want, build(t, in).Tests[0].When, container)
	}

	in := input(t, "1", []app{{}})
	in.Hooks = []manifest.Hook{testHook("check", "args: [kubectl get deployment app]")}
	in.Hooks[0].SetAnnotations(map[string]string{manifest.TestAnnotation: "early"})
	run := build(t, in).Runs(false)[0]
	assert.Equal(t, "1", run.Step, "the annotation has the last word")
	assert.Equal(t, report.Unknown, run.Reach)
}

func TestAWorkloadsOwnFilesDoNotShowThatATestReachesIt(t *testing.T) {
	const (
		config = "{apiVersion: v1, kind: ConfigMap, metadata: {name: files}, data: {start.sh: 'join app', motd: hello}}"
		files  = "volumes: [{configMap: {name: files}}]"
		lint   = "containers: [{args: [lint]}], "
	)
	for _, tc := range []struct {
		why, test string
		apps      []app
		want      report.Reach
	}{
		{"the file is the test's alone", lint + files, []app{{}}, report.Steered},
		{"the file is another client's", lint + files, []app{{}, {name: "client", pod: files}}, report.Steered},
		{"the file is the workload's", lint + files, []app{{pod: files}}, report.Unknown},
		{"its command names it too", "containers: [{args: [curl app]}], " + files, []app{{pod: files}}, report.Steered},
		{"the entry is not mounted", lint + "volumes: [{configMap: {name: files, items: [{key: motd}]}}]", []app{{}}, report.Unknown},
	} {
		in := input(t, "1", tc.apps, config)
		in.Hooks = []manifest.Hook{hookWith(tc.test)}
		p := build(t, in)
		assert.Equal(t, tc.want, p.Runs(false)[0].Reach, tc.why)
		assert.Equal(t, []string{"app"}, namesOf(p.Tests[0].Needs), tc.why)
		assert.Equal(t, strings.Contains(tc.test, "motd"), len(p.Tests[0].Hosts) == 0, "any name that it can read is steered: %s", tc.why)
	}
}

func TestVariablesCannotBlowUpAText(t *testing.T) {
	c := corev1.Container{
		Args: []string{strings.Repeat("$A ", 50_000)},
		Env:  []corev1.EnvVar{{Name: "A", Value: strings.Repeat("$B", 128)}, {Name: "B", Value: strings.Repeat("b", 256)}},
	}
	assert.Less(t, len(configuration{}.text(corev1.PodSpec{Containers: []corev1.Container{c}}, "shop", nil)), 1<<20)
}
