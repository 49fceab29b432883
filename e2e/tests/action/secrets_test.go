//go:build e2e

package action

// Every secret here has "sesame" in it, and nothing else has. The pods are the fake kubelet's.

import (
	"encoding/base64"
	"fmt"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/progressive-helm/progressive-helm/e2e/charts"
	"github.com/progressive-helm/progressive-helm/e2e/harness"
)

// canary fits the word, also at each of base64's three positions.
const canary = `sesame|c2VzYW1l|Nlc2FtZ|zZXNhbW`

// runWithoutLeaks runs a command that writes every kind of report. It returns all that the command
// has shown or written, in which there must be no canary.
func runWithoutLeaks(e *harness.Env, exit int, args ...string) string {
	e.Helper()
	dir := e.TempDir()
	p := e.StartCommand(harness.Program, append(args, "--debug", "-o=yaml", "--report="+dir+"/json", "--markdown="+dir+"/md", "--junit="+dir+"/xml")...)
	e.Equal(exit, p.WaitForExit(), "the exit code")
	all := p.StdoutText.String() + p.StderrText.String() + filesIn(e, dir)
	e.NotRegexp(canary, all)
	return all
}

func filesIn(e *harness.Env, dir string) string {
	var all strings.Builder
	e.NoError(filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			var content []byte
			content, err = os.ReadFile(path)
			all.Write(content)
		}
		return err
	}))
	return all.String()
}

// chartWith copies a chart, and gives it one more template.
func chartWith(e *harness.Env, chart, name, template string) string {
	dir := e.TempDir()
	e.NoError(os.CopyFS(dir, os.DirFS(chart)))
	e.NoError(os.WriteFile(filepath.Join(dir, "templates", name), []byte(template), 0o600))
	return dir
}

// leakyTemplate has a Secret, copies secrets to where a diff shows them, and has a hook and a test
// that read Secrets.
const leakyTemplate = `
apiVersion: v1
kind: Secret
metadata: {name: own}
stringData:
  phrase: {{ .Values.version }} {{ repeat 20 "own sesame " }}
  .dockerconfigjson: '{"auths": {"a": {"password": "registry-sesame"}}}'
---
apiVersion: v1
kind: ConfigMap
metadata: {name: copies}
data:
  folded: {{ toYaml (dict "a" .Values.given) | quote }}
  encoded: {{ print "me:" .Values.given | b64enc }}
  looked-up: {{ dig "data" "word" "" (lookup "v1" "Secret" .Release.Namespace "outside") | quote }}
  {{ .Values.key | default "none" }}: as a key
{{- range $event := list "pre-upgrade" "test" }}
---
apiVersion: v1
kind: Pod
metadata:
  name: tattler-{{ $event }}
  annotations: {helm.sh/hook: {{ $event }}}
spec:
  schedulerName: fake-kubelet
  restartPolicy: Never
  containers:
    - name: tell
      image: busybox:1.35
      env: [{name: VERDICT, value: {{ eq $event (toString $.Values.failing) | ternary "fail" "pass" }}}]
      envFrom: [{secretRef: {name: own}}, {secretRef: {name: outside}}, {secretRef: {name: absent, optional: true}}]
{{- end }}
`

var given = "key: key-sesame\ngiven: " + strings.Repeat("given sesame ", 20)

func createOutsideSecret(e *harness.Env, name, word string) {
	_, err := harness.Client.CoreV1().Secrets(e.Namespace).Create(e.Context(),
		&corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: name}, StringData: map[string]string{"word": word}}, metav1.CreateOptions{})
	e.NoError(err)
}

// startLeakyKubelet starts the fake kubelet, and returns a kubeconfig through which each pod's log contains
// the Secrets that it reads.
func startLeakyKubelet(e *harness.Env) string {
	e.StartFakeKubelet(func(*http.Request) {})
	createOutsideSecret(e, "outside", "outside-sesame\n")
	_, kubeconfig := e.StartProxy(func(rw http.ResponseWriter, r *http.Request, cluster http.Handler) {
		name, isLog := strings.CutSuffix(r.URL.Path, "/log")
		if !isLog {
			cluster.ServeHTTP(rw, r)
			return
		}
		pod, err := harness.Client.CoreV1().Pods(e.Namespace).Get(r.Context(), path.Base(name), metav1.GetOptions{})
		if err != nil {
			return
		}
		for _, from := range pod.Spec.Containers[0].EnvFrom {
			secret, _ := harness.Client.CoreV1().Secrets(e.Namespace).Get(r.Context(), from.SecretRef.Name, metav1.GetOptions{})
			for _, value := range secret.Data {
				wrapped := regexp.MustCompile(".{76}").ReplaceAllString(base64.StdEncoding.EncodeToString(value), "$0\n")
				fmt.Fprintf(rw, "%s has %s %[2]q %s\n", secret.Name, value, wrapped)
			}
			if secret.Name == "own" {
				fmt.Fprintln(rw, "cannot log in with registry-sesame")
			}
		}
	})
	return kubeconfig
}

