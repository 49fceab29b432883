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
		Short: "Install or upgrade a release in tested steps, and roll back on failure",
		Long: `Install or upgrade a release, as "helm upgrade --install --wait" does, but in steps.
By default the first step is a preview: one new pod that gets no traffic. After each
step the chart's tests run against new pods only, and the same GET requests go to a
new pod and to old ones. If the new pod fails clearly more often, or if a test, a hook
or a pod fails, the release is rolled back.

A chart may put its resources in layers, such as a database and then an app. Each
layer is deployed once those that it needs are ready.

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
		Long: `Show the order in which the resources would be deployed, each workload's steps, when
each test would run and against which pods, the risks, and a diff against the live objects
with secrets hidden. plan takes the flags of deploy, and refuses what deploy would refuse.

With --offline, plan needs no cluster, and assumes an upgrade of every workload.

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
				return report.Errorf(report.InvalidInput, "--kube-version and --api-versions stand in for a cluster, and so are only for an offline plan").Try("add --offline, or drop those flags")
			}
			if o.Offline && o.DetailedExitCode {
				return report.Errorf(report.InvalidInput, "an offline plan cannot know what would change").Try("drop --offline or --detailed-exitcode")
			}
			return start(ctx, a, o.Release, o, deploy.Plan)
		},
	}
	flags := command.Flags()
	flags.BoolVar(&o.DetailedExitCode, "detailed-exitcode", false, "exit with 4 if a deploy would change anything")
	flags.BoolVar(&o.Offline, "offline", false, "use no cluster, and assume an upgrade of every workload")
	flags.StringVar(&o.KubeVersion, "kube-version", release.DefaultKubeVersion, "with --offline, the `version` of Kubernetes to render for")
	flags.StringSliceVar(&o.APIVersions, "api-versions", nil, "with --offline, more API `versions` for the chart to see as served")
	a.addDeployFlags(flags, &o)
	flags.Lookup("deadline").Usage = lookDeadlineUsage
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
		return report.Errorf(report.InvalidInput, "--no-tests and --require-tests contradict each other").Try("drop one of those flags")
	case o.NoShared && (chosen.Optional.Any() || chosen.Upgrade.Any()):
		return report.Errorf(report.InvalidInput, "--no-shared-deps contradicts --optional-deps and --upgrade-shared").Try("drop one of those flags")
	}
	return nil
}

func (a *app) addDeployFlags(all *pflag.FlagSet, o *deploy.Options) {
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	all.SortFlags, flags.SortFlags = false, false
	flags.Var(checked(&o.Steps, "list", plan.DefaultSteps, plan.ParseSteps), "steps",
		`the steps, with commas between them: "preview" (a new pod with no traffic), a share of the requests (traffic:5%), `+
			`a total of new pods (2 or 25%), a time to watch them (5m), or "pause" (wait for promote); 100% is implied at the end`)
	flags.Var(checked(&o.Surge, "N|N%", "", plan.ParseSurge), "surge", "extra pods that a Deployment or DaemonSet may have once its steps have passed, in place of its maxSurge")
	flags.BoolVar(&o.Supersede, "supersede", false, "if a rollout is paused, roll that back first instead of refusing to deploy")
	flags.BoolVar(&o.Parallel, "parallel", false, "run the tests against each new pod of a step, and not only against one")
	flags.BoolVar(&o.Tests.None, "no-tests", false, "run no tests")
	addSkipTestFlag(flags, o)
	flags.StringArrayVar(&o.Tests.Final, "final-test", nil, "run the tests that match this `glob` only at the end (repeatable)")
	flags.Var(checked(&o.TestRetries, "int", "0", parseCount), "test-retries", "how many times to run a failed test again; a test that then passes is reported as flaky")
	flags.BoolVar(&o.Tests.Require, "require-tests", false, "refuse a chart that has no test or check to run, and stop at a step whose tests cannot start")
	flags.Var(repeated(func(text string) error {
		path, err := plan.ParseCheckPath(text)
		o.Checks = append(o.Checks, plan.Check{Path: path})
		return err
	}), "check", "a `path` that new pods must answer with 2xx, whatever the old ones do (repeatable)")
	flags.BoolVar(&o.NoCompare, "no-compare", false, "do not compare the answers of new and old pods to the same GET requests")
	flags.BoolVar(&o.RestartOnConfig, "restart-on-config", false, "also replace, in steps, the pods whose ConfigMaps or Secrets change")
	flags.Var(checked(&o.OrderBy, "annotation", "", settings.ParseOrderBy), "order-by", "deploy in waves, from the lowest value of this annotation to the highest")
	flags.BoolVar(&o.NoWeights, "no-weights", false, "do not order subcharts by their weight values, as helm-spray does")
	flags.Var(checked(&o.Shared.Optional, "all|none|names", "none", parseChoice), "optional-deps", "which of the chart's optional shared dependencies (releases of their own that it needs) to deploy")
	flags.VarPF(checked(&o.Shared.Upgrade, "names", "", parseChoice), "upgrade-shared", "",
		"upgrade shared dependencies to the newest version that the chart allows: all, or with --upgrade-shared=a,b only those").NoOptDefVal = "all"
	flags.BoolVar(&o.NoShared, "no-shared-deps", false, "do not install or upgrade the chart's shared dependencies")
	a.addRevisionFlags(flags, o)
	flags.VisitAll(allowVariable)
	all.AddFlagSet(flags)
	addHelmFlags(all, o)
}

