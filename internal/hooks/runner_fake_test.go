package hooks_test

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"

	"github.com/progressive-helm/progressive-helm/internal/cluster"
	"github.com/progressive-helm/progressive-helm/internal/hooks"
	"github.com/progressive-helm/progressive-helm/internal/manifest"
	"github.com/progressive-helm/progressive-helm/internal/plan"
	"github.com/progressive-helm/progressive-helm/internal/release"
	"github.com/progressive-helm/progressive-helm/internal/report"
	"github.com/progressive-helm/progressive-helm/test/fakecluster"
)

// hook is a Pod that runs once. See fakecluster.Behaviour for the image.
func hook(name, event, image, policy string, weight int) string {
	return fmt.Sprintf(`apiVersion: v1
kind: Pod
metadata: {name: %s, annotations: {helm.sh/hook: %s, helm.sh/hook-delete-policy: %s, helm.sh/hook-weight: "%d"}}
spec: {restartPolicy: Never, containers: [{name: hook, image: %s, env: [{name: HOST, value: web}]}]}
`, name, event, policy, weight, image)
}

// helmsFirstUse adds to a global scheme, which would race with a test under way.
var helmsFirstUse = sync.OnceFunc(func() { _, _ = release.NewEnv().Open(nil, fakecluster.Namespace, "shop", io.Discard) })

// runnerOf returns a runner of a chart that has these templates, and its cluster.
func runnerOf(t *testing.T, templates ...string) (hooks.Runner, *fakecluster.Cluster) {
	helmsFirstUse()
	t.Parallel()
	folder := t.TempDir()
	require.NoError(t, os.Mkdir(filepath.Join(folder, "templates"), 0o755))
	require.NoError(t, os.WriteFile(filepath.Join(folder, "Chart.yaml"), []byte(`{apiVersion: v2, name: shop, version: 1.0.0}`), 0o600))
	require.NoError(t, os.WriteFile(filepath.Join(folder, "templates", "all.yaml"), []byte(strings.Join(templates, "---\n")), 0o600))
	fake, recorder, env := fakecluster.Start(t), report.Silent(), release.NewEnv()
	client, err := cluster.Connect(t.Context(), &rest.Config{Host: fake.URL("user")}, recorder)
	require.NoError(t, err)
	t.Cleanup(client.Close)
	chart, err := env.Load(t.Context(), release.Source{Chart: folder}, release.Values{}, io.Discard)
	require.NoError(t, err)
	shop, err := env.Open(client, fakecluster.Namespace, "shop", io.Discard)
	require.NoError(t, err)
	revision, err := shop.Render(t.Context(), chart, release.History{}, nil, release.RenderOptions{})
	require.NoError(t, err)
	return hooks.Runner{Cluster: client, Revision: revision, Report: recorder, Timeout: time.Minute, Tag: "tag"}, fake
}

func writesOf(fake *fakecluster.Cluster) (writes []string) {
	for _, write := range fake.Writes() {
		writes = append(writes, write.String())
	}
	return writes
}

func causeIn(t *testing.T, err error) *report.Cause {
	t.Helper()
	require.Error(t, err)
	return report.CauseOf(err, "none")
}

func TestHooksRunByWeightUntilOneFailsAndAreDeletedByTheirPolicies(t *testing.T) {
	runner, fake := runnerOf(t,
		hook("a-never", "pre-upgrade", "job", "hook-succeeded", 4), hook("b-fails", "pre-upgrade", fakecluster.Crashes, "hook-succeeded", 3),
		hook("c-stays", "pre-upgrade", "job", "hook-failed", 2), hook("d-goes", "pre-upgrade", "job", "hook-succeeded", 1),
		hook("other", "post-upgrade", "job", "hook-succeeded", 0))

	begun, err := runner.Run(t.Context(), manifest.PreUpgrade)

	cause := causeIn(t, err)
	assert.Equal(t, report.HookFailed, cause.Code)
	assert.Equal(t, "Pod/b-fails", cause.Resource)
	assert.Equal(t, "started crashes\n", cause.Log)
	assert.Len(t, begun, 3)
	assert.Equal(t, []string{"create Pod/d-goes", "create Pod/c-stays", "create Pod/b-fails", "delete Pod/d-goes"}, writesOf(fake))
}

func TestAHooksNameIsFreedOnlyIfItsPolicySaysSo(t *testing.T) {
	replacing, clashing := hook("replacing", "pre-upgrade", "job", "before-hook-creation", 1), hook("clashing", "pre-upgrade", "job", "hook-failed", 2)
	runner, fake := runnerOf(t, replacing, clashing)
	fake.Create(replacing)
	fake.Create(clashing)

	_, err := runner.Run(t.Context(), manifest.PreUpgrade)

	assert.Equal(t, "Pod/clashing", causeIn(t, err).Resource)
	assert.Equal(t, []string{"delete Pod/replacing", "create Pod/replacing"}, writesOf(fake))
}

