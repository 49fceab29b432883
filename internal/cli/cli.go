// Package cli is the command line: commands, flags, output and exit codes.
package cli

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"log"
	"os"
	"slices"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/progressive-helm/progressive-helm/internal/release"
	"github.com/progressive-helm/progressive-helm/internal/report"
	"github.com/progressive-helm/progressive-helm/internal/store"
)

// Call is one command line, and what a caller may add to it.
type Call struct {
	Args           []string
	Stdout, Stderr io.Writer
	// Help, if set, is the remedy for a wrong argument, in place of --help.
	Help string
	// Secrets lists more values that are not to be shown.
	Secrets []string
	// OnPending, if set, is told of each revision before the command writes it.
	OnPending func(store.Pending)
	// Origin, if set, is the step on GitHub that the call is.
	Origin *report.Origin
}

// app is one invocation of the program.
type app struct {
	call   Call
	env    *release.Env
	output output
	// command is the name of the one that runs, and result its report. Help has none.
	command string
	result  *report.Report
	// variables names those that stand in for flags.
	variables []string
	// warnings are about the variables that do not.
	warnings []string
}

func newApp(call Call) *app {
	return &app{call: call, env: release.NewEnv(), output: output{stdout: call.Stdout, stderr: call.Stderr}}
}

// Run carries out a command line, and returns its exit code.
func Run(ctx context.Context, args []string, stdout, stderr io.Writer) int {
	if result := (Call{Args: args, Stdout: stdout, Stderr: stderr}).Run(ctx); result != nil {
		return result.ExitCode()
	}
	return 0
}

// Run carries out the call, and returns the report that it has shown. That is nil if the
// command has none, like help.
func (c Call) Run(ctx context.Context) *report.Report {
	a := newApp(c)
	root := a.commands(ctx)
	root.SetArgs(append([]string{}, c.Args...)) // cobra takes nil to mean os.Args
	root.SetOut(c.Stdout)
	root.SetErr(c.Stderr)
	addCompletion(root)

	if command, err := root.ExecuteC(); err != nil {
		cause := report.CauseOf(err, report.InvalidInput)
		cause.Remedy = cmp.Or(cause.Remedy, c.Help, fmt.Sprintf("see `%s --help`", command.CommandPath()))
		return new(c.Refuse(cause))
	}
	return a.result
}

// Refuse does not carry out the call, but shows and returns a report with this cause.
func (c Call) Refuse(cause *report.Cause) report.Report {
	for _, arg := range c.Args {
		c.Secrets = append(slices.Clip(c.Secrets), report.Passwords(arg)...) // the cause may quote a mistyped flag
	}
	a := newApp(c)
	parseKnownFlags(c.Args, a.output.addFlags)
	a.run("", func(*report.Recorder) (report.Outcome, *report.Cause) { return report.Refused, cause })
	return *a.result
}

// Destination says where the call would go, even if its other flags are wrong.
func (c Call) Destination() release.Destination {
	a := newApp(c)
	parseKnownFlags(c.Args, a.addClusterFlags)
	return a.env.Destination()
}

func (a *app) addClusterFlags(flags *pflag.FlagSet) {
	a.env.AddFlags(flags)
	flags.StringVar(&a.env.Audience, "oidc-audience", "", "log in to the cluster with GitHub's OIDC token for this `audience`; the job needs the permission id-token: write")
	allowVariable(flags.Lookup("oidc-audience"))
}

// lenientFlags returns a set that passes over unknown flags, and prints nothing.
func lenientFlags() *pflag.FlagSet {
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	flags.ParseErrorsAllowlist.UnknownFlags = true
	flags.SetOutput(io.Discard)
	return flags
}

// parseKnownFlags reads some flags from a command line that may not parse as a whole.
func parseKnownFlags(args []string, add func(*pflag.FlagSet)) {
	flags := lenientFlags()
	add(flags)
	_ = flags.Parse(args)
	_, _ = readVariables(flags, flags.Arg(1))
}

