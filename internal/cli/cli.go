// Package cli is the command line: commands, flags, output and exit codes.
package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"os/signal"
	"runtime/debug"
	"strings"
	"syscall"

	"github.com/go-logr/logr"
	"github.com/spf13/cobra"
	"k8s.io/klog/v2"

	"github.com/progressive-helm/progressive-helm/internal/release"
	"github.com/progressive-helm/progressive-helm/internal/report"
)

// Main runs the program with the process's arguments, streams and signals, and
// returns its exit code.
func Main() int {
	// A panic that nothing recovers now ends in SIGABRT, and not in exit code 2.
	debug.SetTraceback("crash")
	// A reader that goes away must not end a rollout half-way.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	klog.SetLogger(logr.Discard())
	log.SetFlags(0)

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	return Run(ctx, os.Args[1:], os.Stdout, os.Stderr)
}

// app is one invocation of the program.
type app struct {
	env    *release.Env
	output output
	// command is the name of the one that runs.
	command string
	// code is the exit code of the command that ran.
	code int
}

// Run carries out a command line, and returns its exit code.
func Run(ctx context.Context, args []string, stdout, stderr io.Writer) int {
	a := &app{env: release.NewEnv(), output: output{stdout: stdout, stderr: stderr}}
	root := &cobra.Command{
		Use:   "progressive-helm",
		Short: "Helm upgrades that test the first new pod, and roll back early",
		Long: `progressive-helm upgrades a Helm release a few pods at a time. It runs the chart's
own tests against the first new pod, and rolls back before the others are touched.`,
		SilenceErrors:     true,
		SilenceUsage:      true,
		PersistentPreRun:  func(command *cobra.Command, _ []string) { a.command = command.Name() },
		CompletionOptions: cobra.CompletionOptions{DisableDefaultCmd: true},
	}
	a.env.AddFlags(root.PersistentFlags())
	a.output.addFlags(root.PersistentFlags())
	root.AddCommand(a.deployCommand(ctx), a.planCommand(ctx), a.statusCommand(ctx), a.abortCommand(ctx), a.rollbackCommand(ctx), a.uninstallCommand(ctx))
	root.SetArgs(append([]string{}, args...)) // cobra takes nil to mean os.Args
	root.SetOut(stdout)
	root.SetErr(stderr)

	command, err := root.ExecuteC()
	if err != nil {
		a.output.rescueFlags(args)
		cause := report.CauseOf(err, report.InvalidInput)
		if cause.Remedy == "" {
			cause.Remedy = fmt.Sprintf("see `%s --help`", command.CommandPath())
		}
		a.run("", func(*report.Recorder) (report.Outcome, *report.Cause) { return report.Refused, cause })
	}
	return a.code
}

// start checks the report files, and then runs a command's work.
func (a *app) start(name string, do work) error {
	if err := a.output.check(); err != nil {
		return err
	}
	a.run(name, do)
	return nil
}

// work is a command's part between its flags and its report.
type work func(*report.Recorder) (report.Outcome, *report.Cause)

// run does a command's work on the named release, and shows the report.
func (a *app) run(name string, do work) {
	recorder := report.NewRecorder(a.output.progress())
	log.SetOutput(recorder) // Helm warns through the standard logger
	if name != "" {
		recorder.Update(func(r *report.Report) { r.Command, r.Release, r.Namespace = a.command, name, a.env.Namespace() })
	}
	result := recorder.Finish(guard(recorder, do))
	a.output.show(result)
	a.code = result.ExitCode()
}

// guard turns a panic into a failure.
func guard(recorder *report.Recorder, do work) (outcome report.Outcome, cause *report.Cause) {
	crash := func() (err error) {
		defer report.Recover(&err)
		outcome, cause = do(recorder)
		return nil
	}()
	if crash != nil {
		return report.Failed, report.CauseOf(crash, report.Internal).Try("run `progressive-helm abort` for this release")
	}
	return outcome, cause
}

// arguments checks that a command got just the named arguments, the first of
// which is a release's name. One in brackets may be left out.
func arguments(names ...string) cobra.PositionalArgs {
	return func(command *cobra.Command, args []string) error {
		switch {
		case len(args) < len(names) && !strings.HasPrefix(names[len(args)], "["):
			return errors.New(command.Name() + " needs a " + names[len(args)])
		case len(args) > len(names) && command.Flags().Changed("upgrade-shared"):
			return fmt.Errorf("%s does not expect the argument %q; to name a shared dependency, write --upgrade-shared=NAME", command.Name(), args[len(names)])
		case len(args) > len(names):
			return fmt.Errorf("%s does not expect the argument %q", command.Name(), args[len(names)])
		}
		return release.CheckName(args[0])
	}
}