func TestAHookThatDoesNotEndFails(t *testing.T) {
	runner, _ := runnerOf(t, hook("slow", "pre-upgrade", fakecluster.Hangs, "hook-succeeded", 0))
	runner.Timeout = time.Millisecond

	_, err := runner.Run(t.Context(), manifest.PreUpgrade)

	assert.Equal(t, report.HookFailed, causeIn(t, err).Code)
	assert.Contains(t, causeIn(t, err).Remedy, "--timeout")
}

func TestSettleClearsUpOnlyAfterTheDeadRun(t *testing.T) {
	earlier := hook("earlier", "pre-upgrade", "job", "hook-succeeded", 0)
	own := []string{
		hook("a-passed", "pre-upgrade", "job", "hook-succeeded", 0), hook("b-failed", "pre-upgrade", fakecluster.Crashes, "hook-succeeded", 0),
		hook("c-running-test", "test", fakecluster.Hangs, "before-hook-creation", 0),
	}
	runner, fake := runnerOf(t, append(own, earlier)...)
	fake.Create(earlier)
	fake.Backdate(time.Hour)
	for _, pod := range own {
		fake.Create(pod)
	}

	require.NoError(t, runner.Settle(t.Context(), time.Now().Add(-30*time.Minute)))

	assert.ElementsMatch(t, []string{"delete Pod/a-passed", "delete Pod/c-running-test"}, writesOf(fake))
}

var smoke = strings.Replace(hook("smoke", "test", "smoke", "before-hook-creation", 0), "HOST", fakecluster.CallsVariable, 1)

// routed puts Service web and a pod for each image in the cluster. It returns a round of the test smoke, with an aim at each pod.
func routed(t *testing.T, runner hooks.Runner, fake *fakecluster.Cluster, targetPort int, images ...string) hooks.Round {
	fake.Create(fmt.Sprintf(`{apiVersion: v1, kind: Service, metadata: {name: web}, spec: {selector: {app: web}, ports: [{port: 80, targetPort: %d}]}}`, targetPort))
	service := fakecluster.Get[*corev1.Service](fake, "web")
	round := hooks.Round{Step: "1", Tests: []plan.Test{{Hook: runner.Revision.Hooks[0], Names: []manifest.Key{plan.ServiceKey(service)}}}}
	for _, image := range images {
		fake.Create(fmt.Sprintf(`{apiVersion: v1, kind: Pod, metadata: {name: %s, labels: {app: web}}, spec: {containers: [{name: app, image: %[1]s}]}}`, image))
	}
	for _, image := range images {
		route, err := runner.OpenRoute(t.Context(), fakecluster.Get[*corev1.Pod](fake, image), []*corev1.Service{service})
		require.NoError(t, err)
		round.Aims = append(round.Aims, hooks.Aim{route})
	}
	return round
}

func TestASteeredTestMeetsOnlyItsOwnPod(t *testing.T) {
	t.Parallel()
	for targetPort, standIns := range map[int]int{80: 0, 8080: 2} {
		t.Run(fmt.Sprint("target port ", targetPort), func(t *testing.T) {
			runner, fake := runnerOf(t, smoke)
			round := routed(t, runner, fake, targetPort, "good", fakecluster.Lies)
			aims := round.Aims
			assert.Len(t, fakecluster.List[*corev1.Service](fake), 1+standIns)

			round.Aims = aims[:1]
			require.NoError(t, runner.Test(t.Context(), round))
			passed := runner.Report.Account().Tests[0]
			assert.Equal(t, report.Steered, passed.Reach)
			assert.Equal(t, []string{"good"}, passed.Targets)

			round.Aims = aims
			assert.Equal(t, report.TestFailed, causeIn(t, runner.Test(t.Context(), round)).Code)

			for _, aim := range aims {
				require.NoError(t, runner.CloseRoute(t.Context(), aim[0]))
			}
			assert.Len(t, fakecluster.List[*corev1.Service](fake), 1)
			assert.NotContains(t, fake.Find("Pod", "good").GetLabels(), manifest.TargetLabel)
		})
	}
}

func TestAnUnsteeredTestMeetsEveryPodAndGetsItsRetries(t *testing.T) {
	runner, fake := runnerOf(t, smoke)
	round := routed(t, runner, fake, 80, "good", fakecluster.Lies)
	round.Aims = nil
	runner.Retries = 2

	assert.Equal(t, report.TestFailed, causeIn(t, runner.Test(t.Context(), round)).Code)

	failed := runner.Report.Account().Tests[0]
	assert.Equal(t, report.Shared, failed.Reach)
	assert.Equal(t, 3, failed.Attempts)
}

func TestATestHasNoResultIfItCannotStartOrItsPodHasGone(t *testing.T) {
	runner, fake := runnerOf(t, smoke)
	round := routed(t, runner, fake, 8080, "good")

	fake.Deny("pods", "create")
	assert.ErrorIs(t, runner.Test(t.Context(), round), hooks.ErrCannotStart)

	fake.AllowAll()
	fake.Delete("Pod", "good")
	assert.ErrorIs(t, runner.Test(t.Context(), round), hooks.ErrTargetGone)
	assert.Empty(t, runner.Report.Account().Tests)
}
