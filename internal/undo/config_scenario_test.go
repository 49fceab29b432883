package undo_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/progressive-helm/progressive-helm/internal/report"
	"github.com/progressive-helm/progressive-helm/test/fakecluster"
	. "github.com/progressive-helm/progressive-helm/test/scenario"
)

// sharing has Deployment web, and a workload named other that reads the same ConfigMap.
func sharing(image, value string, other Part) Chart {
	return Chart{ConfigMap("settings", value), Deployment("web", image).Mounting("settings"), other.Mounting("settings")}
}

// fewestPods returns the least number of pods that a workload's label has selected since some change.
func fewestPods(s *Scene, workload string, since int) int {
	pods, fewest := map[types.UID]bool{}, fakecluster.Nodes
	for i, change := range s.History() {
		if pod, isPod := change.Object.(*corev1.Pod); isPod && pod.Labels["app"] == workload {
			if pods[pod.UID] = true; change.Type == watch.Deleted {
				delete(pods, pod.UID)
			}
		}
		if i >= since {
			fewest = min(fewest, len(pods))
		}
	}
	return fewest
}

func TestARollbackReplacesJustThePodsThatStartedWithTheFailedConfiguration(t *testing.T) {
	for name, tc := range map[string]struct {
		other  Part
		fewest int
	}{
		"Deployment":             {Deployment("other", "v1"), 3},
		"Deployment that surges": {Deployment("other", "v1").With(`spec: {strategy: {rollingUpdate: {maxUnavailable: 0}}}`), 4},
		"Recreate":               {Deployment("other", "v1").With(`spec: {strategy: {type: Recreate}}`), 3},
		"StatefulSet":            {StatefulSet("other", "v1"), 3},
		"OnDelete":               {StatefulSet("other", "v1").With(`spec: {updateStrategy: {type: OnDelete}}`).Annotated("on-delete", "drive"), 3},
		"DaemonSet":              {Workload("DaemonSet", "other", "v1"), 3},
		"in a layer not begun":   {Deployment("other", "v1").InLayer("other", "web"), 3},
	} {
		t.Run(name, func(t *testing.T) {
			chart := func(image, value string) Chart {
				c := sharing(image, value, tc.other)
				if strings.Contains(tc.other.Text, "depends-on") {
					c[1] = c[1].InLayer("web")
				}
				return c
			}
			s := Installed(t, chart("v1", "good")...)
			ownHolds := s.Leftovers()
			s.Before("patch ConfigMap/settings", func() {
				s.Delete("Pod", s.Pods("other")[0].Name) // its successor has read the good content
				s.Backdate(time.Minute)
			})
			s.Deploy(chart("v2", "bad"), "--steps=1,pause").Ends(report.Paused)
			pods := s.Pods("other")
			s.Delete("Pod", pods[1].Name)
			s.RestartContainer(pods[2].Name)
			s.Delete("Pod", s.PodOf("web", "v1"))
			assert.Equal(t, map[string]int{"good": 2, "bad": 2}, s.Configs("other"))
			since := len(s.History())

			r := s.Run("abort").Ends(report.Aborted)

			assert.Equal(t, map[string]int{"good": 4}, s.Configs("other"))
			assert.Equal(t, map[string]int{"good": 4}, s.Configs("web"))
			assert.Subset(t, s.UIDs("other"), []types.UID{pods[0].UID, pods[3].UID})
			assert.Equal(t, Images{"v1": 4 + 2 + 2}, s.EverMade("other"))
			assert.Equal(t, tc.fewest, fewestPods(s, "other", since))
			assert.Contains(t, r.Misconfigured, pods[2].Name)
			assert.Contains(t, r.Writes, "patch Pod/"+pods[3].Name, "its files are refreshed")
			assert.Equal(t, ownHolds, s.Leftovers())
		})
	}
}

func TestPodsThatTheFailedConfigurationHasBrokenDoNotFailTheRollback(t *testing.T) {
	other := StatefulSet("other", "v1")
	s := Installed(t, sharing("v1", "good", other)...)
	s.Before("patch Deployment/web", func() {
		s.RestartContainer("other-1")
		s.RestartContainer(s.PodOf("web", "v1"))
	})

	s.Deploy(sharing("v2", fakecluster.Crashes, other), "--steps=1").Ends(report.RolledBack, report.PodFailed)

	assert.Equal(t, map[string]int{"good": 4}, s.Configs("other"))
	assert.Equal(t, map[string]int{"good": 4}, s.Configs("web"))
	s.IsAtRest("superseded", "failed", "deployed")
}

