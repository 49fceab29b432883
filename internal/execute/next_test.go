package execute

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/progressive-helm/progressive-helm/internal/manifest"
	"github.com/progressive-helm/progressive-helm/internal/plan"
	"github.com/progressive-helm/progressive-helm/internal/report"
	"github.com/progressive-helm/progressive-helm/test/fixture"
)

// ops follows Next from a position to the layer's end or its next pause.
func ops(layer plan.Layer, at Position) (all []Op) {
	for op := Next(layer, at); op != Done; op = Next(layer, at) {
		all = append(all, op)
		at.Last = op
		if op == TakeStep || op == Pause {
			at.Stages++
		}
	}
	return all
}

func TestWhatALayerDoesFromEachPosition(t *testing.T) {
	workload := func(stepping plan.Stepping) *plan.Workload {
		return &plan.Workload{Stepping: stepping, Change: plan.Change{Resource: fixture.Resource("{apiVersion: apps/v1, kind: Deployment, metadata: {name: web}}")}}
	}
	pause := plan.Step{Kind: plan.Pause}
	stepped := workload(plan.Stepping{Method: plan.ByMinReady, Steps: []plan.Step{{Kind: plan.Pods, Amount: 1}, pause, pause}})
	plain, renamed := workload(plan.Stepping{}), workload(plan.Stepping{Renamed: true})
	count := func(nth int) plan.Stage {
		return plan.Stage{Nth: nth, Moves: []plan.Move{{Workload: stepped, Step: stepped.Steps[0]}}}
	}
	stop := func(nth int) plan.Stage {
		return plan.Stage{Nth: nth, Moves: []plan.Move{{Workload: stepped, Step: pause}}}
	}
	layer := func(workloads []*plan.Workload, stages ...plan.Stage) plan.Layer {
		return plan.Layer{Workloads: workloads, Stages: stages}
	}
	tested := func(l plan.Layer) plan.Layer {
		l.PrecedesChanges = true
		l.Tests = []plan.Test{{When: plan.Early, Hook: manifest.Hook{Resource: fixture.Resource("{apiVersion: v1, kind: Pod, metadata: {name: check}}")}}}
		return l
	}
	// The second workload's second step is a count, while the first workload's is a pause.
	pausing := layer([]*plan.Workload{stepped, renamed}, count(1), count(2), stop(2), stop(3), count(4))

	for name, tc := range map[string]struct {
		layer plan.Layer
		// taken is the step of the pause that the layer starts from, or 0.
		taken  int
		tested bool
		want   []Op
	}{
		"no workload":                  {layer(nil), 0, false, []Op{AwaitAll}},
		"no stepped workload":          {layer([]*plan.Workload{plain}), 0, false, []Op{AwaitAll}},
		"steps":                        {layer([]*plan.Workload{plain, stepped}, count(1), count(2)), 0, false, []Op{AwaitUnstepped, TakeStep, TakeStep, Lift}},
		"a renamed workload alone":     {layer([]*plan.Workload{renamed}), 0, false, []Op{AwaitUnstepped, TestRenamed, Lift}},
		"as far as the first pause":    {pausing, 0, false, []Op{AwaitUnstepped, TestRenamed, TakeStep, TakeStep, Pause}},
		"promoted to the next pause":   {pausing, 2, true, []Op{AwaitUnstepped, Pause}},
		"promoted to the end":          {pausing, 3, true, []Op{AwaitUnstepped, TakeStep, Lift}},
		"a pause that has been passed": {layer([]*plan.Workload{stepped}, count(1), plan.Stage{Nth: 2}), 0, false, []Op{AwaitUnstepped, TakeStep, TakeStep, Lift}},
		"tests, and no steps":          {tested(layer([]*plan.Workload{plain})), 0, false, []Op{AwaitAll, TestLayer}},
		"tests that no step could run": {tested(layer([]*plan.Workload{stepped}, count(1))), 0, false, []Op{AwaitUnstepped, TakeStep, Lift, TestLayer}},
		"tests that a step has run":    {tested(layer([]*plan.Workload{stepped}, count(1))), 0, true, []Op{AwaitUnstepped, TakeStep, Lift}},
	} {
		at := PositionAfter(tc.layer, tc.taken)
		if tc.tested {
			at.Runs = []report.Test{{Name: "check", Source: "chart/templates/test.yaml"}}
		}
		assert.Equal(t, slices.Concat([]Op{AwaitNeeds, Write}, tc.want), ops(tc.layer, at), name)
	}
}
