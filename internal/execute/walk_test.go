package execute

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/progressive-helm/progressive-helm/internal/cluster"
	"github.com/progressive-helm/progressive-helm/internal/order"
)

var branches = order.Order{
	{Name: "a1"}, {Name: "b1"}, {Name: "a2", After: []string{"a1"}}, {Name: "b2", After: []string{"b1"}}, {Name: "end", After: []string{"a2", "b2"}},
}

// timeline walks the branches, in which the layers take 14, 2, 2, 14 and 1 s, and returns
// the second at which each began and ended. One that never began has two zeros.
func timeline(t *testing.T, end func(i int) (paused bool, err error)) (seconds [5][2]int, err error) {
	synctest.Test(t, func(t *testing.T) {
		start := time.Now()
		err = walk(t.Context(), branches, func(ctx context.Context, i int) (bool, error) {
			seconds[i][0] = int(time.Since(start).Seconds())
			defer func() { seconds[i][1] = int(time.Since(start).Seconds()) }()
			if err := cluster.Sleep(ctx, []time.Duration{14, 2, 2, 14, 1}[i]*time.Second); err != nil {
				return false, err
			}
			return end(i)
		})
	})
	return seconds, err
}

func TestALayerBeginsAsSoonAsItCan(t *testing.T) {
	seconds, err := timeline(t, func(int) (bool, error) { return false, nil })
	assert.NoError(t, err)
	assert.Equal(t, [5][2]int{{0, 14}, {0, 2}, {14, 16}, {2, 16}, {16, 17}}, seconds)
}

func TestAFailureCallsTheOtherLayersOff(t *testing.T) {
	broken := errors.New("broken")
	seconds, err := timeline(t, func(i int) (bool, error) { return false, map[int]error{0: broken}[i] })
	assert.Equal(t, broken, err)
	assert.Equal(t, [5][2]int{{0, 14}, {0, 2}, {}, {2, 14}, {}}, seconds)

	_, err = timeline(t, func(int) (bool, error) { panic("boom") })
	assert.ErrorContains(t, err, "crashed: boom")
}

func TestAPauseStopsOnlyTheLayersThatNeedItsOwn(t *testing.T) {
	seconds, err := timeline(t, func(i int) (bool, error) { return i == 1, nil })
	assert.NoError(t, err)
	assert.Equal(t, [5][2]int{{0, 14}, {0, 2}, {14, 16}, {}, {}}, seconds)
}
