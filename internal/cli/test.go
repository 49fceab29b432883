package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/progressive-helm/progressive-helm/internal/deploy"
)

func (a *app) testCommand(ctx context.Context) *cobra.Command {
	var o deploy.Options
	command := &cobra.Command{
		Use:   "test RELEASE",
		Short: "Test the new pods of a paused rollout again, or else the whole release",
		Long: `During a pause, run the chart's tests against the new pods only, and send them the
comparisons and checks. For any other release, run the tests as "helm test" does.
It needs no chart, and whatever it finds, the release and its pause stay as they are.

Exit codes: 0 passed or nothing to run, 1 failed, 2 it could not be tested.`,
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
	addDeadlineFlag(flags, &o.Deadline)
	a.addTimeFlags(flags, &o.Target, "")
	return command
}
