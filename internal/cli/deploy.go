package cli

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"strconv"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/progressive-helm/progressive-helm/internal/deploy"
	"github.com/progressive-helm/progressive-helm/internal/plan"
	"github.com/progressive-helm/progressive-helm/internal/report"
)

func (a *app) deployCommand(ctx context.Context) *cobra.Command {
	var o deploy.Options
	var onFailure string
	command := &cobra.Command{
		Use:   "deploy RELEASE CHART",
		Short: "Install or upgrade a release in tested steps",
		Long: `Install or upgrade a release, as "helm upgrade --install --wait" does, but in steps.
After each step the chart's tests run against new pods only. If a test, a hook or
a pod fails, the few new pods are rolled back.

CHART is a folder, an archive, a URL, REPO/NAME or an oci:// reference.

Exit codes: 0 deployed, 1 failed and rolled back, 2 refused with nothing touched,
3 failed and not restored.`,
		Example: `  progressive-helm deploy shop ./chart -n shop -f prod.yaml --set image.tag=1.4.2
  progressive-helm deploy shop oci://registry.example.com/charts/shop --steps preview,1,2m,25%`,
		Args: arguments("RELEASE", "CHART"),
		RunE: func(command *cobra.Command, args []string) error {
			o.Release, o.Source.Chart, o.Keep = args[0], args[1], onFailure == "keep"
			if !command.Flags().Changed("steps") {
				o.Steps = nil // the settings may have some
			}
			if o.Tests.None && o.Tests.Require {
				return report.Errorf(report.InvalidInput, "--no-tests and --require-tests contradict each other").Try("drop one")
			}
			if err := a.output.check(); err != nil {
				return err
			}
			a.run(o.Release, func(recorder *report.Recorder) (report.Outcome, *report.Cause) {
				recorder.Secrets.Add(o.Source.Password)
				return deploy.Deploy(ctx, o, recorder)
			})
			return nil
		},
	}
	flags := command.Flags()
	flags.SortFlags = false
	flags.Var(checked(&o.Steps, "list", plan.DefaultSteps, plan.ParseSteps), "steps",
		`"preview", pod counts, percentages and times to hold; 100% is implied at the end`)
	flags.BoolVar(&o.Parallel, "parallel", false, "test every new pod of a step, each on its own, instead of one")
	flags.BoolVar(&o.Tests.None, "no-tests", false, "run no tests")
	flags.StringArrayVar(&o.Tests.Skip, "skip-test", nil, "never run the tests whose name or template matches this `glob` (repeatable)")
	flags.StringArrayVar(&o.Tests.Final, "final-test", nil, "run the tests that match this `glob` only at the end (repeatable)")
	flags.Var(checked(&o.TestRetries, "int", "0", parseCount), "test-retries", "how often to run a failed test again; a late pass is reported as flaky")
	flags.BoolVar(&o.Tests.Require, "require-tests", false, "refuse a chart that has no test to run")
	flags.Var(oneOf(&onFailure, "rollback", "keep"), "on-failure", "roll a failed release back, or keep it held where it failed")
	flags.Var(checked(&o.Deadline, "duration", "", plan.ParseDuration), "deadline", "limit for the whole run, its rollback aside")
	addWishFlags(flags, &o.Wishes)
	a.addTargetFlags(flags, &o.Target)
	addHelmFlags(flags, &o)
	return command
}

func (a *app) abortCommand(ctx context.Context) *cobra.Command {
	var target deploy.Target
	var revision int
	command := &cobra.Command{
		Use:   "abort RELEASE",
		Short: "Roll back a rollout that is held, or that a dead run left behind",
		Long: `Roll back an unfinished rollout: one that --on-failure keep has held, or whose run
was cancelled or killed. It needs no chart and no values, and does nothing if the
release has no unfinished rollout.`,
		Args: arguments("RELEASE"),
		RunE: func(_ *cobra.Command, args []string) error {
			target.Release = args[0]
			if err := a.output.check(); err != nil {
				return err
			}
			a.run(target.Release, func(recorder *report.Recorder) (report.Outcome, *report.Cause) {
				return deploy.Abort(ctx, target, revision, recorder)
			})
			return nil
		},
	}
	command.Flags().Var(checked(&revision, "int", "", parseCount), "revision", "refuse unless this is the unfinished revision")
	a.addTargetFlags(command.Flags(), &target)
	return command
}

// addWishFlags adds the flags that bear on what ready means.
func addWishFlags(flags *pflag.FlagSet, w *deploy.Wishes) {
	flags.Var(checked(&w.OnDelete, "skip|wait|drive", "skip", plan.ParseOnDelete), "on-delete",
		"leave the old pods of OnDelete workloads, wait for someone to replace them, or evict them")
	flags.Func("config", "settings `file`, which can annotate the chart's resources (repeatable)", func(path string) error {
		config, err := readSettings(path)
		w.Config = config.Over(w.Config)
		return err
	})
}

// addTargetFlags adds the flags of every command that changes a release.
func (a *app) addTargetFlags(flags *pflag.FlagSet, t *deploy.Target) {
	t.Env, t.Holder = a.env, holder()
	flags.Var(checked(&t.Timeout, "duration", "5m", plan.ParseTimeout), "timeout",
		"limit for one hook or test, and for a rollout without progress")
	flags.Var(checked(&t.LockTimeout, "duration", "1m", plan.ParseDuration), "lock-timeout", "how long to wait for another run")
	flags.BoolVar(&t.NoHooks, "no-hooks", false, "run no hooks; tests still run")
	flags.Var(checked(&t.HistoryMax, "int", strconv.Itoa(max(a.env.HistoryMax(), 0)), parseCount), "history-max", "how many revisions to keep, or 0 for all")
}

// holder describes this run so that someone who waits for it can find it.
func holder() string {
	if run := os.Getenv("GITHUB_RUN_ID"); run != "" {
		return fmt.Sprintf("%s/%s/actions/runs/%s", os.Getenv("GITHUB_SERVER_URL"), os.Getenv("GITHUB_REPOSITORY"), run)
	}
	host, _ := os.Hostname()
	return cmp.Or(os.Getenv("CI_JOB_URL"), fmt.Sprintf("process %d on %s", os.Getpid(), host))
}
