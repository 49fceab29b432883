package manifest

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func parse(t *testing.T, stream string) []Resource {
	t.Helper()
	resources, err := Parse(stream, "fallback.yaml")
	require.NoError(t, err)
	return resources
}

func TestParse(t *testing.T) {
	const a, b = "{apiVersion: v1, kind: ConfigMap, metadata: {name: a}}", "{apiVersion: v1, kind: Secret, metadata: {name: b}}"
	for name, tc := range map[string]struct {
		stream string
		want   []string
	}{
		"Helm's stream":       {"---\n# Source: x.yaml\n" + a + "\n---\n# Source: y.yaml\n" + b, []string{"ConfigMap/a x.yaml", "Secret/b y.yaml"}},
		"no source comment":   {a, []string{"ConfigMap/a fallback.yaml"}},
		"empty documents":     {"---\n\n---\n# only a comment\n---\nnull\n---\n" + a + "\n---\n", []string{"ConfigMap/a fallback.yaml"}},
		"BOM and CRLF":        {"\ufeff" + a + "\r\n---\r\n# Source: y.yaml\r\n" + b + "\r\n", []string{"ConfigMap/a fallback.yaml", "Secret/b y.yaml"}},
		"a list":              {"{apiVersion: v1, kind: List, items: [" + a + ", " + b + "]}", []string{"ConfigMap/a fallback.yaml", "Secret/b fallback.yaml"}},
		"a list of nothing":   {"apiVersion: v1\nkind: List\nitems:\n", nil},
		"a kind like a list":  {"{apiVersion: x/v1, kind: AllowList, metadata: {name: c}}", []string{"AllowList/c fallback.yaml"}},
		"a kind with items":   {"{apiVersion: x/v1, kind: Menu, metadata: {name: c}, items: [1]}", []string{"Menu/c fallback.yaml"}},
		"an indented divider": {"apiVersion: v1\nkind: ConfigMap\nmetadata: {name: a}\ndata:\n  f: |\n    ---\n    x", []string{"ConfigMap/a fallback.yaml"}},
	} {
		var got []string
		for _, r := range parse(t, tc.stream) {
			got = append(got, r.Key().String()+" "+r.Source)
		}
		assert.Equal(t, tc.want, got, name)
	}
}

func TestParseNamesTheTemplateAtFault(t *testing.T) {
	for document, want := range map[string]string{
		"metadata: {name: a}":                              "no apiVersion or no kind",
		"{apiVersion: v1, kind: Pod}":                      "a Pod has no metadata.name",
		"{apiVersion: v1, kind: Pod, metadata: {name: 7}}": "not a string",
		"a: [": "yaml",
	} {
		_, err := Parse("# Source: web/templates/x.yaml\n"+document, "")
		assert.ErrorContains(t, err, "web/templates/x.yaml: ")
		assert.ErrorContains(t, err, want)
	}
}

func TestFormatKeepsEveryValue(t *testing.T) {
	resources := parse(t, `{apiVersion: v1, kind: X, metadata: {name: a}, spec: {big: 9007199254740993, "on": "yes", none: null, text: "a\n---\nb"}}`)
	stream, err := Format(resources)
	require.NoError(t, err)
	assert.Equal(t, resources, parse(t, stream))
	assert.Contains(t, stream, "9007199254740993")
}

func TestHooksRunByWeightThenName(t *testing.T) {
	hook := func(name string, weight int, events ...Event) Hook {
		return Hook{Resource: parse(t, "{apiVersion: v1, kind: Pod, metadata: {name: "+name+"}}")[0], Weight: weight, Events: events}
	}
	var order []string
	for _, h := range HooksFor([]Hook{hook("a", 1, Test), hook("c", 0, PreInstall, Test), hook("b", 0, Test), hook("d", -1, PreInstall)}, Test) {
		order = append(order, h.GetName())
	}
	assert.Equal(t, []string{"b", "c", "a"}, order)
}

