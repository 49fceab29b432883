package plan

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/progressive-helm/progressive-helm/internal/lists"
)

func TestAStepIsIdleOnlyIfAnEarlierOneHasOvertakenIt(t *testing.T) {
	for _, tc := range []struct {
		list     string
		replicas int
		want     []string
	}{
		{"50%,10%", 20, []string{"10% after 50%"}},
		{"50%,10%", 1, []string{"10% after 50%"}},
		{"preview,3,1m,pause,2,3,4", 20, []string{"2 after 3", "3 after 3"}},
		{"50%,2", 20, []string{"2 after 50%"}},
		{"10,10%", 20, []string{"10% after 10"}},
		{DefaultSteps, 1, nil},
		{DefaultSteps, 2, nil},
		{"1,10%,25%,50%", 2, nil},
		{"5,50%", 2, nil},
		{"traffic:50%,traffic:5%,traffic:0%", 20, nil},
		{"traffic:50%,10%", 20, nil},
	} {
		steps, err := ParseSteps(tc.list)
		require.NoError(t, err)
		got := lists.Map(idleSteps(steps, tc.replicas), func(idle idleStep) string { return fmt.Sprint(idle.step, " after ", idle.earlier) })
		assert.ElementsMatch(t, tc.want, got, "%s of %d", tc.list, tc.replicas)
	}
}
