//go:build e2e

package steps

import (
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/progressive-helm/progressive-helm/e2e/charts"
	"github.com/progressive-helm/progressive-helm/e2e/fakekubelet"
	"github.com/progressive-helm/progressive-helm/e2e/harness"
)

const previewPods = "app=web,progressive-helm.io/temporary"

// slowPreview starts a good upgrade whose preview pod stays, once it is deleted, until letGo is called.
func (e *gradualEnv) slowPreview(flags ...string) (p *harness.Subprocess, letGo func()) {
	finalizers := func(list string) {
		patch := []byte(`{"metadata": {"finalizers": ` + list + `}}`)
		_, err := harness.Client.CoreV1().Pods(e.Namespace).Patch(e.Context(), e.Pods(previewPods)[0].Name, types.MergePatchType, patch, metav1.PatchOptions{})
		e.NoError(err)
	}
	var tested atomic.Bool
	proxyFlag := e.InterceptWithLogsFlag(func(rw http.ResponseWriter, r *http.Request, cluster http.Handler) {
		if harness.StartsChaosTest(r) && !tested.Swap(true) {
			finalizers(`["example.com/slow"]`)
		}
		cluster.ServeHTTP(rw, r)
	})
	return e.StartDeploy(charts.Gradual, append(flags, charts.GoodV2, proxyFlag)...), func() { finalizers("null") }
}

func TestARunGoesOnAndEndsWhileThePreviewPodStops(t *testing.T) {
	e := newFakeGradualEnv(t)
	p, letGo := e.slowPreview()

	r := p.ExpectReport(0)
	e.Equal(map[string]int{"v2": 10, "v2 unready": 1}, e.CountPods())
	letGo()
	e.Equal([]string{"check preview passed steered", "check 10% passed steered", "check final passed shared"}, r.TestRuns())
	e.RequireClean()
}

func TestUnderAQuotaThePreviewPodGoesFirst(t *testing.T) {
	e := newFakeGradualEnv(t)
	_, err := harness.Client.CoreV1().ResourceQuotas(e.Namespace).Create(t.Context(), &corev1.ResourceQuota{ObjectMeta: metav1.ObjectMeta{Name: "any"}}, metav1.CreateOptions{})
	e.NoError(err)
	e.previewGoesFirst()
}

func TestBesideAnotherWorkloadThePreviewPodGoesFirst(t *testing.T) {
	newFakeGradualEnv(t, "--set=worker=true").previewGoesFirst()
}

func (e *gradualEnv) previewGoesFirst() {
	p, letGo := e.slowPreview()

	p.UntilSays(" is stopping")
	e.Equal("v1", e.Deployment("web").Spec.Template.Labels["version"])
	letGo()
	p.ExpectReport(0)
	e.Len(e.Pods("app=web,version=v2"), 10)
}

func TestNoOldPodIsGivenUpForTheRoomOfThePreviewPod(t *testing.T) {
	e := newFakeGradualEnv(t)
	before := e.PodUIDs("app=web")
	// The fake kubelet leaves the new pods to the test.
	p, letGo := e.slowPreview("--steps=preview,1", "--set=startupSeconds=200")
	e.Until("there is a preview pod", func() bool { return len(e.Pods(previewPods)) == 1 })
	fakekubelet.Set(t.Context(), harness.Client, &e.Pods(previewPods)[0], harness.FakeStateOf(&e.Pods(previewPods)[0], 1))
	e.Until("the first count has its pod", func() bool { return len(e.Pods("version=v2,pod-template-hash")) == 1 })
	crowded := `{"status": {"conditions": [{"type": "PodScheduled", "status": "False", "message": "0/3 nodes are available: 3 Insufficient cpu."}]}}`
	_, err := harness.Client.CoreV1().Pods(e.Namespace).Patch(t.Context(), e.Pods("version=v2,pod-template-hash")[0].Name, types.MergePatchType, []byte(crowded), metav1.PatchOptions{}, "status")
	e.NoError(err)

	e.Until("it has seen that", func() bool {
		return strings.Contains(p.StderrText.String(), " is stopping") || len(e.Pods("app=web,version=v1")) < 10
	})
	e.ElementsMatch(before, e.PodUIDs("app=web,version=v1"))
	letGo()
	e.Until("it makes room, as the pod still has none", func() bool { return len(e.Pods("app=web,version=v1")) == 9 })
}
