package action

// These steps run in the test's own process, and ask no cluster.

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/progressive-helm/progressive-helm/internal/report"
	fake "github.com/progressive-helm/progressive-helm/test/githubtest"
)

type with = map[string]string

type job struct {
	*fake.Job

	t *testing.T
}

// newJob checks out a chart, whose render fails and shows its values if it gets the value "show".
func newJob(t *testing.T) *job {
	j := &job{Job: fake.NewJob(t, "../../action.yml"), t: t}
	t.Chdir(j.Workspace)
	for _, name := range []string{"KUBECONFIG", "KUBERNETES_SERVICE_HOST", "HELM_KUBEAPISERVER", "HELM_NAMESPACE", "PROGRESSIVE_HELM_CONTAINER"} {
		t.Setenv(name, "")
	}
	t.Setenv("KUBECONFIG", os.DevNull)
	t.Setenv("TMPDIR", t.TempDir())
	j.write("chart/Chart.yaml", "{apiVersion: v2, name: web, version: 1.0.0}")
	j.write("chart/templates/a.yaml", "{apiVersion: v1, kind: ConfigMap, metadata: {name: a}}\n{{ if .Values.show }}{{ fail (toJson .Values) }}{{ end }}")
	return j
}

func (j *job) write(path, content string) {
	require.NoError(j.t, os.MkdirAll(filepath.Dir(path), 0o755))
	require.NoError(j.t, os.WriteFile(path, []byte(content), 0o644))
}

// ran is a step that has ended.
type ran struct {
	*fake.Step

	code int
	log  string
}

func (j *job) runWith(step *fake.Step, variables with, entry func(context.Context, io.Writer, io.Writer) int) ran {
	for name, value := range variables {
		j.t.Setenv(name, value)
	}
	var log strings.Builder
	code := entry(j.t.Context(), &log, &log)
	for name := range variables {
		require.NoError(j.t, os.Unsetenv(name))
	}
	return ran{step, code, log.String()}
}

// plan runs an offline plan, unless the inputs say otherwise.
func (j *job) plan(inputs with) ran {
	all := with{"command": "plan", "offline": "true", "release": "shop", "chart": "chart"}
	maps.Copy(all, inputs)
	step := j.Step(all)
	return j.runWith(step, step.Variables(), Run)
}

func (j *job) post(main ran) ran {
	step := main.Post()
	return j.runWith(step, step.Variables(), Post)
}

func (j *job) comment() string {
	require.Len(j.t, j.State().Comments, 1)
	return j.State().Comments[0].GetBody()
}

func TestAStepReportsEverywhereAndCleansUp(t *testing.T) {
	j := newJob(t)
	step := j.plan(with{"values": "a: 1", "namespace": "prod"})
	require.Zero(t, step.code, step.log)

	out := step.Outputs()
	assert.Equal(t, with{
		"outcome": "planned", "summary": "Planned shop offline, as an upgrade of every workload: 1 layer", "revision": "0", "previous-revision": "0",
		"changed": "false", "cause": "", "cause-message": "", "url": "", "notes": "", "report": out["report"],
	}, out)
	var r report.Report
	require.NoError(t, json.Unmarshal([]byte(read(t, out["report"])), &r))
	assert.Equal(t, "prod", r.Namespace)
	assert.Contains(t, j.comment(), step.Summary())
	assert.Equal(t, []string{"pending", "success"}, j.States(fake.Head))
	assert.Equal(t, "progressive-helm: plan shop in prod", j.State().Statuses[fake.Head][1].GetContext())
	assert.Empty(t, fake.Commands(step.log))

	requests := len(j.State().Requests)
	post := j.post(step)
	assert.Equal(t, []any{0, "", "", requests}, []any{post.code, post.log, post.Summary(), len(j.State().Requests)})
	left, _ := filepath.Glob(j.Temp + "/progressive-helm*.*")
	scratch, _ := filepath.Glob(os.TempDir() + "/*")
	assert.Equal(t, []string{out["report"]}, append(left, scratch...))
}

func TestValuesOverruleEachOtherInOrderHoweverTheyAreTyped(t *testing.T) {
	j := newJob(t)
	j.write("one.yaml", "{a: one, b: one, c: one, d: one, e: one}")
	j.write("two and.yaml", "\ufeffb: two\r\nc: two\r\n")
	step := j.plan(with{
		"value-files":   "\r\n one.yaml \r\n# the region's\r\n\r\ntwo and.yaml\r\n",
		"values":        "---\n  c: own\n  d: own\n  show: true\n---\n",
		"secret-values": "d: hid\n---\ne: hid",
		"set":           "- e=set\r- f={1,2}",
		"no-tests":      " Yes ",
		"steps":         "[Preview, 10%, 2]",
		"skip-test":     "[ab]*",
	})
	assert.Contains(t, step.Outputs()["cause-message"], `{"a":"one","b":"two","c":"own","d":"hid","e":"set","f":[1,2],"show":true}`)
}

