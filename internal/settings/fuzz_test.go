package settings

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/progressive-helm/progressive-helm/internal/manifest"
	"github.com/progressive-helm/progressive-helm/internal/report"
)

func FuzzSettings(f *testing.F) {
	for _, text := range []string{
		"steps: [preview, 10%]\norder-by: a/b\nweights: no\nsubcharts: {db: {depends-on: [a]}}\n",
		"resources:\n- &r {match: {kind: '*', labels: {tier: 1}}, annotations: {progressive-helm.io/steps: [1, 2m]}}\n- *r\n- {<<: *r}\n",
		"gates: [{name: a, match: {}, prometheus: {service: 'a/b:1/c', query: $NEW_PODS, max: 1}}, {name: b, webhook: {url: 'http://a', headers: {a: $b}}}]",
		"resources: &a [*a]", "&a {<<: *a}", "? [a]\n: b", "steps: 1\n---\n", "~: 1", "{[a]: b, <<: {}}", "{<<: {[a]: b}}", "<<: {{a: b}: c}",
	} {
		f.Add([]byte(text))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		s, err := Parse("c.yaml", data)
		if err != nil {
			cause := report.CauseOf(err, report.Internal)
			require.Equal(t, report.InvalidInput, cause.Code)
			require.Regexp(t, `^c\.yaml: \S`, cause.Message)
			require.NotEmpty(t, cause.Remedy)
			require.Zero(t, s)
			return
		}
		once, twice := release(), release()
		s.Annotate(once, nil)
		s.Over(s).Annotate(twice, nil)
		require.Equal(t, once, twice)
		for i, r := range once {
			require.Equal(t, release()[i].Object, r.Object, "nothing is written")
			for key := range r.Added {
				require.Contains(t, manifest.Settable, key)
			}
		}
	})
}
