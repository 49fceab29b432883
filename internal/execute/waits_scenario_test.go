package execute_test

import (
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"

	"github.com/progressive-helm/progressive-helm/internal/report"
	"github.com/progressive-helm/progressive-helm/test/fakecluster"
	. "github.com/progressive-helm/progressive-helm/test/scenario"
)

// slowToStop makes a pod stay once it is deleted, until letGo is called.
func slowToStop(s *Scene, pod string) (letGo func()) {
	s.Patch("Pod", pod, `metadata: {finalizers: [example.com/slow]}`)
	return func() { s.Patch("Pod", pod, `metadata: {finalizers: null}`) }
}

func previewPod(s *Scene) string {
	pods := fakecluster.List[*corev1.Pod](s.Cluster)
	if i := slices.IndexFunc(pods, func(pod *corev1.Pod) bool { return strings.HasPrefix(pod.Name, "web-preview-") }); i >= 0 {
		return pods[i].Name
	}
	return ""
}

var anyQuota = Object("v1", "ResourceQuota", "any")

func TestADeployEndsWhileOldPodsStop(t *testing.T) {
	s := Installed(t, App("v1")...)
	slowToStop(s, s.PodOf("web", "v1"))

	r := s.Deploy(App("v2")).Succeeds()

	assert.Equal(t, Images{"v1": 1, "v2": 4}, s.Images("web"))
	assert.Contains(t, r.Output, "4 of 4 new pods ready, 1 old stopping")
	s.Run("status").Ends(report.Ready)
	s.Deploy(App("v2"), "--no-tests", "--timeout=1s").Succeeds()
}

func TestADeployOutlastsOldPodsThatSomethingCouldMeet(t *testing.T) {
	for name, tc := range map[string]struct {
		more    []Part
		prepare func(*Scene)
	}{
		"a post-upgrade hook": {[]Part{Hook("migrate", "post-upgrade", "job")}, func(*Scene) {}},
		"the user's wish":     {[]Part{Deployment("web", "v2").Annotated("wait", "stopped")}, func(*Scene) {}},
		"a quota":             {nil, func(s *Scene) { s.Create(anyQuota.Text) }},
		"hidden endpoints":    {nil, func(s *Scene) { s.Deny("endpointslices", "list", "watch") }},
	} {
		t.Run(name, func(t *testing.T) {
			s := Installed(t, App("v1")...)
			tc.prepare(s)
			letGo := slowToStop(s, s.PodOf("web", "v1"))

			run := s.StartDeploy(App("v2", tc.more...), "--no-tests", "--steps=100%")
			s.Await("it waits for the old pod", func() bool { return strings.Contains(run.Output(), "1 old not gone yet") })
			letGo()

			run.Wait().Succeeds()
		})
	}
}

func TestAFinalTestThatFailsWhileOldPodsStopGetsNoSecondChance(t *testing.T) {
	s := Installed(t, App("v1")...)
	letGo := slowToStop(s, s.PodOf("web", "v1"))
	s.Before("create Pod/smoke", letGo)

	r := s.Deploy(App(fakecluster.Lies), "--steps=100%").Ends(report.RolledBack, report.TestFailed)

	assert.Equal(t, 1, r.Tests[0].Attempts)
	assert.Contains(t, r.Cause.Remedy, `annotate the workload "progressive-helm.io/wait: stopped"`)
}

func TestARollbackEndsWhileThePreviewPodStops(t *testing.T) {
	s := Installed(t, App("v1")...)
	s.Before("create Pod/smoke-", func() { slowToStop(s, previewPod(s)) })

	r := s.Deploy(App(fakecluster.Lies)).Ends(report.RolledBack, report.TestFailed)

	preview := previewPod(s)
	assert.NotNil(t, s.Find("Pod", preview).GetDeletionTimestamp())
	assert.Contains(t, r.Output, "Pod/"+preview+" has been deleted, and is still stopping")
}

