package deploy

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/progressive-helm/progressive-helm/internal/fixture"
	"github.com/progressive-helm/progressive-helm/internal/manifest"
	"github.com/progressive-helm/progressive-helm/internal/order"
	"github.com/progressive-helm/progressive-helm/internal/plan"
	"github.com/progressive-helm/progressive-helm/internal/release"
)

// Clusters hold memos of this format. Never edit the fixture: add another.
func TestMemoOfFormat1OpensWhole(t *testing.T) {
	for _, name := range []string{"memo-v1.json", "memo-v1-secrets.json", "memo-v1-adopted.json"} {
		stored, err := os.ReadFile("testdata/" + name)
		require.NoError(t, err)
		m, err := decodeMemo(stored)
		require.NoError(t, err)
		again, err := json.Marshal(m)
		require.NoError(t, err)
		assert.JSONEq(t, string(stored), string(again))
	}

	_, err := decodeMemo([]byte(`{"format": 2, "layers": "of another shape"}`))
	assert.ErrorContains(t, err, "format 2")
}

func TestTheOrderOfUndoing(t *testing.T) {
	var all []manifest.Resource
	layer := func(name string, after []string, kinds ...string) order.Layer {
		l := order.Layer{Name: name, After: after, Ground: after == nil}
		for _, kind := range kinds {
			version := cmp.Or(map[string]string{"Deployment": "apps/v1", "Widget": "example.com/v1"}[kind], "v1")
			r := fixture.Resource(fmt.Sprintf("{apiVersion: %s, kind: %s, metadata: {name: %s}}", version, kind, name))
			all, l.Resources = append(all, r), append(l.Resources, r.Key())
		}
		return l
	}
	o := order.Order{
		layer("base", nil, "Secret", "Service"),
		layer("db", []string{"base"}, "ConfigMap", "Service", "Deployment", "Widget"),
		layer("app", []string{"db"}, "Deployment"),
	}
	failed := &release.Revision{Resources: all}
	layer("dropped", nil, "Deployment")

	assert.Equal(t, "[[Secret/base Service/base ConfigMap/db Deployment/dropped] [Deployment/app] [Service/db Deployment/db Widget/db]]",
		fmt.Sprint(restoreBatches(o, failed, &release.Revision{Resources: all})), "a rollback")
	assert.Equal(t, "[[Deployment/app] [Widget/db] [Service/db Deployment/db] [ConfigMap/db] [Service/base] [Secret/base]]",
		fmt.Sprint(teardown(o, manifest.Keys(failed.Resources))), "an uninstall")
}

func TestWhetherAFailureIsHeld(t *testing.T) {
	var (
		plainMidway, plainDone = touched{}, touched{done: true}
		keepMidway, keepDone   = touched{plan.Keep, false}, touched{plan.Keep, true}
		backMidway             = touched{plan.RollBack, false}
	)
	for name, tc := range map[string]struct {
		flag      bool
		workloads []touched
		want      bool
	}{
		"nothing asks":                        {false, []touched{plainMidway}, false},
		"the flag asks":                       {true, nil, true},
		"a workload in mid-rollout asks":      {false, []touched{plainMidway, keepMidway}, true},
		"one that is done is only spared":     {false, []touched{keepDone, plainMidway}, false},
		"unless there is nothing else":        {false, []touched{keepDone}, true},
		"the failing one overrides the flag":  {true, []touched{plainDone, backMidway}, false},
		"but not for another that is failing": {true, []touched{plainMidway, backMidway}, true},
	} {
		assert.Equal(t, tc.want, holds(tc.flag, tc.workloads), name)
	}
}
