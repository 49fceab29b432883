package manifest

import (
	"encoding/json"
	"slices"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/require"
)

func FuzzNamesAndNeeds(f *testing.F) {
	for _, text := range []string{"b, a\r\n,a", `["a", " b/c "]`, "[a]", "secret/a, ns/deployments.apps/b", "a//b", ""} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		names, err := ParseNames(text)
		if err != nil || !utf8.ValidString(text) {
			return
		}
		require.True(t, slices.IsSorted(names))
		require.NotContains(t, names, "")
		list, _ := json.Marshal(append([]string{""}, names...))
		again, err := ParseNames(string(list))
		require.NoError(t, err)
		require.True(t, slices.Equal(names, again), again)

		needs, err := ParseNeeds(text)
		if err != nil {
			require.ErrorContains(t, err, "use kind/name")
			return
		}
		require.Len(t, needs, len(names))
		for i, need := range needs {
			require.Equal(t, names[i], need.String())
		}
	})
}

func FuzzStream(f *testing.F) {
	const object = "{apiVersion: v1, kind: A, metadata: {name: a, annotations: {" + GroupsAnnotation + ": b}}}"
	for _, stream := range []string{
		"---\n# Source: c/a.yaml\n" + object + "\n---\r\n" + object, "{apiVersion: v1, kind: List, items: [" + object + "]}",
		"{kind: List, items: [1, null]}", "# nothing\n---\n", "- a", object + "\n--- # next\n" + object, "---\n---\n" + object + "\n---",
	} {
		f.Add(stream)
	}
	keys := func(resources []Resource) (all []Key) {
		for _, r := range resources {
			all = append(all, r.Key())
		}
		return all
	}
	f.Fuzz(func(t *testing.T, stream string) {
		resources, err := Parse(stream, "c/a.yaml")
		if err != nil {
			return
		}
		legal, err := Legal(stream)
		require.NoError(t, err)
		again := parse(t, legal)
		require.Equal(t, keys(resources), keys(again))
	})
}