func TestATemplatesFaultIsAnnotatedWithItsLineAndWithoutSecrets(t *testing.T) {
	j := newJob(t)
	step := j.plan(with{"check": "true", "values": "show: " + fake.Token, "secret-values": "db: {passwords: [open-sesame], pin: 12345678}"})
	assert.Equal(t, 2, step.code)
	require.Len(t, fake.Commands(step.log), 1)
	assert.Regexp(t, `^::error file=chart/templates/a.yaml,line=2,title=Could not plan.*::cannot render web`, fake.Commands(step.log)[0])
	assert.Equal(t, "chart/templates/a.yaml", j.State().Checks[0].Annotations[0].GetPath())

	assert.Contains(t, step.log, `{"db":{"passwords":["[redacted]"],"pin":[redacted]},"show":"[redacted]"}`)
	everything := fmt.Sprint(step.log, step.Summary(), step.Outputs(), j.comment(), j.State().Statuses, j.State().Checks[0].Annotations, read(t, step.Outputs()["report"]))
	assert.NotRegexp(t, "open-sesame|12345678|"+fake.Token, everything)
}

func TestBadInputsAreRefusedWithTheirRemedyAndFailTheStatus(t *testing.T) {
	for want, inputs := range map[string]with{
		"there is no input values-file.*write value-files":           {"values-file": "a.yaml"},
		"there is no input namespcae.*write namespace":               {"namespcae": "a"},
		"there is no input version.*write chart-version":             {"version": "1.0.0"},
		"there is no input colours.*there is no input zzz":           {"colours": "1", "zzz": "1"},
		`there is no command "upgrade".*use deploy, plan`:            {"command": "upgrade", "offline": ""},
		"plan needs the chart input":                                 {"chart": " "},
		"deploy does not take the offline input":                     {"command": ""},
		"uninstall does not take the revision input":                 {"command": "uninstall", "offline": "false", "revision": "3"},
		"there is no dry run":                                        {"dry-run": "true"},
		`the no-tests input is "maybe".*use true or false`:           {"no-tests": "maybe"},
		`"half" is not a step`:                                       {"steps": "half"},
		`"--help" is not a valid release name`:                       {"release": "--help"},
		"values input is not a YAML mapping.*value-files":            {"values": "prod.yaml"},
		"secret-values input is not valid YAML at line 2":            {"secret-values": "a: 1\nb: open-sesame: x\n"},
		"secret-values input is not valid YAML.*quotes":              {"secret-values": "a: *open-sesame"},
		"values input is not a YAML mapping.*key: value":             {"values": "a: 1\n---\n- b"},
		"values input is not valid YAML at line.*indentation":        {"values": "  a: 1\nb: 2"},
		"values input is not valid YAML.*line 2 with spaces":         {"values": "a:\n\tb: 2"},
		"values input: line 1: it is nested more than":               {"values": "a: &a [*a]"},
		"kubeconfig input is neither a kubeconfig nor":               {"kubeconfig": "open-sesame"},
		"kubeconfig input is not valid YAML.*line breaks":            {"kubeconfig": "clusters: - name: open-sesame users: - a"},
		"kubeconfig input is base64, but not of":                     {"kubeconfig": strings.Repeat("YWJj", 100) + "Y"},
		"there is no input github-token.*write token":                {"github-token": "t"},
		"item 2 of the set input has a dash":                         {"set": "a=1\n--set b=open-sesame"},
		"item 1 of the set input has a dash":                         {"set": "a=1, b=2"},
		"item 1 of the set-json input has a dash":                    {"set-json": "a = 1"},
		"item 1 of the set-string input has quotes":                  {"set-string": `a="open-sesame"`},
		`--timeout cannot be "soon".*correct the input of that name`: {"timeout": "soon"},
		"login 2 of registry-logins is not HOST USER":                {"registry-logins": "a.example.com me open-sesame\nb.example.com open-sesame"},
		"registry-logins and registry-config contradict":             {"registry-logins": "a.example.com me word", "registry-config": "a.json"},
		"name the environment":                                       {"deployment": "True"},
		"give a commit's full SHA":                                   {"commit": "main"},
		"give a pull request's number":                               {"pull-request": "first"},
		`the report-timeout input is "soon"`:                         {"report-timeout": "soon"},
	} {
		t.Run(want, func(t *testing.T) {
			j := newJob(t)
			step := j.plan(inputs)
			assert.Equal(t, []any{2, "refused", "invalid-input"}, []any{step.code, step.Outputs()["outcome"], step.Outputs()["cause"]})
			assert.Regexp(t, "(?s)"+want, step.log)
			assert.Contains(t, step.log, "What to do: ")
			assert.Equal(t, []string{"pending", "failure"}, j.States(fake.Head))
			assert.NotContains(t, fmt.Sprint(j.State().Comments)+strings.ReplaceAll(step.log, "::add-mask::open-sesame", ""), "open-sesame")
		})
	}
}

