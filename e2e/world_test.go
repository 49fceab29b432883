//go:build e2e

package e2e

import (
	"context"
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/progressive-helm/progressive-helm/e2e/testcluster"
	"github.com/progressive-helm/progressive-helm/internal/report"
)

const (
	web   = "../examples/web"
	fleet = "testdata/fleet"
	echo  = "testdata/echo"

	quick = "--set=startupSeconds=0"
	good  = "--set=version=v2"
	bad   = "--set=version=v2,fault=wrong-answer"

	// patience bounds every command and every wait.
	patience = 5 * time.Minute
)

var kinds = []string{"Deployment", "StatefulSet", "DaemonSet"}

// world is a namespace of one test's own, in which the release is called r.
type world struct {
	*testing.T
	*require.Assertions

	namespace string
	dir       string
	// standing holds the flags that every deploy and upgrade gets.
	standing []string
}

// newWorld makes a world for a test that runs beside others.
func newWorld(t *testing.T, standing ...string) *world {
	t.Parallel()
	return anotherWorld(t, standing...)
}

func anotherWorld(t *testing.T, standing ...string) *world {
	namespace, err := client.CoreV1().Namespaces().Create(t.Context(),
		&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{GenerateName: "e2e-"}}, metav1.CreateOptions{})
	require.NoError(t, err)
	w := &world{T: t, Assertions: require.New(t), namespace: namespace.Name, dir: t.TempDir(), standing: standing}
	t.Cleanup(func() {
		w.NoError(client.CoreV1().Namespaces().Delete(context.Background(), w.namespace, metav1.DeleteOptions{}))
	})
	// A token takes a good part of the work of starting a pod, and few of these pods have a use for one.
	w.until("the namespace has its service account", func() bool {
		_, err := client.CoreV1().ServiceAccounts(w.namespace).Patch(t.Context(), "default", types.MergePatchType,
			[]byte(`{"automountServiceAccountToken": false}`), metav1.PatchOptions{})
		return err == nil
	})
	return w
}

func (w *world) until(what string, condition func() bool) {
	w.Helper()
	for deadline := time.Now().Add(patience); !condition(); time.Sleep(100 * time.Millisecond) {
		w.Less(time.Now(), deadline, "gave up waiting until %s", what)
	}
}

// file writes a file in the test's own folder and returns its path.
func (w *world) file(name, content string) string {
	path := filepath.Join(w.dir, name)
	w.NoError(os.WriteFile(path, []byte(content), 0o700))
	return path
}

func (w *world) read(name string) string {
	content, err := os.ReadFile(filepath.Join(w.dir, name))
	w.NoError(err)
	return string(content)
}

// values writes a values file, in which tabs stand for two spaces, and returns
// the flag that names it.
func (w *world) values(content string) string {
	file, err := os.CreateTemp(w.dir, "values-*.yaml")
	w.NoError(err)
	w.NoError(file.Close())
	return "--values=" + w.file(filepath.Base(file.Name()), strings.ReplaceAll(content, "\t", "  "))
}

// process is a command that was started in a world.
type process struct {
	*exec.Cmd

	w              *world
	stdout, stderr stream
}

// stream is a process's output, which may be read while it runs.
type stream struct {
	mu   sync.Mutex
	text strings.Builder
}

func (s *stream) Write(data []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.text.Write(data)
}

func (s *stream) String() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.text.String()
}

func (w *world) start(path string, args ...string) *process {
	p := w.command(path, args...)
	w.NoError(p.Start())
	return p
}

// command is a process that is still to be started.
func (w *world) command(path string, args ...string) *process {
	ctx, cancel := context.WithTimeout(w.Context(), patience)
	w.Cleanup(cancel)
	p := &process{Cmd: exec.CommandContext(ctx, path, args...), w: w}
	p.Env = append(testcluster.Environment(cluster.Kubeconfig), "HELM_NAMESPACE="+w.namespace,
		"HELM_CACHE_HOME="+w.dir, "HELM_CONFIG_HOME="+w.dir, "HELM_DATA_HOME="+w.dir+"/data", "DOCKER_CONFIG="+w.dir)
	p.Stdout, p.Stderr = &p.stdout, &p.stderr
	return p
}

func (p *process) wait() int {
	_ = p.Wait() // the exit code tells
	p.w.Logf("%s %.500s\n%s", filepath.Base(p.Path), strings.Join(p.Args[1:], " "), p.stderr.String())
	return p.ProcessState.ExitCode()
}

// result is what a run of ours printed: the report, and the text for people.
type result struct {
	report.Report

	text string
}

