package settings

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

func parse(t *testing.T, text string) Settings {
	s, err := Parse("c.yaml", []byte(text))
	require.NoError(t, err, text)
	return s
}

// release has the chart shop's Deployment/web, and its subchart db's Service/web-tls.
func release() []manifest.Resource {
	web := fixture.Resource(`{apiVersion: apps/v1, kind: Deployment, metadata: {name: web, labels: {tier: "1"}, annotations: {progressive-helm.io/wait: ready}}}`)
	tls := fixture.Resource("{apiVersion: v1, kind: Service, metadata: {name: web-tls}}")
	web.Source, tls.Source = "shop/templates/web.yaml", "shop/charts/db/templates/more/tls.yaml"
	return []manifest.Resource{web, tls}
}

func TestMatches(t *testing.T) {
	for match, want := range map[string]string{
		"{}":                         "web web-tls",
		"{kind: deployment}":         "web",
		`{name: "*-TLS"}`:            "web-tls",
		"{chart: db}":                "web-tls",
		"{chart: shop}":              "web",
		"{labels: {tier: 1}}":        "web",
		`{labels: {tier: ""}}`:       "",
		"{kind: Service, name: web}": "",
	} {
		resources := release()
		warnings := parse(t, "resources: [{match: "+match+", annotations: {progressive-helm.io/wait: never}}]").Annotate(resources, nil)
		var got []string
		for _, r := range resources {
			if value, _ := r.Annotation(manifest.WaitAnnotation); value == "never" {
				got = append(got, r.GetName())
			}
		}
		assert.Equal(t, want, strings.Join(got, " "), match)
		assert.Equal(t, want == "", fmt.Sprint(warnings) == "[the match at line 1 of c.yaml fits no resource]", match)
		assert.Equal(t, release()[0].Object, resources[0].Object, "nothing is written")
	}
}

func TestStrongerSettingsWin(t *testing.T) {
	weak := parse(t, "{steps: [1], resources: [{match: {}, annotations: {progressive-helm.io/wait: never, progressive-helm.io/timeout: 60}}]}")
	strong := parse(t, "resources: [{match: {}, annotations: {progressive-helm.io/wait: after-hooks}}]")
	hooks := []manifest.Hook{{Resource: release()[0]}}
	strong.Over(weak).Annotate(nil, hooks)
	assert.Equal(t, map[string]string{manifest.WaitAnnotation: "after-hooks", manifest.TimeoutAnnotation: "60"}, hooks[0].Added)
	assert.Len(t, strong.Over(weak).Steps, 1)
	assert.Empty(t, parse(t, "steps: 100%").Over(weak).Steps)
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	const file = `steps: [preview, 10%]
resources:
  - match: {kind: Deployment}
    annotations:
      progressive-helm.io/steps: [1, 2m]
      helm.sh/readiness-success: ["{.phase} == Done"]
`
	var utf16 []byte
	for _, r := range "\ufeff" + file {
		utf16 = append(utf16, byte(r), byte(r>>8))
	}
	for _, text := range []string{
		file, "\ufeff" + file, string(utf16), "---\n" + file + "---\n# end\n", strings.ReplaceAll(file, "\n", " \r\n\r\n"),
		strings.NewReplacer("steps: [p", "Steps: [P", "match", "MATCH", "kind", "Kind").Replace(file),
		strings.NewReplacer("[preview, 10%]", "preview,10%", "{kind: Deployment}", "{<<: &d {kind: Deployment}}").Replace(file),
	} {
		s, resources := parse(t, text), release()
		s.Annotate(resources, nil)
		assert.Equal(t, "[preview 10%]", fmt.Sprint(s.Steps), text)
		assert.Equal(t, map[string]string{manifest.StepsAnnotation: "1,2m", manifest.SuccessAnnotation: `["{.phase} == Done"]`}, resources[0].Added, text)
	}
	for _, text := range []string{"", "# nothing yet\n", "steps:\nresources:\n"} {
		assert.Zero(t, parse(t, text))
	}
}

func TestBadFilesAreRefusedWithTheirLine(t *testing.T) {
	for text, want := range map[string]string{
		"step: [1]":                         `unknown key "step"; use steps`,
		"\nstages: [1]":                     `line 2: unknown key "stages"; use checks, gates, order-by, resources, steps, subcharts, surge, weights`,
		"steps: [half]":                     `line 1: steps: "half" is not a step`,
		"steps: {a: b}":                     "line 1: steps must be a list",
		"steps: 1\nSteps: 2":                "is there twice",
		"steps: 1\nsteps: 2":                "already defined",
		"steps: 1\n---\nsteps: 2":           "line 2: a second document",
		"- steps":                           "line 1: expected keys",
		"resources: {match: {}}":            "line 1: resources must be a list",
		"resources: [{match: {}}]":          "needs both match and annotations",
		"resources: [{annotations: {}}]":    "needs both match and annotations",
		"resources: [{match: {nick: a}}]":   `unknown key "nick"`,
		"resources: [{match: {name: [a]}}]": "expected one name",
		`resources: [{match: {name: "["}}]`: "expected one name",
		"resources: [{match: {name: }}]":    "expected one name",
		"resources: [{match: {labels: }}]":  "expected keys",
		"a: [":                              "c.yaml: line 1",
		strings.Repeat("#", MaxSize+1):      "larger than 1 MiB",

		"resources: [{match: {}, annotations: {helm.sh/resource-policy: keep}}]":   `unknown key "helm.sh/resource-policy"`,
		"resources: [{match: {}, annotations: {helm.sh/readiness-success: {.a}}}]": "quote a value",
	} {
		_, err := Parse("c.yaml", []byte(text))
		assert.ErrorContains(t, err, want, "%.80s", text)
	}
}

func TestSettingsOrderSubcharts(t *testing.T) {
	metrics := &manifest.Chart{Name: "metrics", DependsOn: []string{"own"}, Files: []string{ChartFile}}
	in := order.Input{Chart: &manifest.Chart{Subcharts: []*manifest.Chart{{Name: "db", Subcharts: []*manifest.Chart{metrics}}, {Name: "off", Disabled: true}}}}

	warnings, err := parse(t, "{weights: false, subcharts: {db/metrics: {depends-on: [disk]}, off/any: {depends-on: []}}}").Order(&in)
	require.NoError(t, err)
	assert.Equal(t, []string{"disk"}, metrics.DependsOn)
	assert.True(t, in.NoWeights)
	assert.Contains(t, fmt.Sprint(warnings), "of subchart db/metrics is not read")

	_, err = parse(t, "subcharts: {metrics: {depends-on: [disk]}}").Order(&in)
	assert.ErrorContains(t, err, `line 1 of c.yaml names "metrics", and there is no such subchart`)
}