func TestARollbackThatIsKilledIsFinishedWithTheSamePods(t *testing.T) {
	other := Deployment("other", "v1").With(`spec: {strategy: {rollingUpdate: {maxUnavailable: 0}}}`)
	failing := append(sharing("v2", "bad", other), Hook("verify", "post-upgrade", fakecluster.Crashes))
	for _, write := range []string{"update Secret/" + Journal(2), "patch Pod/", "delete Pod/other"} {
		t.Run(write, func(t *testing.T) {
			s := Installed(t, sharing("v1", "good", other)...)
			pods := s.UIDs("other")
			s.Before("create Job/verify", func() { s.RestartContainer(s.Pods("other")[0].Name) })
			s.DeployAndDieAt(write, failing, "--steps=100%")

			s.Run("abort").Ends(report.Aborted)

			assert.Equal(t, map[string]int{"good": 4}, s.Configs("other"))
			assert.Equal(t, map[string]int{"good": 4}, s.Configs("web"))
			assert.Subset(t, s.UIDs("other"), pods[1:])
			assert.Equal(t, Images{"v1": 5}, s.EverMade("other"))
			s.IsAtRest("superseded", "failed", "deployed")
		})
	}
}

func TestAPodThatMayNotBeDeletedIsNamedAndTheRollbackEnds(t *testing.T) {
	other := StatefulSet("other", "v1")
	s := Installed(t, sharing("v1", "good", other)...)
	s.Deploy(sharing("v2", "bad", other), "--steps=1,pause").Ends(report.Paused)
	s.RestartContainer("other-1")
	s.Fail("delete Pod/other", ErrForbidden)

	r := s.Run("abort").Ends(report.Aborted)

	assert.Contains(t, r.Output, "Left in place: pod other-1, which started with the configuration that was rolled back")
	assert.Empty(t, r.Misconfigured)
}

func TestAnOptionalObjectThatTheFailedRevisionMadeGoesBeforeItsPodsAreReplaced(t *testing.T) {
	other := StatefulSet("other", "v1")
	s := Installed(t, sharing("v1", "", other)[1:]...)
	s.Deploy(sharing("v2", "bad", other), "--steps=1,pause").Ends(report.Paused)
	s.RestartContainer("other-1")

	s.Run("abort").Ends(report.Aborted)

	assert.Equal(t, map[string]int{"": 4}, s.Configs("other"))
}

func TestRollbackOfADeployedRevisionReplacesThePodsThatHaveReadIt(t *testing.T) {
	other := StatefulSet("other", "v1").Annotated("wait", "never")
	s := Installed(t, sharing("v1", "good", other)...)
	s.Deploy(sharing("v1", fakecluster.Crashes, other), "--steps=100%").Succeeds()
	s.RestartContainer("other-2")
	web, before := s.UIDs("web"), s.UIDs("other")

	r := s.Run("rollback").Ends(report.Restored)

	assert.Equal(t, map[string]int{"good": 4}, s.Configs("other"))
	assert.Equal(t, web, s.UIDs("web"))
	assert.Subset(t, s.UIDs("other"), slices.Delete(before, 2, 3))
	assert.Equal(t, []string{"other-2"}, r.Misconfigured)
	s.IsAtRest("superseded", "superseded", "deployed")
}

func TestRollbackEvictsOnlyTheMisconfiguredPodsOfADrivenWorkload(t *testing.T) {
	for write, other := range map[string]Part{
		"delete Pod/other-2": StatefulSet("other", "v1"),
		"evict Pod/other-2":  StatefulSet("other", "v1").With(`spec: {updateStrategy: {type: OnDelete}}`),
	} {
		t.Run(write, func(t *testing.T) {
			s := Installed(t, sharing("v1", "good", other)...)
			s.Deploy(sharing("v1", "bad", other), "--steps=100%").Succeeds()
			s.RestartContainer("other-2")

			r := s.Run("rollback", "--on-delete=drive").Ends(report.Restored)

			assert.Equal(t, []string{write}, r.WritesOf("Pod/other-2"))
			assert.Equal(t, map[string]int{"good": 4}, s.Configs("other"))
		})
	}
}
