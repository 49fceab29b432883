package readiness

import (
	"fmt"
	"time"
)

// autoscalerPatience is four of the periods in which an autoscaler acts by default.
const autoscalerPatience = time.Minute

// awaitAutoscaler keeps a workload from being ready while its autoscaler has yet to raise it to
// the minimum. That takes no metrics. An autoscaler leaves zero replicas alone, and one that does
// not act fails no release.
func (p Policy) awaitAutoscaler(v Verdict, replicas int, clock Clock) Verdict {
	requiresNone := p.Required == Required{Partial: true}
	switch {
	case v.State != Ready || replicas == 0 || replicas >= p.MinReplicas || requiresNone:
	case clock.Now.Sub(clock.Since) < autoscalerPatience:
		v.State, v.Follows = Progressing, true
		v.Reason += fmt.Sprintf(", but its autoscaler has yet to raise it to %d", p.MinReplicas)
		v.Allowance[Autoscaler] = autoscalerPatience + routing
		v.Remedy = "read the autoscaler's events"
	default:
		v.Caveat = fmt.Sprintf("its autoscaler has not raised it from %d to the minimum of %d replicas; read the autoscaler's events", replicas, p.MinReplicas)
	}
	return v
}
