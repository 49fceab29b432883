package plan_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	. "github.com/progressive-helm/progressive-helm/test/scenario"
)

func autoscaler(kind string, minimum int) Part {
	return Object("autoscaling/v2", "HorizontalPodAutoscaler", "web").
		With(`spec: {minReplicas: %d, maxReplicas: 9, scaleTargetRef: {apiVersion: apps/v1, kind: %s, name: web}}`, minimum, kind)
}

func TestADeployWaitsForAnAutoscalersMinimum(t *testing.T) {
	t.Parallel()
	web := func(kind, image string) Part { return Workload(kind, "web", image).Replicas(2) }
	for name, tc := range map[string]struct {
		kind          string
		before, after Chart
	}{
		"a first install":   {"Deployment", nil, Chart{web("Deployment", "v1")}},
		"a new autoscaler":  {"StatefulSet", Chart{web("StatefulSet", "v1")}, Chart{web("StatefulSet", "v1")}},
		"a raised minimum":  {"Deployment", Chart{web("Deployment", "v1"), autoscaler("Deployment", 1)}, Chart{web("Deployment", "v1")}},
		"with new pods too": {"Deployment", Chart{web("Deployment", "v1"), autoscaler("Deployment", 1)}, Chart{web("Deployment", "v2")}},
		"in a layer":        {"Deployment", nil, Chart{web("Deployment", "v1").InLayer("back"), Deployment("front", "v1").InLayer("front", "back")}},
	} {
		t.Run(name, func(t *testing.T) {
			s := New(t)
			if tc.before != nil {
				s.Install(tc.before...)
			}
			s.Deny("horizontalpodautoscalers", "watch")

			run := s.StartDeploy(append(tc.after, autoscaler(tc.kind, 3)), "--timeout=5s")
			s.Await("it waits", func() bool { return strings.Contains(run.Output(), "its autoscaler has yet to raise it to 3") })
			assert.Empty(t, s.Pods("front"))
			s.Patch(tc.kind, "web", `spec: {replicas: 3}`)

			run.Wait().Succeeds()
			assert.Len(t, s.Pods("web"), 3)
		})
	}
}

func TestADeployDoesNotWaitForAnAutoscalerThatHasNothingToRaise(t *testing.T) {
	t.Parallel()
	for name, chart := range map[string]Chart{
		"scaled to zero":      {Deployment("web", "v1").Replicas(0), autoscaler("Deployment", 5)},
		"outside the release": {Deployment("other", "v1"), autoscaler("Deployment", 5)},
		"of another group":    {Deployment("web", "v1"), autoscaler("Deployment", 5).With(`spec: {scaleTargetRef: {apiVersion: extensions/v1beta1}}`)},
	} {
		t.Run(name, func(t *testing.T) {
			assert.NotContains(t, New(t).Deploy(chart).Succeeds().Output, "its autoscaler")
		})
	}
}

func TestAnAutoscalerThatNeverActsFailsNoRelease(t *testing.T) {
	r := New(t).Deploy(Chart{Deployment("web", "v1"), autoscaler("Deployment", 5)}, "--timeout=5s").Succeeds()

	assert.Contains(t, r.Warned(), "Deployment/web: its autoscaler has not raised it from 4 to the minimum of 5 replicas")
}
