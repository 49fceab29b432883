package release

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"helm.sh/helm/v3/pkg/release"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/progressive-helm/progressive-helm/test/fixture"
)

func TestBaseOfAHistory(t *testing.T) {
	for _, tc := range []struct {
		statuses []release.Status
		want     int
	}{
		{[]release.Status{"superseded", "deployed"}, 2},
		{[]release.Status{"deployed", "failed", "pending-upgrade"}, 1},
		{[]release.Status{"failed", "failed"}, 2},
		{[]release.Status{"failed", "pending-upgrade"}, 1},
		{[]release.Status{"pending-install"}, 0},
		{[]release.Status{"superseded", "uninstalled"}, 0},
		{[]release.Status{"deployed", "uninstalled", "pending-install"}, 0},
	} {
		var records []*release.Release
		for i, status := range tc.statuses {
			records = append(records, &release.Release{Version: i + 1, Info: &release.Info{Status: status}})
		}
		got := 0
		if base := baseOf(records); base != nil {
			got = base.Version
		}
		assert.Equal(t, tc.want, got, "%v", tc.statuses)
	}
}

func TestPatchesMergeAsHelms(t *testing.T) {
	const builtIn, custom = "apiVersion: v1, kind: ConfigMap", "apiVersion: a.io/v1, kind: A"
	for _, tc := range []struct{ name, kind, previous, next, live, want string }{
		{"drift is mended, others' fields stay", builtIn, "a: one, b: one", "a: one, c: two", "a: drift, b: one, d: other", "a: one, c: two, d: other"},
		{"a custom resource keeps its drift", custom, "a: one, b: one", "a: one, c: two", "a: drift, b: one, d: other", "a: drift, c: two, d: other"},
		{"adoption removes nothing", builtIn, "", "a: one", "a: theirs, d: other", "a: one, d: other"},
		{"nor from a custom resource", custom, "", "a: one", "a: theirs, d: other", "a: one, d: other"},
	} {
		object := func(data string) *unstructured.Unstructured {
			if data == "" {
				return nil
			}
			return fixture.Resource("{" + tc.kind + ", metadata: {name: o}, data: {" + data + "}}").Unstructured
		}
		p, err := diff(object(tc.previous), object(tc.next), object(tc.live))
		require.NoError(t, err)
		after, err := p.applyTo(object(tc.live))
		require.NoError(t, err)
		assert.Equal(t, object(tc.want), after, tc.name)
	}
}

func TestAdoptionNeedsHelmsMarksForThisRelease(t *testing.T) {
	ours, theirs := &Release{Name: "r", Namespace: "shop"}, &Release{Name: "r", Namespace: "other"}
	plain := fixture.Resource("{apiVersion: v1, kind: ConfigMap, metadata: {name: o, annotations: null, labels: {empty: null}}}").Unstructured
	assert.NoError(t, ours.CheckAdoption(ours.withOwnership(plain)))
	assert.ErrorContains(t, ours.CheckAdoption(theirs.withOwnership(plain)), "it belongs to release other/r")
	assert.ErrorContains(t, ours.CheckAdoption(plain), "not managed by Helm")
}

func TestDefaultTargetOfARollback(t *testing.T) {
	for statuses, want := range map[string]int{
		"deployed":                             0,
		"superseded superseded deployed":       2,
		"superseded failed deployed":           1,
		"superseded superseded* deployed":      1,
		"superseded deployed failed":           2,
		"superseded deployed pending-upgrade":  2,
		"superseded uninstalled":               2,
		"superseded superseded~ failed":        1,
		"superseded uninstalled!":              1,
		"superseded deployed pending-rollback": 1,
		"failed deployed":                      0,
	} {
		var records []*release.Release
		for i, word := range strings.Fields(statuses) {
			status := strings.TrimRight(word, "*~!")
			description := map[string]string{"*": `Upgrade "r" failed: timed out`, "~": underway, "!": "Uninstallation complete" + hadFailed}[word[len(status):]]
			records = append(records, &release.Release{Version: i + 1, Info: &release.Info{Status: release.Status(status), Description: description}})
		}
		got := 0
		if target := targetOf(records, 0); target != nil {
			got = target.Version
		}
		assert.Equal(t, want, got, statuses)
	}
}
