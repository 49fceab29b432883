package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/progressive-helm/progressive-helm/internal/deploy"
	"github.com/progressive-helm/progressive-helm/internal/plan"
)

func (a *app) testCommand(ctx context.Context) *cobra.Command {
	var o deploy.Options
	command := &cobra.Command{
		Use:   "test RELEASE",
		Short: "Run a release's tests; during a pause, against the new pods only",
		Long: `During a pause, run the chart's tests against the new pods only, and send them the
comparisons and checks. For any other release, run the tests as "helm test" does.
No chart is needed. Whatever the result, the release and its pause stay as they are.

Exit codes: 0 passed or nothing to run, 1 failed, 2 the tests could not be run.`,
		Args: arguments("RELEASE"),
		RunE: func(_ *cobra.Command, args []string) error {
			o.Release = args[0]
			return start(ctx, a, o.Release, o, deploy.Test)
		},
	}
	flags := command.Flags()
	flags.SortFlags = false
	addSkipTestFlag(flags, &o)
	flags.BoolVar(&o.ShowLogs, "logs", false, "show the logs of the tests that pass too")
	addFixedFlags(flags, []fixedFlag{{name: "hide-notes", bare: "true"}}) // it shows none
	addDeadlineFlag(flags, &o.Deadline, lookDeadlineUsage)
	a.addTimeFlags(flags, &o.Target, "")
	flags.Lookup("timeout").Usage = "how long one test may take; by default as in the paused deploy, or else " + plan.DefaultTimeout
	return command
}
