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
		Short: "Continue a paused rollout",
		Long: `Check that the new pods of a paused rollout are still healthy, and continue to the rollout's
end or next pause. No chart and no values are needed. The flags of the deploy still apply,
except --deadline; --timeout and --on-failure can be given again. If a gate takes its
headers from environment variables, set those variables again.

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
	flags.Var(checked(&o.Revision, "int", "", parseOrdinal), "revision", "refuse unless this is the paused revision")
	flags.Var(checked(&o.Pause, "int", "", parseOrdinal), "pause", "refuse unless the rollout is at the pause with this number, counted from 1")
	flags.BoolVar(&o.Full, "full", false, "do not stop at later pauses; the other steps, the tests and the gates still run")
	flags.Var(checked(&o.NewKeepOnFailure, "rollback|keep", "", func(text string) (*bool, error) {
		keep, err := parseOnFailure(text)
		return &keep, err
	}), "on-failure", onFailureUsage)
	addDeadlineFlag(flags, &o.Deadline, deadlineUsage)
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
