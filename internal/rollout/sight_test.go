package rollout

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/progressive-helm/progressive-helm/test/fixture"
)

func TestTimeOutOfSightIsLost(t *testing.T) {
	for name, tc := range map[string]struct {
		soak time.Duration
		// answers has the second of each answer, and lost the seconds that do not count.
		answers []int
		lost    int
	}{
		"prompt answers":              {time.Minute, []int{1, 2, 4, 5}, 0},
		"an outage":                   {time.Minute, []int{1, 21, 22}, 19},
		"a cluster that is slow":      {time.Minute, []int{4, 8, 12}, 9},
		"a long soak asks less often": {time.Hour, []int{5, 11, 16}, 0},
	} {
		s := newSight(tc.soak)
		assert.False(t, s.due(fixture.Now), name)
		for _, second := range tc.answers {
			now := fixture.Now.Add(time.Duration(second) * time.Second)
			assert.True(t, s.due(now), name)
			s.saw(now)
			assert.False(t, s.due(now), name)
		}
		assert.Equal(t, time.Duration(tc.lost)*time.Second, s.lost, name)
	}
}
