package execute_test

import (
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"

	"github.com/progressive-helm/progressive-helm/internal/report"
	"github.com/progressive-helm/progressive-helm/test/fakecluster"
	. "github.com/progressive-helm/progressive-helm/test/scenario"
)

var workloadKinds = []string{"Deployment", "StatefulSet", "DaemonSet"}

// newPodsAtEachTest notes how many pods of web have the image whenever the test smoke is started.
func newPodsAtEachTest(s *Scene, image string) func() []int {
	var mu sync.Mutex
	var counts []int
	s.Intercept(func(r fakecluster.Request) error {
		if r.Writes() && strings.HasPrefix(r.String(), "create Pod/smoke") {
			mu.Lock()
			defer mu.Unlock()
			counts = append(counts, s.Images("web")[image])
		}
		return nil
	})
	return func() []int {
		mu.Lock()
		defer mu.Unlock()
		return counts
	}
}

func TestAnUpgradeIsTestedAtEachStep(t *testing.T) {
	t.Parallel()
	for _, kind := range workloadKinds {
		t.Run(kind, func(t *testing.T) {
			s := Installed(t, Workload(kind, "web", "v1"), Service("web"))
			counts := newPodsAtEachTest(s, "v2")

			r := s.Deploy(Chart{Workload(kind, "web", "v2"), Service("web"), Test("smoke", "web")}, "--steps", "1,75%").Succeeds()

			assert.Equal(t, []int{1, 3, 4}, counts())
			assert.Equal(t, []string{"1 passed", "75% passed", "100% passed"}, r.Steps())
			require.Equal(t, []string{"smoke at 1 passed", "smoke at 75% passed", "smoke at final passed"}, r.TestRuns())
			for _, early := range r.Tests[:2] {
				assert.Equal(t, report.Steered, early.Reach)
				assert.Equal(t, "started smoke\nreached v2\n", early.Log, "an early test meets one new pod only")
			}
			assert.NotEqual(t, r.Tests[0].Targets, r.Tests[1].Targets, "each step tests another pod")
			assert.Equal(t, report.Shared, r.Tests[2].Reach)
			assert.Equal(t, Images{"v2": 4}, s.Images("web"))
			assert.Equal(t, Images{"v1": 4, "v2": 4}, s.EverMade("web"))
			s.IsAtRest("superseded", "deployed")
		})
	}
}

func TestABadReleaseGetsNoFurtherThanItsFirstPod(t *testing.T) {
	t.Parallel()
	for _, kind := range workloadKinds {
		for image, cause := range map[string]report.Code{fakecluster.Lies: report.TestFailed, fakecluster.Crashes: report.PodFailed} {
			t.Run(kind+" "+image, func(t *testing.T) {
				s := Installed(t, Workload(kind, "web", "v1"), Service("web"))

				r := s.Deploy(Chart{Workload(kind, "web", image), Service("web"), Test("smoke", "web")}, "--steps", "1,50%").Ends(report.RolledBack, cause)

				assert.Equal(t, []string{"1 failed"}, r.Steps())
				assert.Contains(t, r.Cause.Log, image)
				assert.Equal(t, 1, s.EverMade("web")[image])
				assert.Equal(t, Images{"v1": 4}, s.Images("web"))
				s.IsAtRest("superseded", "failed", "deployed")
			})
		}
	}
}

func TestAPreviewFindsABadReleaseBeforeTheWorkloadIsTouched(t *testing.T) {
	t.Parallel()
	for image, cause := range map[string]report.Code{fakecluster.Lies: report.TestFailed, fakecluster.Crashes: report.PodFailed} {
		t.Run(image, func(t *testing.T) {
			s := Installed(t, App("v1")...)

			r := s.Deploy(App(image)).Ends(report.RolledBack, cause)

			assert.Equal(t, []string{"preview failed"}, r.Steps())
			assert.Equal(t, Images{"v1": 4}, s.EverMade("web"))
			s.IsAtRest("superseded", "failed", "deployed")
		})
	}
}

func TestTheDefaultStepsAreAPreviewAndOnePod(t *testing.T) {
	s := Installed(t, App("v1")...)
	counts := newPodsAtEachTest(s, "v2")

	r := s.Deploy(App("v2")).Succeeds()

	assert.Equal(t, []string{"preview passed", "10% passed", "100% passed"}, r.Steps())
	assert.Equal(t, []int{0, 1, 4}, counts())
	assert.Equal(t, "started smoke\nreached v2\n", r.Tests[0].Log)
	r.WroteInOrder("create Pod/web-preview", "delete Pod/web-preview", "patch Deployment/web")
	s.IsAtRest("superseded", "deployed")
}

func TestAPreviewThatTheClusterRefusesIsSkipped(t *testing.T) {
	s := Installed(t, App("v1")...)
	s.Fail("create Pod/web-preview", ErrForbidden)

	r := s.Deploy(App("v2")).Succeeds()

	assert.Equal(t, []string{"preview skipped", "10% passed", "100% passed"}, r.Steps())
	assert.Contains(t, r.Warned(), "Deployment/web")
}

