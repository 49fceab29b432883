package manifest_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/progressive-helm/progressive-helm/internal/manifest"
	"github.com/progressive-helm/progressive-helm/test/fixture"
)

// managed returns an object with a body, of which a manager and Helm each own some fields.
func managed(body, manager, fields, helms string) *unstructured.Unstructured {
	return fixture.Resource(fmt.Sprintf(`{apiVersion: v1, kind: Secret, %s, metadata: {name: a, managedFields: [
		{manager: %s, fieldsType: FieldsV1, fieldsV1: %s}, {manager: helm, fieldsType: FieldsV1, fieldsV1: %s}]}}`, body, manager, fields, helms)).Unstructured
}

func plain(body string) *unstructured.Unstructured {
	return fixture.Resource("{apiVersion: v1, kind: Secret, metadata: {name: a}, " + body + "}").Unstructured
}

func TestEditsAreCarriedOntoAnotherFormOfTheObject(t *testing.T) {
	for name, tc := range map[string]struct{ live, fields, onto, want string }{
		"a field":  {`spec: {a: 2, b: 2}`, `{"f:spec": {"f:a": {}}}`, `spec: {a: 1, b: 1}`, `spec: {a: 2, b: 1}`},
		"a parent": {`spec: {a: {b: 2}}`, `{"f:spec": {"f:a": {".": {}, "f:b": {}}}}`, `other: 1`, `other: 1, spec: {a: {b: 2}}`},
		"a new item": {
			`env: [{name: A, value: new}, {name: B, value: b}]`, `{"f:env": {'k:{"name":"B"}': {".": {}, "f:name": {}, "f:value": {}}}}`,
			`env: [{name: A, value: old}]`, `env: [{name: A, value: old}, {name: B, value: b}]`,
		},
		"an item with a default key": {
			`ports: [{port: 80, protocol: TCP, to: 2}]`, `{"f:ports": {'k:{"port":80,"protocol":"TCP"}': {"f:to": {}}}}`,
			`ports: [{port: 53}, {port: 80, to: 1}]`, `ports: [{port: 53}, {port: 80, to: 2}]`,
		},
		"a member of a set": {`set: [a, b]`, `{"f:set": {'v:"b"': {}}}`, `set: [c]`, `set: [c, b]`},
		"a whole list":      {`args: [x, z]`, `{"f:args": {}}`, `args: [a]`, `args: [x, z]`},
		"a Secret's entry":  {`data: {k: bmV3}`, `{"f:data": {"f:k": {}}}`, `data: {k: bmV3}, stringData: {k: old}`, `data: {k: bmV3}, stringData: {}`},
	} {
		t.Run(name, func(t *testing.T) {
			edits, onto := manifest.Edits(managed(tc.live, "kubectl-edit", tc.fields, "{}")), plain(tc.onto)
			edited := manifest.Edited(onto, edits)
			assert.Equal(t, plain(tc.want), edited)
			for _, e := range edits {
				assert.False(t, e.In(onto))
				assert.True(t, e.In(edited))
			}
		})
	}
}

func TestWhatIsNoEdit(t *testing.T) {
	const body, parent, child = `spec: {a: {b: 1}}`, `{"f:spec": {"f:a": {".": {}}}}`, `{"f:spec": {"f:a": {"f:b": {}}}}`
	assert.Len(t, manifest.Edits(managed(body, "k9s", child, parent)), 1)
	assert.Empty(t, manifest.Edits(managed(body, "kube-controller-manager", child, parent)))
	assert.Empty(t, manifest.Edits(managed(body, "kubectl, subresource: status", child, parent)))
	assert.Empty(t, manifest.Edits(managed(body, "kubectl-create", parent, child)), "Helm has set all that is in it")
	assert.Empty(t, manifest.Edits(managed(`spec: {a: {}}`, "kubectl-create", parent, "{}")), "Helm has removed all that was in it")
	assert.Empty(t, manifest.Edits(nil))
}

func TestEditOfAnItemThatIsNotThereIsLeftOut(t *testing.T) {
	edits := manifest.Edits(managed(`ports: [{port: 81, to: 2}]`, "kubectl-edit", `{"f:ports": {'k:{"port":81}': {"f:to": {}}}}`, "{}"))
	assert.Len(t, edits, 1)
	assert.Equal(t, plain(`ports: [{port: 80}]`), manifest.Edited(plain(`ports: [{port: 80}]`), edits))
}
