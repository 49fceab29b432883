//go:build e2e

package steps

// Charts and namespaces of awkward shapes, all of which stock Helm can upgrade.

import (
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/progressive-helm/progressive-helm/e2e/charts"
	"github.com/progressive-helm/progressive-helm/e2e/harness"
	"github.com/progressive-helm/progressive-helm/internal/report"
)

const sharedService = `extra: [{apiVersion: v1, kind: Service, metadata: {name: shop}, spec: {selector: {group: shop}, ports: [{port: 80, targetPort: 8080}]}}]
tests: {check: {script: expect shop}}`

func TestEachWorkloadBehindOneServiceIsTested(t *testing.T) {
	e := harness.NewEnv(t)
	values := e.ValuesFlag("workloads: {first: {group: shop}, second: {group: shop}}\n" + sharedService)
	e.Deploy(0, charts.Fleet, values, "--no-tests")
	before := e.PodUIDs(harness.AppPods)

	r := e.Deploy(1, charts.Fleet, values, charts.GoodV2, "--set=workloads.second.before=rm index.html")

	e.Equal(before, e.PodUIDs(harness.AppPods))
	e.Contains(r.Cause.Message, "against second-preview-")
}

func TestRenamedWorkloadIsTestedBeforeTheOldOneGoes(t *testing.T) {
	e := harness.NewEnv(t)
	service := e.ValuesFlag(sharedService)
	e.Deploy(0, charts.Fleet, service, "--set=workloads.old.group=shop", "--no-tests")
	before := e.PodUIDs(harness.AppPods)

	e.Deploy(1, charts.Fleet, service, charts.GoodV2, "--set=workloads.new.group=shop,workloads.new.before=rm index.html")
	e.Equal(before, e.PodUIDs(harness.AppPods))

	r := e.Deploy(0, charts.Fleet, service, charts.GoodV2, "--set=workloads.new.group=shop")
	e.Equal([]string{"check renamed passed steered", "check final passed shared"}, r.TestRuns())
	e.RequirePods(2, "v2")
	e.RequireClean()
}

func TestRenamedWorkloadGetsTheRoomOfTheOldOne(t *testing.T) {
	e := harness.NewEnv(t)
	const alone = `{kind: DaemonSet, group: agent, podSpec: {affinity: {podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution:
		[{topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: {group: agent}}}]}}}}`
	e.Deploy(0, charts.Fleet, e.ValuesFlag("workloads: {old: "+alone+"}"))
	nodes := e.CountPods()["v1"]

	renamed := e.ValuesFlag("workloads: {new: " + alone + "}")

	e.Deploy(1, charts.Fleet, renamed, charts.GoodV2, "--set=tests.check.script=echo no; exit 1")
	e.RequirePods(nodes, "v1")
	e.Deploy(0, charts.Fleet, renamed, charts.GoodV2)
	e.RequirePods(nodes, "v2")
}

func TestQuotaWithRoomForOneMorePod(t *testing.T) {
	e := harness.NewEnv(t)
	name := strings.Repeat("w", 63) // as long as a Service's name can be
	values := e.ValuesFlag(`
workloads: {` + name + `: {replicas: 3, spec: {strategy: {rollingUpdate: {maxSurge: 2, maxUnavailable: 0}}}}}
tests: {check: {script: expect ` + name + `}}
extra: [{apiVersion: v1, kind: ResourceQuota, metadata: {name: pods}, spec: {hard: {pods: "4"}}}]`)
	e.Deploy(0, charts.Fleet, values, "--no-tests")
	pods := e.WatchPods(harness.AppPods)

	r := e.Deploy(0, charts.Fleet, values, charts.GoodV2, "--steps=preview,2")

	e.RequirePods(3, "v2")
	e.Equal(3, pods().FewestReady)
	e.Contains(strings.Join(r.Warnings, "\n"), "step preview is not fully tested: a test's copy for the new pods cannot be started")
}

func TestJobTestWaitsForTheEndIfAQuotaHasNoRoomForIt(t *testing.T) {
	const chart = "testdata/test-job"
	e := harness.NewEnv(t)
	e.Deploy(0, chart, "--no-tests")
	e.LimitPods(3)

	e.Equal([]string{"r-check final passed shared"}, e.Deploy(0, chart, charts.GoodV2).TestRuns())
}