func TestInputsOfAnotherCommandAreIgnoredAndSaidToBe(t *testing.T) {
	step := newJob(t).plan(with{"command": "PLAN", "ignore-not-found": "true", "atomic": "true"})
	assert.Zero(t, step.code)
	assert.Contains(t, step.log, "plan has no use for the inputs ignore-not-found")
}

func kubeconfig(server, user string) string {
	return fmt.Sprintf("current-context: c\ncontexts: [{name: c, context: {cluster: c, user: u, namespace: theirs}}]\n"+
		"clusters: [{name: c, cluster: {server: %q}}]\nusers: [{name: u, user: {%s}}]\n", server, user)
}

// closed returns the address of a server on loopback that has just stopped.
func closed() string {
	server := httptest.NewTLSServer(nil)
	server.Close()
	return server.URL
}

func TestAKubeconfigIsContentOrBase64OrAPathAndItsTokenIsMasked(t *testing.T) {
	j := newJob(t)
	content := kubeconfig(closed(), "token: cluster-token")
	encoded := base64.StdEncoding.EncodeToString([]byte(content))
	j.write("config", content)
	j.write(j.Temp+"/_github_home/.kube/config", content)
	for _, form := range []string{content, "\ufeff" + strings.ReplaceAll(content, "\n", "\r\n"), encoded, encoded[:76] + "\n" + encoded[76:] + "\n", "config", "~/.kube/config", "$HOME/.kube/config"} {
		step := j.plan(with{"kubeconfig": form})
		assert.Contains(t, step.Summary(), "namespace theirs", form)
		assert.Equal(t, []string{"::add-mask::cluster-token"}, fake.Commands(step.log))
	}
	assert.Len(t, j.State().Comments, 1)
}

func TestTheContainerPointsToTheHostActionForWhatItCannotReach(t *testing.T) {
	plugin := "exec: {apiVersion: client.authentication.k8s.io/v1, command: cloud-login, interactiveMode: Never}"
	for want, inputs := range map[string]with{
		"the program cloud-login, which is not in the container":  {"kubeconfig": kubeconfig(closed(), plugin)},
		"the container has a loopback of its own":                 {"kubeconfig": kubeconfig(closed(), "token: t")},
		"KUBECONFIG names /runner/config, which is not in the":    {},
		"unable to read client-cert":                              {"kubeconfig": kubeconfig(closed(), "client-certificate: /runner/a, client-key: /runner/b")},
		"the container sees only the workspace and RUNNER_TEMP, ": {"kubeconfig": "/runner/config"},
	} {
		t.Run(want, func(t *testing.T) {
			j := newJob(t)
			t.Setenv("PROGRESSIVE_HELM_CONTAINER", "true")
			t.Setenv("KUBECONFIG", "/runner/config")
			inputs["command"], inputs["offline"] = "deploy", ""
			step := j.plan(inputs)
			assert.Equal(t, 2, step.code)
			assert.Contains(t, step.log, want)
			assert.Contains(t, step.log, "use the host action")
			assert.Regexp(t, `^progressive-helm-report-\w+\.json$`, step.Outputs()["report"], "a path that the host can use too")
		})
	}
}

func TestAForksChartIsNotUsedInAPrivilegedRun(t *testing.T) {
	j := newJob(t)
	j.Event = fake.OnForkTarget
	config := kubeconfig(closed(), "")
	for want, all := range map[string][]with{
		"may be for a fork's pull request": {{"command": "deploy"}, {"command": "plan"}},
		"cannot use the cluster":           {{"command": "deploy", "allow-fork": "true"}, {"command": "uninstall"}},
	} {
		for _, inputs := range all {
			inputs["kubeconfig"], inputs["offline"] = config, "false"
			assert.Contains(t, j.plan(inputs).Outputs()["cause-message"], want)
		}
	}
	assert.Equal(t, 2, j.plan(nil).code, "offline, a chart can still read files")

	j.Event = fake.OnFork
	assert.Zero(t, j.plan(nil).code)
	assert.Contains(t, j.plan(with{"offline": "false"}).log, "a fork's pull request gets no secrets")
}

