package plan

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/progressive-helm/progressive-helm/internal/order"
)

func TestSoaksAddUpAlongTheLongestWayToTheEndOrAPause(t *testing.T) {
	layer := func(name, list string, after ...string) Layer {
		steps, err := ParseSteps(list)
		require.NoError(t, err)
		w := &Workload{Stepping: Stepping{Steps: steps}}
		l := Layer{Layer: order.Layer{Name: name, After: after}}
		for i, step := range steps {
			l.Stages = append(l.Stages, Stage{Nth: i + 1, Moves: []Move{{Workload: w, Step: step}}})
		}
		return l
	}
	for name, tc := range map[string]struct {
		layers  []Layer
		taken   int
		minutes time.Duration
	}{
		"no soak":        {[]Layer{layer("a", "1,2")}, 0, 0},
		"in turn":        {[]Layer{layer("a", "1,1m,2,2m"), layer("b", "1,4m", "a")}, 0, 7},
		"side by side":   {[]Layer{layer("a", "1,1m"), layer("b", "1,2m"), layer("c", "1,4m", "a", "b")}, 0, 6},
		"to a pause":     {[]Layer{layer("a", "1,1m,pause,2,2m"), layer("b", "1,4m", "a")}, 0, 1},
		"from a step on": {[]Layer{layer("a", "1,1m,2,2m")}, 2, 2},
	} {
		p := Plan{Layers: tc.layers}
		assert.Equal(t, tc.minutes*time.Minute, p.Soaks(func(int) int { return tc.taken }), name)
	}
}
