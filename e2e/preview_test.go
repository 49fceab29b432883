//go:build e2e

package e2e

import (
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/progressive-helm/progressive-helm/e2e/understudy"
)

const previewPods = "app=web,progressive-helm.io/temporary"

// slowPreview starts a good upgrade whose preview pod stays, once it is deleted, until letGo is called.
func (s *scene) slowPreview(flags ...string) (p *process, letGo func()) {
	finalizers := func(list string) {
		patch := []byte(`{"metadata": {"finalizers": ` + list + `}}`)
		_, err := client.CoreV1().Pods(s.namespace).Patch(s.Context(), s.pods(previewPods)[0].Name, types.MergePatchType, patch, metav1.PatchOptions{})
		s.NoError(err)
	}
	var tested atomic.Bool
	way := s.through(func(rw http.ResponseWriter, r *http.Request, cluster http.Handler) {
		if startsTest(r) && !tested.Swap(true) {
			finalizers(`["example.com/slow"]`)
		}
		cluster.ServeHTTP(rw, r)
	})
	return s.startDeploy(gradual, append(flags, good, way)...), func() { finalizers("null") }
}

func TestTheStepsGoOnWhileThePreviewPodStops(t *testing.T) {
	s := playedScene(t)
	p, letGo := s.slowPreview()

	p.says("waiting for Pod/web-preview-")
	s.Equal(map[string]int{"v2": 10, "v2 unready": 1}, s.census())
	letGo()
	s.Equal([]string{"check preview passed steered", "check 10% passed steered", "check final passed shared"}, p.expect(0).runs())
	s.isClean()
}

func TestUnderAQuotaThePreviewPodGoesFirst(t *testing.T) {
	s := playedScene(t)
	_, err := client.CoreV1().ResourceQuotas(s.namespace).Create(t.Context(), &corev1.ResourceQuota{ObjectMeta: metav1.ObjectMeta{Name: "any"}}, metav1.CreateOptions{})
	s.NoError(err)
	s.previewGoesFirst()
}

func TestBesideAnotherWorkloadThePreviewPodGoesFirst(t *testing.T) {
	playedScene(t, "--set=worker=true").previewGoesFirst()
}

func (s *scene) previewGoesFirst() {
	p, letGo := s.slowPreview()

	p.says(" is stopping")
	s.Equal("v1", s.deployment("web").Spec.Template.Labels["version"])
	letGo()
	p.expect(0)
	s.Len(s.pods("app=web,version=v2"), 10)
}

func TestNoOldPodIsGivenUpForTheRoomOfThePreviewPod(t *testing.T) {
	s := playedScene(t)
	before := s.uids("app=web")
	// The understudy leaves the new pods to the test.
	p, letGo := s.slowPreview("--steps=preview,1", "--set=startupSeconds=200")
	s.until("there is a preview pod", func() bool { return len(s.pods(previewPods)) == 1 })
	understudy.Set(t.Context(), client, &s.pods(previewPods)[0], stateOf(&s.pods(previewPods)[0], 1))
	s.until("the first count has its pod", func() bool { return len(s.pods("version=v2,pod-template-hash")) == 1 })
	crowded := `{"status": {"conditions": [{"type": "PodScheduled", "status": "False", "message": "0/3 nodes are available: 3 Insufficient cpu."}]}}`
	_, err := client.CoreV1().Pods(s.namespace).Patch(t.Context(), s.pods("version=v2,pod-template-hash")[0].Name, types.MergePatchType, []byte(crowded), metav1.PatchOptions{}, "status")
	s.NoError(err)

	s.until("it has seen that", func() bool {
		return strings.Contains(p.stderr.String(), " is stopping") || len(s.pods("app=web,version=v1")) < 10
	})
	s.ElementsMatch(before, s.uids("app=web,version=v1"))
	letGo()
	s.until("it makes room, as the pod still has none", func() bool { return len(s.pods("app=web,version=v1")) == 9 })
}
