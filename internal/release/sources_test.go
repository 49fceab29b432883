package release_test

import (
	"archive/tar"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/spf13/pflag"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/progressive-helm/progressive-helm/internal/release"
)

// folder writes files into a new folder. Unless one of them is Chart.yaml, they are the chart shop 1.0.0.
func folder(t *testing.T, files map[string]string) string {
	root := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(root, "Chart.yaml"), []byte(`{apiVersion: v2, name: shop, version: 1.0.0}`), 0o600))
	for path, text := range files {
		require.NoError(t, os.MkdirAll(filepath.Dir(filepath.Join(root, path)), 0o755))
		require.NoError(t, os.WriteFile(filepath.Join(root, path), []byte(text), 0o700))
	}
	return root
}

// isolated returns an environment that has none of the user's repositories, but these. The one named added has a stale index.
func isolated(t *testing.T, repositories string) *release.Env {
	home := folder(t, map[string]string{"repositories.yaml": "repositories: [" + repositories + "]", "added-index.yaml": "apiVersion: v1"})
	env := release.NewEnv()
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	env.AddFlags(flags)
	require.NoError(t, flags.Parse([]string{
		"--repository-cache", home, "--repository-config", filepath.Join(home, "repositories.yaml"), "--registry-config", filepath.Join(home, "registry.json"),
	}))
	return env
}

func load(t *testing.T, env *release.Env, source release.Source) *release.Chart {
	t.Helper()
	chart, err := env.Load(t.Context(), source, release.Values{}, io.Discard)
	require.NoError(t, err)
	return chart
}

// repository serves issuer 1.0.0, 1.1.0 and 2.0.0, and notes the last password that it was sent.
func repository(t *testing.T) (url string, password *atomic.Value) {
	password = &atomic.Value{}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, sent, _ := r.BasicAuth()
		password.Store(sent)
		if r.URL.Path == "/index.yaml" {
			fmt.Fprint(w, "apiVersion: v1\nentries:\n  issuer:\n")
			for _, version := range []string{"1.0.0", "1.1.0", "2.0.0"} {
				fmt.Fprintf(w, "  - {apiVersion: v2, name: issuer, version: %s, urls: [%[1]s.tgz]}\n", version)
			}
			return
		}
		text := fmt.Sprintf(`{apiVersion: v2, name: issuer, version: %s}`, strings.TrimSuffix(r.URL.Path[1:], ".tgz"))
		packed := gzip.NewWriter(w)
		archive := tar.NewWriter(packed)
		assert.NoError(t, archive.WriteHeader(&tar.Header{Name: "issuer/Chart.yaml", Size: int64(len(text)), Mode: 0o644}))
		fmt.Fprint(archive, text)
		assert.NoError(t, errors.Join(archive.Close(), packed.Close()))
	}))
	t.Cleanup(server.Close)
	return server.URL, password
}

func TestAWantedChartIsTheNewestInRangeAndGetsOnlyItsOwnHostsPassword(t *testing.T) {
	t.Setenv("HELM_CACHE_HOME", t.TempDir())
	home, atHome := repository(t)
	other, atOther := repository(t)
	added, atAdded := repository(t)
	env := isolated(t, fmt.Sprintf(`{name: added, url: %q, username: me, password: of-the-login}`, added))
	by := load(t, env, release.Source{Chart: home + "/2.0.0.tgz", Username: "me", Password: "of-the-flag"})

	for _, tc := range []struct {
		repository, want string
		sent             *atomic.Value
	}{{home, "of-the-flag", atHome}, {other, "", atOther}, {"@added", "of-the-login", atAdded}} {
		wanted, err := env.LoadWanted(t.Context(), release.Wanted{Name: "issuer", Versions: "^1", Repository: tc.repository}, by, io.Discard)
		require.NoError(t, err)
		assert.Equal(t, "issuer 1.1.0", wanted.String())
		assert.Equal(t, tc.want, tc.sent.Load())
	}
	for _, repository := range []string{"@unknown", "file://" + folder(t, nil)} {
		_, err := env.LoadWanted(t.Context(), release.Wanted{Name: "shop", Repository: repository}, by, io.Discard)
		assert.Error(t, err, repository)
	}
}

