package cli

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/progressive-helm/progressive-helm/internal/report"
	"github.com/progressive-helm/progressive-helm/test/manual"
)

const chart = "../../examples/web"

// run runs the program with a kubeconfig that names no cluster.
func run(t *testing.T, args ...string) (code int, stdout, stderr string) {
	t.Setenv("KUBECONFIG", os.DevNull)
	t.Setenv("KUBERNETES_SERVICE_HOST", "")
	t.Setenv("HELM_KUBEAPISERVER", "")
	var out, errs strings.Builder
	code = Run(t.Context(), args, &out, &errs)
	return code, out.String(), errs.String()
}

func refused(t *testing.T, args ...string) report.Cause {
	t.Helper()
	code, stdout, stderr := run(t, append(args, "-o", "json")...)
	var r report.Report
	require.NoError(t, json.Unmarshal([]byte(stdout), &r), "%v", args)
	require.Equal(t, 2, code, "%v", args)
	require.Equal(t, report.Refused, r.Outcome)
	require.Contains(t, stderr, "✗ "+r.Summary)
	require.NotEmpty(t, r.Cause.Remedy, "%v", args)
	return *r.Cause
}

func TestNoArgumentsPrintHelp(t *testing.T) {
	code, stdout, _ := run(t)
	assert.Zero(t, code)
	assert.Contains(t, stdout, "deploy")
}

func TestBadInputIsRefusedWithItsCause(t *testing.T) {
	broken := filepath.Join(t.TempDir(), "broken.yaml")
	require.NoError(t, os.WriteFile(broken, []byte("a: [\n"), 0o600))
	for line, want := range map[string]string{
		"upgrade":            "upgrade needs a RELEASE",
		"install r":          "install needs a RELEASE before the CHART, or else --generate-name",
		"install r CHART -g": "cannot set --generate-name and also specify a name",
		"plan r CHART --offline --detailed-exitcode":       "an offline plan cannot know",
		"deploy r CHART -f secrets://prod.yaml":            "has no plugin for secrets://",
		"deploy r":                                         "deploy needs a CHART",
		"deploy r CHART more":                              `does not expect the argument "more"`,
		"deploy Shop CHART":                                "not a valid release name",
		"plan r CHART --offline -n pr-":                    "not a valid namespace",
		"deploy r ./absent":                                "not found",
		"deploy r .":                                       "Chart.yaml file is missing",
		"deploy r CHART --step 1":                          "unknown flag: --step",
		"deploy r CHART --steps half":                      `"half" is not a step`,
		"deploy r CHART --timeout soon":                    "use a duration",
		"deploy r CHART --timeout 0":                       "nothing can finish in no time",
		"deploy r CHART --test-retries -1":                 "0 or more",
		"deploy r CHART --on-failure shrug":                "use one of rollback, keep",
		"deploy r CHART --no-tests --require-tests":        "contradict",
		"deploy r CHART -f absent.yaml":                    "absent.yaml",
		"deploy r CHART -f " + broken:                      "broken.yaml",
		"deploy r CHART --set a":                           `key "a" has no value`,
		"deploy r CHART --junit " + broken + "/x":          "cannot write the report",
		"deploy r CHART --on-delete evict":                 "use one of skip, wait, drive",
		"deploy r CHART --config absent.yaml":              "absent.yaml",
		"deploy r CHART --config " + broken:                "broken.yaml: line 1",
		"deploy r CHART --order-by a/b/c":                  "the name of an annotation",
		"deploy r CHART --optional-deps ask":               "nobody to ask",
		"deploy r CHART --upgrade-shared --no-shared-deps": "contradicts",
		"plan r CHART --kube-version 1.30":                 "stand in for a cluster",
		"plan r CHART --offline --kube-version new":        `--kube-version "new"`,
		"rollback r first":                                 `"first" is not a revision`,
		"rollback r 1 2":                                   `does not expect the argument "2"`,
		"uninstall r --cascade orphan":                     "helm uninstall",
		"status":                                           "status needs a RELEASE",
		"status r --deadline soon":                         "use a duration",
		"deploy r CHART --wait=false":                      "always waited for",
		"deploy r CHART --wait=hookOnly":                   "always waited for",
		"deploy r CHART --atomic=false":                    "--on-failure keep",
		"deploy r CHART --force":                           "--force is not supported: replacing",
		"deploy r CHART --dry-run":                         "helm template",
		"deploy r CHART --server-side true":                "server side",
	} {
		args := strings.Fields(line)
		if len(args) > 2 && args[2] == "CHART" {
			args[2] = chart
		}
		cause := refused(t, args...)
		assert.Equal(t, report.InvalidInput, cause.Code, line)
		assert.Contains(t, cause.Message, want, line)
	}
}

