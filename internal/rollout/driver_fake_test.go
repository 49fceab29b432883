package rollout_test

import (
	"fmt"
	"io"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/rest"

	"github.com/progressive-helm/progressive-helm/internal/cluster"
	"github.com/progressive-helm/progressive-helm/internal/manifest"
	"github.com/progressive-helm/progressive-helm/internal/plan"
	"github.com/progressive-helm/progressive-helm/internal/readiness"
	"github.com/progressive-helm/progressive-helm/internal/release"
	"github.com/progressive-helm/progressive-helm/internal/report"
	"github.com/progressive-helm/progressive-helm/internal/rollout"
	"github.com/progressive-helm/progressive-helm/test/fakecluster"
	"github.com/progressive-helm/progressive-helm/test/fixture"
)

var everyKind = []string{"Deployment", "StatefulSet", "DaemonSet"}

// webOf is a workload of four pods. See fakecluster.Behaviour for the image.
func webOf(kind, image string) manifest.Resource {
	web := fixture.Resource(fmt.Sprintf(`{apiVersion: apps/v1, kind: %s, metadata: {name: web, namespace: test}, spec: {selector: {matchLabels: {app: web}},
  template: {metadata: {labels: {app: web}}, spec: {containers: [{name: app, image: %s, readinessProbe: {tcpSocket: {port: 80}}}]}}}}`, kind, image))
	if kind != "DaemonSet" {
		manifest.Section(web.Object, "spec")["replicas"] = int64(fakecluster.Nodes)
	}
	return web
}

// helmsFirstUse adds to a global scheme, which would race with a test under way.
var helmsFirstUse = sync.OnceFunc(func() { _, _ = release.NewEnv().Open(nil, fakecluster.Namespace, "shop", io.Discard) })

// upgrade is the rollout of a workload from the image v1, in a fake cluster.
type upgrade struct {
	*rollout.Rollout

	t      *testing.T
	fake   *fakecluster.Cluster
	driver rollout.Driver
	found  rollout.Snapshot
}

var onePod, threePods = plan.Step{Kind: plan.Pods, Amount: 1}, plan.Step{Kind: plan.Pods, Amount: 3}

func upgradeTo(t *testing.T, kind, image string) upgrade {
	helmsFirstUse()
	t.Parallel()
	ctx, recorder := t.Context(), report.Silent()
	u := upgrade{t: t, fake: fakecluster.Start(t)}
	client, err := cluster.Connect(ctx, &rest.Config{Host: u.fake.URL("user")}, recorder)
	require.NoError(t, err)
	t.Cleanup(client.Close)
	shop, err := release.NewEnv().Open(client, fakecluster.Namespace, "shop", io.Discard)
	require.NoError(t, err)
	u.driver = rollout.Driver{Cluster: client, Release: shop, Report: recorder, Timeout: time.Minute, Tag: "tag"}

	change := plan.Change{Resource: webOf(kind, image), Previous: webOf(kind, "v1").Unstructured}
	require.NoError(t, shop.Apply(ctx, nil, change.Previous))
	u.fake.Backdate(time.Minute)
	change.Live, err = client.Get(ctx, change.Key())
	require.NoError(t, err)
	change.After, err = shop.Try(ctx, change.Previous, change.Unstructured, change.Live)
	require.NoError(t, err)
	fleet, err := client.Fleet(ctx, change.Key())
	require.NoError(t, err)
	change.Fleet = &fleet
	planned, err := plan.Build(plan.Input{Settings: plan.Settings{Steps: []plan.Step{onePod, threePods}}, Changes: []plan.Change{change}})
	require.NoError(t, err)

	u.Rollout = u.driver.New(planned.Layers[0].Workloads[0])
	u.found = rollout.TakeSnapshot(fleet, u.Next)
	require.NoError(t, u.found.ReturnTo(change.Live))
	return u
}

// await returns the code of the wait's failure, or "".
func (u upgrade) await(goals ...rollout.Goal) report.Code {
	if err := u.driver.Await(u.t.Context(), goals); err != nil {
		return report.CauseOf(err, report.Code(err.Error())).Code
	}
	return ""
}

func (u upgrade) begin() {
	require.NoError(u.t, u.Begin(u.t.Context()))
	require.Empty(u.t, u.await(u.Reach(onePod)))
}

func (u upgrade) podsOf(image string) []*corev1.Pod {
	return slices.DeleteFunc(fakecluster.List[*corev1.Pod](u.fake), func(pod *corev1.Pod) bool { return pod.Spec.Containers[0].Image != image })
}

func (u upgrade) assertOwnSpec(want *unstructured.Unstructured) {
	live, err := u.driver.Cluster.Get(u.t.Context(), u.Key())
	require.NoError(u.t, err)
	assert.Equal(u.t, want.Object["spec"], live.Object["spec"])
}

func forEveryKind(t *testing.T, test func(t *testing.T, kind string)) {
	helmsFirstUse()
	t.Parallel()
	for _, kind := range everyKind {
		t.Run(kind, func(t *testing.T) { test(t, kind) })
	}
}