func TestNoCommandShowsASecret(t *testing.T) {
	e := harness.NewEnv(t)
	kubeconfig, chart := "--kubeconfig="+e.WriteFile("kubeconfig", startLeakyKubelet(e)), chartWith(e, charts.Scripted, "tattler.yaml", leakyTemplate)
	line := func(command string, flags ...string) []string {
		return append([]string{command, "r", chart, kubeconfig, "--steps=1", "--set=scheduler=fake-kubelet,replicas=2", "--secret-values", e.WriteFile("given", given)}, flags...)
	}
	e.Regexp(`looked-up: '\[redacted\]`, runWithoutLeaks(e, 0, line("plan")...))
	e.Contains(runWithoutLeaks(e, 0, line("deploy")...), "outside has [redacted]")

	_, err := harness.Client.CoreV1().Secrets(e.Namespace).Patch(t.Context(), "own", types.MergePatchType,
		[]byte(`{"stringData": {"added": "live-sesame"}}`), metav1.PatchOptions{})
	e.NoError(err)
	e.Contains(runWithoutLeaks(e, 0, line("plan", "--set=version=v2")...), "[hidden, changed]")
	e.Contains(runWithoutLeaks(e, 1, line("deploy", "--set=version=v2,failing=pre-upgrade")...), "own has [redacted]")
	e.Contains(runWithoutLeaks(e, 3, line("deploy", "--set=version=v2,failing=test", "--on-failure=keep")...), "cannot log in with [redacted]")
	runWithoutLeaks(e, 1, "status", "r", kubeconfig)
	runWithoutLeaks(e, 0, "abort", "r", kubeconfig)
	e.Contains(runWithoutLeaks(e, 0, line("deploy", "--set=version=v3,log=live-sesame")...), "The shop is at v3.\n  [redacted]")
	runWithoutLeaks(e, 0, "rollback", "r", kubeconfig)
	e.NotRegexp(canary, e.Helm(harness.Helm3, "history", "r", "-o=json"))
	runWithoutLeaks(e, 0, "uninstall", "r", kubeconfig)
}

func TestStatusHidesWhatAFailedPodReads(t *testing.T) {
	e := harness.NewEnv(t)
	kubeconfig := "--kubeconfig=" + e.WriteFile("kubeconfig", startLeakyKubelet(e))
	e.HelmUpgrade(harness.Helm3, chartWith(e, charts.Echo, "pod.yaml", `{apiVersion: v1, kind: Pod, metadata: {name: p}, spec: {schedulerName: fake-kubelet, restartPolicy: Never,
  containers: [{name: c, image: none, env: [{name: VERDICT, value: fail}], envFrom: [{secretRef: {name: outside}}]}]}}`))
	e.Until("the pod has failed", func() bool { return e.Pods("")[0].Status.Phase == corev1.PodFailed })
	e.Contains(runWithoutLeaks(e, 1, "status", "r", kubeconfig), "outside has [redacted]")
}

func TestTheActionLeavesNoSecret(t *testing.T) {
	e := harness.NewEnv(t)
	j := newJob(e, with{"kubeconfig": startLeakyKubelet(e), "set": "scheduler=fake-kubelet,replicas=1,failing=test", "secret-values": given, "check": "true"})
	template := filepath.Join(j.github.Workspace, "chart/templates/tattler.yaml")
	e.NoError(os.WriteFile(template, []byte(leakyTemplate), 0o644))
	s := j.run(1, nil)
	e.NoError(os.Remove(template))
	all := s.log() + filesIn(e, j.github.Temp) + filesIn(e, j.github.Workspace) + fmt.Sprint(j.github.State())
	e.Contains(j.github.State().Comments[0].GetBody(), "outside has [redacted]")
	e.NotRegexp(canary, all+s.post(0).log())
}

