package cluster

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/progressive-helm/progressive-helm/test/fixture"
)

func podAt(version int) *unstructured.Unstructured {
	return fixture.Resource(fmt.Sprintf(`{apiVersion: v1, kind: Pod, metadata: {name: p, uid: u, resourceVersion: "%d"}}`, version)).Unstructured
}

func listAt(version int, items ...unstructured.Unstructured) *unstructured.UnstructuredList {
	list := &unstructured.UnstructuredList{Items: items}
	list.SetResourceVersion(fmt.Sprint(version))
	return list
}

func TestStoreNeverGoesBackBehindAWrite(t *testing.T) {
	for name, tc := range map[string]struct {
		history func(*cache)
		want    string
	}{
		"a write shows at once":             {func(s *cache) { s.wrote(podAt(5)) }, "5"},
		"a late event does not undo it":     {func(s *cache) { s.wrote(podAt(5)); s.observe(podAt(4), false) }, "5"},
		"nor a predecessor's deletion":      {func(s *cache) { s.wrote(podAt(5)); s.observe(podAt(4), true) }, "5"},
		"nor an older list":                 {func(s *cache) { s.wrote(podAt(5)); s.replace(listAt(4)) }, "5"},
		"a later event wins":                {func(s *cache) { s.wrote(podAt(5)); s.observe(podAt(6), false) }, "6"},
		"a late answer revives nothing":     {func(s *cache) { s.observe(podAt(6), true); s.wrote(podAt(5)) }, "6 deleted"},
		"a list shows a missed deletion":    {func(s *cache) { s.wrote(podAt(5)); s.replace(listAt(9)) }, "5 deleted"},
		"a list brings what the watch lost": {func(s *cache) { s.wrote(podAt(5)); s.replace(listAt(9, *podAt(8))) }, "8"},
		"our deletion outlasts an event":    {func(s *cache) { s.wrote(podAt(5)); s.deleted("p", "u"); s.observe(podAt(6), false) }, "6 terminating"},
		"and spares a successor":            {func(s *cache) { s.wrote(podAt(5)); s.deleted("p", "other") }, "5"},
	} {
		s := newCache()
		tc.history(s)
		o, deleted, err := s.get("p")
		assert.NoError(t, err)
		got := o.GetResourceVersion()
		if deleted {
			got += " deleted"
		}
		if o.GetDeletionTimestamp() != nil {
			got += " terminating"
		}
		assert.Equal(t, tc.want, got, name)
	}
}

func TestTailCutsBetweenLines(t *testing.T) {
	assert.Equal(t, "short\n", tail("short\n", 10))
	assert.Equal(t, "(cut)\nlast\n", tail("the first line\nlast\n", 10))
	assert.Equal(t, "(cut)\n", tail(strings.Repeat("x", 50), 10))

	for _, lines := range []int{2, 3, 4, 5, 6, 7, 8, 2_000_000} {
		text, err := readTail(strings.NewReader(strings.Repeat("noise\n", lines)+"why\n"), 12)
		require.NoError(t, err)
		assert.Equal(t, "(cut)\nnoise\nwhy\n", text, "after %d lines", lines)
	}
}

func TestStoreFindsPodsUnderTheirPresentOwner(t *testing.T) {
	s := newCache()
	owned := func(version int, owner types.UID) *unstructured.Unstructured {
		pod := podAt(version)
		pod.SetOwnerReferences([]metav1.OwnerReference{{UID: owner, Controller: new(true)}})
		return pod
	}
	count := func(owner types.UID) int {
		pods, err := under[metav1.Object](s, []types.UID{owner})
		assert.NoError(t, err)
		return len(pods)
	}
	s.observe(owned(1, "a"), false)
	s.observe(owned(2, "b"), false)
	assert.Equal(t, []int{0, 1}, []int{count("a"), count("b")})
	s.observe(owned(3, "b"), true)
	assert.Zero(t, count("b"))
	assert.Empty(t, s.byParent)
}

func TestStoreForgetsOnlyWhatWentLongAgo(t *testing.T) {
	s := newCache()
	for i := range 5 * minDeletedKept {
		pod := podAt(i)
		pod.SetName(fmt.Sprint(i))
		s.observe(pod, true)
	}
	assert.Less(t, len(s.gone), 2*minDeletedKept)
	assert.Contains(t, s.gone, fmt.Sprint(4*minDeletedKept))
}
