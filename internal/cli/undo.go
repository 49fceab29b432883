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
		Short: "Roll back a rollout that is paused, was interrupted, or has failed and was kept",
		Long: `Roll back an unfinished rollout: one that is paused, that --on-failure keep has left, or
whose deploy was cancelled or killed. abort needs no chart and no values, and does nothing if
the release has no unfinished rollout. It also rolls back a revision that Helm has left
pending, even one that Helm is still working on: check first that no Helm is running.

Exit codes: 0 aborted or nothing to do, 2 refused with nothing touched, 3 not restored.`,
		Args: arguments("RELEASE"),
		RunE: func(_ *cobra.Command, args []string) error {
			o.Release = args[0]
			return start(ctx, a, o.Release, o, deploy.Abort)
		},
	}
	flags := command.Flags()
	flags.Var(checked(&o.Revision, "int", "", parseCount), "revision", "refuse unless this is the unfinished revision")
	flags.BoolVar(&o.UnlessPaused, "unless-paused", false, "leave a paused rollout as it is")
	flags.BoolVar(&o.SpareKept, "spare-kept", false, `do not roll back the workloads annotated "progressive-helm.io/on-failure: keep"`)
	a.addTargetFlags(flags, &o.Target)
	return command
}

func (a *app) rollbackCommand(ctx context.Context) *cobra.Command {
	var o deploy.Options
	command := &cobra.Command{
		Use:   "rollback RELEASE [REVISION]",
		Short: "Return a release to an earlier revision",
		Long: `Deploy an earlier revision again, in the order that it had, and wait until it is ready.
There are no steps and no tests, and no chart and no values are needed. Without REVISION,
rollback returns to the newest earlier revision that worked.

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
		Short:   "Delete a release, in the reverse of the order in which it was deployed",
		Long: `Delete what "helm uninstall --wait" deletes, but in order: a layer of resources is deleted
once the layers that need it have gone. No chart is needed, and shared dependencies stay.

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
	flags.BoolVar(&o.KeepHistory, "keep-history", false, "keep the release's history, so that rollback can bring the release back")
	flags.StringVar(&o.Description, "description", "", "description for the release's history")
	a.addTargetFlags(flags, &o.Target)
	flags.Lookup("history-max").Hidden = true
	addFixedFlags(flags, fixedUninstallFlags)
	return command
}
