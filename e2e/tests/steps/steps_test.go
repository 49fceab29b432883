//go:build e2e

package steps

import (
	"cmp"
	"fmt"
	"net/http"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/progressive-helm/progressive-helm/e2e/charts"
	"github.com/progressive-helm/progressive-helm/e2e/harness"
	"github.com/progressive-helm/progressive-helm/internal/report"
)

// The web chart's test fails unless every request reaches the new version.
// E2E_RUNS sets the number of upgrades.
func TestGoodReleasePassesATestThatFailsOnASplitService(t *testing.T) {
	e := harness.NewEnv(t, "--history-max=0")
	stock := harness.NewExtraEnv(t, "--history-max=0")
	runs, err := strconv.Atoi(cmp.Or(os.Getenv("E2E_RUNS"), "2"))
	e.NoError(err)

	e.Deploy(0, charts.Web)
	stock.HelmUpgrade(harness.Helm3, charts.Web, "--wait")
	for run := range runs {
		version := fmt.Sprintf("v%d", run+2)
		r := e.Deploy(0, charts.Web, "--set=version="+version)
		e.RequirePods(4, version)
		e.Equal([]string{
			"r-web-answers preview passed steered", "r-web-answers 10% passed steered", "r-web-answers final passed shared",
		}, r.TestRuns())
		stock.HelmUpgrade(harness.Helm3, charts.Web, "--wait", "--set=version="+version)
	}
	e.RequireSameRelease(stock)
	e.RequireClean()
	e.Regexp(`TEST SUITE: +r-web-answers[^$]*Phase: +Succeeded`, e.Helm(harness.Helm3, "status", "r"))
}

// The control for the test above.
func TestWebChartsTestFailsOnASplitService(t *testing.T) {
	e := harness.NewEnv(t, charts.QuickStart, "--set=replicas=2")
	e.Deploy(0, charts.Web, "--no-tests")
	// With keep, a cancelled release is kept, here with one new pod among old ones.
	run := e.StartDeploy(charts.Web, charts.GoodV2, "--steps=1,4m", "--no-tests", "--on-failure=keep")
	e.UntilPods(map[string]int{"v1": 2, "v2": 1})
	e.NoError(run.Process.Signal(os.Interrupt))
	run.ExpectReport(3)

	test := e.StartCommand(harness.Helm3, "test", "r")
	e.Equal(1, test.WaitForExit())
	e.Contains(test.StderrText.String(), "r-web-answers failed")
}

func TestStepsKeepToTheChartsBudget(t *testing.T) {
	harness.Parallel(t)
	for _, tc := range []struct{ surge, unavailable int }{{1, 0}, {0, 1}, {2, 1}} {
		t.Run(fmt.Sprintf("surge %d unavailable %d", tc.surge, tc.unavailable), func(t *testing.T) {
			e := harness.NewEnv(t)
			values := e.ValuesFlag(fmt.Sprintf(`
workloads: {app: {replicas: 5, before: sleep 1, spec: {strategy: {rollingUpdate: {maxSurge: %d, maxUnavailable: %d}}}}}
tests: {check: {script: expect app}}`, tc.surge, tc.unavailable))
			e.Deploy(0, charts.Fleet, values)
			pods, mostPods := e.WatchPods("pod-template-hash"), e.WatchSurge()

			r := e.Deploy(0, charts.Fleet, values, charts.GoodV2, "--steps=1,20%,80%")

			seen := pods()
			e.GreaterOrEqual(seen.FewestReady, 5-tc.unavailable)
			e.LessOrEqual(mostPods(), 5+tc.surge)
			e.Equal(map[string]int{"v2": 5}, seen.Made)
			e.Equal([]string{"check 1 passed steered", "check 80% passed steered", "check final passed shared"}, r.TestRuns())
			e.NotEqual(r.Tests[0].Targets, r.Tests[1].Targets)
			e.Equal(report.Skip, r.Layers[0].Steps[1].Result, "20% of 5 adds nothing")
			e.RequireClean()
		})
	}
}

func TestWorkloadsOfEveryKindStepTogether(t *testing.T) {
	e, stock := harness.NewEnv(t), harness.NewExtraEnv(t)
	values := e.ValuesFlag(`
workloads:
	front: {}
	store: {kind: StatefulSet, service: {clusterIP: None}}
	agent: {kind: DaemonSet, service: {ports: [{port: 8080}]}}
	single: {replicas: 1, spec: {strategy: {type: Recreate}}}
tests:
	one: {script: 'expect $FRONT_SERVICE_HOST'}
	all: {script: 'expect front; expect store:8080; expect agent:8080; expect single'}`)
	e.Deploy(0, charts.Fleet, values)
	stock.HelmUpgrade(harness.Helm3, charts.Fleet, values)
	total := e.CountPods()["v1"]
	stock.UntilPods(map[string]int{"v1": total})

	r := e.Deploy(0, charts.Fleet, values, charts.GoodV2)

	e.RequirePods(total, "v2")
	e.Equal([]string{
		"one preview passed steered", "all 10% passed steered", "one 10% passed steered", "all final passed shared", "one final passed shared",
	}, r.TestRuns())
	e.Len(r.Tests[1].Targets, 3)
	e.Contains(strings.Join(r.Warnings, "\n"), "Deployment/single is not stepped")
	stock.HelmUpgrade(harness.Helm3, charts.Fleet, values, charts.GoodV2)
	stock.UntilPods(map[string]int{"v2": total})
	e.RequireSameRelease(stock)
	e.RequireClean()

	pods := e.WatchPods(harness.AppPods + ",app!=single")
	e.Deploy(1, charts.Fleet, values, "--set=version=v3,workloads.store.before=rm index.html", "--steps=1")
	e.Equal(3, pods().Made["v3"], "one pod of each")
	e.RequirePods(total, "v2")
	e.RequireClean()
}

