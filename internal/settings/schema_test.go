package settings

import (
	"bytes"
	"encoding/json"
	"maps"
	"os"
	"slices"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/yaml"

	"github.com/progressive-helm/progressive-helm/internal/manifest"
)

const schemaFile = "../../docs/progressive-helm.schema.json"

func TestSchemaHasEveryAnnotation(t *testing.T) {
	data, err := os.ReadFile(schemaFile)
	require.NoError(t, err)
	var schema struct {
		Definitions struct {
			Annotations struct{ Properties map[string]any }
		}
	}
	require.NoError(t, json.Unmarshal(data, &schema))
	assert.ElementsMatch(t, manifest.Settable, slices.Collect(maps.Keys(schema.Definitions.Annotations.Properties)))
}

func TestSchemaAndParserAgree(t *testing.T) {
	schema, err := jsonschema.NewCompiler().Compile(schemaFile)
	require.NoError(t, err)
	example, err := os.ReadFile("../../examples/shop/" + ChartFile)
	require.NoError(t, err)
	for text, valid := range map[string]bool{
		string(example):                          true,
		"":                                       true,
		"steps: [preview, 1, 25%, 1m30s]":        true,
		"steps: preview,10%":                     true,
		"order-by: argocd.argoproj.io/sync-wave": true,
		"resources: [{match: {kind: Job, name: '*-db', chart: db, labels: {tier: 1}}, annotations: {progressive-helm.io/recreate: true}}]": true,
		"resources: [{match: {}, annotations: {progressive-helm.io/depends-on: [a, db/*], werf.io/weight: -1}}]":                           true,

		"{weights: false, subcharts: {api: {depends-on: [db]}}}": true,

		"{steps: [1, pause], gates: [{name: a, interval: 5, match: {}, webhook: {url: 'http://a', headers: {A: $B}}}]}": true,
		"gates: [{name: a, timeout: 1m, prometheus: {service: 'a/b:1', query: up, min: 1}}]":                            true,
		"gates: [{name: a, prometheus: {service: 'a/b:1', query: up}}]":                                                 false,
		"gates: [{name: a, webhook: {url: 'http://a', service: 'a/b:1'}}]":                                              false,
		"gates: [{name: a, webhook: {url: 'http://a', headers: {A: b}}}]":                                               false,
		"gates: [{name: a, webhook: {url: 'http://a', max: 1}}]":                                                        false,

		"gates: [{name: a, failureLimit: 2, warnOnly: true, webhook: {url: 'http://a'}}]": true,
		"gates: [{name: a, failureLimit: -1, webhook: {url: 'http://a'}}]":                false,

		"checks: [/a, {path: '/b?c=d', workload: Deployment/web, port: 80, scheme: https, host: a.example, headers: {A: $B}, status: 401, text: ok}]": true,
		"checks: [{path: /, port: http, status: 2xx}]": true,
		"checks: [a]":                          false,
		"checks: [{status: 200}]":              false,
		"checks: [{path: /, status: 99}]":      false,
		"checks: [{path: /, port: 70000}]":     false,
		"checks: [{path: /, method: POST}]":    false,
		"checks: [{path: /, headers: {A: b}}]": false,

		"weights: maybe":                  false,
		"subcharts: {api: {after: [db]}}": false,
		"step: [1]":                       false,
		"steps: [half]":                   false,
		"steps: [0]":                      false,
		"order-by: [a]":                   false,
		"resources: [{match: {}}]":        false,
		"resources: [{match: {nick: a}, annotations: {}}]":                       false,
		"resources: [{match: {}, annotations: {helm.sh/resource-policy: keep}}]": false,
	} {
		data, err := yaml.YAMLToJSON([]byte(text))
		require.NoError(t, err)
		document, err := jsonschema.UnmarshalJSON(bytes.NewReader(data))
		require.NoError(t, err)
		assert.Equal(t, valid, schema.Validate(document) == nil, "the schema: %s", text)
		_, err = Parse("c.yaml", []byte(text))
		assert.Equal(t, valid, err == nil, "the parser: %s", text)
	}
}