func TestAHoldStopsTheControllerAtEachStepAndLeavesNoTrace(t *testing.T) {
	forEveryKind(t, func(t *testing.T, kind string) {
		u := upgradeTo(t, kind, "v2")

		u.begin()
		assert.Len(t, u.podsOf("v2"), 1)
		require.Empty(t, u.await(u.Reach(threePods)))
		assert.Len(t, u.podsOf("v2"), 3)
		assert.False(t, u.Done(t.Context()))

		require.NoError(t, u.Lift(t.Context()))
		require.Empty(t, u.await(u.Complete()))
		assert.Empty(t, u.podsOf("v1"))
		assert.True(t, u.Done(t.Context()))
		u.assertOwnSpec(u.After)
	})
}

func TestACrashingPodFailsItsStepAndIsRestored(t *testing.T) {
	forEveryKind(t, func(t *testing.T, kind string) {
		u := upgradeTo(t, kind, fakecluster.Crashes)
		require.NoError(t, u.Begin(t.Context()))
		require.Equal(t, report.PodFailed, u.await(u.Reach(onePod)))

		require.NoError(t, u.driver.Restore(t.Context(), u.found))
		require.Empty(t, u.await(u.driver.Withdrawn(u.found, 2)))
		assert.Empty(t, u.podsOf(fakecluster.Crashes))
		require.Empty(t, u.await(u.driver.Restored(u.found, 2)))

		assert.Len(t, u.podsOf("v1"), 4)
		u.assertOwnSpec(u.Live)
	})
}

func TestAPausedWorkloadIsTakenUpByAnotherRollout(t *testing.T) {
	forEveryKind(t, func(t *testing.T, kind string) {
		u := upgradeTo(t, kind, "v2")
		u.begin()
		paused, err := u.Pause(t.Context(), u.found)
		require.NoError(t, err)
		u.fake.Delete("Pod", u.podsOf("v1")[0].Name)
		assert.Len(t, u.podsOf("v2"), 1, "a lost pod takes the rollout no further")

		u.Rollout = u.driver.New(u.Workload)
		u.Resume(paused)
		require.NoError(t, u.Unpark(t.Context()))
		require.Empty(t, u.await(u.StillHealthy(1)))
		require.NoError(t, u.Lift(t.Context()))
		require.Empty(t, u.await(u.Complete()))

		assert.Len(t, u.podsOf("v2"), 4)
		u.assertOwnSpec(u.After)
	})
}

func TestASoakMakesUpForANewPodThatIsDeleted(t *testing.T) {
	u := upgradeTo(t, "DaemonSet", "v2")
	u.begin()
	u.fake.Delete("Pod", u.podsOf("v2")[0].Name)

	assert.Empty(t, u.await(u.Soak(100*time.Millisecond, func() bool { return false })))
	assert.Len(t, u.podsOf("v2"), 1)

	u.fake.Treat("v2", fakecluster.Crashes)
	assert.Equal(t, report.PodFailed, u.await(u.Soak(time.Hour, func() bool { return false })))
}

func TestAStepWithoutProgressTimesOut(t *testing.T) {
	u := upgradeTo(t, "Deployment", fakecluster.Hangs)
	u.driver.Timeout = 100 * time.Millisecond
	require.NoError(t, u.Begin(t.Context()))

	assert.Equal(t, report.Timeout, u.await(u.Reach(onePod)))
}

func TestAPreviewPodGetsNoTrafficAndGoesBeforeTheFirstStep(t *testing.T) {
	u := upgradeTo(t, "Deployment", "v2")

	require.NoError(t, u.StartPreview(t.Context(), time.Hour, nil))
	require.Empty(t, u.await(u.PreviewReady()))
	ready, _, err := u.Pods(t.Context())
	require.NoError(t, err)
	require.Len(t, ready, 1)
	assert.Equal(t, "v2", ready[0].Spec.Containers[0].Image)
	assert.False(t, readiness.Serving(ready[0]))

	u.begin()
	assert.Nil(t, u.fake.Find("Pod", ready[0].Name))
}

func TestAPreviewPodWithoutRoomIsGivenUp(t *testing.T) {
	u := upgradeTo(t, "Deployment", fakecluster.Crowded)
	require.NoError(t, u.StartPreview(t.Context(), time.Hour, nil))

	assert.Empty(t, u.await(u.PreviewReady()))

	assert.False(t, u.Previewing())
	assert.Empty(t, u.podsOf(fakecluster.Crowded))
}

func TestAHoldThatSomethingPutsBackIsNotCalledComplete(t *testing.T) {
	u := upgradeTo(t, "StatefulSet", "v2")
	u.begin()
	u.fake.Treat("v2", fakecluster.Hangs)
	require.NoError(t, u.Lift(t.Context()))
	u.fake.Patch("StatefulSet", "web", `spec: {updateStrategy: {rollingUpdate: {partition: 3}}}`)
	u.fake.Treat("v2", fakecluster.Works)
	u.driver.Timeout = time.Second

	assert.Equal(t, report.Timeout, u.await(u.Complete()))
}
