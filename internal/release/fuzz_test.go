package release

import (
	"fmt"
	"io"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	yamlv2 "go.yaml.in/yaml/v2"
	"helm.sh/helm/v3/pkg/chartutil"

	"github.com/progressive-helm/progressive-helm/internal/manifest"
)

func FuzzValues(f *testing.F) {
	for _, text := range []string{
		"a: yes\nb: '010'\nc: 010\nd: 2001-01-01\ne: 12345678901234567890\nf: ~\n1: 1.0\n", "a: &a {b: [1, 'no']}\nc: {<<: *a}\nd: |\n  x\n   y\n", "- a", "",
	} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if _, err := manifest.MeasureYAML([]byte(text)); err != nil {
			return
		}
		documents, err := parseValues([]byte(text))
		if err != nil || strings.Contains(text, "---") {
			return
		}
		helms, err := chartutil.ReadValues([]byte(text))
		require.NoError(t, err)
		if len(documents) == 0 {
			require.Empty(t, helms)
			return
		}
		var written any
		require.NoError(t, yamlv2.Unmarshal([]byte(text), &written))
		if strings.Count(fmt.Sprint(written), ":") != strings.Count(fmt.Sprint(helms), ":") {
			return // keys such as 1 and "1" have become one, and Helm leaves to chance which wins
		}
		require.Equal(t, helms.AsMap(), mergeDocuments("", documents, io.Discard))
		if later, err := parseValues([]byte("{}\n---\n" + text)); err == nil && text[0] < 0x80 {
			require.Equal(t, documents, later, "a later document is read as a first one is")
		}
	})
}
