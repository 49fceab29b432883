package cli

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/progressive-helm/progressive-helm/internal/report"
)

type files map[string]string

// showing is a chart whose render fails and shows its values.
func showing(more files) fstest.MapFS {
	all := files{"Chart.yaml": "{apiVersion: v2, name: c, version: 1.0.0}", "templates/a.yaml": "{{ fail (toJson .Values) }}"}
	maps.Copy(all, more)
	folder := fstest.MapFS{}
	for name, content := range all {
		folder[name] = &fstest.MapFile{Data: []byte(content)}
	}
	return folder
}

// enter makes that chart the current folder.
func enter(t *testing.T, more files) {
	t.Chdir(t.TempDir())
	require.NoError(t, os.CopyFS(".", showing(more)))
}

func packed(t *testing.T, more files) string {
	folder := fstest.MapFS{}
	for name, file := range showing(more) {
		folder["c/"+name] = file
	}
	var archive bytes.Buffer
	zipped, _ := gzip.NewWriterLevel(&archive, gzip.BestSpeed)
	tarred := tar.NewWriter(zipped)
	require.NoError(t, errors.Join(tarred.AddFS(folder), tarred.Close(), zipped.Close()))
	return archive.String()
}

func TestEveryDocumentOfAValuesFileCounts(t *testing.T) {
	const file = "%YAML 1.1\n---\na: {b: 1, c: 1}\nd: [1]\n---\n# nothing\n--- {a: {c: yes}}\n---\r\nd: ['no']\r\n"
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write([]byte(file)) }))
	defer server.Close()
	for _, tc := range []struct{ name, flag string }{{"v", "--values=v"}, {"v", "--secret-values=v"}, {"v", "--values=" + server.URL}, {"values.yaml", "--wait"}} {
		enter(t, files{tc.name: file})
		_, _, log := run(t, "plan", "r", ".", "--offline", "-o", "json", tc.flag)
		assert.Contains(t, log, `{"a":{"b":1,"c":true},"d":["no"]}`, tc.flag)
		assert.Contains(t, log, "has 3 YAML documents", tc.flag)
	}

	enter(t, files{"values.yaml": "a: 1\n---\nprose"})
	_, _, log := run(t, "plan", "r", ".", "--offline", "-o", "json")
	assert.Regexp(t, `(?s)only the first YAML document of c/values.yaml is read.*\{"a":1\}`, log)
}

func TestSetFlagsOverruleEachOtherInHelmsOrder(t *testing.T) {
	enter(t, files{"text": "file"})
	cause := refused(t, "plan", "r", ".", "--offline", "--set-literal", "e=x,y", "--set-file", "d=text,e=text",
		"--set-string", "c=3,d=3", "--set", "b=2,c=2", "--set-json", "a=[1],b=1")
	assert.Contains(t, cause.Message, `{"a":[1],"b":2,"c":"3","d":"file","e":"x,y"}`)
}

func TestInputPastALimitOrMistypedIsRefusedWithItsRemedy(t *testing.T) {
	aliased := func(times int) string {
		return "a: &a " + strings.Repeat("x", 100_000) + "\nb: [" + strings.Repeat("*a,", times) + "]\n"
	}
	bomb, many := aliased(10_000), files{}
	for i := range 8 {
		many[fmt.Sprintf("charts/%d.tgz", i)] = packed(t, files{"values.yaml": aliased(150)})
	}
	for _, tc := range []struct {
		args  string
		files files
		want  string
	}{
		{". -f /dev/zero", nil, "/dev/zero is larger than 16 MiB"},
		{". --set-file a=/dev/zero", nil, "/dev/zero is larger than 16 MiB"},
		{". --config /dev/zero", nil, "larger than 1 MiB"},
		{". -f v", files{"v": bomb}, "v: its aliases expand to more than 16 MiB; use fewer"},
		{". -f v", files{"v": "a: " + strings.Repeat("[", 300) + strings.Repeat("]", 300)}, "v: line 1: it is nested more than 200 deep"},
		{". --config v", files{"v": bomb}, "v: its aliases expand"},
		{". --config v", files{"v": strings.Repeat("a:\n", 100_000)}, "more than 200 keys"},
		{".", files{"values.yaml": bomb}, "values.yaml: its aliases expand"},
		{".", files{"Chart.yaml": bomb}, "Chart.yaml: its aliases expand"},
		{".", files{"crds/a.yaml": bomb}, "crds/a.yaml: its aliases expand"},
		{"c.tgz", files{"c.tgz": packed(t, files{"charts/d.tgz": packed(t, files{"values.yaml": bomb})})}, "charts/d.tgz/values.yaml: its aliases expand"},
		{".", many, "unpacks to more than 100 MiB; .*helmignore"},
		{".", files{"big": strings.Repeat("x", 6<<20)}, `"big" is larger than .*helmignore`},
		{".", files{"old/values.yaml": bomb, ".helmignore": "old/"}, "execution error"},

		{". -f v", files{"v": "  a: 1\nb: 2"}, "v: yaml: line"},
		{". -f v", files{"v": "a: 1\n---\n- b"}, "v: document 2 is not a mapping"},
		{". -f v", files{"v": "```yaml\na: 1\n```"}, "Markdown fence from line 1"},
		{". --secret-values v", files{"v": "a:\n\tb: 1"}, "indent line 2 with spaces"},
		{". --config v", files{"v": "steps: 1\nweights:\u00a0no\n"}, "no-break space in line 2"},
	} {
		enter(t, tc.files)
		cause := refused(t, append([]string{"plan", "r", "--offline"}, strings.Fields(tc.args)...)...)
		assert.Regexp(t, tc.want, cause.Message+"; "+cause.Remedy)
	}
}

