package plan

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/progressive-helm/progressive-helm/internal/manifest"
	"github.com/progressive-helm/progressive-helm/test/fixture"
)

func TestWhenARunMustOutlastOldPods(t *testing.T) {
	runs := func(args string) func(*Input) {
		return func(in *Input) { in.Hooks = []manifest.Hook{testHook("check", "args: ["+args+"]")} }
	}
	hookAt := func(event manifest.Event) func(*Input) {
		return func(in *Input) {
			hook := testHook("migrate", "")
			hook.Events = []manifest.Event{event}
			in.Hooks = append(in.Hooks, hook)
		}
	}
	for name, tc := range map[string]struct {
		app    app
		change func(*Input)
		must   bool
	}{
		"a test that calls its Service": {change: runs("wget app")},
		"no test":                       {change: func(in *Input) { in.Hooks = nil }},
		"a pre-upgrade hook":            {change: hookAt(manifest.PreUpgrade)},

		"a post-upgrade hook":                {change: hookAt(manifest.PostUpgrade), must: true},
		"a test that calls another workload": {change: runs("wget app front"), must: true},
		"a test that names no Service":       {change: runs("wget example.com"), must: true},
		"a test with kubectl":                {change: runs("wget app, kubectl version"), must: true},
		"a headless Service":                 {app: app{service: "clusterIP: None"}, change: runs("wget app"), must: true},
		"no Service":                         {change: func(in *Input) { in.Hooks, in.Nearby, in.Changes = nil, nil, in.Changes[1:] }, must: true},
		"a gate":                             {change: func(in *Input) { in.Gates = []Gate{{Name: "errors"}} }, must: true},
		"a dependent release":                {change: func(in *Input) { in.Dependency = true }, must: true},
		"a rollback":                         {change: func(in *Input) { in.Rollback = true }, must: true},
		"a dropped resource": {must: true, change: func(in *Input) {
			in.Dropped = []manifest.Resource{fixture.Resource("{apiVersion: v1, kind: Secret, metadata: {name: key}}")}
		}},
	} {
		in := input(t, "1", []app{tc.app, {name: "front", same: true}})
		tc.change(&in)
		p := build(t, in)
		layer := p.Layers[0]

		assert.Equal(t, tc.must, p.MustOutlast(layer, layer.Workloads[0]), name)
		layer.PrecedesChanges = true
		assert.True(t, p.MustOutlast(layer, layer.Workloads[0]), "%s, and a later layer", name)
	}
}