func TestARollbackOutlastsAPreviewPodThatMayMatter(t *testing.T) {
	for name, tc := range map[string]struct{ base, added []Part }{
		"under a quota":              {base: []Part{anyQuota}},
		"before a hook":              {base: []Part{Hook("migrate-back", "post-rollback", "job")}},
		"before it deletes a Secret": {added: []Part{Secret("key", "")}},
	} {
		t.Run(name, func(t *testing.T) {
			s := Installed(t, App("v1", tc.base...)...)
			s.Before("create Pod/smoke-", func() { slowToStop(s, previewPod(s)) })
			// Only a run that waits for the pod reads it after deleting it.
			s.Intercept(func(r fakecluster.Request) error {
				if r.Verb == "get" && strings.HasPrefix(r.Name, "web-preview-") && s.Has("Pod", r.Name) {
					assert.False(t, s.Has("Job", "migrate-back"))
					assert.Equal(t, tc.added != nil, s.Has("Secret", "key"))
					s.Patch("Pod", r.Name, `metadata: {finalizers: null}`)
				}
				return nil
			})

			s.Deploy(App(fakecluster.Lies, slices.Concat(tc.base, tc.added)...)).Ends(report.RolledBack, report.TestFailed)

			assert.Empty(t, previewPod(s))
		})
	}
}

func TestATestsImageIsPulledAheadUnlessThatIsNeedlessOrTakesRoom(t *testing.T) {
	s := Installed(t, App("v1")...)

	r := s.Deploy(App("v2")).Succeeds()
	r.WroteInOrder("create Pod/web-preview-", "create Pod/pull-smoke-", "delete Pod/pull-smoke-", "patch Deployment/web")
	assert.Len(t, r.WritesOf("Pod/pull-smoke-"), 2)

	assert.Empty(t, s.Deploy(App("smoke"), "--steps=preview").Succeeds().WritesOf("Pod/pull-smoke-"))
	assert.Empty(t, s.Deploy(App("v3", anyQuota), "--steps=preview").Succeeds().WritesOf("Pod/pull-smoke-"))
}

func manyConfigMaps(value string) (chart Chart) {
	for i := range 30 {
		chart = append(chart, ConfigMap(fmt.Sprintf("settings-%02d", i), value))
	}
	return chart
}

func TestManyObjectsAreReadByLists(t *testing.T) {
	s := Installed(t, manyConfigMaps("1")...)
	for i := range 40 { // these fill most of the first page
		s.Create(ConfigMap(fmt.Sprint("other-", i), "").OwnedBy("other").Text)
	}
	s.Patch("ConfigMap", "settings-00", `metadata: {labels: null}`)
	var gets atomic.Int32
	s.Intercept(func(r fakecluster.Request) error {
		if r.Verb == "get" && r.Kind == "ConfigMap" {
			assert.Equal(t, "settings-00", r.Name)
			gets.Add(1)
		}
		return nil
	})

	r := s.Deploy(manyConfigMaps("2")).Succeeds()

	assert.Len(t, r.WritesOf("ConfigMap/"), 30)
	assert.Positive(t, gets.Load(), "no list has the object that has lost its label")
}

func TestAnObjectThatChangesAfterItWasListedIsReadAgain(t *testing.T) {
	s := Installed(t, manyConfigMaps("1")...)
	s.Before("patch ConfigMap/settings-03", func() { s.Delete("ConfigMap", "settings-03") })
	s.Before("patch ConfigMap/settings-05", func() { s.Patch("ConfigMap", "settings-05", `data: {other: x}`) })
	var tries atomic.Int32
	s.Intercept(func(r fakecluster.Request) error {
		if r.Writes() && r.Name == "settings-05" {
			tries.Add(1)
		}
		return nil
	})
	s.Deploy(manyConfigMaps("2")).Succeeds()
	assert.EqualValues(t, 2, tries.Load())
	assert.Equal(t, "2", s.Value("settings-03"))

	s.Before("patch ConfigMap/settings-07", func() { s.Edit("ConfigMap", "settings-07", `data: {value: by hand}`) })
	s.Deploy(manyConfigMaps("3")).Ends(report.RolledBack, report.Conflict)
	assert.Equal(t, "by hand", s.Value("settings-07"))

	s.Deny("configmaps", "list")
	s.Deploy(manyConfigMaps("4")).Succeeds()
	assert.Equal(t, "4", s.Value("settings-29"))
}
