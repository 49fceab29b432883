package undo

import (
	"cmp"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/progressive-helm/progressive-helm/internal/manifest"
	"github.com/progressive-helm/progressive-helm/internal/order"
	"github.com/progressive-helm/progressive-helm/internal/release"
	"github.com/progressive-helm/progressive-helm/test/fixture"
)

func TestWhatIsInTheWayOfARollback(t *testing.T) {
	mounting := func(metadata, claim string) manifest.Resource {
		return fixture.Resource(fmt.Sprintf(`{apiVersion: apps/v1, kind: Deployment, metadata: {%s},
			spec: {template: {spec: {volumes: [{persistentVolumeClaim: {claimName: %s}}]}}}}`, metadata, claim))
	}
	autoscaler := fixture.Resource("{apiVersion: autoscaling/v2, kind: HorizontalPodAutoscaler, metadata: {name: h}}")
	staying := mounting("name: staying", "cache")
	previous := &release.Revision{Resources: []manifest.Resource{mounting("name: dropped", "data"), staying}}
	for name, tc := range map[string]struct {
		added    manifest.Resource
		restored *release.Revision
		want     bool
	}{
		"an autoscaler":                    {autoscaler, previous, true},
		"an autoscaler of a first install": {autoscaler, nil, true},
		"a dropped workload's claim":       {mounting("name: added", "data"), previous, true},
		"that name in another namespace":   {mounting("name: added, namespace: other", "data"), previous, false},
		"a staying workload's claim":       {mounting("name: added", "cache"), previous, false},
		"a workload of a first install":    {mounting("name: added", "data"), nil, false},
		"something that runs nothing":      {fixture.Resource("{apiVersion: v1, kind: ConfigMap, metadata: {name: data}}"), previous, false},
	} {
		failed := &release.Revision{Resources: []manifest.Resource{staying, tc.added}}
		assert.Equal(t, tc.want, inTheWay(failed, tc.restored)(tc.added.Key()), name)
	}
}

func TestTheOrderOfUndoing(t *testing.T) {
	var all []manifest.Resource
	layer := func(name string, after []string, kinds ...string) order.Layer {
		l := order.Layer{Name: name, After: after, Ground: after == nil}
		for _, kind := range kinds {
			version := cmp.Or(map[string]string{"Deployment": "apps/v1", "Widget": "example.com/v1"}[kind], "v1")
			r := fixture.Resource(fmt.Sprintf("{apiVersion: %s, kind: %s, metadata: {name: %s}}", version, kind, name))
			all, l.Resources = append(all, r), append(l.Resources, r.Key())
		}
		return l
	}
	o := order.Order{
		layer("base", nil, "Secret", "Service"),
		layer("db", []string{"base"}, "ConfigMap", "Service", "Deployment", "Widget"),
		layer("app", []string{"db"}, "Deployment"),
	}
	failed := &release.Revision{Resources: all}
	layer("dropped", nil, "Deployment")

	assert.Equal(t, "[[Secret/base Service/base ConfigMap/db Deployment/dropped] [Deployment/app] [Service/db Deployment/db Widget/db]]",
		fmt.Sprint(restoreBatches(o, failed, &release.Revision{Resources: all})))
}
