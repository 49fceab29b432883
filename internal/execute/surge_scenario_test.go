package execute_test

import (
	"fmt"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/progressive-helm/progressive-helm/internal/lists"
	"github.com/progressive-helm/progressive-helm/internal/report"
	"github.com/progressive-helm/progressive-helm/test/fakecluster"
	. "github.com/progressive-helm/progressive-helm/test/scenario"
)

// cautious is a chart with 8 pods, which it replaces one at a time.
func cautious(image string, more ...Part) Chart {
	web := Deployment("web", image).Replicas(8).With(`spec: {strategy: {rollingUpdate: {maxSurge: 1, maxUnavailable: 0}}}`)
	return append(Chart{web, Service("web"), Test("smoke", "web")}, more...)
}

// mostPods returns the most pods that the ReplicaSets have ever wanted together.
func mostPods(s *Scene) (most int) {
	sizes, total := map[string]int{}, 0
	for _, change := range s.History() {
		if set, is := change.Object.(*appsv1.ReplicaSet); is && change.Type != watch.Deleted {
			total += int(*set.Spec.Replicas) - sizes[set.Name]
			sizes[set.Name], most = int(*set.Spec.Replicas), max(most, total)
		}
	}
	return most
}

func maxSurge(s *Scene) string {
	return fakecluster.Get[*appsv1.Deployment](s.Cluster, "web").Spec.Strategy.RollingUpdate.MaxSurge.String()
}

func TestTheRestOfARolloutSurgesAsFarAsWasAskedFor(t *testing.T) {
	settings := File("progressive-helm.yaml", "surge: 50%")
	annotated := cautious("v2")
	annotated[0] = annotated[0].Annotated("surge", "0")
	for name, tc := range map[string]struct {
		chart Chart
		flags []string
		extra int
	}{
		"by nobody":                     {cautious("v2"), nil, 1},
		"by the flag":                   {cautious("v2"), []string{"--surge=100%", "--steps=preview"}, 8},
		"by the settings":               {cautious("v2", settings), nil, 4},
		"by the flag over the settings": {cautious("v2", settings), []string{"--surge=3"}, 3},
		"by the annotation over all":    {annotated, []string{"--surge=3"}, 1},
	} {
		t.Run(name, func(t *testing.T) {
			s := Installed(t, cautious("v1")...)

			r := s.Deploy(tc.chart, tc.flags...).Succeeds()

			assert.Equal(t, 8+tc.extra, mostPods(s))
			assert.Equal(t, Images{"v2": 8}, s.Images("web"))
			assert.Equal(t, "1", maxSurge(s))
			assert.Empty(t, r.Warnings)
			s.IsAtRest("superseded", "deployed")
		})
	}
}

func TestADeploymentThatChangesItsSizeSurgesToo(t *testing.T) {
	for size, steps := range map[int]string{6: "1", 10: "1", 12: "preview"} {
		t.Run(fmt.Sprint("to ", size), func(t *testing.T) {
			s := Installed(t, cautious("v1")...)
			next := cautious("v2")
			next[0] = next[0].Replicas(size)

			var patches atomic.Int32
			s.Intercept(func(r fakecluster.Request) error {
				if r.Writes() && r.String() == "patch Deployment/web" && patches.Add(1) == 2 {
					s.Treat("v2", fakecluster.Hangs) // or the rollout would be over with the write that lifts the hold
				}
				return nil
			})

			run := s.StartDeploy(next, "--steps="+steps, "--surge=100%")
			s.Await("all new pods start at once", func() bool { return s.Images("web")["v2"] == min(size, 8) })
			s.Treat("v2", fakecluster.Works)

			run.Wait().Succeeds()
			assert.Equal(t, Images{"v1": 8, "v2": size}, s.EverMade("web"))
			assert.Equal(t, "1", maxSurge(s))
		})
	}
}

func TestAPromotionSurgesAfterAPreviewThatPassedBeforeThePause(t *testing.T) {
	s := Installed(t, cautious("v1")...)
	assert.Equal(t, []string{"preview", "pause", "100% (surging by 6 pods)"}, s.Plan(cautious("v2"), "--steps=preview,pause", "--surge=6").Layers[0].Workloads[0].Steps)
	s.Deploy(cautious("v2"), "--steps=preview,pause", "--surge=6").Ends(report.Paused)

	s.Run("promote").Succeeds()

	assert.Equal(t, 14, mostPods(s))
	assert.Equal(t, "1", maxSurge(s))
}

func TestAReleaseThatNoStepHasTestedDoesNotSurge(t *testing.T) {
	s := Installed(t, cautious("v1")...)
	s.Fail("create Pod/web-preview-", ErrForbidden)

	r := s.Deploy(cautious("v2"), "--steps=preview", "--surge=100%").Succeeds()

	assert.Equal(t, 9, mostPods(s))
	assert.Contains(t, r.Warned(), "does not surge, because no step has tested a new pod")
}

