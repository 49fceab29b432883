//go:build e2e

package e2e

// Charts and namespaces of awkward shapes, all of which stock Helm can upgrade.

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	quantity "k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/progressive-helm/progressive-helm/internal/report"
)

const sharedService = `extra: [{apiVersion: v1, kind: Service, metadata: {name: shop}, spec: {selector: {group: shop}, ports: [{port: 80, targetPort: 8080}]}}]
tests: {check: {script: expect shop}}`

func TestEachWorkloadBehindOneServiceIsTested(t *testing.T) {
	w := newWorld(t)
	values := w.values("workloads: {first: {group: shop}, second: {group: shop}}\n" + sharedService)
	w.deploy(0, fleet, values, "--no-tests")
	before := w.uids(appPods)

	r := w.deploy(1, fleet, values, good, "--set=workloads.second.before=rm index.html")

	w.Equal(before, w.uids(appPods))
	w.Contains(r.Cause.Message, "against second-preview-")
}

func TestRenamedWorkloadIsTestedBeforeTheOldOneGoes(t *testing.T) {
	w := newWorld(t)
	service := w.values(sharedService)
	w.deploy(0, fleet, service, "--set=workloads.old.group=shop", "--no-tests")
	before := w.uids(appPods)

	w.deploy(1, fleet, service, good, "--set=workloads.new.group=shop,workloads.new.before=rm index.html")
	w.Equal(before, w.uids(appPods))

	r := w.deploy(0, fleet, service, good, "--set=workloads.new.group=shop")
	w.Equal([]string{"check renamed passed steered", "check final passed shared"}, r.runs())
	w.has(2, "v2")
	w.isClean()
}

func TestRenamedWorkloadGetsTheRoomOfTheOldOne(t *testing.T) {
	w := newWorld(t)
	const alone = `{kind: DaemonSet, group: agent, podSpec: {affinity: {podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution:
		[{topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: {group: agent}}}]}}}}`
	w.deploy(0, fleet, w.values("workloads: {old: "+alone+"}"))
	nodes := w.census()["v1"]

	renamed := w.values("workloads: {new: " + alone + "}")

	w.deploy(1, fleet, renamed, good, "--set=tests.check.script=echo no; exit 1")
	w.has(nodes, "v1")
	w.deploy(0, fleet, renamed, good)
	w.has(nodes, "v2")
}

func TestQuotaWithRoomForOneMorePod(t *testing.T) {
	w := newWorld(t)
	name := strings.Repeat("w", 63) // as long as a Service's name can be
	values := w.values(`
workloads: {` + name + `: {replicas: 3, spec: {strategy: {rollingUpdate: {maxSurge: 2, maxUnavailable: 0}}}}}
tests: {check: {script: expect ` + name + `}}
extra: [{apiVersion: v1, kind: ResourceQuota, metadata: {name: pods}, spec: {hard: {pods: "4"}}}]`)
	w.deploy(0, fleet, values, "--no-tests")
	pods := w.watchPods(appPods)

	r := w.deploy(0, fleet, values, good, "--steps=preview,2")

	w.has(3, "v2")
	w.Equal(3, pods().fewestReady)
	w.Contains(strings.Join(r.Warnings, "\n"), "step preview is not fully tested: a steered test cannot be started")
}

func TestJobTestWaitsForTheEndIfAQuotaHasNoRoomForIt(t *testing.T) {
	const chart = "testdata/test-job"
	w := newWorld(t)
	w.deploy(0, chart, "--no-tests")
	_, err := client.CoreV1().ResourceQuotas(w.namespace).Create(t.Context(), &corev1.ResourceQuota{
		ObjectMeta: metav1.ObjectMeta{Name: "pods"},
		Spec:       corev1.ResourceQuotaSpec{Hard: corev1.ResourceList{corev1.ResourcePods: quantity.MustParse("3")}},
	}, metav1.CreateOptions{})
	w.NoError(err)

	w.Equal([]string{"r-check final passed shared"}, w.deploy(0, chart, good).runs())
}

