package deploy

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/progressive-helm/progressive-helm/internal/fixture"
	"github.com/progressive-helm/progressive-helm/internal/manifest"
	"github.com/progressive-helm/progressive-helm/internal/release"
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
		u := undoing{failed: &release.Revision{Resources: []manifest.Resource{staying, tc.added}}, restored: tc.restored}
		assert.Equal(t, tc.want, u.inTheWay()(tc.added.Key()), name)
	}
}
