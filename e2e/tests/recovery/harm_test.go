//go:build e2e

package recovery

import (
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/progressive-helm/progressive-helm/e2e/charts"
	"github.com/progressive-helm/progressive-helm/e2e/harness"
	"github.com/progressive-helm/progressive-helm/internal/report"
)

// newGradualEnv returns an Env with the fake kubelet, in which the gradual chart is installed with two pods.
func newGradualEnv(t *testing.T, flags ...string) *harness.Env {
	e := harness.NewChaosEnv(t)
	e.Flags = append(append(e.Flags, "--set=replicas=2", "--no-hooks"), flags...)
	e.Deploy(0, charts.Gradual, "--no-tests")
	return e
}

func TestARefusedDeployLeavesAKeptFailure(t *testing.T) {
	e := harness.NewEnv(t, "--steps=1")
	values := func(workload, service string) string {
		return e.ValuesFlag(fmt.Sprintf(`{workloads: {app: {replicas: 1, %s}}, extra: [{apiVersion: v1, kind: Service, metadata: {name: added}, spec: {ports: [{port: 80}], %s}}]}`, workload, service))
	}
	e.Deploy(0, charts.Fleet, e.ValuesFlag(`workloads: {app: {replicas: 1}}`))
	e.Deploy(3, charts.Fleet, charts.GoodV2, values("", "clusterIP: None"), "--set=tests.fails.script=false", "--on-failure=keep")
	objects, pods := e.ChartObjects(), e.PodUIDs(harness.AppPods)

	typo := e.WriteChart("typo", map[string]string{"templates/a.yaml": `{{ $found := lookup "v1" "Secret" .Release.Namespace "a" }}{{ .Values.imge.tag }}`})
	e.Equal(report.InvalidInput, e.Deploy(2, typo).Cause.Code)
	e.Equal(report.Rejected, e.Deploy(2, charts.Fleet, values("spec: {minReadySeconds: -1}", "clusterIP: None")).Cause.Code)
	e.Equal(objects, e.ChartObjects())
	e.Equal(pods, e.PodUIDs(harness.AppPods))
	e.Equal([]string{"deployed", "pending-upgrade"}, e.History())

	// The live Service cannot become a NodePort, and the held Deployment cannot have Recreate.
	e.Deploy(0, charts.Fleet, "--set=version=v3", values("spec: {strategy: {type: Recreate}}", "type: NodePort"))
	e.RequirePods(1, "v3")
	e.RequireClean()
}

func TestWhatHelmRollbackLeavesOfAPauseIsCleanedUp(t *testing.T) {
	harness.Parallel(t)
	manifestOf := func(e *harness.Env, revision string) string {
		return e.Helm(harness.Helm3, "get", "manifest", "r", "--revision", revision)
	}
	overtaken := func(t *testing.T, helm string) *harness.Env {
		e := newGradualEnv(t, "--no-tests")
		e.Deploy(0, charts.Gradual, charts.GoodV2, charts.PauseAtOnePod)
		e.Helm(helm, "rollback", "r", "--no-hooks")
		e.UntilPods(map[string]int{"v1": 2})
		return e
	}
	t.Run("after one rollback", func(t *testing.T) {
		e := overtaken(t, harness.Helm3)

		e.Abort(0)

		e.Equal([]string{"superseded", "failed", "deployed"}, e.History())
		e.NotContains(manifestOf(e, "2"), "only-v1", "the chart has dropped that")
		e.Helm(harness.Helm3, "rollback", "r", "--no-hooks")
		e.UntilPods(map[string]int{"v2": 2})
		e.RequireClean()
	})
	for name, helm := range map[string]string{"Helm 3": harness.Helm3, "Helm 4": harness.Helm4} {
		t.Run("after two of "+name, func(t *testing.T) {
			e := overtaken(t, helm)
			e.Helm(helm, "rollback", "r", "--no-hooks")
			e.UntilPods(map[string]int{"v1": 2, "v2": 1})

			e.Equal(report.Aborted, e.Abort(0).Outcome)

			e.RequirePods(2, "v1")
			e.Equal([]string{"superseded", "failed", "superseded", "failed", "deployed"}, e.History())
			e.NotRegexp(harness.OurTraces, manifestOf(e, "2")+manifestOf(e, "4"))
			e.NotContains(e.ChartObjects(), "ConfigMap/only-v2")
			e.RequireClean()
		})
	}
}

func TestAnUnreadableWorkloadThatAsksToBeKeptDoesNotKeepTheOthers(t *testing.T) {
	e := newGradualEnv(t, "--no-tests", "--set=kind=StatefulSet,worker=true")
	config := e.WriteFile("keep.yaml", `resources: [{match: {kind: StatefulSet}, annotations: {progressive-helm.io/on-failure: keep, progressive-helm.io/steps: 100%}}]`)
	var unreadable, denied atomic.Bool
	server, kubeconfig := e.StartProxy(func(rw http.ResponseWriter, r *http.Request, cluster http.Handler) {
		if unreadable.Load() && strings.Contains(r.URL.Path, "/statefulsets") {
			denied.Store(true)
			http.Error(rw, "not now", http.StatusForbidden)
			return
		}
		e.WithFakeLogs(cluster).ServeHTTP(rw, r)
	})
	run := e.StartDeploy(charts.Gradual, charts.GoodV2, charts.SoakAtOnePod, "--config", config, "--kubeconfig", e.WriteFile("proxy", kubeconfig))
	run.UntilSays("Step 4m")
	unreadable.Store(true)
	server.CloseClientConnections()
	e.Until("the watch has failed", denied.Load)

	e.SetRestarts(&e.Pods("app=worker,version=v2")[0], 1, time.Now(), false)

	r := run.ExpectReport(3)
	e.Equal(report.Failed, r.Outcome)
	e.Contains(r.Rollback.Cause.Message, "reading StatefulSet/web")
	e.Empty(e.Pods("app=worker,version=v2"))
	e.Len(e.Pods("app=web,version=v2"), 2)
	e.RequireClean()
}

func TestASharedDependencyStopsOnceItsDependentHasLostTheLock(t *testing.T) {
	e := harness.NewEnv(t)
	e.WriteChart("slow", map[string]string{"templates/a.yaml": `{apiVersion: v1, kind: ConfigMap, metadata: {name: slow, annotations: {progressive-helm.io/needs: Secret/awaited}}}`})
	e.WriteChart("next", map[string]string{"templates/a.yaml": `{apiVersion: v1, kind: ConfigMap, metadata: {name: next}}`})
	run := e.StartDeploy(e.WriteChart("app", map[string]string{
		"Chart.yaml":       `annotations: {hypper.cattle.io/shared-dependencies: '[{name: slow, repository: "file://../slow"}, {name: next, repository: "file://../next"}]'}`,
		"templates/a.yaml": `{apiVersion: v1, kind: ConfigMap, metadata: {name: app}}`,
	}), "--timeout=2m")
	run.UntilSays("it does not exist yet")

	e.NoError(harness.Client.CoordinationV1().Leases(e.Namespace).Delete(e.Context(), "progressive-helm.r", metav1.DeleteOptions{}))

	e.Contains(run.ExpectReport(1).Cause.Message, "lost the release's lock")
	e.Empty(e.ChartObjects())
	e.Equal("[]", strings.TrimSpace(e.Helm(harness.Helm3, "list", "--all", "-o", "json")))
}
