package plan

import (
	"fmt"
	"slices"
	"strings"

	"github.com/progressive-helm/progressive-helm/internal/lists"
	"github.com/progressive-helm/progressive-helm/internal/manifest"
)

// Promotion is a person's leave to go on.
type Promotion struct {
	// Passed names the pauses at which the rollout has stopped so far.
	Passed []string
	// Full passes all the others too.
	Full bool
	// Tried has, for each layer, the ConfigMaps and Secrets that it has previewed and is still to write.
	Tried [][]manifest.Key
}

// hasTried takes a nil promotion, for a rollout that has not been paused.
func (p *Promotion) hasTried(layer int, config manifest.Key) bool {
	return p != nil && layer < len(p.Tried) && slices.Contains(p.Tried[layer], config)
}

// pauseAt names the pause that is the workload's nth step. Workloads whose lists are the same
// that far share it, and so it stops a run only once. A pause stores these names.
func (w *Workload) pauseAt(nth int) string {
	return strings.Join(lists.Map(w.Steps[:nth], Step.String), ",")
}

// Pauses names those at which the stage stops the run.
func (s Stage) Pauses() (names []string) {
	for _, move := range s.Moves {
		if move.Step.Pauses() {
			names = append(names, move.Workload.pauseAt(s.Nth))
		}
	}
	return names
}

func (l Layer) pauses() []string {
	return lists.FlatMap(l.Stages, Stage.Pauses)
}

// Pauses reports whether the run will end at a pause, if all goes well.
func (p *Plan) Pauses() bool {
	return slices.ContainsFunc(p.Layers, func(l Layer) bool { return l.pauses() != nil })
}

// passedBefore returns the test of whether a pause has been passed by the time that a layer
// comes to it. The earlier layers must have their stages.
func (p *Plan) passedBefore(layer int, promotion *Promotion, precedes func(earlier, later int) bool) func(string) bool {
	var passed []string
	if promotion != nil {
		passed = slices.Clone(promotion.Passed)
	}
	for i := range layer {
		if precedes(i, layer) {
			passed = append(passed, p.Layers[i].pauses()...)
		}
	}
	return func(pause string) bool { return promotion != nil && promotion.Full || slices.Contains(passed, pause) }
}

// pauseWarnings names what gets past a pause with nobody's leave.
func (p *Plan) pauseWarnings(in Input) []string {
	forAll := in.Promotion == nil && slices.ContainsFunc(in.Steps, Step.Pauses)
	if forAll && p.Changed && !p.Pauses() {
		why := "no workload gets new pods by steps that have the pause"
		if in.Install {
			why = "a first install has no steps"
		}
		return []string{"the rollout does not pause, as " + why}
	}
	var warnings []string
	precedes := p.Order().Precedence()
	var pausing []int
	for i, layer := range p.Layers {
		follows := slices.ContainsFunc(pausing, func(earlier int) bool { return precedes(earlier, i) })
		passed := p.passedBefore(i, in.Promotion, precedes)
		if layer.pauses() != nil {
			pausing = append(pausing, i)
		}
		for _, w := range layer.Workloads {
			own, covered := false, false
			for n, step := range w.Steps {
				own = own || step.Pauses() && !passed(w.pauseAt(n+1))
				covered = covered || step.Counts() && !step.Splits() && step.Of(w.Replicas) == w.Replicas
			}
			// One with no pause of its own stays at its last count while its layer pauses.
			held := w.Stepped() && (own || layer.pauses() != nil && !covered)
			if w.Replaces && !w.Applied && !held && (own || forAll && !follows) {
				warnings = append(warnings, fmt.Sprintf("the pause does not stop %s, as that workload does not take the pause step", w.Key()))
			}
		}
	}
	return warnings
}
