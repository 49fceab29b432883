//go:build e2e

package steps

// Releases that a hold, or the order of our writes, must not treat worse than Helm does.

import (
	"fmt"
	"net/http"
	"os"
	"strings"
	"sync/atomic"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/progressive-helm/progressive-helm/e2e/charts"
	"github.com/progressive-helm/progressive-helm/e2e/harness"
)

func TestStatefulSetThatListsItsMembersChangesSize(t *testing.T) {
	const chart = "testdata/members-grow"
	e := harness.NewEnv(t)
	e.Deploy(0, chart)
	pods := e.WatchPods(harness.AppPods)

	e.Deploy(0, chart, "--set=version=v2,replicas=3")
	e.RequirePods(3, "v2")
	e.Deploy(0, chart, "--set=version=v3,replicas=2")

	e.RequirePods(2, "v3")
	e.Equal(map[string]int{"v2": 3, "v3": 2}, pods().Made)
	e.RequireClean()
}

func TestDeploymentChangesSizeWithNoPodMadeInVain(t *testing.T) {
	e := harness.NewEnv(t, "--steps=1")
	e.Deploy(0, charts.Fleet, "--set=workloads.app.replicas=1")
	pods := e.WatchPods(harness.AppPods)

	e.Deploy(0, charts.Fleet, "--set=version=v2,workloads.app.replicas=5")
	e.RequirePods(5, "v2")
	e.Deploy(0, charts.Fleet, "--set=version=v3,workloads.app.replicas=1")

	e.RequirePods(1, "v3")
	e.Equal(map[string]int{"v2": 5, "v3": 1}, pods().Made)
	e.Equal("25%", e.Deployment("app").Spec.Strategy.RollingUpdate.MaxSurge.String())
	e.RequireClean()
}

func TestSuccessorGetsItsPredecessorsLock(t *testing.T) {
	const chart = "testdata/lock-handover"
	e := harness.NewEnv(t)
	e.Deploy(0, chart, "--no-tests")

	r := e.Deploy(0, chart, charts.GoodV2, "--timeout=20s")

	e.RequirePods(1, "v2")
	e.Contains(strings.Join(r.Warnings, "\n"), "gives up an old pod")
	e.Equal([]string{"r-web-answers 10% passed steered", "r-web-answers final passed shared"}, r.TestRuns())
}

func TestRenamedDaemonSetGetsItsPredecessorsPort(t *testing.T) {
	const chart = "testdata/renamed-daemonset"
	e := harness.NewEnv(t, fmt.Sprint("--set=port=", 20000+os.Getpid()%9000))
	e.Deploy(0, chart)
	nodes := e.CountPods()["v1"]

	e.Deploy(0, chart, "--set=name=agent,version=v2")

	e.RequirePods(nodes, "v2")
	e.Len(e.Objects(harness.Resource("apps/v1", "daemonsets")), 1)
}

// The pods that take the room stand in for a node that is yet to come.
func TestPreviewWaitsForTheNodeThatHasBeenOrdered(t *testing.T) {
	e := harness.NewEnv(t)
	values := e.ValuesFlag(`{workloads: {app: {replicas: 1}}, tests: {check: {script: expect app}}}`)
	e.Deploy(0, charts.Fleet, values, "--no-tests")
	e.Helm(harness.Helm3, "install", "other", charts.Fleet, "--set=version=other,workloads.filler.kind=DaemonSet", "--wait")
	e.Until("every node is taken", func() bool { return e.CountPods()["other"] == 2 })
	apart := e.ValuesFlag(`workloads: {app: {podSpec: {affinity: {podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution:
		[{topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: {app: filler}}}]}}}}}`)
	var asked atomic.Bool
	_, kubeconfig := e.ObservingProxy(func(r *http.Request) {
		if strings.Contains(r.URL.RawQuery, "involvedObject.uid") {
			asked.Store(true)
		}
	})

	run := e.StartDeploy(charts.Fleet, values, apart, charts.GoodV2, "--steps=preview", kubeconfig)
	e.Until("there is a preview pod", func() bool { return len(e.Pods("version=v2")) > 0 })
	e.Create(harness.Resource("v1", "events"), e.Namespace, fmt.Sprintf(`{apiVersion: v1, kind: Event, metadata: {name: ordered}, type: Normal,
		reason: TriggeredScaleUp, involvedObject: {kind: Pod, namespace: %s, uid: %q}}`, e.Namespace, e.PodUIDs("version=v2")[0]))
	e.Until("the run has looked for such an event", asked.Load)
	e.Helm(harness.Helm3, "uninstall", "other")

	e.Contains(run.ExpectReport(0).TestRuns(), "check preview passed steered")
}