func TestFlagsThatAskForWhatWeDoAnywayAreAccepted(t *testing.T) {
	cause := refused(t, "deploy", "r", chart, "-i", "--wait", "--wait=watcher", "--wait-for-jobs", "--atomic", "--rollback-on-failure=True",
		"--cleanup-on-fail", "--force=false", "--dry-run=none", "--server-side", "auto", "--colour", "never", "--on-failure", "Keep")
	assert.Equal(t, report.NoAccess, cause.Code, "it gets as far as the cluster")
	assert.Contains(t, cause.Message, "kubeconfig")
}

func TestPlanOfflineNeedsNoClusterAndIsTheSameEachTime(t *testing.T) {
	args := []string{"plan", "shop", "../../examples/shop", "--offline"}
	code, text, _ := run(t, args...)
	assert.Zero(t, code)
	page := manual.Pages(t, "../..")["docs/reference/plan.md"]
	for part := range strings.SplitSeq(regexp.MustCompile("(?s)--offline\n(.*?)```").FindStringSubmatch(page)[1], "…\n") {
		assert.Contains(t, text, part, "the manual's example is real")
	}
	assert.NotContains(t, text, "change-this-one")
	for range 5 {
		_, again, _ := run(t, args...)
		assert.Equal(t, text, again)
	}

	_, graph, _ := run(t, append(args, "-o", "mermaid")...)
	assert.Regexp(t, `^flowchart LR\n(?s).*n3 --> n4\n$`, graph)
}

func TestPlanOfflineKnowsTheHooksOfAFirstInstall(t *testing.T) {
	dir := t.TempDir()
	require.NoError(t, os.CopyFS(dir, fstest.MapFS{
		"Chart.yaml": {Data: []byte("{apiVersion: v2, name: c, version: 1.0.0}")},
		"templates/all.yaml": {Data: []byte(`
{apiVersion: v1, kind: Pod, metadata: {name: setup, annotations: {helm.sh/hook: post-install}}}
---
{apiVersion: apps/v1, kind: Deployment, metadata: {name: web}, spec: {template: {spec: {initContainers: [{args: [await, setup]}]}}}}`)},
	}))
	_, text, _ := run(t, "plan", "r", dir, "--offline")
	assert.Contains(t, text, "names hook Pod/setup")
	assert.NotContains(t, text, "a rollback does not undo", "no upgrade runs it")
}

func TestEveryViewIsWrittenEvenForARefusal(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "new")
	_, stdout, _ := run(t, "deploy", "r", chart, "--bogus", "-o", "yaml", "--report", dir+"/json", "--markdown", dir+"/md", "--junit", dir+"/xml")
	assert.Contains(t, stdout, "outcome: refused")
	for name, want := range map[string]string{"json": `"outcome": "refused"`, "md": "## ❌ Usage error", "xml": `failures="1"`} {
		content, err := os.ReadFile(filepath.Join(dir, name))
		require.NoError(t, err)
		assert.Contains(t, string(content), want)
	}
}

