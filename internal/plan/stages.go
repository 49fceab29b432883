package plan

import (
	"slices"
	"strings"
	"time"

	"github.com/progressive-helm/progressive-helm/internal/lists"
)

// Stage is the nth step of every stepped workload of a layer. Where that is a pause for
// any of them, the pause is a stage of its own, after that of the others.
type Stage struct {
	// Name is the step as written, or each different one where workloads have
	// lists of their own.
	Name string
	// Nth is its place in the lists, from 1.
	Nth int
	// Moves is empty if the stage adds nothing.
	Moves []Move
	// Skips says why workloads take no part.
	Skips []string
}

// Move is one workload's part in a stage.
type Move struct {
	Workload *Workload
	Step     Step
	// OnlyRoutes is set if the step adds no pod, and only changes the workload's routes.
	OnlyRoutes bool
}

// Tested reports whether the stage makes new pods, and so is followed by tests.
func (s Stage) Tested() bool {
	return slices.ContainsFunc(s.Moves, func(m Move) bool { return m.Step.Counts() && !m.OnlyRoutes || m.Step.Kind == Preview })
}

// Soaks returns the least time for which a run soaks, until its end or its pause. Taken gives the place of a layer's last step before the run.
func (p *Plan) Soaks(taken func(layer int) int) (longest time.Duration) {
	ends := map[string]time.Duration{} // of each layer that the run gets to the end of
layers:
	for i, l := range p.Layers {
		var at time.Duration
		for _, name := range l.After {
			end, reached := ends[name]
			if !reached {
				continue layers
			}
			at = max(at, end)
		}
		for _, stage := range lists.Filter(l.Stages, func(s Stage) bool { return s.Nth > taken(i) }) {
			if stage.Pauses() != nil {
				continue layers
			}
			at += slices.Max(append(lists.Map(stage.Moves, func(m Move) time.Duration { return m.Step.For }), 0))
			longest = max(longest, at)
		}
		ends[l.Name] = at
	}
	return longest
}

// planStages leaves out the pauses that have been passed.
func planStages(workloads []*Workload, passed func(pause string) bool) (stages []Stage) {
	for _, w := range workloads {
		if !w.Stepped() {
			continue
		}
		pods, previewing, split := 0, false, false
		for i, step := range w.Steps {
			if 2*i == len(stages) {
				stages = append(stages, Stage{Nth: i + 1}, Stage{Nth: i + 1})
			}
			stage, move, skip := &stages[2*i], Move{Workload: w, Step: step}, ""
			switch {
			case step.Kind == Preview:
				if previewing = w.Preview.Skip == ""; !previewing {
					skip = "no preview, because " + w.Preview.Skip
				}
			case step.Kind == Pause && passed(w.pauseAt(i+1)):
				stage, skip = &stages[2*i+1], "one promotion passes this pause too"
			case step.Kind == Pause:
				stage, previewing = &stages[2*i+1], false
			case step.Kind == Soak && pods == 0 && !previewing:
				skip = "it has no new pod to watch"
			case step.Counts() && w.PodsAt(step, w.Replicas) <= pods && !split:
				skip = "the step adds no pod"
			case step.Counts():
				move.OnlyRoutes = w.PodsAt(step, w.Replicas) <= pods
				pods, split = max(pods, w.PodsAt(step, w.Replicas)), step.Splits()
			}
			stage.add(move, skip)
		}
	}
	return slices.DeleteFunc(stages, func(s Stage) bool { return s.Name == "" })
}

// add gives the stage a move, unless there is a reason to skip it.
func (s *Stage) add(m Move, skip string) {
	const and = " and "
	if name := m.Step.String(); !slices.Contains(strings.Split(s.Name, and), name) {
		s.Name = strings.TrimPrefix(s.Name+and+name, and)
	}
	if skip == "" {
		s.Moves = append(s.Moves, m)
	} else {
		s.Skips = append(s.Skips, m.Workload.Key().String()+": "+skip)
	}
}
