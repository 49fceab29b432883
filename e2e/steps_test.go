//go:build e2e

package e2e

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

	"github.com/progressive-helm/progressive-helm/internal/report"
)

// The web chart's test fails unless every request reaches the new version.
// E2E_RUNS sets the number of upgrades.
func TestGoodReleasePassesATestThatFailsOnASplitService(t *testing.T) {
	w := newWorld(t, "--history-max=0")
	stock := anotherWorld(t, "--history-max=0")
	runs, err := strconv.Atoi(cmp.Or(os.Getenv("E2E_RUNS"), "2"))
	w.NoError(err)

	w.deploy(0, web)
	stock.helmUpgrade(helm3, web, "--wait")
	for run := range runs {
		version := fmt.Sprintf("v%d", run+2)
		r := w.deploy(0, web, "--set=version="+version)
		w.has(4, version)
		w.Equal([]string{
			"r-web-answers preview passed steered", "r-web-answers 10% passed steered", "r-web-answers final passed shared",
		}, r.runs())
		stock.helmUpgrade(helm3, web, "--wait", "--set=version="+version)
	}
	w.matches(stock)
	w.isClean()
	w.Regexp(`TEST SUITE: +r-web-answers[^$]*Phase: +Succeeded`, w.helm(helm3, "status", "r"))
}

// The control for the test above.
func TestWebChartsTestFailsOnASplitService(t *testing.T) {
	w := newWorld(t, quick, "--set=replicas=2")
	w.deploy(0, web, "--no-tests")
	// With keep, a cancelled run stays held, here with one new pod among old ones.
	run := w.startDeploy(web, good, "--steps=1,4m", "--no-tests", "--on-failure=keep")
	w.untilHas(map[string]int{"v1": 2, "v2": 1})
	w.NoError(run.Process.Signal(os.Interrupt))
	run.expect(3)

	test := w.start(helm3, "test", "r")
	w.Equal(1, test.wait())
	w.Contains(test.stderr.String(), "r-web-answers failed")
}

func TestStepsKeepToTheChartsBudget(t *testing.T) {
	t.Parallel()
	for _, tc := range []struct{ surge, unavailable int }{{1, 0}, {0, 1}, {2, 1}} {
		t.Run(fmt.Sprintf("surge %d unavailable %d", tc.surge, tc.unavailable), func(t *testing.T) {
			w := newWorld(t)
			values := w.values(fmt.Sprintf(`
workloads: {app: {replicas: 5, before: sleep 1, spec: {strategy: {rollingUpdate: {maxSurge: %d, maxUnavailable: %d}}}}}
tests: {check: {script: expect app}}`, tc.surge, tc.unavailable))
			w.deploy(0, fleet, values)
			pods, mostPods := w.watchPods("pod-template-hash"), w.watchSurge()

			r := w.deploy(0, fleet, values, good, "--steps=1,20%,80%")

			seen := pods()
			w.GreaterOrEqual(seen.fewestReady, 5-tc.unavailable)
			w.LessOrEqual(mostPods(), 5+tc.surge)
			w.Equal(map[string]int{"v2": 5}, seen.made)
			w.Equal([]string{"check 1 passed steered", "check 80% passed steered", "check final passed shared"}, r.runs())
			w.NotEqual(r.Tests[0].Targets, r.Tests[1].Targets)
			w.Equal(report.Skip, r.Layers[0].Steps[1].Result, "20% of 5 adds nothing")
			w.isClean()
		})
	}
}

