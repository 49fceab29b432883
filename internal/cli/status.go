package cli

import (
	"context"
	"time"

	"github.com/spf13/cobra"

	"github.com/progressive-helm/progressive-helm/internal/plan"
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
		Long: `Look once at any Helm release, and give a verdict on each of its resources and on
the whole. It changes nothing and takes no lock.

Exit codes: 0 ready, 1 progressing, paused or failed, 2 it could not be looked at.`,
		Example: `  progressive-helm status shop -n shop
  progressive-helm status shop -n shop --watch -o json`,
		Args: arguments("RELEASE"),
		RunE: func(_ *cobra.Command, args []string) error {
			o.Release = args[0]
			if deadline > 0 {
				var cancel context.CancelFunc
				ctx, cancel = context.WithTimeoutCause(ctx, deadline,
					report.Errorf(report.Deadline, "the release could not be looked at within %s", deadline).Try("raise --deadline"))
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
	flags.BoolVarP(&watch, "watch", "w", false, "go on, and tell every change, until interrupted")
	flags.Var(checked(&deadline, "duration", "", plan.ParseDuration), "deadline", "stop after this long")
	addReadinessFlags(flags, &o.OnDelete, &o.Config)
	return command
}
