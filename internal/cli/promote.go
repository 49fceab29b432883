package cli

import (
	"context"
	"errors"

	"github.com/spf13/cobra"

	"github.com/progressive-helm/progressive-helm/internal/deploy"
)

func (a *app) promoteCommand(ctx context.Context) *cobra.Command {
	var o deploy.Options
	command := &cobra.Command{
		Use:   "promote RELEASE",
		Short: "Go on with a paused rollout",
		Long: `Check that the new pods of a paused rollout are still healthy, and go on to its end or
its next pause. It needs no chart and no values, and keeps to the flags of the deploy,
but for --deadline, and a --timeout or --on-failure that is given again. Gates read
their headers from the environment once more.

Exit codes: 0 deployed, paused again or nothing to do, 1 failed and rolled back,
2 refused with nothing touched, 3 failed and not restored.`,
		Example: `  progressive-helm deploy shop ./chart -n shop --steps 10%,pause
  progressive-helm promote shop -n shop --revision 8`,
		Args: arguments("RELEASE"),
		RunE: func(_ *cobra.Command, args []string) error {
			o.Release = args[0]
			return start(ctx, a, o.Release, o, deploy.Promote)
		},
	}
	flags := command.Flags()
	flags.SortFlags = false
	flags.Var(checked(&o.Revision, "int", "", parseOrdinal), "revision", "refuse unless this is the unfinished revision")
	flags.Var(checked(&o.Pause, "int", "", parseOrdinal), "pause", "refuse unless the rollout stands at this one of its pauses, counted from 1")
	flags.BoolVar(&o.Full, "full", false, "pass the later pauses too; the other steps, the tests and the gates stay")
	flags.Var(checked(&o.NewKeepOnFailure, "rollback|keep", "", func(text string) (*bool, error) {
		keep, err := parseOnFailure(text)
		return &keep, err
	}), "on-failure", onFailureUsage)
	addDeadlineFlag(flags, &o.Deadline)
	a.addTimeFlags(flags, &o.Target, "")
	return command
}

// parseOrdinal does not take 0 for any: that is the revision of a deploy that has stored none.
func parseOrdinal(text string) (int, error) {
	n, err := parseCount(text)
	if err != nil || n == 0 {
		return 0, errors.New("use a whole number, 1 or more")
	}
	return n, nil
}
