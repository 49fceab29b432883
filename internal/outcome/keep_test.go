package outcome

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/progressive-helm/progressive-helm/internal/plan"
	"github.com/progressive-helm/progressive-helm/internal/report"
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

func TestWhenAPromotionKeepsItsPause(t *testing.T) {
	for _, tc := range []struct {
		code         report.Code
		silent, want bool
	}{
		{report.GateFailed, true, true}, {report.Cancelled, false, true}, {report.Deadline, false, true},
		{report.GateFailed, false, false}, {report.TestFailed, false, false}, {report.PodFailed, false, false},
	} {
		cause := &report.Cause{Code: tc.code}
		assert.Equal(t, tc.want, KeepsPause(cause, tc.silent, false), "%+v", tc)
		assert.False(t, KeepsPause(cause, tc.silent, true), "%+v, once a step has added pods", tc)
	}
}