func TestDeletePolicies(t *testing.T) {
	pod := parse(t, "{apiVersion: v1, kind: Pod, metadata: {name: a}}")[0]
	crd := parse(t, "{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: a}}")[0]
	assert.True(t, Hook{Resource: pod}.DeletedOn(BeforeCreation), "the default")
	assert.False(t, Hook{Resource: pod}.DeletedOn(OnSuccess))
	assert.False(t, Hook{Resource: pod, Delete: []Policy{OnSuccess}}.DeletedOn(BeforeCreation), "any policy replaces the default")
	assert.False(t, Hook{Resource: crd, Delete: []Policy{OnSuccess}}.DeletedOn(OnSuccess))
}

func TestBudgetRoundsAsTheControllersDo(t *testing.T) {
	for _, tc := range []struct {
		workload                     string
		replicas, surge, unavailable int
	}{
		{`kind: Deployment, spec: {strategy: {rollingUpdate: {maxSurge: 25%, maxUnavailable: 25%}}}`, 3, 1, 0},
		{`kind: Deployment, spec: {strategy: {rollingUpdate: {maxSurge: 25%, maxUnavailable: 25%}}}`, 10, 3, 2},
		{`kind: Deployment, spec: {strategy: {rollingUpdate: {maxSurge: 0, maxUnavailable: 10%}}}`, 3, 0, 1},
		{`kind: DaemonSet, spec: {updateStrategy: {rollingUpdate: {maxUnavailable: 25%}}}`, 10, 0, 3},
		{`kind: StatefulSet`, 10, 0, 1},
	} {
		w, err := As[Workload](parse(t, "{apiVersion: apps/v1, metadata: {name: a}, "+tc.workload+"}")[0].Unstructured)
		require.NoError(t, err)
		surge, unavailable := w.Budget(tc.replicas)
		assert.Equal(t, [2]int{tc.surge, tc.unavailable}, [2]int{surge, unavailable}, "%s at %d", tc.workload, tc.replicas)
	}
}

func TestDataIsPlainText(t *testing.T) {
	secret := parse(t, "{apiVersion: v1, kind: Secret, metadata: {name: a}, data: {a: b25l, bad: '!', b: eA==}, stringData: {b: two}}")[0]
	assert.Equal(t, map[string]string{"a": "one", "b": "two"}, Data(secret.Unstructured))
}

func TestLegalChangesOnlyTheDocumentsWithTheIllegalKey(t *testing.T) {
	const plain = "---\n# Source: c/templates/a.yaml\nkind: ConfigMap # as written\napiVersion: v1\nmetadata: {name: a}\ndata: {text: " + GroupsAnnotation + "}\n"
	const annotations = "annotations: {" + GroupsAnnotation + `: '["db"]'}`
	stream := plain + "---\r\n# Source: c/templates/b.yaml\r\n{apiVersion: batch/v1, kind: Job, metadata: {name: b, " + annotations + "},\r\n" +
		" spec: {template: {metadata: {" + annotations + "}}}}\r\n"

	legal, err := Legal(stream)
	require.NoError(t, err)

	rest, kept := strings.CutPrefix(legal, plain)
	assert.True(t, kept, legal)
	assert.NotContains(t, rest, GroupsAnnotation)
	written, err := Parse(stream, "")
	require.NoError(t, err)
	stored, err := Parse(legal, "")
	require.NoError(t, err)
	assert.True(t, written[1].Legalize())
	assert.Equal(t, written[1].Object, stored[1].Object)
	assert.Equal(t, `Job/b has `+GroupsAnnotation+`: ["db"] (c/templates/b.yaml)`, written[1].Cite(GroupsAnnotation))
}

func TestNamesAsPeopleWriteThem(t *testing.T) {
	for _, text := range []string{`["b", "a"]`, "a,b", " b , a,\r\n", "a\r\nb\r\n\r\n", `["a", "a", " b"]`} {
		names, err := ParseNames(text)
		require.NoError(t, err)
		assert.Equal(t, []string{"a", "b"}, names, text)
	}
}
