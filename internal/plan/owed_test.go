package plan

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/progressive-helm/progressive-helm/internal/manifest"
)

func TestALayersTestsRunBeforeALaterLayer(t *testing.T) {
	db := tier("db", "")
	db.kind = "StatefulSet"
	api := app{name: "api", annotations: db.annotations}
	for name, tc := range map[string]struct {
		steps string
		// scripts are those of the tests a and b.
		scripts [2]string
		heavier bool
		want    string
	}{
		"a step has run both":             {"1", [2]string{"wget api", "wget db"}, false, "a 1, b 1"},
		"the preview has run one":         {"preview", [2]string{"wget api", "wget db"}, false, "a preview, b 100%"},
		"the other counts on that one":    {"preview", [2]string{"wget api", "wget db"}, true, "a preview, a 100%, b 100%"},
		"one names a pod":                 {"1", [2]string{"wget api", "wget db-0.db"}, false, "a 1, b 100%"},
		"one asks about the rollout":      {"1", [2]string{"wget api", "kubectl rollout status sts/db"}, false, "a 1, b 100%"},
		"it also calls the later layer":   {"1", [2]string{"wget api", "wget db-0.db web"}, false, "a 1"},
		"it asks about the later layer":   {"1", [2]string{"wget api", "wget db; kubectl get pods -l version=v2"}, false, "a 1"},
		"it counts on one that must wait": {"preview", [2]string{"wget web", "wget db"}, true, ""},
	} {
		in := input(t, tc.steps, []app{api, db, tier("web", "db")})
		in.Hooks = []manifest.Hook{testHook("a", "args: ['"+tc.scripts[0]+"']"), testHook("b", "args: ['"+tc.scripts[1]+"']")}
		for i := range in.Hooks {
			in.Hooks[i].Add(manifest.GroupAnnotation, "db", "")
		}
		if tc.heavier {
			in.Hooks[1].Weight = 1
		}
		var got []string
		for _, run := range ordered(t, in).Runs(false) {
			if run.Layer == "db" {
				got = append(got, fmt.Sprint(run.Name, " ", run.Step))
			}
		}
		assert.Equal(t, tc.want, strings.Join(got, ", "), name)
	}
}