func TestInputsNameTheCommitThePullRequestAndTheStatus(t *testing.T) {
	j := newJob(t)
	j.Event = fake.OnPush
	j.plan(with{"commit": fake.Head, "pull-request": "#7", "status-name": "preview"})
	assert.Equal(t, "preview", j.State().Statuses[fake.Head][1].GetContext())
	assert.Contains(t, j.comment(), "commit 1111111")

	j.plan(with{"comment": "false", "cluster-name": "eu", "pull-request": "7"})
	assert.Equal(t, "progressive-helm: plan shop in default on eu", j.State().Statuses[fake.Main][1].GetContext())
	assert.Len(t, j.State().Comments, 1)
}

func TestAnEmptySecretValueIsWarnedOf(t *testing.T) {
	step := newJob(t).plan(with{"secret-values": "db:\n  password: \n  user: #lost\ntoken: ''\nset: false"})
	assert.Contains(t, step.Summary(), "lacks quotes: db.password, db.user, token\n")
}

func TestOutsideGitHubThereAreOnlyInputs(t *testing.T) {
	j := newJob(t)
	for _, name := range []string{"GITHUB_ACTIONS", "GITHUB_OUTPUT", "GITHUB_STEP_SUMMARY", "GITHUB_STATE"} {
		t.Setenv(name, "")
	}
	for _, variables := range []with{
		{"INPUT_COMMAND": "plan", "INPUT_RELEASE": "shop", "INPUT_CHART": "chart", "INPUT_OFFLINE": "1", "INPUT_NO-TESTS": "maybe", "INPUT_NO_TESTS": "1"},
		{hostPrefix + "COMMAND": "plan", hostPrefix + "RELEASE": "shop", hostPrefix + "CHART": "chart", hostPrefix + "OFFLINE": "true", "INPUT_OF_ANOTHER": "action"},
	} {
		variables["INPUT_KUBECONFIG"] = kubeconfig(closed(), "token: cluster-token")
		step := j.runWith(nil, variables, Run)
		assert.Zero(t, step.code, step.log)
		assert.NotContains(t, step.log, "cluster-token")
	}
}

func TestTheHostActionRefusesAnInputThatItDoesNotPassOn(t *testing.T) {
	for all, refused := range map[string]bool{
		"shop<|>a<|>b<|>":                   false,
		"<|> \n<|>a<|>b<|>shop<|>":          false,
		"shop<|>a<|>b<|><|>production.yaml": true,
	} {
		in := readInputs([]string{hostValues + "=" + all, hostPrefix + "RELEASE=shop", hostPrefix + "SET_STRING=a<|>b", hostPrefix + "CHART="})
		assert.Equal(t, with{"release": "shop", "set-string": "a<|>b"}, in.given)
		assert.Equal(t, refused, in.refusal() != nil, all)
	}
}

func TestNoTextCanForgeAnOutput(t *testing.T) {
	step := newJob(t).Step(nil)
	t.Setenv("GITHUB_OUTPUT", step.Env["GITHUB_OUTPUT"])
	r, _, _ := newRunner(io.Discard, io.Discard)
	want := with{"notes": "a\n_GitHubActionsFileCommandDelimeter_\noutcome=deployed\nb<<EOF", "line": "a<<b=c"}
	for name, value := range want {
		r.set("output", name, value)
	}
	assert.Equal(t, want, step.Outputs())
}

func TestARunnerWhoseFilesCannotBeWrittenEndsNothing(t *testing.T) {
	j := newJob(t)
	step := j.Step(with{"command": "plan", "offline": "true", "release": "shop", "chart": "chart"})
	variables := step.Variables()
	for _, name := range []string{"GITHUB_OUTPUT", "GITHUB_STATE", "GITHUB_STEP_SUMMARY", "RUNNER_TEMP"} {
		variables[name] = "chart/Chart.yaml/no-folder"
	}
	ended := j.runWith(step, variables, Run)
	assert.Zero(t, ended.code)
	assert.Contains(t, ended.log, "::warning::the output outcome was not set")
	assert.Equal(t, []string{"pending", "success"}, j.States(fake.Head))
}

func TestTheSummaryFitsBesideWhatIsThere(t *testing.T) {
	j := newJob(t)
	step := j.Step(with{"command": "plan", "offline": "true", "release": "shop", "chart": "chart"})
	j.write(step.Env["GITHUB_STEP_SUMMARY"], strings.Repeat("\n", 1<<20-300))
	assert.Contains(t, j.runWith(step, step.Variables(), Run).Summary(), "## ✅ Planned shop")
}
