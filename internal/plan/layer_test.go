package plan

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/progressive-helm/progressive-helm/internal/manifest"
	"github.com/progressive-helm/progressive-helm/internal/order"
	"github.com/progressive-helm/progressive-helm/test/fixture"
)

// tier is an app in a group of its own name.
func tier(name, after string) app {
	return app{name: name, annotations: fmt.Sprintf("helm.sh/resource-group: %s, progressive-helm.io/depends-on: %q", name, after)}
}

func ordered(t *testing.T, in Input) *Plan {
	var resources []manifest.Resource
	for _, c := range in.Changes {
		resources = append(resources, c.Resource)
	}
	var err error
	in.Order, _, err = order.Of(order.Input{Resources: resources, Chart: &manifest.Chart{Name: "chart"}})
	require.NoError(t, err)
	return build(t, in)
}

func TestWhereATestRuns(t *testing.T) {
	unchanged, single := tier("web", "db"), tier("db", "")
	unchanged.same, single.kind, single.pods, single.spec = true, "StatefulSet", "N", "updateStrategy: {}"
	for name, tc := range map[string]struct {
		apps         []app
		calls, group string
		install      bool
		want         string
	}{
		"in the last layer of its chart":      {apps: []app{tier("db", ""), tier("web", "db")}, calls: "web db", want: "web 1 steered [Deployment/web]"},
		"in that of its group":                {apps: []app{tier("db", ""), tier("web", "db")}, calls: "db", group: "db", want: "db 1 steered [Deployment/db]"},
		"not in a layer that changes nothing": {apps: []app{tier("db", ""), unchanged}, calls: "db", want: "db 1 steered [Deployment/db]"},
		"in the branch that it calls":         {apps: []app{tier("db", ""), tier("api", "db"), tier("web", "db")}, calls: "api", want: "api 1 steered [Deployment/api]"},
		"unsteered, in a layer with no steps": {apps: []app{single, tier("web", "db")}, calls: "db", group: "db", want: "db 100% shared []"},
		"not early if it calls two branches":  {apps: []app{tier("db", ""), tier("api", "db"), tier("web", "db")}, calls: "api web"},
		"nor if it calls a later layer":       {apps: []app{tier("db", ""), tier("web", "db")}, calls: "db web", group: "db"},
		"nor in a first install":              {apps: []app{tier("db", ""), tier("web", "db")}, calls: "db", group: "db", install: true},
	} {
		in := input(t, "1", tc.apps)
		if tc.install {
			asInstall(&in)
		}
		in.Hooks = []manifest.Hook{testHook("check", "args: [wget "+tc.calls+"]")}
		in.Hooks[0].Add(manifest.GroupAnnotation, tc.group, "")
		var got []string
		for _, run := range ordered(t, in).Runs(false) {
			got = append(got, fmt.Sprint(run.Layer, " ", run.Step, " ", run.Reach, " ", run.Targets))
		}
		assert.Equal(t, " final shared []", got[len(got)-1], name)
		assert.Equal(t, tc.want, strings.Join(got[:len(got)-1], "; "), name)
	}
}

func TestAServiceThatIsToLeadElsewhereGoesWithItsPods(t *testing.T) {
	moved := tier("web", "db")
	moved.ports = "{port: 80, targetPort: 9090}"
	var got []string
	for _, layer := range ordered(t, input(t, "1", []app{tier("db", ""), moved})).Layers {
		got = append(got, fmt.Sprint(layer.Name, layer.Resources))
	}
	assert.Equal(t, []string{"base[Service/db]", "db[Deployment/db]", "web[Service/web Deployment/web]"}, got)
}

func TestARollbackHasNoStepsAndNoTests(t *testing.T) {
	in := input(t, "1", []app{{annotations: "progressive-helm.io/steps: '2'"}})
	in.Rollback = true
	p := build(t, in)
	assert.False(t, p.Layers[0].Workloads[0].Stepped())
	assert.Empty(t, p.Tests)
	assert.Empty(t, p.Warnings)
}

func TestDiffHidesSecrets(t *testing.T) {
	pod := func(env string) manifest.Resource {
		return fixture.Resource("{apiVersion: v1, kind: Pod, metadata: {name: p}, spec: {containers: [{name: c, env: [" + env + "]}]}}")
	}
	secret := func(rest string) manifest.Resource {
		return fixture.Resource("{apiVersion: v1, kind: Secret, " + rest + "}")
	}
	redact := strings.NewReplacer("hunter2", "[redacted]", "hunter3", "[redacted]", "123456", "[redacted]", "654321", "[redacted]").Replace
	for name, tc := range map[string]struct {
		before, after manifest.Resource
		want          string
	}{
		"a Secret's entries": {
			secret("metadata: {name: s, annotations: {kubectl.kubernetes.io/last-applied-configuration: abc}}, data: {same: YWJj, other: YWJj}"),
			secret("metadata: {name: s, annotations: {}}, stringData: {same: abc, other: xyz, added: xyz}"),
			"-other: '[hidden]' +added: '[hidden]' +other: '[hidden, changed]'",
		},
		"a secret within a text": {pod("{name: URL, value: 'db://hunter2'}"), pod("{name: URL, value: 'db://hunter3'}"), "-value: db://[redacted] +value: '[hidden, changed]'"},
		"a number":               {pod("{name: A, pin: 123456}"), pod("{name: A, pin: 654321}"), "-pin: '[redacted]' +pin: '[hidden, changed]'"},
		"a variable by its name": {
			pod("{name: DB_PASSWORD, value: abc}"), pod("{name: A, value: b}, {name: DB_PASSWORD, value: abc}"), "+- name: A +value: b",
		},
	} {
		diff, err := Diff(tc.before.Unstructured, tc.after.Unstructured, redact)
		require.NoError(t, err)
		var changed []string
		for line := range strings.Lines(diff) {
			if line[0] == '+' || line[0] == '-' {
				changed = append(changed, line[:1]+strings.TrimSpace(line[1:]))
			}
		}
		assert.Equal(t, tc.want, strings.Join(changed, " "), name)
		assert.NotRegexp(t, "abc|xyz|YWJj|hunter", diff, name)
	}
}

func TestALongDiffIsCut(t *testing.T) {
	diff, err := Diff(nil, fixture.Resource("{apiVersion: v1, kind: A, metadata: {name: a}, items: ["+strings.Repeat("x,", 1000)+"]}").Unstructured, strings.Clone)
	require.NoError(t, err)
	assert.Equal(t, maxDiffLines+1, strings.Count(diff, "\n"))
	assert.Contains(t, diff, "more lines")
}