func TestReleaseThatLosesItsServicesPortIsCaught(t *testing.T) {
	w := newWorld(t, quick, "--set=replicas=2")
	w.deploy(0, web, "--no-tests")
	before := w.uids(appPods)
	rename := w.file("rename", "#!/bin/sh\nsed 's/name: http, containerPort/name: web, containerPort/; s/port: http}/port: web}/'\n")

	r := w.deploy(1, web, good, "--post-renderer", rename)

	w.Equal([]string{"r-web-answers preview failed steered"}, r.runs())
	w.Equal(before, w.uids(appPods))
}

func TestPodsOutliveTheirReplicaSet(t *testing.T) {
	w := newWorld(t)
	values := w.values(`{workloads: {app: {replicas: 1, grace: 5, spec: {revisionHistoryLimit: 0}}}, tests: {check: {script: expect app}}}`)
	w.deploy(0, fleet, values, "--no-tests")

	w.deploy(1, fleet, values, good, "--steps=1", "--set=workloads.app.before=rm index.html")
	w.has(1, "v1")
	w.deploy(0, fleet, values, good, "--no-tests")
	w.has(1, "v2")
}

func TestAutoscalerThatComesAndGoes(t *testing.T) {
	w := newWorld(t)
	values := w.values(`{workloads: {app: {replicas: 1}}, tests: {check: {script: sleep 0}}}`)
	autoscaler := w.values(`extra: [{apiVersion: autoscaling/v2, kind: HorizontalPodAutoscaler, metadata: {name: app},
		spec: {minReplicas: 2, maxReplicas: 2, scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: app}}}]`)
	w.deploy(0, fleet, values, "--no-tests")

	run := w.startDeploy(fleet, values, autoscaler, "--set=tests.check.script=sleep 200")
	w.untilHas(map[string]int{"v1": 2})
	w.until("the test runs", func() bool { return len(w.pods("!"+appPods)) == 1 })
	w.NoError(client.CoreV1().Pods(w.namespace).Delete(t.Context(), "check", metav1.DeleteOptions{}))
	run.expect(1)
	w.EqualValues(1, *w.deployment("app").Spec.Replicas, "the count from before the autoscaler")
	w.Empty(w.objects(resource("autoscaling/v2", "horizontalpodautoscalers")))

	w.deploy(0, fleet, values, autoscaler, "--no-tests")
	w.untilHas(map[string]int{"v1": 2})
	w.deploy(0, fleet, values, good, "--no-tests")
	w.has(1, "v2")
}

// Deleting a workload first is how one of its immutable fields is changed.
func TestRollbackRemakesAWorkloadThatHadBeenDeleted(t *testing.T) {
	w := newWorld(t)
	values := w.values(`{workloads: {app: {kind: StatefulSet}}}`)
	w.deploy(0, fleet, values)
	first := w.uids(appPods)[0]
	w.NoError(client.AppsV1().StatefulSets(w.namespace).Delete(t.Context(), "app", metav1.DeleteOptions{PropagationPolicy: new(metav1.DeletePropagationOrphan)}))
	w.until("it is gone", func() bool { return len(w.objects(resource("apps/v1", "statefulsets"))) == 0 })

	w.deploy(1, fleet, values, good, "--set=workloads.app.spec.podManagementPolicy=Parallel,workloads.app.before=exit 1")

	w.has(2, "v1")
	w.Equal(first, w.uids(appPods)[0])
}

func TestFixGetsInAfterARollbackThatFellShort(t *testing.T) {
	w := newWorld(t)
	values := w.values(`workloads: {app: {replicas: 1}}`)
	w.deploy(0, fleet, values)
	old := w.pods(appPods)[0].Name

	run := w.startDeploy(fleet, values, good, "--steps=1", "--timeout=20", "--set=workloads.app.before=rm ready")
	w.until("there is a new pod", func() bool { return len(w.pods("version=v2")) > 0 })
	w.exec(old, "rm /tmp/www/ready") // as a migration might
	r := run.expect(3)

	w.Equal(report.Failed, r.Outcome)
	w.Contains(r.Rollback.Cause.Message, old)
	w.Equal(map[string]int{"v1 unready": 1}, w.census())
	w.isClean()
	w.deploy(0, fleet, values, "--set=version=v3")
	w.has(1, "v3")
}