func TestInputAtALimitIsTakenAndOneMoreIsNot(t *testing.T) {
	padded := func(start string, size int) string { return start + strings.Repeat("x", size-len(start)) }
	for name, tc := range map[string]struct {
		args, file string
		limit      int
		of         func(n int) string
	}{
		"bytes of values":     {"-f v", "v", 16 << 20, func(n int) string { return padded("b: ["+strings.Repeat("[],", 1000)+"{c}]\na: ", n) }},
		"bytes of a set file": {"--set-file a=v", "v", 16 << 20, func(n int) string { return padded("", n) }},
		"bytes of settings":   {"--config v", "v", 1 << 20, func(n int) string { return padded("#", n) }},
		"bytes of a file":     {"", "big", 5 << 20, func(n int) string { return padded("", n) }},
		"mappings":            {"-f v", "v", 200, func(n int) string { return strings.Repeat("{a: ", n) + "1" + strings.Repeat("}", n) }},
		"lists":               {"", "values.yaml", 200, func(n int) string { return "a: " + strings.Repeat("[", n-1) + "1" + strings.Repeat("]", n-1) }},
	} {
		for n, want := range map[int]string{tc.limit: "execution error", tc.limit + 1: "larger than|nested more than"} {
			enter(t, files{tc.file: tc.of(n), ".helmignore": "v", "templates/a.yaml": `{{ fail "rendered" }}`})
			cause := refused(t, append([]string{"plan", "r", ".", "--offline"}, strings.Fields(tc.args)...)...)
			assert.Regexp(t, want, report.Head(cause.Message, 300), "%d %s", n, name)
		}
	}
}

func TestALinkLoopIsRefusedAndALinkIsFollowed(t *testing.T) {
	enter(t, nil)
	require.NoError(t, os.Symlink("templates", "beside"))
	assert.Contains(t, refused(t, "plan", "r", ".", "--offline").Message, "execution error")
	require.NoError(t, os.Symlink("..", "templates/up"))
	assert.Contains(t, refused(t, "plan", "r", ".", "--offline").Message, "up links to a folder that it is in")
}

func TestADeadlineEndsAPostRendererThatHangs(t *testing.T) {
	cause := refused(t, "plan", "r", chart, "--offline", "--deadline", "0.3", "--post-renderer", "sleep", "--post-renderer-args", "600")
	assert.Contains(t, cause.Message, "deadline")
}

func TestLabelsThatCannotBeStoredAreRefusedBeforeTheClusterIsAsked(t *testing.T) {
	for labels, want := range map[string]string{
		"a=1,owner=me":                   `"owner" is Helm's own`,
		"a b=1":                          `"a b" is not a label's key`,
		"branch=fix/it":                  `"fix/it" is not a label's value`,
		"example.com/a=1,b=,c=null,d=-1": `"-1" is not`,
	} {
		for _, command := range []string{"plan", "deploy"} {
			assert.Contains(t, refused(t, command, "r", chart, "--labels", labels).Message, want)
		}
	}
}

func TestStepsMayBeTypedLooselyAnywhere(t *testing.T) {
	const loose = " Preview ,\r\n 50 %\n\n2M\n"
	config := func(text string) string {
		path := filepath.Join(t.TempDir(), "c.yaml")
		require.NoError(t, os.WriteFile(path, fmt.Appendf(nil, text, loose), 0o600))
		return path
	}
	_, want, _ := run(t, "plan", "r", chart, "--offline", "--steps", "preview,50%,2m")
	require.Contains(t, want, "2m")
	for _, args := range [][]string{
		{"--steps", loose},
		{"--config", config("steps: %q")},
		{"--values", config("annotations: {progressive-helm.io/steps: %q}")},
	} {
		_, got, _ := run(t, append([]string{"plan", "r", chart, "--offline"}, args...)...)
		assert.Equal(t, want, got, args[0])
	}
}
