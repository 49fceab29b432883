package rollout

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/progressive-helm/progressive-helm/test/fixture"
)

func TestMisconfiguredPodsGoWithinTheBudget(t *testing.T) {
	const surges = "replicas: 4, strategy: {rollingUpdate: {maxSurge: 2, maxUnavailable: 0}}"
	const spares = "replicas: 4, strategy: {rollingUpdate: {maxSurge: 1, maxUnavailable: 2}}"
	for name, tc := range map[string]struct {
		kind, spec, pods string
		maySurge         bool
		batch            string
		surge            bool
	}{
		"as many as it spares":            {"Deployment", spares, "NNNN", true, "app-2 app-1", false},
		"fewer if one is unready":         {"Deployment", spares, "NNNn", true, "app-2", false},
		"successors first if two are":     {"Deployment", strings.Replace(spares, "replicas: 4", "replicas: 5", 1), "NNNnn", true, "app-2", true},
		"successors first if it has none": {"Deployment", surges, "NNNN", true, "app-2 app-1", true},
		"one if it may not surge":         {"Deployment", surges, "NNNN", false, "app-2", false},
		"from the highest ordinal":        {"StatefulSet", "replicas: 4", "NNNN", true, "app-2", false},
	} {
		f := fleet(tc.kind, tc.spec, tc.pods)
		batch, surge := nextBatch(f, fixture.Pods(tc.pods)[:3], tc.maySurge)
		assert.Equal(t, tc.batch, strings.Join(fixture.Names(batch...), " "), name)
		assert.Equal(t, tc.surge, surge, name)
	}
}
