package execute

import (
	"slices"

	"github.com/progressive-helm/progressive-helm/internal/plan"
	"github.com/progressive-helm/progressive-helm/internal/report"
)

// Op is one thing that a layer does.
type Op int

// The ops, in the order in which they can come.
const (
	Start          Op = iota // nothing has been done yet
	AwaitNeeds               // wait for the objects outside the release that the layer needs
	Write                    // write all but the stepped workloads and the configuration that is held back
	AwaitAll                 // where nothing is held: wait for the whole layer, and ask the gates
	AwaitUnstepped           // wait for the pods that get no steps, since the stepped ones may need them
	TestRenamed              // test the workloads that take the place of others
	TakeStep                 // preview or advance, test, soak, and ask the gates
	Pause                    // stop until `promote`
	Lift                     // lift the holds, wait for the whole layer, and ask the gates
	TestLayer                // run the tests that no step has run, before a later layer is touched
	Done
)

// Position is how far a layer has got.
type Position struct {
	// Last is the op that was done last in this run.
	Last Op
	// Stages counts the layer's stages that are behind it, in this run or before a pause.
	Stages int
	// Runs lists the runs of tests so far, in this run or before a pause.
	Runs []report.Test
}

// PositionAfter returns where a layer resumes after the nth entry of its lists of steps.
func PositionAfter(layer plan.Layer, nth int) Position {
	at := Position{Last: Start}
	for at.Stages < len(layer.Stages) && layer.Stages[at.Stages].Nth <= nth {
		at.Stages++
	}
	return at
}

// Next returns what a layer does from a position. A promotion starts again from Start, which
// repeats only waits and writes that change nothing, and then takes the stages that are left.
func Next(layer plan.Layer, at Position) Op {
	steered := slices.ContainsFunc(layer.Workloads, (*plan.Workload).Steered)
	switch at.Last {
	case Start:
		return AwaitNeeds
	case AwaitNeeds:
		return Write
	case Write:
		if steered || len(layer.Stages) > 0 {
			return AwaitUnstepped
		}
		return AwaitAll
	case AwaitUnstepped, TestRenamed, TakeStep:
		switch renamed := slices.ContainsFunc(layer.Workloads, func(w *plan.Workload) bool { return w.Renamed }); {
		case renamed && at.Last == AwaitUnstepped && at.Stages == 0:
			return TestRenamed
		case at.Stages == len(layer.Stages) && !steered:
			return AwaitAll
		case at.Stages == len(layer.Stages):
			return Lift
		case layer.Stages[at.Stages].Pauses() != nil:
			return Pause
		}
		return TakeStep
	case AwaitAll, Lift:
		if len(layer.LayerTests(at.Runs)) > 0 {
			return TestLayer
		}
	}
	return Done
}
