package execute_test

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/progressive-helm/progressive-helm/internal/lists"
	"github.com/progressive-helm/progressive-helm/internal/readiness"
	"github.com/progressive-helm/progressive-helm/internal/report"
	"github.com/progressive-helm/progressive-helm/test/fakecluster"
	. "github.com/progressive-helm/progressive-helm/test/scenario"
)

// jealous gives a workload pods that log a line, and crash while more than a number of other pods run.
func jealous(workload Part, image string, tolerates int, line string) Part {
	return workload.With(`spec: {template: {spec: {containers: [{name: app, image: %q, readinessProbe: {tcpSocket: {port: 8080}},
		env: [{name: %s, value: "%d"}, {name: %s, value: %q}]}]}}}`, image, fakecluster.ToleratesVariable, tolerates, fakecluster.PrintsVariable, line)
}

func TestOldPodsGiveWayAsFarAsTheChartAllows(t *testing.T) {
	t.Parallel()
	const never, lock = -1, "the lock is taken"
	for name, tc := range map[string]struct {
		maxUnavailable string
		tolerates      int
		line           string
		passes         bool
		oldPodsLost    int
	}{
		"one pod under the chart's budget":     {maxUnavailable: "2", tolerates: 3, passes: true},
		"one pod under the default, on a sign": {tolerates: 3, line: lock, passes: true},
		"all pods, on a sign":                  {maxUnavailable: "100%", tolerates: 0, line: lock, passes: true},
		"a bad release costs one pod":          {maxUnavailable: "100%", tolerates: never, oldPodsLost: 1},
		"and none under the default":           {tolerates: never},
		"and none if the chart spares none":    {maxUnavailable: "0", tolerates: 3, line: lock},
	} {
		t.Run(name, func(t *testing.T) {
			web := Deployment("web", "v1")
			if tc.maxUnavailable != "" {
				web = web.With(`spec: {strategy: {rollingUpdate: {maxUnavailable: %s}}}`, tc.maxUnavailable)
			}
			s := Installed(t, web, Service("web"))

			r := s.Deploy(Chart{jealous(web, "v2", tc.tolerates, tc.line), Service("web"), Test("smoke", "web")}, "--steps", "preview,1,2")

			if tc.passes {
				r.Succeeds()
				assert.Equal(t, Images{"v2": 4}, s.Images("web"))
				assert.Contains(t, r.Warned(), "Deployment/web gives up an old pod")
				assert.Contains(t, r.TestRuns(), "smoke at 1 passed")
			} else {
				r.Ends(report.RolledBack, report.PodFailed)
				assert.Equal(t, 4+tc.oldPodsLost, s.EverMade("web")["v1"])
				assert.Equal(t, tc.oldPodsLost, s.EverMade("web")["v2"])
			}
			assert.Empty(t, s.Leftovers())
		})
	}
}

func TestADroppedWorkloadGivesWayUnlessTheReleaseIsSimplyBad(t *testing.T) {
	t.Parallel()
	const onHost = `spec: {template: {spec: {hostNetwork: true}}}`
	for name, tc := range map[string]struct {
		both, image, line string
		passes            bool
	}{
		"on a sign in the log":     {both: "{}", image: "other", line: "address already in use", passes: true},
		"on the host's network":    {both: onHost, image: "app:2", passes: true},
		"with one pod to lose":     {both: "spec: {replicas: 1}", image: "mirror:5000/app:2", passes: true},
		"but not to a stranger":    {both: "spec: {replicas: 1}", image: "other"},
		"nor on a word in passing": {both: "{}", image: "app:2", line: "Could not find rack in Gemfile.lock"},
	} {
		t.Run(name, func(t *testing.T) {
			s := Installed(t, Deployment("old", "app:1").With("%s", tc.both))

			r := s.Deploy(Chart{jealous(Deployment("new", tc.image), tc.image, 0, tc.line).With("%s", tc.both)})

			if tc.passes {
				assert.Contains(t, r.Succeeds().Warned(), "Deployment/old was deleted before the tests")
			} else {
				assert.NotContains(t, r.Ends(report.RolledBack, report.PodFailed).Writes, "delete Deployment/old")
			}
		})
	}
}

func TestARollbackMakesWayForTheWorkloadThatComesBack(t *testing.T) {
	old := jealous(Deployment("old", "v1"), "v1", 0, "")
	s := Installed(t, old)

	s.Deploy(Chart{Deployment("new", fakecluster.Lies), Service("new"), Test("smoke", "new")}).Ends(report.RolledBack, report.TestFailed)

	assert.EqualValues(t, 4, fakecluster.Get[*appsv1.Deployment](s.Cluster, "old").Status.ReadyReplicas)
}