func TestAReleaseThatLackedRoomAtAStepDoesNotSurge(t *testing.T) {
	s := Installed(t, cautious("v1")...)
	s.Treat("v2", fakecluster.Crowded)
	run := s.StartDeploy(cautious("v2"), "--steps=1", "--surge=100%", "--no-tests")
	s.Await("the new pod has no room", func() bool { return strings.Contains(run.Output(), "no node takes pod") })
	s.Treat("v2", fakecluster.Works)

	assert.Contains(t, run.Wait().Succeeds().Warned(), "does not surge, because old pods have been in the way")
	assert.Equal(t, 9, mostPods(s))
}

func TestAFailureDuringASurgeLeavesTheChartsStrategy(t *testing.T) {
	s := Installed(t, cautious("v1")...)
	s.Before("patch Deployment/web", func() { s.Treat("v2", fakecluster.Unpullable) })

	run := s.StartDeploy(cautious("v2"), "--steps=preview", "--surge=100%", "--on-failure=keep")
	s.Await("it surges", func() bool { return mostPods(s) == 16 })
	run.Cancel()

	run.Wait().Ends(report.Kept, report.Cancelled)
	assert.Equal(t, "1", maxSurge(s))
	assert.Equal(t, Images{"v1": 8, "v2": 1}, s.Images("web"))
}

// killInASurge kills a deploy whose new pods have all been made, and do not get ready.
func killInASurge(s *Scene, chart Chart, pods int) {
	s.Before("patch Deployment/web", func() { s.Treat("v2", fakecluster.Hangs) })
	run := s.StartDeploy(chart, "--steps=preview", "--surge=100%")
	s.Await("it surges", func() bool { return s.Images("web")["v2"] == pods })
	run.Kill()
}

func TestTheFailedPodsOfASurgeGoBeforeARollbackChangesTheSize(t *testing.T) {
	s := Installed(t, cautious("v1")...)
	smaller := cautious("v2")
	smaller[0] = smaller[0].Replicas(6)
	killInASurge(s, smaller, 6)

	r := s.Run("abort").Ends(report.Aborted)

	assert.Equal(t, []string{"patch Deployment/web", "patch ReplicaSet/web", "patch Deployment/web"},
		lists.Map(r.Writes[:3], func(write string) string { return strings.Split(write, "-")[0] }))
	assert.Equal(t, Images{"v1": 8}, s.Images("web"))
	assert.Equal(t, "1", maxSurge(s))
}

func TestADeployEndsASurgeThatNoRecordTellsOfButNotAPersonsOwn(t *testing.T) {
	s := Installed(t, App("v1")...)
	killInASurge(s, App("v2"), 4)
	s.Delete("Secret", RecordName(2))

	s.Deploy(App("v3"), "--steps=100%", "--no-tests").Succeeds()
	assert.Equal(t, "25%", maxSurge(s))

	s.Edit("Deployment", "web", `spec: {strategy: {rollingUpdate: {maxSurge: 3}}}`)
	s.Deploy(App("v4"), "--steps=100%", "--no-tests").Succeeds()
	assert.Equal(t, "3", maxSurge(s))
}

func TestASurgeThatFindsNoRoomFallsBack(t *testing.T) {
	s := Installed(t, cautious("v1")...)
	s.Before("patch Deployment/web", func() { s.Treat("v2", fakecluster.Crowded) })
	s.Before("patch ReplicaSet/web-", func() { assert.Equal(t, "1", maxSurge(s)) })

	run := s.StartDeploy(cautious("v2"), "--steps=preview", "--surge=100%")
	s.Await("the pods with no room have been withdrawn", func() bool { return mostPods(s) == 16 && s.Images("web")["v2"] == 1 })
	s.Treat("v2", fakecluster.Works)

	assert.Contains(t, run.Wait().Succeeds().Warned(), "goes on at its chart's own pace, because the nodes have no room")
	assert.Equal(t, Images{"v2": 8}, s.Images("web"))
}

func TestPodsThatCrashInASurgeAreTriedAtTheChartsPace(t *testing.T) {
	s := Installed(t, cautious("v1")...)
	s.Before("patch Deployment/web", func() { s.Treat("v2", fakecluster.Hangs) })
	s.Before("patch ReplicaSet/web-", func() { s.Treat("v2", fakecluster.Works) })

	run := s.StartDeploy(cautious("v2"), "--steps=preview", "--surge=100%")
	s.Await("it surges", func() bool { return mostPods(s) == 16 })
	s.Treat("v2", fakecluster.Crashes)

	assert.Contains(t, run.Wait().Succeeds().Warned(), "goes on at its chart's own pace, because a new pod did not get ready")
}

func TestABadSurgeIsRefused(t *testing.T) {
	s := New(t)

	assert.Contains(t, s.Deploy(cautious("v1", File("progressive-helm.yaml", "surge: 150%"))).IsRefused(report.InvalidInput).Cause.Message, "up to 100%")
	assert.Contains(t, s.Deploy(Chart{Deployment("web", "v1").Annotated("surge", "fast")}).IsRefused(report.InvalidInput).Cause.Message, `is "fast"`)
	assert.Contains(t, s.Deploy(Chart{StatefulSet("db", "v1").Annotated("surge", "2")}).Succeeds().Warned(), "has no effect on it")
}
