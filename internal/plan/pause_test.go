package plan

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/progressive-helm/progressive-helm/internal/manifest"
)

// stops lists the pauses of each layer that has any.
func stops(p *Plan) string {
	var all []string
	for _, layer := range p.Layers {
		if pauses := layer.pauses(); pauses != nil {
			all = append(all, fmt.Sprint(layer.Name, pauses))
		}
	}
	return strings.Join(all, " ")
}

func TestWhereARunPauses(t *testing.T) {
	chain, branches := []app{tier("db", ""), tier("web", "db")}, []app{tier("api", ""), tier("web", ""), tier("edge", "api,web")}
	recreated := tier("db", "")
	recreated.spec = "strategy: {type: Recreate}"
	for name, tc := range map[string]struct {
		apps      []app
		promotion *Promotion
		install   bool
		want      string
		warning   string
	}{
		"in the first layer only":       {apps: chain, want: "db[1,pause 1,pause,2,pause]"},
		"in each branch":                {apps: branches, want: "api[1,pause 1,pause,2,pause] web[1,pause 1,pause,2,pause]"},
		"not where it has":              {apps: chain, promotion: &Promotion{Passed: []string{"1,pause"}}, want: "db[1,pause,2,pause]"},
		"nowhere, in full":              {apps: chain, promotion: &Promotion{Full: true}},
		"after what is not stepped":     {apps: []app{recreated, tier("web", "db")}, want: "web[1,pause 1,pause,2,pause]", warning: "does not stop Deployment/db,"},
		"beside a list that ends first": {apps: []app{{}, {name: "fast", annotations: "progressive-helm.io/steps: '9'"}}, want: "release[1,pause 1,pause,2,pause]", warning: "does not stop Deployment/fast,"},
		"not with nothing stepped":      {apps: []app{recreated}, warning: "the rollout does not pause"},
		"not in a first install":        {apps: chain, install: true, warning: "the rollout does not pause, as a first install has no steps"},
		"not past a chart's steps":      {apps: []app{{annotations: "progressive-helm.io/steps: '1'"}}, warning: "the rollout does not pause"},
	} {
		in := input(t, "1,pause,2,pause", tc.apps)
		in.Promotion = tc.promotion
		if tc.install {
			asInstall(&in)
		}
		p := ordered(t, in)
		warnings := strings.Join(p.Warnings, "\n")
		assert.Equal(t, tc.want, stops(p), name)
		assert.Contains(t, warnings, tc.warning, name)
		assert.Equal(t, tc.warning != "", strings.Contains(warnings, "pause"), name)
	}
}

func TestAPauseFollowsTheOtherWorkloadsSteps(t *testing.T) {
	in := input(t, "preview,pause,1m,1", []app{{}, {name: "other", annotations: "progressive-helm.io/steps: '1,2,3'"}})
	var got []string
	for _, stage := range build(t, in).Layers[0].Stages {
		got = append(got, fmt.Sprint(stage.Nth, ":", stage.Name, ":", len(stage.Moves)))
	}
	assert.Equal(t, []string{"1:preview and 1:2", "2:2:1", "2:pause:1", "3:1m and 3:1", "4:1:1"}, got, "the preview pod is gone after the pause")
}

func TestOnlyTheUsersSettingsGiveAWorkloadAPause(t *testing.T) {
	in := input(t, "1", []app{{annotations: "progressive-helm.io/steps: '1,pause'"}})
	_, err := Build(in)
	assert.ErrorContains(t, err, "a chart may not ask for")
	in.Changes[1].Add(manifest.StepsAnnotation, "2,pause", "line 1 of c.yaml")
	assert.Equal(t, "release[2,pause]", stops(build(t, in)))
}

func TestWhereAGateIsAsked(t *testing.T) {
	recreated, added := tier("db", ""), tier("cache", "")
	recreated.spec = "strategy: {type: Recreate}"
	in := input(t, "preview,1m,1,1,2m,pause", []app{recreated, tier("web", "db"), added})
	in.Changes[5].Live, in.Changes[5].Fleet = nil, nil
	in.Gates = []Gate{
		{Name: "all"}, {Name: "compares", Query: "$old_pods"},
		{Name: "db", Workloads: []manifest.Key{in.Changes[1].Key()}}, {Name: "idle", Workloads: []manifest.Key{in.Changes[5].Key()}},
	}
	p := ordered(t, in)
	asked := map[string]string{}
	for _, run := range p.GateRuns() {
		asked[run.Name] += fmt.Sprintf("%s %s; ", run.Layer, run.Step)
	}
	assert.Equal(t, map[string]string{"all": "db 100%; web 1; web 2m; web pause; web 100%; ", "compares": "web 1; web 2m; web pause; ", "db": "db 100%; "}, asked)
	assert.Contains(t, p.Warnings, "gate idle is not asked, as no step makes the pods that the gate is about")
}
