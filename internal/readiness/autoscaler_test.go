package readiness

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/progressive-helm/progressive-helm/test/fixture"
)

func TestAWorkloadWaitsForItsAutoscaler(t *testing.T) {
	three := Policy{MinReplicas: 3}
	for name, tc := range map[string]struct {
		spec, pods string
		policy     Policy
		waited     time.Duration
		want       State
		caveat     bool
	}{
		"it has not acted yet":   {"replicas: 1", "N", three, 59 * time.Second, Progressing, false},
		"the pods are starting":  {"replicas: 3", "Nnn", three, time.Hour, Progressing, false},
		"the pods are ready":     {"replicas: 3", "NNN", three, 0, Ready, false},
		"it never acts":          {"replicas: 1", "N", three, time.Minute, Ready, true},
		"it leaves zero alone":   {"replicas: 0", "", three, 0, Ready, false},
		"no pod is required":     {"replicas: 1", "N", Policy{MinReplicas: 3, Required: Required{Partial: true}}, 0, Ready, false},
		"a share of the minimum": {"replicas: 1", "N", Policy{MinReplicas: 3, Required: Required{Partial: true, Percent: 50}}, 0, Progressing, false},
	} {
		v := Judge(subject("Deployment", tc.spec, tc.pods), tc.policy, Clock{Now: fixture.Now, Since: fixture.Now.Add(-tc.waited)})
		assert.Equal(t, tc.want, v.State, name)
		assert.Equal(t, tc.caveat, v.Caveat != "", name)
	}
}

func TestAnAutoscalerThatNeverActsOutlastsNoTimeout(t *testing.T) {
	wait, standing := NewWait(time.Second, fixture.Now, Terms{}), Standing{}
	for now := fixture.Now; standing.State == Progressing; now = now.Add(time.Second) {
		standing = wait.Observe([]Verdict{Judge(subject("Deployment", "replicas: 1", "N"), Policy{MinReplicas: 3}, wait.Clock(now))}, now)
	}
	assert.Equal(t, Ready, standing.State)
}