func TestWorkloadsOfEveryKindStepTogether(t *testing.T) {
	w, stock := newWorld(t), anotherWorld(t)
	values := w.values(`
workloads:
	front: {}
	store: {kind: StatefulSet, service: {clusterIP: None}}
	agent: {kind: DaemonSet, service: {ports: [{port: 8080}]}}
	single: {replicas: 1, spec: {strategy: {type: Recreate}}}
tests:
	one: {script: 'expect $FRONT_SERVICE_HOST'}
	all: {script: 'expect front; expect store:8080; expect agent:8080; expect single'}`)
	w.deploy(0, fleet, values)
	stock.helmUpgrade(helm3, fleet, values)
	total := w.census()["v1"]
	stock.untilHas(map[string]int{"v1": total})

	r := w.deploy(0, fleet, values, good)

	w.has(total, "v2")
	w.Equal([]string{
		"one preview passed steered", "all 10% passed steered", "one 10% passed steered", "all final passed shared", "one final passed shared",
	}, r.runs())
	w.Len(r.Tests[1].Targets, 3)
	w.Contains(strings.Join(r.Warnings, "\n"), "Deployment/single is not stepped")
	stock.helmUpgrade(helm3, fleet, values, good)
	stock.untilHas(map[string]int{"v2": total})
	w.matches(stock)
	w.isClean()

	pods := w.watchPods(appPods + ",app!=single")
	w.deploy(1, fleet, values, "--set=version=v3,workloads.store.before=rm index.html", "--steps=1")
	w.Equal(3, pods().made["v3"], "one pod of each")
	w.has(total, "v2")
	w.isClean()
}

func TestGoodReleaseGetsThroughWhenEveryOldPodCrashes(t *testing.T) {
	t.Parallel()
	for _, kind := range kinds {
		t.Run(kind, func(t *testing.T) {
			w := newWorld(t, quick, "--set=replicas=3,kind="+kind)
			w.helmUpgrade(helm3, web, "--set=fault=crash")
			w.until("every pod has crashed", func() bool {
				pods := w.pods(appPods)
				return len(pods) > 0 && !slices.ContainsFunc(pods, func(pod corev1.Pod) bool {
					return len(pod.Status.ContainerStatuses) == 0 || pod.Status.ContainerStatuses[0].RestartCount == 0
				})
			})
			replicas := 3
			if kind == "DaemonSet" {
				replicas = len(w.pods(appPods))
			}

			w.deploy(0, web, good)

			w.has(replicas, "v2")
			w.isClean()
		})
	}
}

// Stock Helm gets through this by taking an old pod first, and so must we.
func TestNewPodThatHasNoRoomBesideTheOldOnes(t *testing.T) {
	w := newWorld(t)
	w.deploy(0, fleet, w.values(`workloads: {app: {kind: DaemonSet}}`))
	nodes := w.census()["v1"]
	values := w.values(fmt.Sprintf(`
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
	w.deploy(0, fleet, values)
	pods := w.watchPods(appPods)

	r := w.deploy(0, fleet, values, good, "--steps=preview,1")

	w.has(nodes, "v2")
	w.Equal(nodes-1, pods().fewestReady)
	w.Equal([]string{"check 1 passed steered", "check final passed shared"}, r.runs())
	w.Equal(report.Skip, r.Layers[0].Steps[0].Result)
}

func TestPodWithNoProbeMustStayUp(t *testing.T) {
	w := newWorld(t)
	values := w.values(`workloads: {app: {probe: false}}`)
	w.deploy(0, fleet, values)
	before := w.uids(appPods)

	r := w.deploy(1, fleet, values, good, "--set=workloads.app.before=sleep 2; echo giving up; exit 1")

	w.Contains(r.Cause.Log, "giving up")
	w.Equal(before, w.uids(appPods))
}

func TestHoldCatchesAPodThatFailsLater(t *testing.T) {
	w := newWorld(t)
	values := w.values(`workloads: {app: {}}`)
	w.deploy(0, fleet, values)
	before := w.uids(appPods)

	r := w.deploy(1, fleet, values, good, "--steps=1,2m", "--set=workloads.app.before=(sleep 10; rm ready) &")

	w.Contains(r.Cause.Message, "during the 2m hold")
	w.Equal(before, w.uids(appPods))
}

func TestWaitingMakesNoRequests(t *testing.T) {
	w := newWorld(t)
	values := w.values(`workloads: {app: {}}`)
	w.deploy(0, fleet, values)

	var reads atomic.Int64
	_, kubeconfig := w.proxy(func(r *http.Request) {
		if r.Method == http.MethodGet {
			reads.Add(1)
		}
	})

	w.deploy(0, fleet, values, kubeconfig, "--set=version=v2", "--steps=1")
	short := reads.Swap(0)
	w.deploy(0, fleet, values, kubeconfig, "--set=version=v3,workloads.app.before=sleep 4", "--steps=1,5s")

	w.Positive(short)
	w.InDelta(short, reads.Load(), 2, "a rollout that waits 13 s longer must not read more, but for a watch that is reopened")
}