func TestTheChartsOwnStrategyIsBackAfterTheSteps(t *testing.T) {
	const strategy = `spec: {minReadySeconds: 1, progressDeadlineSeconds: 90, strategy: {rollingUpdate: {maxSurge: 2, maxUnavailable: 0}}}`
	s := Installed(t, Deployment("web", "v1").With(strategy))
	want := fakecluster.Get[*appsv1.Deployment](s.Cluster, "web").Spec.DeepCopy()
	want.Template.Spec.Containers[0].Image = "v2"

	s.Deploy(Chart{Deployment("web", "v2").With(strategy)}, "--steps", "1,3").Succeeds()

	assert.Equal(t, *want, fakecluster.Get[*appsv1.Deployment](s.Cluster, "web").Spec)
	assert.NotContains(t, s.Record(2).Manifest, "2000000000", "the record has the chart's own manifest")
}

func TestScalingDownWaitsForTheLastStep(t *testing.T) {
	s := Installed(t, App("v1")...)

	s.Deploy(App(fakecluster.Lies, Deployment("web", fakecluster.Lies).Replicas(2)), "--steps", "1").Ends(report.RolledBack, report.TestFailed)
	assert.Equal(t, 4, s.EverMade("web")["v1"], "the bad release has cost no old pod")

	s.Deploy(Chart{Deployment("web", "v2").Replicas(2)}, "--steps", "1").Succeeds()
	assert.Equal(t, Images{"v2": 2}, s.Images("web"))
}

func TestAWorkloadThatCannotBeHeldHasNoSteps(t *testing.T) {
	const recreate = `spec: {strategy: {type: Recreate}}`
	s := Installed(t, Deployment("web", "v1").With(recreate))

	r := s.Deploy(Chart{Deployment("web", "v2").With(recreate)}).Succeeds()

	assert.False(t, r.Layers[0].Workloads[0].Stepped)
	assert.Equal(t, []string{"patch Deployment/web"}, r.WritesOf("Deployment/web"))
	assert.Equal(t, Images{"v2": 4}, s.Images("web"))
}

func TestAWorkloadHasItsOwnSteps(t *testing.T) {
	s := Installed(t, App("v1")...)
	counts := newPodsAtEachTest(s, "v2")

	s.Deploy(App("v2", Deployment("web", "v2").Annotated("steps", "2")), "--steps", "1").Succeeds()

	assert.Equal(t, []int{2, 4}, counts())
}

func TestAStatefulSetWithABrokenPodIsMended(t *testing.T) {
	s := Installed(t, StatefulSet("db", "v1"))
	s.Treat("v1", fakecluster.Crashes)
	s.Backdate(time.Minute)

	r := s.Deploy(Chart{StatefulSet("db", "v2")}, "--steps", "1").Succeeds()

	r.WroteInOrder("patch StatefulSet/db", "delete Pod/db-0")
	assert.Equal(t, Images{"v2": 4}, s.Images("db"))
	s.IsAtRest("superseded", "deployed")
}

func TestOnDeletePodsAreReplacedOnlyOnRequest(t *testing.T) {
	const onDelete = `spec: {updateStrategy: {type: OnDelete}}`
	s := Installed(t, StatefulSet("db", "v1").With(onDelete))
	next := Chart{StatefulSet("db", "v2").With(onDelete)}

	s.Deploy(next).Succeeds()
	assert.Equal(t, Images{"v1": 4}, s.Images("db"))

	r := s.Deploy(next, "--on-delete", "drive").Succeeds()
	assert.Equal(t, []string{"evict Pod/db-3", "evict Pod/db-2", "evict Pod/db-1", "evict Pod/db-0"}, r.WritesOf("Pod/"))
	assert.Equal(t, Images{"v2": 4}, s.Images("db"))
}

func TestASoakFailsIfANewPodIsDisturbed(t *testing.T) {
	s := Installed(t, Deployment("web", "v1"))
	run := s.StartDeploy(Chart{Deployment("web", "v2")}, "--steps", "1,1h")
	s.Await("the soak has begun", func() bool { return strings.Contains(run.Output(), "Step 1h") })

	s.Treat("v2", fakecluster.Crashes)

	r := run.Wait().Ends(report.RolledBack, report.PodFailed)
	assert.Equal(t, []string{"1 passed", "1h failed"}, r.Steps())
	assert.Equal(t, Images{"v1": 4, "v2": 1}, s.EverMade("web"))
}

func TestASoakEndsWhenItsTimeIsUp(t *testing.T) {
	s := Installed(t, Deployment("web", "v1"))

	r := s.Deploy(Chart{Deployment("web", "v2")}, "--steps", "1,300ms").Succeeds()

	assert.Equal(t, []string{"1 passed", "300ms passed", "100% passed"}, r.Steps())
}

func TestAPodThatNeverGetsReadyRunsOutOfTime(t *testing.T) {
	s := Installed(t, Deployment("web", "v1"))

	// The annotation, unlike --timeout, leaves the rollback all the time that it needs.
	r := s.Deploy(Chart{Deployment("web", fakecluster.Hangs).Annotated("timeout", "1s")}, "--on-failure", "keep").Ends(report.Kept, report.Timeout)

	assert.Equal(t, "Deployment/web", r.Cause.Resource)
	assert.Equal(t, Images{"v1": 4, fakecluster.Hangs: 1}, s.Images("web"))
}
