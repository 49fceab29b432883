package outcome

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/progressive-helm/progressive-helm/internal/plan"
)

func TestWhetherAFailureIsKept(t *testing.T) {
	var (
		plainMidway, plainDone = Workload{}, Workload{Done: true}
		keepMidway, keepDone   = Workload{plan.Keep, false}, Workload{plan.Keep, true}
		backMidway             = Workload{plan.RollBack, false}
	)
	for name, tc := range map[string]struct {
		flag      bool
		workloads []Workload
		want      bool
	}{
		"nothing asks":                        {false, []Workload{plainMidway}, false},
		"the flag asks":                       {true, nil, true},
		"a workload in mid-rollout asks":      {false, []Workload{plainMidway, keepMidway}, true},
		"one that is done is only spared":     {false, []Workload{keepDone, plainMidway}, false},
		"unless there is nothing else":        {false, []Workload{keepDone}, true},
		"the failing one overrides the flag":  {true, []Workload{plainDone, backMidway}, false},
		"but not for another that is failing": {true, []Workload{plainMidway, backMidway}, true},
	} {
		assert.Equal(t, tc.want, Keeps(tc.flag, tc.workloads), name)
	}
}
