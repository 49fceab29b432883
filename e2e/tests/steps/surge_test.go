//go:build e2e

package steps

import (
	"net/http"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/progressive-helm/progressive-helm/e2e/charts"
	"github.com/progressive-helm/progressive-helm/e2e/harness"
	"github.com/progressive-helm/progressive-helm/e2e/testcluster"
)

const surgeValues = `
workloads:
	app: {replicas: 4, before: sleep 1, spec: {strategy: {rollingUpdate: {maxSurge: 1, maxUnavailable: 0}}}}
	agent: {kind: DaemonSet, before: sleep 1, spec: {updateStrategy: {rollingUpdate: {maxUnavailable: 1}}}}
tests: {check: {script: expect app}}`

type strategies struct {
	Deployment appsv1.DeploymentStrategy
	DaemonSet  appsv1.DaemonSetUpdateStrategy
}

func strategiesIn(e *harness.Env) strategies {
	agent, err := harness.Client.AppsV1().DaemonSets(e.Namespace).Get(e.Context(), "agent", metav1.GetOptions{})
	e.NoError(err)
	return strategies{e.Deployment("app").Spec.Strategy, agent.Spec.UpdateStrategy}
}

func TestASurgeReplacesTheRestAtOnceAndFallsBackAtAQuota(t *testing.T) {
	e := harness.NewEnv(t)
	e.Flags = []string{e.ValuesFlag(surgeValues)}
	e.Deploy(0, charts.Fleet, "--no-tests")
	own, total := strategiesIn(e), e.CountPods()["v1"]
	apps, agents, mostPods := e.WatchPods("app=app,pod-template-hash"), e.WatchPods("app=agent"), e.WatchSurge()

	r := e.Deploy(0, charts.Fleet, charts.GoodV2, "--steps=1", "--surge=100%")

	e.Empty(r.UnexpectedWarnings())
	e.Equal(8, mostPods())
	e.Equal(4, apps().FewestReady)
	e.Equal(total-4+1, agents().Most, "the second node has had two pods at once")
	e.RequirePods(total, "v2")
	e.Equal(own, strategiesIn(e))

	// Each workload has room for its chart's own pace, but the two have none for their surges.
	e.LimitPods(total + 3)
	apps = e.WatchPods("app=app,pod-template-hash")
	r = e.Deploy(0, charts.Fleet, "--set=version=v3", "--steps=1", "--surge=100%", "--no-tests")

	e.Regexp(`Deployment/app (lowers its surge|stops surging).*, because a quota has no room`, strings.Join(r.Warnings, "\n"))
	e.Equal(4, apps().FewestReady)
	e.RequirePods(total, "v3")
	e.Equal(own, strategiesIn(e))
	e.RequireClean()
}

func TestHelmsRollbackEndsTheSurgeOfAKilledRun(t *testing.T) {
	e := harness.NewEnv(t)
	e.Flags = []string{e.ValuesFlag(strings.Replace(surgeValues, ", spec: {strategy: {rollingUpdate: {maxSurge: 1, maxUnavailable: 0}}}", "", 1)), "--set=workloads.app.replicas=2"}
	e.Deploy(0, charts.Fleet, "--no-tests")
	own, total := strategiesIn(e), e.CountPods()["v1"]
	// No write of the run comes after both surges have begun.
	stall := e.InterceptFlag(func(rw http.ResponseWriter, r *http.Request, cluster http.Handler) {
		if body := harness.BodyOf(r); strings.Contains(body, `maxSurge","value":0`) || strings.Contains(body, `maxSurge","value":"25%"`) {
			<-r.Context().Done()
			return
		}
		cluster.ServeHTTP(rw, r)
	})

	run := e.StartDeploy(charts.Fleet, charts.GoodV2, "--steps=1", "--surge=100%", "--no-tests", "--no-compare", stall)
	e.Until("both surge", func() bool {
		live := strategiesIn(e)
		daemons := live.DaemonSet.RollingUpdate
		return live.Deployment.RollingUpdate.MaxSurge.IntVal == 2 && daemons != nil && daemons.MaxSurge.IntVal > 0
	})
	e.NoError(run.Process.Kill())
	e.Helm(harness.Helm3, "rollback", "r", "1")

	e.Equal(own, strategiesIn(e))
	e.UntilPods(map[string]int{"v1": total})
}

// The pods drain for longer than any wait of the test.
const slowStopValues = `
workloads:
	app:
		grace: 1000
		before: trap exit TERM
		container: {lifecycle: {preStop: {sleep: {seconds: 900}}}}
tests: {check: {script: expect app, image: "` + testcluster.PrometheusImage + `"}}`

func TestARunDoesNotWaitForPodsThatNothingCanReach(t *testing.T) {
	e := harness.NewEnv(t)
	e.Flags = []string{e.ValuesFlag(slowStopValues)}
	e.Deploy(0, charts.Fleet, "--no-tests")
	seen := e.RecordPods()

	e.Equal(1, e.StartDeploy(charts.Fleet, charts.GoodV2, "--set=workloads.app.before=rm index.html; trap 'sleep 5; exit 7' TERM").WaitForExit())

	e.Until("the preview pod has finished its work", func() bool { return endOf(seen("app-preview-")) != nil })
	e.EqualValues(7, endOf(seen("app-preview-")).ExitCode)
	puller, test := seen("pull-check-"), seen("check-")
	e.Equal(testcluster.PrometheusImage, puller.Spec.Containers[0].Image)
	e.Equal(puller.Spec.NodeName, test.Spec.Affinity.NodeAffinity.PreferredDuringSchedulingIgnoredDuringExecution[0].Preference.MatchFields[0].Values[0])

	e.Equal(0, e.StartDeploy(charts.Fleet, "--set=version=v3", "--steps=preview").WaitForExit())

	e.UntilPods(map[string]int{"v3": 2, "v1 unready": 2})
	e.Status(0)
	now := metav1.DeleteOptions{GracePeriodSeconds: new(int64(1))}
	e.NoError(harness.Client.AppsV1().Deployments(e.Namespace).Delete(t.Context(), "app", metav1.DeleteOptions{}))
	e.NoError(harness.Client.CoreV1().Pods(e.Namespace).DeleteCollection(t.Context(), now, metav1.ListOptions{}))
}

func endOf(pod *corev1.Pod) *corev1.ContainerStateTerminated {
	if pod == nil || len(pod.Status.ContainerStatuses) == 0 {
		return nil
	}
	return pod.Status.ContainerStatuses[0].State.Terminated
}
