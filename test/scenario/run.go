package scenario

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/progressive-helm/progressive-helm/internal/cli"
	"github.com/progressive-helm/progressive-helm/internal/report"
	"github.com/progressive-helm/progressive-helm/test/fakecluster"
)

// Run is a command that has been started.
type Run struct {
	// Cancel is what an interrupt does.
	Cancel context.CancelFunc

	scene  *Scene
	user   string
	output transcript
	done   chan struct{}
	report *report.Report
}

// Deploy runs `deploy` to its end.
func (s *Scene) Deploy(chart Chart, flags ...string) Result {
	s.t.Helper()
	return s.StartDeploy(chart, flags...).Wait()
}

// StartDeploy starts `deploy`.
func (s *Scene) StartDeploy(chart Chart, flags ...string) *Run {
	return s.Start("deploy", append([]string{chart.Write(s.t)}, flags...)...)
}

// Plan runs `plan` to its end.
func (s *Scene) Plan(chart Chart, flags ...string) Result {
	s.t.Helper()
	return s.Run("plan", append([]string{chart.Write(s.t)}, flags...)...)
}

// Run runs a command on the release, to the command's end.
func (s *Scene) Run(command string, args ...string) Result {
	s.t.Helper()
	return s.Start(command, args...).Wait()
}

// Start starts a command on the release.
func (s *Scene) Start(command string, args ...string) *Run {
	return s.StartOn(Release, command, args...)
}

// StartOn starts a command on any release.
func (s *Scene) StartOn(release, command string, args ...string) *Run {
	ctx, cancel := context.WithCancel(s.t.Context())
	r := &Run{Cancel: cancel, scene: s, user: fmt.Sprint("run-", s.runs.Add(1)), done: make(chan struct{})}
	call := cli.Call{Args: slices.Concat([]string{command, release}, s.globalFlags(r.user), args), Stdout: &r.output, Stderr: &r.output}
	go func() {
		defer close(r.done)
		r.report = call.Run(ctx)
	}()
	s.t.Cleanup(func() {
		<-r.done
		if s.t.Failed() {
			s.t.Logf("$ %s %s %s\n%s", command, release, strings.Join(args, " "), r.Output())
		}
	})
	return r
}

// globalFlags leads a command to the fake cluster, and away from the user's own files.
func (s *Scene) globalFlags(user string) []string {
	kubeconfig := s.File(fmt.Sprintf(`{clusters: [{name: fake, cluster: {server: %q}}], current-context: fake,
  contexts: [{name: fake, context: {cluster: fake, namespace: %s}}]}`, s.URL(user), fakecluster.Namespace))
	home := filepath.Dir(kubeconfig)
	return []string{
		"--kubeconfig", kubeconfig, "--repository-cache", home,
		"--repository-config", filepath.Join(home, "repositories.yaml"), "--registry-config", filepath.Join(home, "registry.json"),
	}
}

// Output returns what the command has printed so far, on both streams.
func (r *Run) Output() string { return r.output.String() }

// Wait waits for the command's end.
func (r *Run) Wait() Result {
	t := r.scene.t
	t.Helper()
	select {
	case <-r.done:
	case <-time.After(patience):
		t.Fatal("the command did not end")
	}
	result := Result{Report: *r.report, Output: r.Output(), t: t}
	for _, write := range r.scene.Writes() {
		switch {
		case write.User != r.user:
		case write.Kind == "Lease":
			result.Locked = true
		default:
			result.Writes = append(result.Writes, write.String())
		}
	}
	return result
}

// Kill ends the run as if its process had been killed, and its lock had expired since.
func (r *Run) Kill() {
	r.scene.t.Helper()
	r.cutOff()
	r.bury()
}

func (r *Run) cutOff() {
	r.scene.Intercept(func(request fakecluster.Request) error {
		if request.User == r.user {
			return ErrForbidden
		}
		return nil
	})
	r.Cancel()
}

func (r *Run) bury() {
	r.scene.t.Helper()
	r.Wait()
	r.scene.Delete("Lease", Lease)
}

// DeployAndDieAt kills a deploy just before its first write that begins like "patch Deployment/web".
func (s *Scene) DeployAndDieAt(write string, chart Chart, flags ...string) {
	s.t.Helper()
	s.DieAt(func(r fakecluster.Request) bool { return strings.HasPrefix(r.String(), write) }, "deploy", append([]string{chart.Write(s.t)}, flags...)...)
}