func TestACrashIsNotARefusal(t *testing.T) {
	for _, tc := range []struct {
		command, summary string
		code             int
	}{
		{"deploy", "Failed: the release is not restored", 3},
		{"plan", "Crashed while planning r", 3},
		{"status", "Crashed while reading the status of r", 3},
		{"test", "Crashed while testing r", 1},
	} {
		a := newApp(Call{Stdout: io.Discard, Stderr: io.Discard})
		a.command = tc.command
		a.run("r", func(*report.Recorder) (report.Outcome, *report.Cause) { panic("boom") })
		assert.Equal(t, tc.code, a.result.ExitCode())
		assert.Equal(t, tc.summary, a.result.Summary)
		assert.Contains(t, a.result.Cause.Message, "boom")
		assert.Equal(t, tc.command == "deploy", strings.Contains(a.result.Cause.Remedy, "progressive-helm abort r"), a.result.Cause.Remedy)
	}
}

func TestReferenceNamesEveryFlag(t *testing.T) {
	pages := manual.Pages(t, "../..")
	reference := pages["docs/reference/commands.md"] + pages["docs/reference/helm.md"]
	for _, command := range []string{"deploy", "plan", "status", "test", "promote", "abort", "rollback", "uninstall", "upgrade", "install"} {
		_, help, _ := run(t, command, "--help")
		flags := regexp.MustCompile(`(?m)^ +(?:-\w, )?(--[a-z-]+)`).FindAllStringSubmatch(help, -1)
		require.NotEmpty(t, flags)
		for _, flag := range flags {
			assert.True(t, regexp.MustCompile("`"+flag[1]+"[` =]").MatchString(reference), flag[1])
		}
	}
}

func TestSecretValuesTakeTheirPlaceAmongTheFilesAndMayBeAPipe(t *testing.T) {
	dir := t.TempDir()
	require.NoError(t, os.CopyFS(dir, fstest.MapFS{
		"Chart.yaml":       {Data: []byte("{apiVersion: v2, name: c, version: 1.0.0}")},
		"templates/a.yaml": {Data: []byte("{{ fail (toJson .Values) }}")},
		"first":            {Data: []byte("{a: first, b: first}")},
		"last":             {Data: []byte("{c: last}")},
	}))
	pipe, writer, err := os.Pipe()
	require.NoError(t, err)
	defer pipe.Close()
	_, err = writer.WriteString("{b: open-sesame, c: hidden, list: [{x: 1}]}")
	require.NoError(t, errors.Join(err, writer.Close()))

	cause := refused(t, "plan", "r", dir, "--offline", "-f", dir+"/first", "--secret-values", fmt.Sprint("/dev/fd/", pipe.Fd()), "-f", dir+"/last,"+dir+"/last", "--set", "list[0].y=2")
	assert.Contains(t, cause.Message, `{"a":"first","b":"[redacted]","c":"last","list":[{"x":1,"y":2}]}`)
}

func TestVersionAndCompletion(t *testing.T) {
	for line, want := range map[string]string{
		"version":                           `^progressive-helm \S* \w+/\w+\n$`,
		"--version":                         `^progressive-helm \S* \w+/\w+\n$`,
		"completion bash":                   "complete -o default",
		"__complete dep":                    "^deploy\t",
		"__complete deploy r c --on-fail":   "^--on-failure\t",
		"__complete status r --on-delete d": "drive\n",
		"__complete plan r c --output m":    "mermaid\n",
	} {
		code, stdout, _ := run(t, strings.Fields(line)...)
		assert.Zero(t, code, line)
		assert.Regexp(t, want, stdout, line)
	}
}

func TestASecretFilesSyntaxErrorQuotesNothing(t *testing.T) {
	for content, want := range map[string]string{
		"a: 1\nb: open-sesame: x\n": "is not valid YAML at line 2",
		"a: *open-sesame":           "is not a YAML mapping, or has a value that needs quotes",
	} {
		path := filepath.Join(t.TempDir(), "secret.yaml")
		require.NoError(t, os.WriteFile(path, []byte(content), 0o600))
		assert.Equal(t, "cannot read the values: "+path+" "+want, refused(t, "plan", "r", chart, "--offline", "--secret-values", path).Message)
	}
}
