package plan

import (
	"fmt"

	"github.com/progressive-helm/progressive-helm/internal/lists"
	"github.com/progressive-helm/progressive-helm/internal/report"
)

// idleStep is a pod count or a percentage that an earlier one has overtaken.
type idleStep struct{ step, earlier Step }

// idleSteps leaves out the steps that add no pod only because the workload is small, and the
// shares of the requests, which may go down.
func idleSteps(steps []Step, replicas int) (idle []idleStep) {
	counts := lists.Filter(steps, func(s Step) bool { return s.Counts() && !s.Splits() })
	for i, step := range counts {
		overtakes := func(earlier Step) bool {
			if earlier.Kind == step.Kind {
				return earlier.Amount >= step.Amount
			}
			return step.Of(replicas) < earlier.Of(replicas) && earlier.Of(replicas) < replicas
		}
		if earlier, found := lists.Find(counts[:i], overtakes); found {
			idle = append(idle, idleStep{step, earlier})
		}
	}
	return idle
}

// idleStepWarnings has one warning for each such step, however many workloads have the step.
func idleStepWarnings(workloads []*Workload) []string {
	var all []idleStep
	names := map[idleStep][]string{}
	for _, w := range workloads {
		for _, idle := range lists.Unique(idleSteps(w.Steps, w.Replicas), func(idle idleStep) idleStep { return idle }) {
			if names[idle] == nil {
				all = append(all, idle)
			}
			names[idle] = append(names[idle], w.Key().String())
		}
	}
	return lists.Map(all, func(idle idleStep) string {
		return fmt.Sprintf("step %s adds no pod to %s, as step %s comes before it; a step gives the total of new pods, so list the steps from the smallest to the largest",
			idle.step, report.Some(names[idle]), idle.earlier)
	})
}
