package deploy

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/progressive-helm/progressive-helm/internal/cluster"
	"github.com/progressive-helm/progressive-helm/internal/fixture"
	"github.com/progressive-helm/progressive-helm/internal/manifest"
	"github.com/progressive-helm/progressive-helm/internal/readiness"
	"github.com/progressive-helm/progressive-helm/internal/report"
)

func TestVerdictOnARelease(t *testing.T) {
	app := func(state readiness.State) cluster.Finding {
		return cluster.Finding{Key: manifest.NewKey(manifest.Deployment, "shop", "app"), Verdict: readiness.Verdict{State: state}}
	}
	var (
		ready, coming, failed = sight{Finding: app(readiness.Ready)}, sight{Finding: app(readiness.Progressing)}, sight{Finding: app(readiness.Failed)}

		missing   = sight{Finding: app(readiness.Failed), missing: true}
		ignored   = sight{Finding: app(readiness.Failed), policy: readiness.Policy{Wait: readiness.Never}}
		hiddenApp = sight{Finding: app(readiness.Failed), denied: true}
		hiddenMap = sight{Finding: cluster.Finding{Key: manifest.NewKey(manifest.ConfigMap, "shop", "c")}, denied: true}
	)
	deployed := func(resources ...sight) sighting { return sighting{exists: true, deployed: true, resources: resources} }
	pending := func(resources ...sight) sighting {
		return sighting{exists: true, unfinished: true, resources: resources}
	}
	for name, tc := range map[string]struct {
		seen sighting
		want report.Outcome
		// holds lists the conditions that are true, and reason is that of Ready.
		holds, reason string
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
		"the run has died":          {sighting{exists: true, unfinished: true, abandoned: true, resources: []sight{coming}}, report.Failed, "Failed", "RolloutAbandoned"},
		"it is paused":              {sighting{exists: true, unfinished: true, paused: true, resources: []sight{coming}}, report.Paused, "", "RolloutPaused"},
		"a paused one has failed":   {sighting{exists: true, unfinished: true, paused: true, resources: []sight{failed}}, report.Failed, "Failed", "ResourceFailed"},
		"the revision has failed":   {sighting{exists: true, resources: []sight{ready}}, report.Failed, "Failed", "RevisionFailed"},
		"the release has gone":      {sighting{}, report.Failed, "Failed", "Uninstalled"},
	} {
		a := assess(tc.seen, nil, fixture.Now)
		var holds []string
		for _, c := range a.Conditions {
			if c.Status == "True" {
				holds = append(holds, c.Type)
			}
		}
		assert.Equal(t, tc.want, a.outcome, name)
		assert.Equal(t, tc.holds, strings.Join(holds, " "), name)
		assert.Equal(t, tc.reason, a.Conditions[0].Reason, name)
		assert.Equal(t, tc.want == report.Ready, a.cause == nil, name)
	}

	later := fixture.Now.Add(time.Minute)
	after := assess(deployed(failed), assess(deployed(coming), nil, fixture.Now).Conditions, later).Conditions
	assert.Equal(t, []time.Time{fixture.Now, later}, []time.Time{after[0].LastTransitionTime, after[2].LastTransitionTime})
}
