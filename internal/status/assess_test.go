package status

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/progressive-helm/progressive-helm/internal/cluster"
	"github.com/progressive-helm/progressive-helm/internal/manifest"
	"github.com/progressive-helm/progressive-helm/internal/readiness"
	"github.com/progressive-helm/progressive-helm/internal/report"
	"github.com/progressive-helm/progressive-helm/internal/state"
	"github.com/progressive-helm/progressive-helm/test/fixture"
)

func TestVerdictOnARelease(t *testing.T) {
	app := func(s readiness.State) cluster.Finding {
		return cluster.Finding{Key: manifest.NewKey(manifest.Deployment, "shop", "app"), Verdict: readiness.Verdict{State: s}}
	}
	var (
		ready, coming, failed = observed{Finding: app(readiness.Ready)}, observed{Finding: app(readiness.Progressing)}, observed{Finding: app(readiness.Failed)}

		missing   = observed{Finding: app(readiness.Failed), missing: true}
		ignored   = observed{Finding: app(readiness.Failed), policy: readiness.Policy{Wait: readiness.Never}}
		hiddenApp = observed{Finding: app(readiness.Failed), denied: true}
		hiddenMap = observed{Finding: cluster.Finding{Key: manifest.NewKey(manifest.ConfigMap, "shop", "c")}, denied: true}
	)
	deployed := func(resources ...observed) observation {
		return observation{phase: state.Deployed, resources: resources}
	}
	pending := func(resources ...observed) observation {
		return observation{phase: state.Running, resources: resources}
	}
	for name, tc := range map[string]struct {
		seen observation
		want report.Outcome
		// isTrue lists the conditions that are true, and reason is that of Ready.
		isTrue, reason string
	}{
		"all is ready":              {deployed(ready), report.Ready, "Ready", "ResourcesReady"},
		"there is nothing":          {deployed(), report.Ready, "Ready", "ResourcesReady"},
		"one is on its way":         {deployed(ready, coming), report.Progressing, "Progressing", "ResourceProgressing"},
		"one has failed":            {deployed(coming, failed), report.Failed, "Progressing Failed", "ResourceFailed"},
		"one is missing":            {deployed(missing), report.Failed, "Failed", "ResourceFailed"},
		"one is yet to be made":     {pending(missing), report.Progressing, "Progressing", "ResourceProgressing"},
		"one is not waited for":     {deployed(ignored), report.Ready, "Ready", "ResourcesReady"},
		"a workload cannot be read": {deployed(hiddenApp), report.Progressing, "Progressing", "ResourceProgressing"},
		"a plain object cannot":     {deployed(hiddenMap), report.Ready, "Ready", "ResourcesReady"},
		"the run has not ended":     {pending(ready), report.Progressing, "Progressing", "RevisionPending"},
		"the run has died":          {observation{phase: state.Abandoned, resources: []observed{coming}}, report.Failed, "Failed", "RolloutAbandoned"},
		"it is paused":              {observation{phase: state.Paused, resources: []observed{coming}}, report.Paused, "", "RolloutPaused"},
		"a paused one has failed":   {observation{phase: state.Paused, resources: []observed{failed}}, report.Failed, "Failed", "ResourceFailed"},
		"the revision has failed":   {observation{phase: state.Failed, resources: []observed{ready}}, report.Failed, "Failed", "RevisionFailed"},
		"the release has gone":      {observation{}, report.Failed, "Failed", "Uninstalled"},
	} {
		a := assess(tc.seen, nil, fixture.Now)
		var isTrue []string
		for _, c := range a.Conditions {
			if c.Status == "True" {
				isTrue = append(isTrue, c.Type)
			}
		}
		assert.Equal(t, tc.want, a.outcome, name)
		assert.Equal(t, tc.isTrue, strings.Join(isTrue, " "), name)
		assert.Equal(t, tc.reason, a.Conditions[0].Reason, name)
		assert.Equal(t, tc.want == report.Ready, a.cause == nil, name)
	}

	later := fixture.Now.Add(time.Minute)
	after := assess(deployed(failed), assess(deployed(coming), nil, fixture.Now).Conditions, later).Conditions
	assert.Equal(t, []time.Time{fixture.Now, later}, []time.Time{after[0].LastTransitionTime, after[2].LastTransitionTime})
}