func (a *app) commands(ctx context.Context) *cobra.Command {
	root := &cobra.Command{
		Use:   "progressive-helm",
		Short: "Helm upgrades that test the first new pod, and roll back early",
		Long: `progressive-helm upgrades a Helm release a few pods at a time. It runs the chart's
own tests against the first new pod, and rolls back before the others are touched.

progressive-helm can stand in for Helm: a command that is not listed here, such as list or
template, goes to the helm on the PATH. Its own flags can also be given as variables, such
as PROGRESSIVE_HELM_STEPS for --steps.`,
		Example: `  progressive-helm plan shop ./chart -n shop -f prod.yaml     # show what a deploy would do
  progressive-helm deploy shop ./chart -n shop -f prod.yaml   # install or upgrade`,
		Version:       versionLine(),
		SilenceErrors: true,
		SilenceUsage:  true,
		PersistentPreRunE: func(command *cobra.Command, _ []string) (err error) {
			a.command = cmp.Or(command.Annotations[standsFor], command.Name())
			a.warnings = unknownVariables(os.Environ(), flagsWithVariables(command.Root()), flagNames(command.Flags(), shown))
			a.variables, err = readVariables(command.Flags(), command.Flags().Arg(0))
			return err
		},
	}
	if name := os.Getenv("HELM_PLUGIN_NAME"); name != "" {
		root.Annotations = map[string]string{cobra.CommandDisplayNameAnnotation: "helm " + name}
	}
	root.SetFlagErrorFunc(explainFlagError)
	root.SetVersionTemplate("{{.Version}}")
	a.output.addFlags(root.PersistentFlags())
	a.addClusterFlags(root.PersistentFlags())
	root.AddCommand(a.deployCommand(ctx), a.planCommand(ctx), a.statusCommand(ctx), a.promoteCommand(ctx), a.abortCommand(ctx))
	root.AddCommand(a.rollbackCommand(ctx), a.uninstallCommand(ctx), a.testCommand(ctx), a.upgradeCommand(ctx), a.installCommand(ctx), versionCommand())
	completeChoices(root)
	return root
}

// start checks the namespace's name and the report files, and then runs a command with its options.
func start[O any](ctx context.Context, a *app, name string, options O, do func(context.Context, O, *report.Recorder) (report.Outcome, *report.Cause)) error {
	if namespace := a.env.Namespace(); len(validation.IsDNS1123Label(namespace)) > 0 {
		return report.Errorf(report.InvalidInput, "%q is not a valid namespace", namespace).
			Try("use at most 63 lower-case letters, digits and '-', with a letter or digit at each end")
	}
	if err := a.output.check(); err != nil {
		return err
	}
	a.run(name, func(recorder *report.Recorder) (report.Outcome, *report.Cause) { return do(ctx, options, recorder) })
	return nil
}

// work is a command's part between its flags and its report.
type work func(*report.Recorder) (report.Outcome, *report.Cause)

// run does a command's work on the named release, and shows the report.
func (a *app) run(name string, do work) {
	recorder := report.NewRecorder(a.output.progress())
	recorder.Secrets.Add(a.call.Secrets...)
	log.SetOutput(recorder) // Helm warns through the standard logger
	if name != "" {
		recorder.Update(func(r *report.Report) { r.Command, r.Release, r.Namespace = a.command, name, a.env.Namespace() })
	}
	if a.variables != nil {
		recorder.Info("these variables stand in for flags: %s", report.Some(a.variables))
	}
	for _, warning := range a.warnings {
		recorder.Info("%s", warning)
	}
	outcome, cause := a.recoverPanic(name, recorder, do)
	recorder.WarnAll(a.warnings) // only now: `status` starts its warnings afresh, and a pause would store them for `promote`
	a.result = new(recorder.Finish(outcome, cause))
	a.output.show(*a.result)
}

// recoverPanic turns a panic into a failure.
func (a *app) recoverPanic(name string, recorder *report.Recorder, do work) (outcome report.Outcome, cause *report.Cause) {
	crash := func() (err error) {
		defer report.Recover(&err)
		outcome, cause = do(recorder)
		return nil
	}()
	if crash == nil {
		return outcome, cause
	}
	cause = report.CauseOf(crash, report.Internal)
	if !report.OnlyLooks(a.command) {
		cause.Try("to roll back what the run has begun, run `%s`", store.AddressOf(a.env.Namespace(), name).CommandLine("abort"))
	}
	return report.Failed, cause
}
