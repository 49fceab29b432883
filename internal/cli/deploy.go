package cli

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"strconv"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/progressive-helm/progressive-helm/internal/deploy"
	"github.com/progressive-helm/progressive-helm/internal/plan"
	"github.com/progressive-helm/progressive-helm/internal/readiness"
	"github.com/progressive-helm/progressive-helm/internal/release"
	"github.com/progressive-helm/progressive-helm/internal/report"
	"github.com/progressive-helm/progressive-helm/internal/settings"
	"github.com/progressive-helm/progressive-helm/internal/store"
)

func (a *app) deployCommand(ctx context.Context) *cobra.Command {
	var o deploy.Options
	command := &cobra.Command{
		Use:   "deploy RELEASE CHART",
		Short: "Install or upgrade a release in layers and tested steps",
		Long: `Install or upgrade a release, as "helm upgrade --install --wait" does, but in steps.
After each step the chart's tests run against new pods only, and a new pod's answers
to a few GETs are compared with the old pods'. If it fails clearly more often, or if a
test, a hook or a pod fails, the few new pods are rolled back.

CHART is a folder, an archive, a URL, REPO/NAME or an oci:// reference.

Exit codes: 0 deployed or paused, 1 failed and rolled back, 2 refused with nothing
touched, 3 failed and not restored.`,
		Example: `  progressive-helm deploy shop ./chart -n shop -f prod.yaml --set image.tag=1.4.2
  progressive-helm deploy shop oci://registry.example.com/charts/shop --steps preview,1,2m,25%`,
		Args: arguments("RELEASE", "CHART"),
		RunE: func(command *cobra.Command, args []string) error { return a.deploy(ctx, o, command.Flags(), args) },
	}
	a.addDeployFlags(command.Flags(), &o)
	return command
}

func (a *app) deploy(ctx context.Context, o deploy.Options, flags *pflag.FlagSet, args []string) error {
	if err := settleDeploy(&o, flags, args); err != nil {
		return err
	}
	return start(ctx, a, o.Release, o, deploy.Deploy)
}

func (a *app) planCommand(ctx context.Context) *cobra.Command {
	var o deploy.Options
	command := &cobra.Command{
		Use:   "plan RELEASE CHART",
		Short: "Show what deploy would do, and why, and change nothing",
		Long: `Show the layers and why each comes where it does, each workload's steps, where each
test runs and what it reaches, the risks, and a diff against the live objects with
secrets hidden. It takes the flags of deploy, and refuses what deploy would refuse.

With --offline it asks no cluster, and plans an upgrade of every workload.

Exit codes: 0 planned, 2 refused; with --detailed-exitcode, 4 if a deploy would change anything.`,
		Example: `  progressive-helm plan shop ./chart -n shop -f prod.yaml
  progressive-helm plan shop ./chart --offline -o mermaid`,
		Args: arguments("RELEASE", "CHART"),
		RunE: func(command *cobra.Command, args []string) error {
			flags := command.Flags()
			if err := settleDeploy(&o, flags, args); err != nil {
				return err
			}
			if !o.Offline && (flags.Changed("kube-version") || flags.Changed("api-versions")) {
				return report.Errorf(report.InvalidInput, "--kube-version and --api-versions stand in for a cluster").Try("add --offline, or drop them")
			}
			if o.Offline && o.DetailedExitCode {
				return report.Errorf(report.InvalidInput, "an offline plan cannot know what would change").Try("drop --offline or --detailed-exitcode")
			}
			return start(ctx, a, o.Release, o, deploy.Plan)
		},
	}
	flags := command.Flags()
	flags.BoolVar(&o.DetailedExitCode, "detailed-exitcode", false, "exit with 4 if a deploy would change anything")
	flags.BoolVar(&o.Offline, "offline", false, "ask no cluster")
	flags.StringVar(&o.KubeVersion, "kube-version", release.DefaultKubeVersion, "with --offline, the `version` of Kubernetes to render for")
	flags.StringSliceVar(&o.APIVersions, "api-versions", nil, "with --offline, more API `versions` for the chart to see as served")
	a.addDeployFlags(flags, &o)
	return command
}

// settleDeploy completes the options once the command line has been read.
func settleDeploy(o *deploy.Options, flags *pflag.FlagSet, args []string) error {
	o.Release, o.Source.Chart = args[0], args[1]
	if !flags.Changed("steps") {
		o.Steps = nil // the settings may have some
	}
	switch chosen := o.Shared; {
	case o.Tests.None && o.Tests.Require:
		return report.Errorf(report.InvalidInput, "--no-tests and --require-tests contradict each other").Try("drop one")
	case o.NoShared && (chosen.Optional.Any() || chosen.Upgrade.Any()):
		return report.Errorf(report.InvalidInput, "--no-shared-deps contradicts --optional-deps and --upgrade-shared").Try("drop one")
	}
	return nil
}

