// Package action is the program's way in, and its life as a step of a CI job: inputs to
// a command line, a report to outputs, and the post step.
package action

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"runtime/debug"
	"syscall"

	"github.com/go-logr/logr"
	"k8s.io/klog/v2"

	"github.com/progressive-helm/progressive-helm/internal/cli"
	"github.com/progressive-helm/progressive-helm/internal/realhelm"
	"github.com/progressive-helm/progressive-helm/internal/release"
	"github.com/progressive-helm/progressive-helm/internal/report"
)

// postName is the name under which the program is the post step. Nothing else can tell
// it so: it gets the same inputs, and the main step may have died before it saved anything.
const postName = "progressive-helm-post"

// Main runs the program with the process's arguments, variables, streams and signals,
// and returns its exit code.
func Main() int {
	if realhelm.AnswersProbe() {
		return 0
	}
	if os.Getpid() == 1 {
		if code, started := supervise(); started {
			return code
		}
	}
	// A panic that nothing recovers now ends in SIGABRT, and not in exit code 2.
	debug.SetTraceback("crash")
	// A reader that goes away must not end a rollout half-way.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	klog.SetLogger(logr.Discard())
	log.SetFlags(0)

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	ctx = release.CancelOnRunaway(ctx)
	switch {
	case filepath.Base(os.Args[0]) == postName:
		return Post(ctx, os.Stdout, os.Stderr)
	case len(os.Args) == 1 && hasInputs(os.Environ()):
		return Run(ctx, os.Stdout, os.Stderr)
	}
	if handover := cli.HandoverOf(ctx, os.Args); handover != nil {
		return cli.Call{Args: os.Args[1:], Stdout: os.Stdout, Stderr: os.Stderr}.Refuse(handOver(ctx, *handover, os.Args[1:])).ExitCode()
	}
	return cli.Run(ctx, os.Args[1:], os.Stdout, os.Stderr)
}

// handOver becomes the real Helm. It returns only if there is none, or if Helm would not understand the line.
func handOver(ctx context.Context, h cli.Handover, args []string) *report.Cause {
	const remedy = "install Helm, or see `progressive-helm --help` for the commands that need no Helm"
	helm := realhelm.Find(ctx)
	misspelt := h.Meant != "" && (helm == "" || helm.Lacks(ctx, h.Command))
	switch {
	case ctx.Err() != nil:
		return report.CauseOf(context.Cause(ctx), report.Cancelled)
	case h.Refusal != nil:
		return h.Refusal
	case misspelt:
		return report.Errorf(report.InvalidInput, "%s", h.Why).Try("write %s, if you meant that command; `progressive-helm --help` lists them all", h.Meant)
	case helm == "":
		return report.Errorf(report.InvalidInput, "%s, and the PATH has no real Helm to pass the line to", h.Why).Try(remedy)
	}
	return report.Errorf(report.InvalidInput, "cannot run %s: %v", helm, helm.Become(args)).Try(remedy)
}

// supervise runs the program as a child. A container's first process cannot be ended by
// its own SIGABRT, so a crash there would exit with 2, which says that nothing was touched.
func supervise() (code int, started bool) {
	self, err := os.Executable()
	if err != nil {
		return 0, false
	}
	signals := make(chan os.Signal, 2)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	child := &exec.Cmd{Path: self, Args: os.Args, Stdin: os.Stdin, Stdout: os.Stdout, Stderr: os.Stderr}
	if child.Start() != nil {
		return 0, false
	}
	go func() {
		for s := range signals {
			_ = child.Process.Signal(s) // it may have ended
		}
	}()
	if died, ok := errors.AsType[*exec.ExitError](child.Wait()); ok && !died.Exited() {
		signal.Ignore(syscall.SIGPIPE)
		fmt.Fprintf(os.Stderr, "progressive-helm died (%v); if it was changing a release, run `progressive-helm abort` for that release\n", died)
		return report.Report{Outcome: report.Failed}.ExitCode(), true
	}
	return child.ProcessState.ExitCode(), true
}
