//go:build e2e

package harness

import (
	"context"
	"encoding/json"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"

	"github.com/progressive-helm/progressive-helm/e2e/testcluster"
)

// Subprocess is a command of one test, with its output.
type Subprocess struct {
	*exec.Cmd

	env                    *Env
	StdoutText, StderrText Stream
}

// Stream is a process's output, which may be read while it runs.
type Stream struct {
	mu   sync.Mutex
	text strings.Builder
}

// Write adds to the output.
func (s *Stream) Write(data []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.text.Write(data)
}

// String returns the output so far.
func (s *Stream) String() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.text.String()
}

// StartCommand starts a command that reaches the test's namespace.
func (e *Env) StartCommand(path string, args ...string) *Subprocess {
	p := e.Command(path, args...)
	e.NoError(p.Start())
	return p
}

// Command prepares such a command, and leaves it to the caller to start.
func (e *Env) Command(path string, args ...string) *Subprocess {
	ctx, cancel := context.WithTimeout(e.Context(), patience)
	e.Cleanup(cancel)
	p := &Subprocess{Cmd: exec.CommandContext(ctx, path, args...), env: e}
	p.Env = append(testcluster.Environment(Cluster.Kubeconfig), "HELM_NAMESPACE="+e.Namespace,
		"HELM_CACHE_HOME="+e.Dir, "HELM_CONFIG_HOME="+e.Dir, "HELM_DATA_HOME="+e.Dir+"/data", "DOCKER_CONFIG="+e.Dir)
	p.Stdout, p.Stderr = &p.StdoutText, &p.StderrText
	return p
}

// WaitForExit waits for the command's end, logs its stderr, and returns its exit code: -1 if it was killed.
func (p *Subprocess) WaitForExit() int {
	_ = p.Wait() // the exit code tells
	p.env.Logf("%s %.500s\n%s", filepath.Base(p.Path), strings.Join(p.Args[1:], " "), p.StderrText.String())
	return p.ProcessState.ExitCode()
}

// ExpectReport waits for a run of the program that was started with -o json, and returns its report.
// The run must end with the given exit code.
func (p *Subprocess) ExpectReport(exit int) Result {
	p.env.Helper()
	p.env.Equal(exit, p.WaitForExit(), "the exit code")
	r := Result{Text: p.StderrText.String()}
	p.env.NoError(json.Unmarshal([]byte(p.StdoutText.String()), &r.Report), "stdout must contain the report alone")
	p.env.untilStopped(r.Command != "status" && strings.Contains(r.Text, " old stopping"))
	return r
}

// StartDeploy starts a deploy of the chart as the release r.
func (e *Env) StartDeploy(chart string, flags ...string) *Subprocess {
	return e.StartCommand(Program, append(append([]string{"deploy", "r", chart, "-o", "json"}, e.Flags...), flags...)...)
}

// Deploy runs a deploy that must end with the given exit code.
func (e *Env) Deploy(exit int, chart string, flags ...string) Result {
	e.Helper()
	return e.StartDeploy(chart, flags...).ExpectReport(exit)
}

// RunOnRelease runs a command on the release, which must end with the given exit code.
func (e *Env) RunOnRelease(exit int, command string, args ...string) Result {
	e.Helper()
	return e.StartCommand(Program, append([]string{command, "r", "-o", "json"}, args...)...).ExpectReport(exit)
}

// Abort runs an abort that must end with the given exit code.
func (e *Env) Abort(exit int, flags ...string) Result {
	e.Helper()
	return e.RunOnRelease(exit, "abort", flags...)
}

// Status runs a status that must end with the given exit code.
func (e *Env) Status(exit int, flags ...string) Result {
	e.Helper()
	return e.RunOnRelease(exit, "status", flags...)
}

// UntilSays waits until the process has printed the text for people.
func (p *Subprocess) UntilSays(text string) {
	p.env.Helper()
	p.env.Until("it says "+text, func() bool { return strings.Contains(p.StderrText.String(), text) })
}

// MustRun runs a command that must succeed, and returns its stdout.
func (p *Subprocess) MustRun() string {
	p.env.Helper()
	p.env.NoError(p.Start())
	p.env.Zero(p.WaitForExit(), "the exit code")
	return strings.TrimSpace(p.StdoutText.String())
}