func TestAPodWaitsForTheNodeThatHasBeenOrdered(t *testing.T) {
	t.Parallel()
	for reason, steps := range map[string]string{"TriggeredScaleUp": "preview", "Nominated": "1"} {
		t.Run(reason, func(t *testing.T) {
			s := Installed(t, App("v1", Deployment("idle", "v1"))...)
			s.Treat("v2", fakecluster.Crowded)
			// The other workload's pod has no node coming, so its turn shows that the patience is over.
			s.Treat("v3", fakecluster.Crowded)
			run := s.StartDeploy(App("v2", Deployment("idle", "v3").Annotated("steps", "1")), "--steps", steps)
			s.AwaitPod("v2")
			for _, pod := range fakecluster.List[*corev1.Pod](s.Cluster) {
				if pod.Spec.Containers[0].Image == "v2" {
					s.Create(fmt.Sprintf(`{apiVersion: v1, kind: Event, metadata: {name: ordered}, type: Normal, reason: %s, involvedObject: {kind: Pod, uid: %q}}`, reason, pod.UID))
				}
			}
			s.Await("the other workload gives way", func() bool { return s.Images("idle")["v1"] == 3 })

			assert.Equal(t, 4, s.Images("web")["v1"])
			s.Treat("v2", fakecluster.Works)
			s.Treat("v3", fakecluster.Works)
			r := run.Wait().Succeeds()
			assert.NotContains(t, r.Output, "Deployment/web gives up")
			assert.NotContains(t, r.Warned(), "had no preview")
		})
	}
}

func TestAChangeOfSizeMakesNoPodInVain(t *testing.T) {
	t.Parallel()
	for _, kind := range []string{"Deployment", "StatefulSet"} {
		for _, size := range []int{2, 7} {
			t.Run(fmt.Sprint(kind, size), func(t *testing.T) {
				s := Installed(t, Workload(kind, "web", "v1"))

				s.Deploy(Chart{Workload(kind, "web", "v2").Replicas(size)}, "--steps", "1,pause,75%").Ends(report.Paused)
				assert.Equal(t, 1, s.Images("web")["v2"])
				s.Run("promote").Succeeds()

				assert.Equal(t, Images{"v2": size}, s.Images("web"))
				assert.Equal(t, Images{"v1": 4, "v2": size}, s.EverMade("web"))
				s.IsAtRest("superseded", "deployed")
				assert.False(t, s.Deploy(Chart{Workload(kind, "web", "v2").Replicas(size)}).Succeeds().Changed, "it has the chart's own spec")
			})
		}
	}
}

func TestAWorkloadThatIsScaledToZeroMustStillShowAPod(t *testing.T) {
	t.Parallel()
	for name, tc := range map[string]struct {
		kind, then string
		passes     bool
	}{
		"a good Deployment": {"Deployment", fakecluster.Works, true},
		"a bad Deployment":  {"Deployment", fakecluster.Crashes, false},
		"a StatefulSet":     {"StatefulSet", fakecluster.Works, false},
	} {
		t.Run(name, func(t *testing.T) {
			s := Installed(t, Workload(tc.kind, "web", "v1"))
			s.Treat("v2", fakecluster.Hangs)
			run := s.StartDeploy(Chart{Workload(tc.kind, "web", "v2").Annotated("timeout", "5s")})
			s.AwaitPod("v2")

			s.Patch(tc.kind, "web", "spec: {replicas: 0}")
			s.Treat("v2", tc.then)

			if r := run.Wait(); tc.passes {
				assert.Contains(t, r.Succeeds().Warned(), "a preview pod stands in")
			} else {
				assert.Equal(t, report.RolledBack, r.Outcome)
			}
			assert.Empty(t, s.Leftovers())
		})
	}
}

// pinned is a chart whose Service selects on the image.
func pinned(kind, image string) Chart {
	return Chart{
		Workload(kind, "web", image).With(`spec: {template: {metadata: {labels: {version: %s}}}}`, image),
		Service("web").With(`spec: {selector: {version: %s}}`, image), Test("smoke", "web"),
	}
}

// fewestBehind returns the fewest ready pods that the Service web has led to, from some change on.
func fewestBehind(s *Scene, since int) int {
	var selected string
	ready, fewest := map[string]string{}, math.MaxInt
	for i, change := range s.History() {
		switch o := change.Object.(type) {
		case *corev1.Service:
			if o.Name == "web" {
				selected = o.Spec.Selector["version"]
			}
		case *corev1.Pod:
			delete(ready, o.Name)
			if change.Type != watch.Deleted && readiness.Serving(o) {
				ready[o.Name] = o.Labels["version"]
			}
		}
		if i >= since {
			fewest = min(fewest, len(lists.Filter(slices.Collect(maps.Values(ready)), func(version string) bool { return version == selected })))
		}
	}
	return fewest
}

func TestAServiceThatSelectsOnTheVersionWaitsForTestedPods(t *testing.T) {
	t.Parallel()
	for _, kind := range workloadKinds {
		t.Run(kind, func(t *testing.T) {
			s := Installed(t, pinned(kind, "v1")...)
			since := len(s.History())

			assert.NotContains(t, s.Deploy(pinned(kind, fakecluster.Lies), "--steps", "1").Ends(report.RolledBack, report.TestFailed).Writes, "patch Service/web")
			s.Deploy(pinned(kind, "v2"), "--steps", "1,pause").Ends(report.Paused)
			assert.Equal(t, "v1", fakecluster.Get[*corev1.Service](s.Cluster, "web").Spec.Selector["version"])
			assert.Contains(t, s.Run("promote").Succeeds().Steps(), "50% passed")

			assert.Equal(t, "v2", fakecluster.Get[*corev1.Service](s.Cluster, "web").Spec.Selector["version"])
			assert.Equal(t, 2, fewestBehind(s, since))
		})
	}
}