// expect waits for a run of ours that was started with -o json.
func (p *process) expect(exit int) result {
	p.w.Helper()
	p.w.Equal(exit, p.wait(), "the exit code")
	r := result{text: p.stderr.String()}
	p.w.NoError(json.Unmarshal([]byte(p.stdout.String()), &r.Report), "stdout must hold the report alone")
	return r
}

func (w *world) startDeploy(chart string, flags ...string) *process {
	return w.start(program, append(append([]string{"deploy", "r", chart, "-o", "json"}, w.standing...), flags...)...)
}

// deploy runs a deploy that must end with the given exit code.
func (w *world) deploy(exit int, chart string, flags ...string) result {
	w.Helper()
	return w.startDeploy(chart, flags...).expect(exit)
}

// ours runs a command on the release, which must end with the given exit code.
func (w *world) ours(exit int, command string, args ...string) result {
	w.Helper()
	return w.start(program, append([]string{command, "r", "-o", "json"}, args...)...).expect(exit)
}

func (w *world) abort(exit int, flags ...string) result {
	w.Helper()
	return w.ours(exit, "abort", flags...)
}

func (w *world) status(exit int, flags ...string) result {
	w.Helper()
	return w.ours(exit, "status", flags...)
}

// asEditor returns the flag that acts as a user who has only the built-in edit role
// in the namespace.
func (w *world) asEditor() string { return w.asUser("editor", "ClusterRole", "edit") }

func (w *world) asUser(user, roleKind, role string) string {
	_, err := client.RbacV1().RoleBindings(w.namespace).Create(w.Context(), &rbacv1.RoleBinding{
		ObjectMeta: metav1.ObjectMeta{Name: user},
		RoleRef:    rbacv1.RoleRef{Kind: roleKind, Name: role},
		Subjects:   []rbacv1.Subject{{Kind: "User", Name: user}},
	}, metav1.CreateOptions{})
	w.NoError(err)
	w.until("the role is in force", func() bool {
		review, err := client.AuthorizationV1().SubjectAccessReviews().Create(w.Context(), &authorizationv1.SubjectAccessReview{
			Spec: authorizationv1.SubjectAccessReviewSpec{
				User: user, ResourceAttributes: &authorizationv1.ResourceAttributes{Namespace: w.namespace, Verb: "list", Resource: "pods"},
			},
		}, metav1.CreateOptions{})
		return err == nil && review.Status.Allowed
	})
	return "--kube-as-user=" + user
}

// proxy starts a way to the cluster on loopback, which first shows each request to
// the function. It returns the server, and the flag that leads through it.
func (w *world) proxy(see func(*http.Request)) (*httptest.Server, string) {
	server, kubeconfig := w.front(func(rw http.ResponseWriter, r *http.Request, cluster http.Handler) {
		see(r)
		cluster.ServeHTTP(rw, r)
	})
	return server, "--kubeconfig=" + w.file("kubeconfig", kubeconfig)
}

// front is proxy for a function that may answer in the cluster's place. It returns the
// kubeconfig itself.
func (w *world) front(meddle testcluster.Meddler) (*httptest.Server, string) {
	server, kubeconfig, err := testcluster.Front(config, meddle)
	w.NoError(err)
	w.Cleanup(server.Close)
	return server, kubeconfig
}

// meddling returns the flag that leads through a front.
func (w *world) meddling(meddle testcluster.Meddler) string {
	_, kubeconfig := w.front(meddle)
	return "--kubeconfig=" + strings.TrimPrefix(w.values(kubeconfig), "--values=")
}

// says waits until the process has printed the text for people.
func (p *process) says(text string) {
	p.w.Helper()
	p.w.until("it says "+text, func() bool { return strings.Contains(p.stderr.String(), text) })
}

// helm runs a stock Helm, which must succeed, and returns its stdout.
func (w *world) helm(path string, args ...string) string {
	w.Helper()
	p := w.start(path, args...)
	w.Zero(p.wait(), "Helm's exit code")
	return p.stdout.String()
}

func (w *world) helmUpgrade(path, chart string, flags ...string) {
	w.Helper()
	w.helm(path, append(append([]string{"upgrade", "--install", "r", chart}, w.standing...), flags...)...)
}

// history returns the status of each revision, as Helm lists them.
func (w *world) history() []string {
	var revisions []struct{ Status string }
	w.NoError(json.Unmarshal([]byte(w.helm(helm3, "history", "r", "-o", "json")), &revisions))
	var statuses []string
	for _, revision := range revisions {
		statuses = append(statuses, revision.Status)
	}
	return statuses
}

// runs lists the report's tests as "name step result reach".
func (r result) runs() []string {
	var runs []string
	for _, t := range r.Tests {
		runs = append(runs, strings.Join([]string{t.Name, t.Step, string(t.Result), string(t.Reach)}, " "))
	}
	return runs
}