func TestGoodReleaseGetsThroughWhenEveryOldPodCrashes(t *testing.T) {
	harness.Parallel(t)
	for _, kind := range workloadKinds {
		t.Run(kind, func(t *testing.T) {
			e := harness.NewEnv(t, charts.QuickStart, "--set=replicas=3,kind="+kind)
			e.HelmUpgrade(harness.Helm3, charts.Web, "--set=fault=crash")
			e.Until("every pod has crashed", func() bool {
				pods := e.Pods(harness.AppPods)
				return len(pods) > 0 && !slices.ContainsFunc(pods, func(pod corev1.Pod) bool {
					return len(pod.Status.ContainerStatuses) == 0 || pod.Status.ContainerStatuses[0].RestartCount == 0
				})
			})
			replicas := 3
			if kind == "DaemonSet" {
				replicas = len(e.Pods(harness.AppPods))
			}

			e.Deploy(0, charts.Web, charts.GoodV2)

			e.RequirePods(replicas, "v2")
			e.RequireClean()
		})
	}
}

// Stock Helm gets through this by taking an old pod first, and so must we.
func TestNewPodThatHasNoRoomBesideTheOldOnes(t *testing.T) {
	e := harness.NewEnv(t)
	e.Deploy(0, charts.Fleet, e.ValuesFlag(`workloads: {app: {kind: DaemonSet}}`))
	nodes := e.CountPods()["v1"]
	values := e.ValuesFlag(fmt.Sprintf(`
workloads:
	spread:
		replicas: %d
		spec: {strategy: {rollingUpdate: {maxSurge: 1, maxUnavailable: 1}}}
		podSpec:
			affinity:
				podAntiAffinity:
					requiredDuringSchedulingIgnoredDuringExecution:
						- {topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: {app: spread}}}
tests: {check: {script: expect spread}}`, nodes))
	e.Deploy(0, charts.Fleet, values)
	pods := e.WatchPods(harness.AppPods)

	r := e.Deploy(0, charts.Fleet, values, charts.GoodV2, "--steps=preview,1")

	e.RequirePods(nodes, "v2")
	e.Equal(nodes-1, pods().FewestReady)
	e.Equal([]string{"check 1 passed steered", "check final passed shared"}, r.TestRuns())
	e.Equal(report.Skip, r.Layers[0].Steps[0].Result)
}

func TestPodWithNoProbeMustStayUp(t *testing.T) {
	e := harness.NewEnv(t)
	values := e.ValuesFlag(`workloads: {app: {probe: false}}`)
	e.Deploy(0, charts.Fleet, values)
	before := e.PodUIDs(harness.AppPods)

	r := e.Deploy(1, charts.Fleet, values, charts.GoodV2, "--set=workloads.app.before=sleep 2; echo giving up; exit 1")

	e.Contains(r.Cause.Log, "giving up")
	e.Equal(before, e.PodUIDs(harness.AppPods))
}

func TestSoakCatchesAPodThatFailsLater(t *testing.T) {
	e := harness.NewEnv(t)
	values := e.ValuesFlag(`workloads: {app: {}}`)
	e.Deploy(0, charts.Fleet, values)
	before := e.PodUIDs(harness.AppPods)

	r := e.Deploy(1, charts.Fleet, values, charts.GoodV2, "--steps=1,2m", "--set=workloads.app.before=(sleep 10; rm ready) &")

	e.Contains(r.Cause.Message, "during the 2m soak")
	e.Equal(before, e.PodUIDs(harness.AppPods))
}

func TestWaitingMakesNoRequests(t *testing.T) {
	e := harness.NewEnv(t)
	values := e.ValuesFlag(`workloads: {app: {}}`)
	e.Deploy(0, charts.Fleet, values)

	var reads atomic.Int64
	_, kubeconfig := e.ObservingProxy(func(r *http.Request) {
		if r.Method == http.MethodGet {
			reads.Add(1)
		}
	})

	e.Deploy(0, charts.Fleet, values, kubeconfig, "--set=version=v2", "--steps=1,1s")
	short := reads.Swap(0)
	e.Deploy(0, charts.Fleet, values, kubeconfig, "--set=version=v3,workloads.app.before=sleep 4", "--steps=1,6s")

	e.Positive(short)
	e.InDelta(short, reads.Load(), 2, "a rollout that waits 13 s longer must not read more, but for a watch that is reopened")
}

var workloadKinds = []string{"Deployment", "StatefulSet", "DaemonSet"}