func TestAServiceWaitsForAWorkloadThatHasNoSteps(t *testing.T) {
	t.Parallel()
	renamed := func(image string) Chart {
		return append(pinned("Deployment", image)[1:], Deployment("new", image).With(`spec: {template: {metadata: {labels: {app: web, version: %s}}}, selector: {matchLabels: {app: web}}}`, image))
	}
	for name, next := range map[string]func(string) Chart{"the same": func(image string) Chart { return pinned("Deployment", image) }, "a renamed one": renamed} {
		t.Run(name, func(t *testing.T) {
			s := Installed(t, pinned("Deployment", "v1")...)
			since := len(s.History())

			s.Deploy(next(fakecluster.Crashes), "--steps", "100%").Ends(report.RolledBack, report.PodFailed)
			assert.GreaterOrEqual(t, fewestBehind(s, since), 3)

			s.Deploy(next("v2"), "--steps", "100%").Succeeds()
			assert.Equal(t, "v2", fakecluster.Get[*corev1.Service](s.Cluster, "web").Spec.Selector["version"])
		})
	}
}

func TestAServiceThatMovesToAnotherWorkloadWaitsForIt(t *testing.T) {
	coloured := func(colour, image string) Part {
		return Deployment(colour, image).With(`spec: {template: {metadata: {labels: {version: %s}}}}`, colour)
	}
	to := func(colour string) Part {
		return Service("web").With(`spec: {selector: {app: null, version: %s}}`, colour)
	}
	s := Installed(t, coloured("blue", "v1"), to("blue"))
	since := len(s.History())

	s.Deploy(Chart{coloured("blue", "v1"), coloured("green", fakecluster.Crashes), to("green")}).Ends(report.RolledBack, report.PodFailed)
	s.Deploy(Chart{coloured("blue", "v1"), coloured("green", "v2"), to("green")}).Succeeds()
	s.Deploy(Chart{coloured("blue", fakecluster.Crashes), coloured("green", "v2"), to("blue")}).Ends(report.RolledBack, report.PodFailed)

	assert.Equal(t, 4, fewestBehind(s, since))
	assert.Equal(t, "green", fakecluster.Get[*corev1.Service](s.Cluster, "web").Spec.Selector["version"])
}

func TestAnIdleStatefulSetIsInstalledAsUnchecked(t *testing.T) {
	s := New(t)
	run := s.StartDeploy(Chart{StatefulSet("db", fakecluster.Hangs)})
	s.AwaitPod(fakecluster.Hangs)

	s.Patch("StatefulSet", "db", "spec: {replicas: 0}")

	assert.Contains(t, run.Wait().Succeeds().Warned(), "StatefulSet/db is not checked")
}

func TestAnAdoptedWorkloadIsSteppedInAFirstInstall(t *testing.T) {
	s := New(t)
	s.Create(Deployment("web", "v1").Text)

	s.Deploy(App(fakecluster.Lies), "--take-ownership", "--steps", "1").Ends(report.RolledBack, report.TestFailed)
	assert.Equal(t, Images{"v1": 4, fakecluster.Lies: 1}, s.EverMade("web"))
	assert.Equal(t, Images{"v1": 4}, s.Images("web"))
	s.IsAtRest()

	s.Deploy(App("v2"), "--take-ownership", "--steps", "1,pause").Ends(report.Paused)
	s.Run("status").Ends(report.Paused, report.NotReady)
	s.Run("abort").Ends(report.Aborted)
	assert.Equal(t, Images{"v1": 4}, s.Images("web"))

	s.Deploy(App("v2", Hook("seed", "post-install", "v1")), "--take-ownership", "--steps", "1,pause").Ends(report.Paused)
	s.Run("promote").Succeeds().WroteInOrder("patch Deployment/web", "create Job/seed")
	assert.Equal(t, Images{"v2": 4}, s.Images("web"))
	s.IsAtRest("deployed")
}

func TestAFailedPreviewNamesTheLabelThatWasChanged(t *testing.T) {
	t.Parallel()
	for service, named := range map[string]bool{"spec: {type: ClusterIP}": false, "metadata: {annotations: {cloud.google.com/neg: '{}'}}": true} {
		t.Run(service, func(t *testing.T) {
			s := Installed(t, App("v1", Service("web").With("%s", service))...)

			r := s.Deploy(App(fakecluster.Crashes, Service("web").With("%s", service))).Ends(report.RolledBack, report.PodFailed)

			assert.Equal(t, named, strings.Contains(r.Cause.Remedy, `has the label app=progressive-helm-preview, not web`), r.Cause.Remedy)
		})
	}
}