func TestReleaseThatLosesItsServicesPortIsCaught(t *testing.T) {
	e := harness.NewEnv(t, charts.QuickStart, "--set=replicas=2")
	e.Deploy(0, charts.Web, "--no-tests")
	before := e.PodUIDs(harness.AppPods)
	rename := e.WriteFile("rename", "#!/bin/sh\nsed 's/name: http, containerPort/name: web, containerPort/; s/port: http}/port: web}/'\n")

	r := e.Deploy(1, charts.Web, charts.GoodV2, "--post-renderer", rename)

	e.Equal([]string{"r-web-answers preview failed steered"}, r.TestRuns())
	e.Equal(before, e.PodUIDs(harness.AppPods))
}

func TestPodsOutliveTheirReplicaSet(t *testing.T) {
	e := harness.NewEnv(t)
	values := e.ValuesFlag(`{workloads: {app: {replicas: 1, grace: 5, spec: {revisionHistoryLimit: 0}}}, tests: {check: {script: expect app}}}`)
	e.Deploy(0, charts.Fleet, values, "--no-tests")

	e.Deploy(1, charts.Fleet, values, charts.GoodV2, "--steps=1", "--set=workloads.app.before=rm index.html")
	e.RequirePods(1, "v1")
	e.Deploy(0, charts.Fleet, values, charts.GoodV2, "--no-tests")
	e.RequirePods(1, "v2")
}

func TestAutoscalerThatComesAndGoes(t *testing.T) {
	e := harness.NewEnv(t)
	values := e.ValuesFlag(`{workloads: {app: {replicas: 1}}, tests: {check: {script: sleep 0}}}`)
	autoscaler := e.ValuesFlag(`extra: [{apiVersion: autoscaling/v2, kind: HorizontalPodAutoscaler, metadata: {name: app},
		spec: {minReplicas: 2, maxReplicas: 2, scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: app}}}]`)
	e.Deploy(0, charts.Fleet, values, "--no-tests")

	run := e.StartDeploy(charts.Fleet, values, autoscaler, "--set=tests.check.script=sleep 200")
	e.UntilPods(map[string]int{"v1": 2})
	e.Until("the test runs", func() bool { return len(e.Pods("!"+harness.AppPods)) == 1 })
	e.NoError(harness.Client.CoreV1().Pods(e.Namespace).Delete(t.Context(), "check", metav1.DeleteOptions{}))
	run.ExpectReport(1)
	e.EqualValues(1, *e.Deployment("app").Spec.Replicas, "the count from before the autoscaler")
	e.Empty(e.Objects(harness.Resource("autoscaling/v2", "horizontalpodautoscalers")))

	e.Deploy(0, charts.Fleet, values, autoscaler, "--no-tests")
	e.UntilPods(map[string]int{"v1": 2})
	e.Deploy(0, charts.Fleet, values, charts.GoodV2, "--no-tests")
	e.RequirePods(1, "v2")
}

// Deleting a workload first is how one of its immutable fields is changed.
func TestRollbackRemakesAWorkloadThatHadBeenDeleted(t *testing.T) {
	e := harness.NewEnv(t)
	values := e.ValuesFlag(`{workloads: {app: {kind: StatefulSet}}}`)
	e.Deploy(0, charts.Fleet, values)
	first := e.PodUIDs(harness.AppPods)[0]
	e.NoError(harness.Client.AppsV1().StatefulSets(e.Namespace).Delete(t.Context(), "app", metav1.DeleteOptions{PropagationPolicy: new(metav1.DeletePropagationOrphan)}))
	e.Until("it is gone", func() bool { return len(e.Objects(harness.Resource("apps/v1", "statefulsets"))) == 0 })

	e.Deploy(1, charts.Fleet, values, charts.GoodV2, "--set=workloads.app.spec.podManagementPolicy=Parallel,workloads.app.before=exit 1")

	e.RequirePods(2, "v1")
	e.Equal(first, e.PodUIDs(harness.AppPods)[0])
}

func TestFixGetsInAfterARollbackThatFellShort(t *testing.T) {
	e := harness.NewEnv(t)
	values := e.ValuesFlag(`workloads: {app: {replicas: 1}}`)
	e.Deploy(0, charts.Fleet, values)
	old := e.Pods(harness.AppPods)[0].Name

	run := e.StartDeploy(charts.Fleet, values, charts.GoodV2, "--steps=1", "--timeout=20", "--set=workloads.app.before=rm ready")
	e.Until("there is a new pod", func() bool { return len(e.Pods("version=v2")) > 0 })
	e.Exec(old, "rm /tmp/www/ready") // as a migration might
	r := run.ExpectReport(3)

	e.Equal(report.Failed, r.Outcome)
	e.Contains(r.Rollback.Cause.Message, old)
	e.Equal(map[string]int{"v1 unready": 1}, e.CountPods())
	e.RequireClean()
	e.Deploy(0, charts.Fleet, values, "--set=version=v3")
	e.RequirePods(1, "v3")
}