func addSkipTestFlag(flags *pflag.FlagSet, o *deploy.Options) {
	flags.StringArrayVar(&o.Tests.Skip, "skip-test", nil, "never run the tests whose name or template matches this `glob` (repeatable)")
}

const onFailureUsage = "whether to roll a failed release back, or to keep it as it is for debugging"

const (
	lookDeadlineUsage = "time limit for the whole command"
	deadlineUsage     = lookDeadlineUsage + "; a rollback after a failure may take longer"
)

func addDeadlineFlag(flags *pflag.FlagSet, deadline *time.Duration, usage string) {
	flags.Var(checked(deadline, "duration", "", plan.ParseDuration), "deadline", usage)
}

// addRevisionFlags adds the flags of every command that makes a revision.
func (a *app) addRevisionFlags(flags *pflag.FlagSet, o *deploy.Options) {
	flags.Var(checked(&o.KeepOnFailure, "rollback|keep", "rollback", parseOnFailure), "on-failure", onFailureUsage)
	addDeadlineFlag(flags, &o.Deadline, deadlineUsage)
	flags.BoolVar(&o.OverwriteEdits, "overwrite-edits", false, "write over what someone edits with kubectl during the rollout, as Helm does, instead of stopping")
	addReadinessFlags(flags, &o.OnDelete, &o.Config)
	a.addTargetFlags(flags, &o.Target)
}

// addReadinessFlags adds the flags that bear on what ready means.
func addReadinessFlags(flags *pflag.FlagSet, onDelete *readiness.OnDelete, config *settings.Settings) {
	flags.Var(checked(onDelete, "skip|wait|drive", "skip", plan.ParseOnDelete), "on-delete",
		"what to do about the old pods of a workload whose updateStrategy is OnDelete: leave them (skip), wait until someone deletes them (wait), or evict them (drive)")
	flags.Var(repeated(func(path string) error {
		file, err := readSettings(path)
		*config = file.Over(*config)
		return err
	}), "config", "`file` of progressive-helm's own settings, such as steps, checks, gates and annotations; not the chart's values (repeatable)")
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
		"how long one hook or test may take, and how long to wait for resources that make no progress")
	flags.Var(checked(&t.LockTimeout, "duration", "1m", plan.ParseDuration), "lock-timeout", "how long to wait while progressive-helm or Helm is already working on the release")
}

// holder describes this run so that someone who waits for it can find it.
func holder() string {
	if run := os.Getenv("GITHUB_RUN_ID"); run != "" {
		return fmt.Sprintf("%s/%s/actions/runs/%s", os.Getenv("GITHUB_SERVER_URL"), os.Getenv("GITHUB_REPOSITORY"), run)
	}
	host, _ := os.Hostname()
	return cmp.Or(os.Getenv("CI_JOB_URL"), fmt.Sprintf("process %d on %s", os.Getpid(), host))
}
