package plan

import (
	"slices"
	"strings"
)

// Stage is the nth step of every stepped workload of a layer.
type Stage struct {
	// Name is the step as written, or each different one where workloads have
	// lists of their own.
	Name string
	// Moves is empty if the stage adds nothing.
	Moves []Move
	// Skips says why workloads take no part.
	Skips []string
}

// Move is one workload's part in a stage.
type Move struct {
	Workload *Workload
	Step     Step
}

// Tested reports whether the stage makes new pods, and so is followed by tests.
func (s Stage) Tested() bool {
	return slices.ContainsFunc(s.Moves, func(m Move) bool { return m.Step.Kind != Hold })
}

func planStages(workloads []*Workload) []Stage {
	var stages []Stage
	var names [][]string
	for _, w := range workloads {
		if !w.Stepped() {
			continue
		}
		pods, previewing := 0, false
		for i, step := range w.Steps {
			if i == len(stages) {
				stages, names = append(stages, Stage{}), append(names, nil)
			}
			if !slices.Contains(names[i], step.String()) {
				names[i] = append(names[i], step.String())
			}
			var skip string
			switch {
			case step.Kind == Preview:
				if previewing = w.Preview.Skip == ""; !previewing {
					skip = "no preview, because " + w.Preview.Skip
				}
			case step.Kind == Hold && pods == 0 && !previewing:
				skip = "it has no new pod to watch"
			case step.Counts() && w.PodsAt(step, w.Replicas) <= pods:
				skip = "the step adds no pod"
			case step.Counts():
				pods = w.PodsAt(step, w.Replicas)
			}
			if skip == "" {
				stages[i].Moves = append(stages[i].Moves, Move{Workload: w, Step: step})
			} else {
				stages[i].Skips = append(stages[i].Skips, w.Key().String()+": "+skip)
			}
		}
	}
	for i := range stages {
		stages[i].Name = strings.Join(names[i], " and ")
	}
	return stages
}
