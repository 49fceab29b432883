//go:build e2e

package steps

import (
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/progressive-helm/progressive-helm/e2e/charts"
	"github.com/progressive-helm/progressive-helm/e2e/harness"
	"github.com/progressive-helm/progressive-helm/e2e/testcluster"
	"github.com/progressive-helm/progressive-helm/internal/lists"
	"github.com/progressive-helm/progressive-helm/internal/report"
)

const (
	// badConfig has three pods that serve an answer, which each reads from a ConfigMap as it starts.
	badConfig = "testdata/bad-config"
	// configSources has workloads of three kinds that read configuration in every way. The Deployment reloads its files.
	configSources = "testdata/config-sources"
)

// answers counts the lines that some pods serve.
func answers(e *harness.Env, selector string) map[string]int {
	lines := map[string]int{}
	for _, pod := range e.Pods(selector) {
		body, err := harness.Client.CoreV1().Pods(e.Namespace).ProxyGet("http", pod.Name, "8080", "/", nil).DoRaw(e.Context())
		e.NoError(err, pod.Name)
		for line := range strings.FieldsSeq(string(body)) {
			lines[line]++
		}
	}
	return lines
}

// configVersions has the resource version of each of the release's ConfigMaps and Secrets, which any write changes.
func configVersions(e *harness.Env) map[string]string {
	versions := map[string]string{}
	for _, kind := range []string{"configmaps", "secrets"} {
		list, err := harness.Dynamic.Resource(harness.Resource("v1", kind)).Namespace(e.Namespace).
			List(e.Context(), metav1.ListOptions{LabelSelector: "app.kubernetes.io/managed-by=Helm"})
		e.NoError(err)
		for _, o := range list.Items {
			versions[kind+"/"+o.GetName()] = o.GetResourceVersion()
		}
	}
	e.NotEmpty(versions)
	return versions
}

// drain deletes a pod, and waits until a successor serves in its place.
func drain(e *harness.Env, selector string, pod corev1.Pod) {
	serving := func() int {
		return len(lists.Filter(e.Pods(selector), func(p corev1.Pod) bool { return testcluster.Serving(&p) }))
	}
	before := serving()
	e.Evict(pod.Name)
	e.Until("the drained pod has been replaced", func() bool {
		return serving() == before && !slices.Contains(e.PodUIDs(selector), pod.UID)
	})
}

func TestBadConfigurationReachesNoPodForGood(t *testing.T) {
	const app, bad = "app=app,pod-template-hash", "--set=answer=FAILED" // as the traffic counts answers
	e := harness.NewEnv(t, "--set=answer=very-good")
	allGood := map[string]int{"very-good": 3}
	e.Deploy(0, badConfig, "--no-tests")
	traffic, versions := e.SendTraffic("app:8080"), configVersions(e)

	e.Log("a pod is drained during the preview")
	run := e.StartDeploy(badConfig, bad, "--set=testSeconds=6", e.AsEditor())
	run.UntilSays("is up, out of the way of traffic")
	drain(e, app, e.Pods(app)[0])
	e.Equal(report.TestFailed, run.ExpectReport(1).Cause.Code)
	e.Equal(allGood, answers(e, app))
	e.Equal(versions, configVersions(e))
	_, failed := traffic()
	e.Zero(failed)

	e.Log("a pod is drained during a pause")
	old := e.Pods(app)
	e.Deploy(0, badConfig, bad, charts.PauseAtOnePod, "--no-tests")
	drain(e, app, old[0])
	e.Equal(map[string]int{"very-good": 2, "FAILED": 2}, answers(e, app))
	pods := e.WatchPods("app=app")
	e.Len(e.Abort(0, e.AsUser("aborter", "ClusterRole", "edit")).Misconfigured, 1)
	e.Equal(allGood, answers(e, "app=app"))
	e.Subset(e.PodUIDs(app), []any{old[1].UID, old[2].UID})
	e.Equal(3, pods().FewestReady, "the chart spares no pod")
	e.RequireClean()
}