func TestNoErrorQuotesASecret(t *testing.T) {
	e := harness.NewEnv(t)
	secret := func(rest string) string {
		return chartWith(e, charts.Echo, "secret.yaml", "apiVersion: v1\nkind: Secret\nmetadata: {name: s}\n"+rest)
	}
	e.Deploy(0, secret("immutable: true\nstringData: {a: first-sesame}"))
	for _, tc := range [][2]string{
		{"stringData: {a: second-sesame}", "immutable"},
		{"data: {a: sesame!, short: zq1}", "data.a is a string, but must be encoded in base64"},
		{"stringData: {a: 98765432, short: zq1}", "stringData.a is a whole number, but must be a string"},
		{"stringData: {a: {b: sesame}}", "stringData.a is a mapping, but must be a string"},
		{"stringData: {a: *sesame}", "unknown anchor"},
		{"stringData: {a: !!int sesame}", "cannot decode"},
		{"stringData: {a: {[sesame]: b}}", "invalid map key"},
		{"stringData: {a: {~: sesame}}", "unsupported map key"},
		{`stringData: {a: {{ tpl .Values.word . }}}`, "cannot parse template"},
		{`stringData: {a: {{ tpl .Values.other . }}}`, "nil pointer"},
	} {
		all := runWithoutLeaks(e, 2, "deploy", "r", secret(tc[0]), "--set-literal=word=a{{sesame}}", "--set-literal=other=sesame{{.a.b}}")
		e.Contains(all, tc[1])
		e.NotRegexp("zq1|98765432", all)
	}
	e.Contains(runWithoutLeaks(e, 2, "plan", "r", chartWith(e, charts.Echo, "other.yaml", "{{ tpl .Values.word . }}"),
		"--secret-values", e.WriteFile("given", "word: a{{sesame}}")), "cannot parse template")
	e.Contains(runWithoutLeaks(e, 2, "deploy", "r", secret("stringData: {a: third-sesame}"), "--post-renderer", e.WriteFile("post", "#!/bin/sh\ncat >&2; exit 1")), "{a: [redacted]}")

	// Helm keeps the server's error as the revision's description.
	e.NotZero(e.StartCommand(harness.Helm3, "upgrade", "r", secret("stringData: {a: 1, short: zq1}")).WaitForExit())
	e.Contains(e.Helm(harness.Helm3, "history", "r"), "zq1")
	e.NotContains(runWithoutLeaks(e, 1, "status", "r"), "zq1")
}

func TestNoErrorQuotesACredential(t *testing.T) {
	e := harness.NewEnv(t)
	server := httptest.NewTLSServer(http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) {
		http.Error(rw, "cannot accept "+r.Header.Get("Authorization"), http.StatusInternalServerError)
	}))
	defer server.Close()
	kubeconfig := func(users string) string {
		return "current-context: c\ncontexts: [{name: c, context: {cluster: c, user: u}}]\n" +
			"clusters: [{name: c, cluster: {insecure-skip-tls-verify: true, server: '" + server.URL + "'}}]\nusers: [" + users + "]"
	}
	long := strings.Repeat("sesame", 50)
	for _, tc := range [][2]string{
		{"{name: u, user: {token: sesame}}, {name: u}", `duplicate name "u"`},
		{"{name: u, user: {token: sesame}}", "Bearer [redacted]"},
		{"{name: u, user: {username: someone, password: sesame}}", "cannot accept Basic"},
		{"{name: u, user: {tokenFile: " + e.WriteFile("token", "sesame\n") + "}}", "Bearer [redacted]"},
		{"{name: u, user: {token: *sesame}}", "unknown anchor"},
		{"{name: u, user: {client-certificate: a, client-key: " + long + "}}", "unable to read client-key"},
		{"{name: u, user: {tokenFile: " + long + "}}", "file name too long"},
	} {
		e.Contains(runWithoutLeaks(e, 2, "status", "r", "--kubeconfig", e.WriteFile("kubeconfig", kubeconfig(tc[0]))), tc[1])
	}
	e.Contains(runWithoutLeaks(e, 2, "status", "r", "--kubeconfig", kubeconfig("{name: u, user: {token: sesame}}")), "cannot read the kubeconfig")
	e.Contains(runWithoutLeaks(e, 2, "status", "r", "--kubeconfig", e.WriteFile("kubeconfig", kubeconfig("{name: u}")), "--kube-token=sesame"), "Bearer [redacted]")
	e.Contains(runWithoutLeaks(e, 2, "status", "r", "-kube-token=sesame"), "unknown shorthand flag")

	help := e.Command(harness.Program, "deploy", "--help")
	help.Env = append(help.Env, "HELM_KUBETOKEN=sesame")
	e.NoError(help.Run())
	e.Contains(help.StdoutText.String(), "--kube-token")
	e.NotRegexp(canary, help.StdoutText.String())
}

func TestANameIsNotTornByASecretThatIsAPartOfIt(t *testing.T) {
	e := harness.NewEnv(t)
	chart := e.WriteChart("c", map[string]string{"templates/all.yaml": `
{apiVersion: v1, kind: Secret, metadata: {name: login}, stringData: {username: elastic}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: elasticsearch}, data: {"elastic!": ""}}`})

	message := e.Deploy(2, chart).Cause.Message

	e.Contains(message, "ConfigMap/elasticsearch")
	e.Contains(message, "[redacted]!")
}