func TestMissingDependenciesAreFetchedOnlyOnRequest(t *testing.T) {
	t.Parallel()
	env := isolated(t, "")
	library := folder(t, map[string]string{"Chart.yaml": `{apiVersion: v2, name: common, version: 1.0.0, type: library}`})
	chart := folder(t, map[string]string{
		"Chart.yaml": fmt.Sprintf(`{apiVersion: v2, name: shop, version: 1.0.0, dependencies: [{name: common, version: 1.0.0, repository: "file://%s"}]}`, library),
	})

	_, err := env.Load(t.Context(), release.Source{Chart: library}, release.Values{}, io.Discard)
	assert.ErrorContains(t, err, "library")
	_, err = env.Load(t.Context(), release.Source{Chart: chart}, release.Values{}, io.Discard)
	assert.ErrorContains(t, err, "common")

	load(t, env, release.Source{Chart: chart, DependencyUpdate: true})
	assert.FileExists(t, filepath.Join(chart, "charts", "common-1.0.0.tgz"))
}

// renderOffline renders a chart of one template.
func renderOffline(t *testing.T, template string, values release.Values, options release.RenderOptions) (*release.Chart, *release.Revision, error) {
	env := isolated(t, "")
	chart, err := env.Load(t.Context(), release.Source{Chart: folder(t, map[string]string{"templates/one.yaml": template})}, values, io.Discard)
	require.NoError(t, err)
	offline, err := env.Offline("shop", release.DefaultKubeVersion, nil)
	require.NoError(t, err)
	revision, err := offline.Render(t.Context(), chart, release.History{}, nil, options)
	return chart, revision, chart.WithoutQuotes(err)
}

func TestLaterValuesOverruleEarlierOnesAndSecretsAreKnownByPath(t *testing.T) {
	t.Parallel()
	files := folder(t, map[string]string{
		"plain.yaml": "db: {user: first, host: first}\n---\ndb: {host: second}", "secret.yaml": "db: {pins: [12345678, word], empty: ''}", "text": "of a file",
	})
	values := release.Values{
		Files:   []release.ValuesFile{{Path: files + "/plain.yaml"}, {Path: files + "/secret.yaml", Secret: true}},
		SetJSON: []string{`db.user="json"`}, Set: []string{"db.user=set"}, SetFile: []string{"db.note=" + files + "/text"},
	}

	chart, revision, err := renderOffline(t, "", values, release.RenderOptions{})

	require.NoError(t, err)
	for key, want := range map[string]string{"user": "set", "host": "second", "note": "of a file"} {
		assert.Equal(t, []string{want}, revision.ValueAt(release.ValuePath{"db", key}))
	}
	assert.Equal(t, []release.SecretValue{
		{Path: release.ValuePath{"db", "empty"}},
		{Path: release.ValuePath{"db", "pins"}, Texts: []string{"12345678", "1.2345678e+07", "word"}},
	}, chart.Secrets())
}

const secretTemplate = "apiVersion: v1\nkind: Secret\nmetadata: {name: key}\nstringData: {key: open-sesame}\n"

func TestAPostRendererChangesAResourceButNotItsSource(t *testing.T) {
	t.Parallel()
	options := release.RenderOptions{PostRenderer: "sed", PostRendererArgs: []string{"-e", "/^#/d", "-e", "s/open-sesame/changed/"}}

	_, revision, err := renderOffline(t, secretTemplate, release.Values{}, options)

	require.NoError(t, err)
	assert.Equal(t, map[string]any{"key": "changed"}, revision.Resources[0].Object["stringData"])
	assert.Equal(t, "shop/templates/one.yaml", revision.Resources[0].Source)
}

func TestAFailedRenderingQuotesNoSecret(t *testing.T) {
	t.Parallel()
	_, _, err := renderOffline(t, secretTemplate, release.Values{}, release.RenderOptions{PostRenderer: "sh", PostRendererArgs: []string{"-c", "cat >&2; exit 1"}})
	require.ErrorContains(t, err, "kind: Secret")
	assert.NotContains(t, err.Error(), "open-sesame")

	_, _, err = renderOffline(t, "kind: Secret\ndata: {{ tpl .Values.key . }}", release.Values{SetLiteral: []string{"key=open-sesame{{"}}, release.RenderOptions{})
	require.ErrorContains(t, err, "tpl")
	assert.NotContains(t, err.Error(), "open-sesame")
}