func TestReleaseThatIsScaledToZeroMidwayDoesNotPass(t *testing.T) {
	const chart = "testdata/scaled-to-zero-midway"
	e := harness.NewEnv(t, "--set=replicas=1")
	e.Deploy(0, chart)

	run := e.StartDeploy(chart, "--set=version=v2,fault=never-ready", "--timeout=15s")
	e.Until("there is a new pod", func() bool { return len(e.Pods("version=v2")) > 0 })
	_, err := harness.Client.AppsV1().Deployments(e.Namespace).Patch(t.Context(), "r-web", types.MergePatchType,
		[]byte(`{"spec": {"replicas": 0}}`), metav1.PatchOptions{FieldManager: "downscaler"})
	e.NoError(err)

	e.Contains(run.ExpectReport(1).Cause.Message, "readiness probe")
	e.Equal("v1", e.Deployment("r-web").Spec.Template.Labels["version"])
	e.RequireClean()
}

func TestServiceThatSelectsOnTheVersionWaitsForNewPods(t *testing.T) {
	const chart = "testdata/version-in-selector"
	e := harness.NewEnv(t)
	e.Deploy(0, chart)
	before := e.PodUIDs(harness.AppPods)
	traffic := e.SendTraffic("r-web")

	e.Deploy(1, chart, "--set=version=v2,fault=never-ready", "--timeout=8s")

	good, failed := traffic()
	e.Positive(good)
	e.Zero(failed)
	e.Equal(before, e.PodUIDs(harness.AppPods))

	e.Deploy(0, chart, "--set=version=v3")
	service, err := harness.Client.CoreV1().Services(e.Namespace).Get(t.Context(), "r-web", metav1.GetOptions{})
	e.NoError(err)
	e.Equal("v3", service.Spec.Selector["version"])
}

func TestAdoptedWorkloadIsSteppedLikeAnyUpgrade(t *testing.T) {
	e := harness.NewEnv(t)
	values := e.ValuesFlag(`{workloads: {app: {}}, tests: {check: {script: expect app}}}`)
	e.Helm(harness.Helm3, "install", "other", charts.Fleet, values, "--wait")
	before := e.PodUIDs(harness.AppPods)
	traffic := e.SendTraffic("app")

	r := e.Deploy(1, charts.Fleet, values, charts.GoodV2, "--take-ownership", "--set=workloads.app.before=rm index.html")

	e.Equal([]string{"check preview failed steered"}, r.TestRuns())
	good, failed := traffic()
	e.Positive(good)
	e.Zero(failed)
	e.Equal(before, e.PodUIDs(harness.AppPods))
}

func TestPreviewThatNeedsItsRealLabelIsToldTheWayRound(t *testing.T) {
	e := harness.NewEnv(t)
	values := e.ValuesFlag(`{workloads: {app: {replicas: 1}}, tests: {check: {script: expect app}}, extra: [{apiVersion: networking.k8s.io/v1, kind: Ingress,
		metadata: {name: app}, spec: {defaultBackend: {service: {name: app, port: {number: 80}}}}}]}`)
	e.Deploy(0, charts.Fleet, values, "--no-tests")

	r := e.Deploy(1, charts.Fleet, values, charts.GoodV2, "--set=workloads.app.before=rm index.html")

	e.Contains(r.Cause.Remedy, "has the label group=progressive-helm-preview, not app")
	e.Contains(r.Cause.Remedy, `leave "preview" out of --steps`)
}
