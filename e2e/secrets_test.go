//go:build e2e

package e2e

// Every secret here has "sesame" in it, and nothing else has. The understudy plays the pods.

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
)

// canary fits the word, also at each of base64's three positions.
const canary = `sesame|c2VzYW1l|Nlc2FtZ|zZXNhbW`

// discreet runs a command that writes every kind of report. It returns all that the command
// has shown or written, in which there must be no canary.
func (w *world) discreet(exit int, args ...string) string {
	w.Helper()
	dir := w.TempDir()
	p := w.start(program, append(args, "--debug", "-o=yaml", "--report="+dir+"/json", "--markdown="+dir+"/md", "--junit="+dir+"/xml")...)
	w.Equal(exit, p.wait(), "the exit code")
	all := p.stdout.String() + p.stderr.String() + w.filesIn(dir)
	w.NotRegexp(canary, all)
	return all
}

func (w *world) filesIn(dir string) string {
	var all strings.Builder
	w.NoError(filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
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
func (w *world) chartWith(chart, name, template string) string {
	dir := w.TempDir()
	w.NoError(os.CopyFS(dir, os.DirFS(chart)))
	w.NoError(os.WriteFile(filepath.Join(dir, "templates", name), []byte(template), 0o600))
	return dir
}

// tattler has a Secret, copies secrets to where a diff shows them, and has a hook and a test
// that read Secrets.
const tattler = `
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
  schedulerName: understudy
  restartPolicy: Never
  containers:
    - name: tell
      image: busybox:1.35
      env: [{name: VERDICT, value: {{ eq $event (toString $.Values.failing) | ternary "fail" "pass" }}}]
      envFrom: [{secretRef: {name: own}}, {secretRef: {name: outside}}, {secretRef: {name: absent, optional: true}}]
{{- end }}
`

var given = "key: key-sesame\ngiven: " + strings.Repeat("given sesame ", 20)

func (w *world) outsideSecret(name, word string) {
	_, err := client.CoreV1().Secrets(w.namespace).Create(w.Context(),
		&corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: name}, StringData: map[string]string{"word": word}}, metav1.CreateOptions{})
	w.NoError(err)
}

