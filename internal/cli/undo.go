package cli

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/progressive-helm/progressive-helm/internal/deploy"
)

func (a *app) abortCommand(ctx context.Context) *cobra.Command {
	var o deploy.Options
	command := &cobra.Command{
		Use:   "abort RELEASE",
		Short: "Roll back a rollout that is paused or kept, or that a dead run left behind",
		Long: `Roll back an unfinished rollout: one that is paused, that --on-failure keep has left, or
whose run was cancelled or killed. It needs no chart and no values, and does nothing if
the release has no unfinished rollout. It also rolls back a revision that Helm has left
pending, however new: check first that no Helm is running.`,
		Args: arguments("RELEASE"),
		RunE: func(_ *cobra.Command, args []string) error {
			o.Release = args[0]
			return start(ctx, a, o.Release, o, deploy.Abort)
		},
	}
	flags := command.Flags()
	flags.Var(checked(&o.Revision, "int", "", parseCount), "revision", "refuse unless this is the unfinished revision")
	flags.BoolVar(&o.UnlessPaused, "unless-paused", false, "leave a paused rollout as it is")
	flags.BoolVar(&o.SpareKept, "spare-kept", false, `leave the workloads annotated "on-failure: keep" new, as a failed deploy does`)
	a.addTargetFlags(flags, &o.Target)
	return command
}

func (a *app) rollbackCommand(ctx context.Context) *cobra.Command {
	var o deploy.Options
	command := &cobra.Command{
		Use:   "rollback RELEASE [REVISION]",
		Short: "Return to an earlier revision, in its layers",
		Long: `Deploy an earlier revision again, in its own layers and with the waits of deploy, but
with no steps and no tests. It needs no chart and no values. By default it returns to
the newest earlier revision that worked.

Exit codes: 0 restored, 1 failed and undone, 2 refused with nothing touched,
3 failed and not undone.`,
		Args: arguments("RELEASE", "[REVISION]"),
		RunE: func(_ *cobra.Command, args []string) (err error) {
			o.Release = args[0]
			if len(args) > 1 {
				if o.Revision, err = parseCount(args[1]); err != nil {
					return fmt.Errorf("%q is not a revision: %w", args[1], err)
				}
			}
			return start(ctx, a, o.Release, o, deploy.Rollback)
		},
	}
	flags := command.Flags()
	flags.SortFlags = false
	a.addRevisionFlags(flags, &o)
	flags.StringVar(&o.Description, "description", "", "description for the release's history")
	addFixedFlags(flags, fixedFlags)
	return command
}

// uninstallAliases are Helm's. helmfile uses the first.
var uninstallAliases = []string{"delete", "del", "un"}

func (a *app) uninstallCommand(ctx context.Context) *cobra.Command {
	var o deploy.Options
	command := &cobra.Command{
		Use:     "uninstall RELEASE",
		Aliases: uninstallAliases,
		Short:   "Delete a release, from its last layer to its first",
		Long: `Delete what "helm uninstall --wait" deletes, but a layer at a time: each goes once those
that need it have gone. It needs no chart, and leaves shared dependencies alone.

Exit codes: 0 uninstalled, 2 refused with nothing touched, 3 not finished.`,
		Args: arguments("RELEASE"),
		RunE: func(_ *cobra.Command, args []string) error {
			o.Release = args[0]
			return start(ctx, a, o.Release, o, deploy.Uninstall)
		},
	}
	flags := command.Flags()
	flags.SortFlags = false
	flags.BoolVar(&o.IgnoreNotFound, "ignore-not-found", false, "succeed if there is no such release")
	flags.BoolVar(&o.KeepHistory, "keep-history", false, "keep the release's records, so that it can be rolled back")
	flags.StringVar(&o.Description, "description", "", "description for the release's history")
	a.addTargetFlags(flags, &o.Target)
	flags.Lookup("history-max").Hidden = true
	addFixedFlags(flags, fixedUninstallFlags)
	return command
}