// DieAt kills a command just before its first write that passes a test. The test fails if no such write comes.
func (s *Scene) DieAt(fatal func(fakecluster.Request) bool, command string, args ...string) {
	s.t.Helper()
	var mu sync.Mutex
	var run *Run
	died := false
	stop := s.Intercept(func(r fakecluster.Request) error {
		mu.Lock()
		defer mu.Unlock()
		if died || !r.Writes() || !fatal(r) {
			return nil
		}
		died = true
		run.cutOff()
		return ErrForbidden
	})
	mu.Lock()
	run = s.Start(command, args...)
	mu.Unlock()
	run.Wait()
	stop()
	mu.Lock()
	defer mu.Unlock()
	require.True(s.t, died, "no write was the one to die at")
	run.bury()
}

// ErrForbidden is an answer that no client tries again.
var ErrForbidden = apierrors.NewForbidden(schema.GroupResource{}, "", errors.New("the test forbids this"))

// Result is how a command has ended.
type Result struct {
	report.Report

	Output string
	// Writes has the command's writes, such as "patch Deployment/web", but for those of the lock.
	Writes []string
	// Locked is set if the command has taken a lock.
	Locked bool

	t *testing.T
}

// exitCodes is the contract of every command but `status` and `test`.
var exitCodes = map[report.Outcome]int{report.RolledBack: 1, report.Progressing: 1, report.Refused: 2, report.Failed: 3, report.Kept: 3, report.Interrupted: 3}

// Ends requires an outcome, the exit code that goes with the outcome, and the code of the cause, or no cause.
func (r Result) Ends(outcome report.Outcome, cause ...report.Code) Result {
	r.t.Helper()
	var got []report.Code
	if r.Cause != nil {
		got = append(got, r.Cause.Code)
	}
	require.Equal(r.t, fmt.Sprint(outcome, cause), fmt.Sprint(r.Outcome, got), "the outcome and the cause")
	exitCode := exitCodes[outcome]
	if r.Command == "status" && (outcome == report.Failed || outcome == report.Paused) || r.Command == "test" && outcome == report.Failed {
		exitCode = 1
	}
	require.Equal(r.t, exitCode, r.ExitCode(), "the exit code")
	return r
}

// Succeeds requires that the release was deployed.
func (r Result) Succeeds() Result {
	r.t.Helper()
	return r.Ends(report.Deployed)
}

// IsRefused requires a refusal that has written nothing.
func (r Result) IsRefused(cause report.Code) Result {
	r.t.Helper()
	r.Ends(report.Refused, cause)
	require.Empty(r.t, r.Writes, "a refused command has written")
	return r
}

// WroteInOrder requires that writes which begin with these words were each first made in this order.
func (r Result) WroteInOrder(writes ...string) {
	r.t.Helper()
	last := -1
	for _, want := range writes {
		i := slices.IndexFunc(r.Writes, func(write string) bool { return strings.HasPrefix(write, want) })
		require.Greater(r.t, i, last, "%q is missing or early in:\n%s", want, strings.Join(r.Writes, "\n"))
		last = i
	}
}

// WritesOf returns the writes that name an object, such as "Deployment/web", or begin to.
func (r Result) WritesOf(object string) []string {
	return slices.DeleteFunc(slices.Clone(r.Writes), func(write string) bool { return !strings.Contains(write, " "+object) })
}

// Steps returns the steps of all layers, such as "preview passed".
func (r Result) Steps() []string {
	var steps []string
	for _, layer := range r.Layers {
		for _, step := range layer.Steps {
			steps = append(steps, fmt.Sprint(step.Step, " ", step.Result))
		}
	}
	return steps
}

// TestRuns returns the runs of tests, such as "smoke at preview passed".
func (r Result) TestRuns() []string {
	var runs []string
	for _, test := range r.Tests {
		runs = append(runs, fmt.Sprint(test.Name, " at ", test.Step, " ", test.Result))
	}
	return runs
}

// Warned returns all of the warnings as one text.
func (r Result) Warned() string { return strings.Join(r.Warnings, "\n") }

// transcript can be read while a command writes.
type transcript struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (t *transcript) Write(data []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.text.Write(data)
}

func (t *transcript) String() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.text.String()
}
