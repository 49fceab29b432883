package shared

import (
	"testing"

	"github.com/Masterminds/semver/v3"
	"github.com/stretchr/testify/require"

	"github.com/progressive-helm/progressive-helm/internal/manifest"
)

func FuzzRequirements(f *testing.F) {
	for _, list := range []string{
		`[{name: a, version: "^1.2 || 3.x", repository: r}, {name: a, version: "1.0 - 1.4, !=1.3.1", repository: r}]`,
		"- name: a\n  repository: r\n  tags: [b]\n- {name: a, version: '>=1.0.0-0', repository: r}", "- name: a", "name: a", "[null]",
	} {
		f.Add(list, uint8(1), uint8(3), uint8(0))
	}
	f.Fuzz(func(t *testing.T, list string, major, minor, patch uint8) {
		all, err := requirements(&manifest.Chart{Name: "c", Annotations: map[string]string{requiredAnnotation: list}})
		if err != nil {
			require.ErrorContains(t, err, "c/Chart.yaml: annotation "+requiredAnnotation)
			return
		}
		// The library takes ranges of a limited length.
		if len(all) == 0 || len(intersection(all)) > 100 {
			return
		}
		within, err := semver.NewConstraint(intersection(all))
		require.NoError(t, err)
		version := semver.New(uint64(major), uint64(minor), uint64(patch), "", "")
		require.Equal(t, len(Unmet(all, version.String())) == 0, within.Check(version), within)
	})
}