func TestConfigurationAloneIsTriedOnAPreviewPod(t *testing.T) {
	const app = "app=app"
	e := harness.NewEnv(t, "--set=answer=very-good,checksum=false,replicas=2")
	e.Deploy(0, badConfig, "--no-tests")
	traffic, versions, old := e.SendTraffic("app:8080"), configVersions(e), e.PodUIDs(app)

	e.Equal([]string{"preview failed"}, e.Deploy(1, badConfig, "--set=answer=FAILED").StepResults())
	e.Equal(versions, configVersions(e))

	r := e.Deploy(0, badConfig, "--set=answer=very-good-too")
	e.Equal(old, e.PodUIDs(app))
	e.Equal(lists.Map(e.Pods(app), func(pod corev1.Pod) string { return pod.Name }), r.Configs[0].UnreadBy)
	e.Contains(r.Summary, "2 test runs passed, 1 with the old configuration")

	r = e.Deploy(0, badConfig, "--set=answer=very-good-again", "--restart-on-config", "--steps=1", "--no-tests")
	e.Equal([]string{"1 passed", "100% passed"}, r.StepResults())
	e.Equal(map[string]int{"very-good-again": 2}, answers(e, app))
	e.Empty(r.Configs[0].UnreadBy)
	good, failed := traffic()
	e.Positive(good)
	e.Zero(failed)
	e.RequireClean()
}

func TestEverySourceOfConfigurationIsTriedAndRolledBack(t *testing.T) {
	const sources, bad = 8, "--set=answer=bad"
	e := harness.NewEnv(t)
	e.Deploy(0, configSources, "--no-tests")
	versions, agents := configVersions(e), e.Pods("app=agent")
	allGood := map[string]int{"good": sources * (4 + len(agents))}

	e.Equal([]string{"preview failed"}, e.Deploy(1, configSources, bad).StepResults())
	e.Equal(versions, configVersions(e))
	e.Equal(allGood, answers(e, harness.AppPods))

	e.Log("during a pause, a container restarts, a pod is drained, and the old pods reload their files")
	web, db := e.PodUIDs("app=web"), e.Pods("app=db")
	e.Deploy(0, configSources, bad, charts.GoodV2, charts.PauseAtOnePod, "--no-tests", "--no-compare")
	e.Exec("db-0", "touch /tmp/exit")
	drain(e, "app=agent", agents[0])
	e.Until("db-0 has restarted", func() bool {
		pod := e.Pods("app=db")[0]
		return pod.Status.ContainerStatuses[0].RestartCount == 1 && testcluster.Serving(&pod)
	})
	for _, pod := range e.Pods("app=web,version=v1") {
		pod.Annotations = map[string]string{"refreshed": "true"} // or the kubelet takes a minute
		_, err := harness.Client.CoreV1().Pods(e.Namespace).Update(e.Context(), &pod, metav1.UpdateOptions{})
		e.NoError(err)
	}
	e.Until("the files are reloaded", func() bool { return answers(e, "app=web,version=v1")["bad"] == sources })
	watched := e.WatchPods("app=agent")

	e.Len(e.Abort(0).Misconfigured, 2)
	aborted := time.Now()
	e.Until("every pod has the good configuration", func() bool { return maps.Equal(allGood, answers(e, harness.AppPods)) })
	e.Log("the files were back", time.Since(aborted), "after the abort")
	e.Equal(web, e.PodUIDs("app=web"))
	e.Equal([]bool{false, true}, lists.Map(db, func(pod corev1.Pod) bool { return slices.Contains(e.PodUIDs("app=db"), pod.UID) }))
	e.Equal(len(agents), watched().FewestReady)

	e.Log("the preview pod and its test read all of a good change")
	r := e.Deploy(0, configSources, "--set=answer=better", charts.GoodV2, "--steps=preview")
	e.Len(lists.Filter(r.Configs, func(c report.Config) bool { return c.TriedFirst && c.Written }), sources)
	e.RequireClean()
}