func (a *app) addDeployFlags(all *pflag.FlagSet, o *deploy.Options) {
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	all.SortFlags, flags.SortFlags = false, false
	flags.Var(checked(&o.Steps, "list", plan.DefaultSteps, plan.ParseSteps), "steps",
		`"preview", shares of the requests (traffic:5%), pod counts, percentages, times to soak and "pause"; 100% is implied at the end`)
	flags.Var(checked(&o.Surge, "N|N%", "", plan.ParseSurge), "surge", "extra pods that a Deployment or DaemonSet may have once its steps have passed, in place of its maxSurge")
	flags.BoolVar(&o.Supersede, "supersede", false, "abort a paused rollout instead of refusing")
	flags.BoolVar(&o.Parallel, "parallel", false, "test every new pod of a step, each on its own, instead of one")
	flags.BoolVar(&o.Tests.None, "no-tests", false, "run no tests")
	addSkipTestFlag(flags, o)
	flags.StringArrayVar(&o.Tests.Final, "final-test", nil, "run the tests that match this `glob` only at the end (repeatable)")
	flags.Var(checked(&o.TestRetries, "int", "0", parseCount), "test-retries", "how often to run a failed test again; a late pass is reported as flaky")
	flags.BoolVar(&o.Tests.Require, "require-tests", false, "refuse a chart that has no test or check to run, and stop at a step whose tests cannot start")
	flags.Var(repeated(func(text string) error {
		path, err := plan.ParseCheckPath(text)
		o.Checks = append(o.Checks, plan.Check{Path: path})
		return err
	}), "check", "a `path` that new pods must answer with 2xx, whatever the old ones do (repeatable)")
	flags.BoolVar(&o.NoCompare, "no-compare", false, "do not send the same GETs to new and old pods, to compare their answers")
	flags.BoolVar(&o.RestartOnConfig, "restart-on-config", false, "roll, in steps, the pods whose ConfigMaps or Secrets change")
	flags.Var(checked(&o.OrderBy, "annotation", "", settings.ParseOrderBy), "order-by", "deploy in waves, from the lowest value of this annotation to the highest")
	flags.BoolVar(&o.NoWeights, "no-weights", false, "do not take the subcharts' weight values for helm-spray's order")
	flags.Var(checked(&o.Shared.Optional, "all|none|names", "none", parseChoice), "optional-deps", "the optional shared dependencies to deploy")
	flags.VarPF(checked(&o.Shared.Upgrade, "names", "", parseChoice), "upgrade-shared", "",
		"upgrade shared dependencies to the newest version in range: all, or those named after =").NoOptDefVal = "all"
	flags.BoolVar(&o.NoShared, "no-shared-deps", false, "leave shared dependencies alone")
	a.addRevisionFlags(flags, o)
	flags.VisitAll(allowVariable)
	all.AddFlagSet(flags)
	addHelmFlags(all, o)
}

func addSkipTestFlag(flags *pflag.FlagSet, o *deploy.Options) {
	flags.StringArrayVar(&o.Tests.Skip, "skip-test", nil, "never run the tests whose name or template matches this `glob` (repeatable)")
}

const onFailureUsage = "roll a failed release back, or keep it where it failed"

func addDeadlineFlag(flags *pflag.FlagSet, deadline *time.Duration) {
	flags.Var(checked(deadline, "duration", "", plan.ParseDuration), "deadline", "limit for the whole run, its rollback aside")
}

// addRevisionFlags adds the flags of every command that makes a revision.
func (a *app) addRevisionFlags(flags *pflag.FlagSet, o *deploy.Options) {
	flags.Var(checked(&o.KeepOnFailure, "rollback|keep", "rollback", parseOnFailure), "on-failure", onFailureUsage)
	addDeadlineFlag(flags, &o.Deadline)
	flags.BoolVar(&o.OverwriteEdits, "overwrite-edits", false, "write over what kubectl changes during the run, as Helm does")
	addReadinessFlags(flags, &o.OnDelete, &o.Config)
	a.addTargetFlags(flags, &o.Target)
}

// addReadinessFlags adds the flags that bear on what ready means.
func addReadinessFlags(flags *pflag.FlagSet, onDelete *readiness.OnDelete, config *settings.Settings) {
	flags.Var(checked(onDelete, "skip|wait|drive", "skip", plan.ParseOnDelete), "on-delete",
		"leave the old pods of OnDelete workloads, wait for someone to replace them, or evict them")
	flags.Var(repeated(func(path string) error {
		file, err := readSettings(path)
		*config = file.Over(*config)
		return err
	}), "config", "settings `file`, which can have gates and checks, and annotate the chart's resources (repeatable)")
}

// addTargetFlags adds the flags of every command that changes a release.
func (a *app) addTargetFlags(flags *pflag.FlagSet, t *store.Target) {
	a.addTimeFlags(flags, t, plan.DefaultTimeout)
	flags.BoolVar(&t.NoHooks, "no-hooks", false, "run no hooks; tests still run")
	flags.Var(checked(&t.HistoryMax, "int", strconv.Itoa(max(a.env.HistoryMax(), 0)), parseCount), "history-max", "how many revisions to keep, or 0 for all")
}

// addTimeFlags adds those of them that `promote` does not take from the paused deploy.
func (a *app) addTimeFlags(flags *pflag.FlagSet, t *store.Target, timeout string) {
	t.Env, t.Holder, t.OnPending, t.Origin = a.env, holder(), a.call.OnPending, a.call.Origin
	flags.Var(checked(&t.Timeout, "duration", timeout, plan.ParseTimeout), "timeout",
		"limit for one hook or test, and for a rollout without progress")
	flags.Var(checked(&t.LockTimeout, "duration", "1m", plan.ParseDuration), "lock-timeout", "how long to wait for another run")
}

// holder describes this run so that someone who waits for it can find it.
func holder() string {
	if run := os.Getenv("GITHUB_RUN_ID"); run != "" {
		return fmt.Sprintf("%s/%s/actions/runs/%s", os.Getenv("GITHUB_SERVER_URL"), os.Getenv("GITHUB_REPOSITORY"), run)
	}
	host, _ := os.Hostname()
	return cmp.Or(os.Getenv("CI_JOB_URL"), fmt.Sprintf("process %d on %s", os.Getpid(), host))
}