// tattling starts the understudy, and returns a kubeconfig through which each pod's log holds
// the Secrets that it reads.
func (w *world) tattling() string {
	w.understudy(func(*http.Request) {})
	w.outsideSecret("outside", "outside-sesame\n")
	_, kubeconfig := w.front(func(rw http.ResponseWriter, r *http.Request, cluster http.Handler) {
		name, isLog := strings.CutSuffix(r.URL.Path, "/log")
		if !isLog {
			cluster.ServeHTTP(rw, r)
			return
		}
		pod, err := client.CoreV1().Pods(w.namespace).Get(r.Context(), path.Base(name), metav1.GetOptions{})
		if err != nil {
			return
		}
		for _, from := range pod.Spec.Containers[0].EnvFrom {
			secret, _ := client.CoreV1().Secrets(w.namespace).Get(r.Context(), from.SecretRef.Name, metav1.GetOptions{})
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
	w := newWorld(t)
	kubeconfig, chart := "--kubeconfig="+w.file("kubeconfig", w.tattling()), w.chartWith(stage, "tattler.yaml", tattler)
	line := func(command string, flags ...string) []string {
		return append([]string{command, "r", chart, kubeconfig, "--steps=1", "--set=scheduler=understudy,replicas=2", "--secret-values", w.file("given", given)}, flags...)
	}
	w.Regexp(`looked-up: '\[redacted\]`, w.discreet(0, line("plan")...))
	w.Contains(w.discreet(0, line("deploy")...), "outside has [redacted]")

	_, err := client.CoreV1().Secrets(w.namespace).Patch(t.Context(), "own", types.MergePatchType,
		[]byte(`{"stringData": {"added": "live-sesame"}}`), metav1.PatchOptions{})
	w.NoError(err)
	w.Contains(w.discreet(0, line("plan", "--set=version=v2")...), "[hidden, changed]")
	w.Contains(w.discreet(1, line("deploy", "--set=version=v2,failing=pre-upgrade")...), "own has [redacted]")
	w.Contains(w.discreet(3, line("deploy", "--set=version=v2,failing=test", "--on-failure=keep")...), "cannot log in with [redacted]")
	w.discreet(1, "status", "r", kubeconfig)
	w.discreet(0, "abort", "r", kubeconfig)
	w.Contains(w.discreet(0, line("deploy", "--set=version=v3,log=live-sesame")...), "The shop is at v3.\n  [redacted]")
	w.discreet(0, "rollback", "r", kubeconfig)
	w.NotRegexp(canary, w.helm(helm3, "history", "r", "-o=json"))
	w.discreet(0, "uninstall", "r", kubeconfig)
}

func TestStatusHidesWhatAFailedPodReads(t *testing.T) {
	w := newWorld(t)
	kubeconfig := "--kubeconfig=" + w.file("kubeconfig", w.tattling())
	w.helmUpgrade(helm3, w.chartWith(echo, "pod.yaml", `{apiVersion: v1, kind: Pod, metadata: {name: p}, spec: {schedulerName: understudy, restartPolicy: Never,
  containers: [{name: c, image: none, env: [{name: VERDICT, value: fail}], envFrom: [{secretRef: {name: outside}}]}]}}`))
	w.until("the pod has failed", func() bool { return w.pods("")[0].Status.Phase == corev1.PodFailed })
	w.Contains(w.discreet(1, "status", "r", kubeconfig), "outside has [redacted]")
}

func TestTheActionLeavesNoSecret(t *testing.T) {
	w := newWorld(t)
	j := w.job(with{"kubeconfig": w.tattling(), "set": "scheduler=understudy,replicas=1,failing=test", "secret-values": given, "check": "true"})
	template := filepath.Join(j.github.Workspace, "chart/templates/tattler.yaml")
	w.NoError(os.WriteFile(template, []byte(tattler), 0o644))
	s := j.run(1, nil)
	w.NoError(os.Remove(template))
	all := s.log() + w.filesIn(j.github.Temp) + w.filesIn(j.github.Workspace) + fmt.Sprint(j.github.State())
	w.Contains(j.github.State().Comments[0].GetBody(), "outside has [redacted]")
	w.NotRegexp(canary, all+s.post(0).log())
}

func TestNoErrorQuotesASecret(t *testing.T) {
	w := newWorld(t)
	secret := func(rest string) string {
		return w.chartWith(echo, "secret.yaml", "apiVersion: v1\nkind: Secret\nmetadata: {name: s}\n"+rest)
	}
	w.deploy(0, secret("immutable: true\nstringData: {a: first-sesame}"))
	for _, tc := range [][2]string{
		{"stringData: {a: second-sesame}", "immutable"},
		{"data: {a: sesame!, short: zq1}", "illegal base64"},
		{"stringData: {a: 98765432, short: zq1}", "cannot convert int64"},
		{"stringData: {a: {b: sesame}}", "unrecognized type"},
		{"stringData: {a: *sesame}", "unknown anchor"},
		{"stringData: {a: !!int sesame}", "cannot decode"},
		{"stringData: {a: {[sesame]: b}}", "invalid map key"},
		{"stringData: {a: {~: sesame}}", "unsupported map key"},
		{`stringData: {a: {{ tpl .Values.word . }}}`, "cannot parse template"},
		{`stringData: {a: {{ tpl .Values.other . }}}`, "nil pointer"},
	} {
		all := w.discreet(2, "deploy", "r", secret(tc[0]), "--set-literal=word=a{{sesame}}", "--set-literal=other=sesame{{.a.b}}")
		w.Contains(all, tc[1])
		w.NotRegexp("zq1|98765432", all)
	}
	w.Contains(w.discreet(2, "plan", "r", w.chartWith(echo, "other.yaml", "{{ tpl .Values.word . }}"),
		"--secret-values", w.file("given", "word: a{{sesame}}")), "cannot parse template")
	w.Contains(w.discreet(2, "deploy", "r", secret("stringData: {a: third-sesame}"), "--post-renderer", w.file("post", "#!/bin/sh\ncat >&2; exit 1")), "{a: [redacted]}")

	// Helm keeps the server's error as the revision's description.
	w.NotZero(w.start(helm3, "upgrade", "r", secret("stringData: {a: 1, short: zq1}")).wait())
	w.Contains(w.helm(helm3, "history", "r"), "zq1")
	w.NotContains(w.discreet(1, "status", "r"), "zq1")
}

func TestNoErrorQuotesACredential(t *testing.T) {
	w := newWorld(t)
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
		{"{name: u, user: {tokenFile: " + w.file("token", "sesame\n") + "}}", "Bearer [redacted]"},
		{"{name: u, user: {token: *sesame}}", "unknown anchor"},
		{"{name: u, user: {client-certificate: a, client-key: " + long + "}}", "unable to read client-key"},
		{"{name: u, user: {tokenFile: " + long + "}}", "file name too long"},
	} {
		w.Contains(w.discreet(2, "status", "r", "--kubeconfig", w.file("kubeconfig", kubeconfig(tc[0]))), tc[1])
	}
	w.Contains(w.discreet(2, "status", "r", "--kubeconfig", kubeconfig("{name: u, user: {token: sesame}}")), "cannot read the kubeconfig")
	w.Contains(w.discreet(2, "status", "r", "--kubeconfig", w.file("kubeconfig", kubeconfig("{name: u}")), "--kube-token=sesame"), "Bearer [redacted]")
	w.Contains(w.discreet(2, "status", "r", "-kube-token=sesame"), "unknown shorthand flag")

	help := w.command(program, "deploy", "--help")
	help.Env = append(help.Env, "HELM_KUBETOKEN=sesame")
	w.NoError(help.Run())
	w.Contains(help.stdout.String(), "--kube-token")
	w.NotRegexp(canary, help.stdout.String())
}

func TestANameIsNotTornByASecretThatIsAPartOfIt(t *testing.T) {
	w := newWorld(t)
	chart := w.chart("c", map[string]string{"templates/all.yaml": `
{apiVersion: v1, kind: Secret, metadata: {name: login}, stringData: {username: elastic}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: elasticsearch}, data: {"elastic!": ""}}`})

	message := w.deploy(2, chart).Cause.Message

	w.Contains(message, "ConfigMap/elasticsearch")
	w.Contains(message, "[redacted]!")
}
