package cli

import (
	"context"
	"time"

	"github.com/spf13/cobra"

	"github.com/progressive-helm/progressive-helm/internal/report"
	"github.com/progressive-helm/progressive-helm/internal/status"
	"github.com/progressive-helm/progressive-helm/internal/store"
)

func (a *app) statusCommand(ctx context.Context) *cobra.Command {
	o := status.Options{Target: store.Target{Env: a.env}}
	var watch bool
	var deadline time.Duration
	command := &cobra.Command{
		Use:   "status RELEASE",
		Short: "Say whether a release is ready, and if not, why",
		Long: `Say whether each resource of a Helm release is ready, and whether the whole release is.
This works for any release, whoever deployed it. It changes nothing and takes no lock.

Exit codes: 0 ready, 1 progressing, paused or failed, 2 the release could not be read.`,
		Example: `  progressive-helm status shop -n shop
  progressive-helm status shop -n shop --watch -o json`,
		Args: arguments("RELEASE"),
		RunE: func(_ *cobra.Command, args []string) error {
			o.Release = args[0]
			if deadline > 0 {
				var cancel context.CancelFunc
				ctx, cancel = context.WithTimeoutCause(ctx, deadline,
					report.Errorf(report.Deadline, "the release could not be read within %s", deadline).Try("raise --deadline"))
				defer cancel()
			}
			a.output.streaming = watch
			if watch {
				o.Changed = a.output.print
			}
			return start(ctx, a, o.Release, o, status.Run)
		},
	}
	flags := command.Flags()
	flags.SortFlags = false
	flags.BoolVarP(&watch, "watch", "w", false, "keep running, and print every change, until interrupted")
	addDeadlineFlag(flags, &deadline, lookDeadlineUsage)
	addReadinessFlags(flags, &o.OnDelete, &o.Config)
	return command
}
