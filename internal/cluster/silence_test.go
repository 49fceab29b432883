package cluster

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestLongGapsBetweenAnswersAddUp(t *testing.T) {
	at := func(second int) time.Time { return time.Unix(int64(second), 0) }
	for name, tc := range map[string]struct {
		// answers has the second of each answer. The others are seconds too.
		answers    []int
		now, total int
	}{
		"prompt answers":         {[]int{0, 3, 7, 10}, 14, 0},
		"an outage":              {[]int{0, 3, 23, 26}, 27, 19},
		"an outage that goes on": {[]int{0, 3}, 13, 9},
		"a cluster that is slow": {[]int{0, 6, 12, 18}, 18, 15},
	} {
		var s silence
		for _, second := range tc.answers {
			s.hear(at(second))
		}
		assert.Equal(t, time.Duration(tc.total)*time.Second, s.total(at(tc.now)), name)
	}
}
