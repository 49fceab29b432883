package main

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func at(second int) time.Time { return time.Unix(int64(1000+second), 0) }

func TestATimelineCountsOnlyItsOwnRun(t *testing.T) {
	seen := timeline{
		pods: []life{
			{version: "v1", made: at(-90), ready: at(-80), deleted: at(-50)}, // an earlier run's
			{version: "v2", made: at(-60), ready: at(-55), deleted: at(-40)},
			{version: "v1", made: at(-45), ready: at(-42)},
			{version: "v1", made: at(-45), ready: at(-42), deleted: at(4)},
			{version: "v2", made: at(1), ready: at(4), deleted: at(9)},
			{version: "v1", made: at(6), ready: at(9)},
		},
		requests: []request{{at: at(-1)}, {at: at(1)}, {at: at(3), ofLock: true}, {at: at(4)}, {at: at(8)}},
	}.since(at(0))
	assert.Len(t, seen.made("v2"), 1)
	assert.Equal(t, 4*time.Second, seen.rolledOut("v2"))
	assert.Equal(t, 1, seen.restarted())
	assert.Len(t, seen.requests, 4)
	assert.Equal(t, 1, seen.polls(at(2), at(7)))
}

func TestRestoredIsTheLastOfThreeMoments(t *testing.T) {
	for name, moments := range map[string][3]int{"a bad pod's deletion": {9, 5, 6}, "an old pod's return": {5, 9, 6}, "the record": {5, 6, 9}} {
		seen := timeline{start: at(0), deployed: at(moments[2]), pods: []life{
			{version: "v2", made: at(1), ready: at(2), deleted: at(moments[0])},
			{version: "v1", made: at(3), ready: at(moments[1])},
		}}
		assert.Equal(t, 9*time.Second, seen.restored("v2"), name)
	}
}

func TestTheCriticalPathLeavesOutTheGapsBetweenLayers(t *testing.T) {
	seen := timeline{start: at(0), pods: []life{
		{version: "v2", branch: "left", made: at(1), ready: at(15)},
		{version: "v2", branch: "right", made: at(1), ready: at(3)},
		{version: "v2", branch: "right", made: at(10), ready: at(20)},
		{version: "v2", branch: "left", made: at(30), ready: at(32)},
	}}
	assert.Equal(t, 16*time.Second, seen.criticalPath("v2"))
}
