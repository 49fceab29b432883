package execute_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/progressive-helm/progressive-helm/internal/report"
	"github.com/progressive-helm/progressive-helm/test/fakecluster"
	. "github.com/progressive-helm/progressive-helm/test/scenario"
)

func TestAHeadlineIsOfACatchOnlyIfEveryWorkloadWasHeldBack(t *testing.T) {
	const bad = fakecluster.Crashes
	recreated := func(image string) Part {
		return Deployment("cache", image).Replicas(1).With(`spec: {strategy: {type: Recreate}}`)
	}
	single := func(image string) Part { return StatefulSet("db", image).Replicas(1) }
	surging := func(image string) Part { return Deployment("worker", image).Replicas(1) }
	earlier := func(image string) Part { return Deployment("db", image).InLayer("db") }
	for _, tc := range []struct {
		other           func(image string) Part
		image, webImage string
		want            string
	}{
		{recreated, bad, "v2", "Deployment/cache failed and had no ready pod, rolled back"},
		{recreated, "v2", bad, "Failed on 2 new pods beside 4 old, after every pod of Deployment/cache was replaced, rolled back"},
		{recreated, "v1", bad, "Caught on 1 new pod beside 4 old, rolled back"},
		{single, bad, "v2", "StatefulSet/db failed and had no ready pod, rolled back"},
		{surging, bad, "v2", "Caught on 2 new pods beside 5 old, rolled back"},
		{earlier, "v2", bad, "Failed on 1 new pod beside 4 old in layer app, after every pod of Deployment/db was replaced, rolled back"},
	} {
		t.Run(tc.want, func(t *testing.T) {
			web := func(image string) Part {
				if tc.other(image).Path == earlier(image).Path {
					return Deployment("web", image).InLayer("app", "db")
				}
				return Deployment("web", image)
			}
			s := Installed(t, web("v1"), tc.other("v1"))

			r := s.Deploy(Chart{web(tc.webImage), tc.other(tc.image)}, "--steps", "1").Ends(report.RolledBack, report.PodFailed)

			assert.Contains(t, r.Summary, tc.want)
		})
	}
}

func TestAnAddedWorkloadThatFailsIsNamedButWasNotDown(t *testing.T) {
	s := Installed(t, Deployment("web", "v1"))

	r := s.Deploy(Chart{Deployment("web", "v2"), Deployment("worker", fakecluster.Crashes)}).Ends(report.RolledBack, report.PodFailed)

	assert.Contains(t, r.Summary, "Deployment/worker failed on 4 new pods, rolled back")
	assert.Empty(t, r.Down)
}
