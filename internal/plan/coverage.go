package plan

import (
	"fmt"
	"slices"
)

// coverageWarnings says where no test or request judges the new pods. A promotion has none:
// its plan lacks the steps before the pause, and its report has the paused run's warnings.
func (p *Plan) coverageWarnings(workloads []*Workload) (warnings []string) {
	if p.in.Promotion != nil {
		return nil
	}
	gated := p.GateRuns() != nil
	if !anyRuns(p.Tests) && !p.sendsRequests(workloads) {
		why, checked := "the chart has no tests", "only readiness is checked"
		if slices.ContainsFunc(p.Tests, Test.Runs) {
			why = "every test is skipped"
		}
		if gated {
			checked = "only readiness and the gates are checked"
		}
		return []string{why + ", so " + checked}
	}
	for _, l := range p.Layers {
		for _, w := range l.Workloads {
			if !w.Stepped() || w.Surprising || addressed(w, l.Tests) || w.Comparisons != nil || w.Checks != nil {
				continue
			}
			checked := "only that its pods get ready"
			if gated && slices.ContainsFunc(l.Gates, func(g Gate) bool { return g.Watches(w) }) {
				checked += ", and that the gates pass"
			}
			warnings = append(warnings, fmt.Sprintf("no early test is known to reach %s, so its steps check %s", w.Key(), checked))
		}
	}
	return warnings
}
