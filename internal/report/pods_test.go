package report

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestPodsAreCountedAsTheClusterShowsThem(t *testing.T) {
	surging := Workload{Replicas: 3, NewPods: 1, OldPods: new(3)}
	uncounted := Workload{Replicas: 3, NewPods: 1} // as an earlier version's pause has it
	for want, workloads := range map[string][]Workload{
		"1 new pod and 3 old":  {surging},
		"2 new pods and 6 old": {surging, surging},
		"1 new pod":            {uncounted},
		"2 new pods":           {uncounted, surging},
		"1 new pod (5% of the routed requests) and 1 old": {{Replicas: 1, NewPods: 1, OldPods: new(1), Traffic: &Traffic{Percent: 5}}},
	} {
		assert.Equal(t, want, Pods(workloads...))
	}
}

func TestATestIsSaidToReachOnlyWhatIsKnown(t *testing.T) {
	for want, test := range map[string]Test{
		"web-1":                                 {Reach: Steered, Targets: []string{"web-1"}},
		"web-1 or an old pod (not known which)": {Reach: Unknown, Targets: []string{"web-1"}},
		"pods that may be old or new":           {Reach: Unknown},
	} {
		assert.Equal(t, want, test.Against())
	}
}
