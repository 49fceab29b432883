package manifest_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/progressive-helm/progressive-helm/internal/manifest"
	"github.com/progressive-helm/progressive-helm/test/fixture"
)

func TestOnlyEntriesMakeConfigurationDiffer(t *testing.T) {
	for _, tc := range []struct{ kind, a, b, want string }{
		{"ConfigMap", "data: {a: x}", "data: {a: x}, immutable: false", ""},
		{"ConfigMap", "data: {a: x, b: x, c: ''}", "data: {a: x, b: z, d: ''}", "b c d"},
		{"ConfigMap", "binaryData: {a: eA==}", "binaryData: {a: eQ==}", "a"},
		{"Secret", "data: {a: eA==, b: eA==}", "stringData: {a: x, b: z}", "b"},
	} {
		form := func(fields string) manifest.Resource {
			return fixture.Resource("{apiVersion: v1, kind: " + tc.kind + ", metadata: {name: app}, " + fields + "}")
		}
		a, b := form(tc.a), form(tc.b)
		assert.Equal(t, tc.want, strings.Join(manifest.DiffConfig(a.Key(), a.Unstructured, b.Unstructured).Entries, " "), tc.b)
	}
}

func TestCopiesTakeThePlaceOfJustTheirOriginals(t *testing.T) {
	// CONFIG and SECRET stand where the name is that of such an object. Both originals are named app, as is much else.
	const job = `{apiVersion: batch/v1, kind: Job, metadata: {name: app, namespace: prod}, spec: {template: {spec: {
  serviceAccountName: app, imagePullSecrets: [{name: SECRET}],
  initContainers: [{name: app, envFrom: [{configMapRef: {name: CONFIG}}, {secretRef: {name: SECRET}}, {secretRef: {name: other}}]}],
  containers: [{name: app, volumeMounts: [{name: app}], env: [{name: app, valueFrom: {configMapKeyRef: {name: CONFIG, key: app}}}, {name: b, valueFrom: {secretKeyRef: {name: SECRET, key: app}}}]}],
  volumes: [{name: app, configMap: {name: CONFIG, items: [{key: app, path: app}]}}, {name: b, secret: {secretName: SECRET}},
    {name: c, projected: {sources: [{configMap: {name: CONFIG}}, {secret: {name: SECRET}}]}}]}}}}`
	with := func(config, secret string) manifest.Resource {
		return fixture.Resource(strings.NewReplacer("CONFIG", config, "SECRET", secret).Replace(job))
	}
	got := with("app", "app")

	manifest.Copies{
		manifest.NewKey(manifest.ConfigMap, "prod", "app"): "config-copy", manifest.NewKey(manifest.Secret, "prod", "app"): "secret-copy",
		manifest.NewKey(manifest.Secret, "elsewhere", "other"): "wrong",
	}.Redirect(got.Unstructured)

	assert.Equal(t, with("config-copy", "secret-copy").Object, got.Object)
}
