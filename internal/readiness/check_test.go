package readiness

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	batchv1 "k8s.io/api/batch/v1"
	"pgregory.net/rapid"

	"github.com/progressive-helm/progressive-helm/internal/manifest"
	"github.com/progressive-helm/progressive-helm/test/fixture"
)

var busy = object(`apiVersion: example.com/v1, kind: Widget, status: {phase: Done, note: "a == b", errors: 0, share: 0.5, size: "10", ok: true, none: null,
	version: "1.10", items: [null, {a: 1}], conditions: [{type: Up, status: "True"}, {type: Old, status: "True", observedGeneration: 1}]}`)

func checks(t *testing.T, list string) []Check {
	if list == "" {
		return nil
	}
	parsed, err := ParseChecks(list)
	require.NoError(t, err)
	return parsed
}

func TestChecks(t *testing.T) {
	for text, want := range map[string]bool{
		"{.phase} == Done":            true,
		"{.status.phase} == Done":     true,
		"{ phase }==Done":             true,
		`{.phase} == "Done"`:          true,
		"{.phase} == 'Done'":          true,
		"{.phase} == done":            false,
		"{.phase} != Done":            false,
		"{.phase} != Failed":          true,
		"{.phase} > 0":                false,
		"{.note} == a == b":           true,
		"{.absent} != Done":           false,
		"{.none} != Done":             false,
		"{.phase.deeper} != x":        false,
		"{.errors} == 0":              true,
		"{.errors} > 0":               false,
		"{.errors} >= 0":              true,
		"{.errors} < 1":               true,
		"{.errors} <= -1":             false,
		"{.share} == 0.50":            true,
		"{.size} > 9":                 true,
		"{.version} == 1.1":           false,
		"{.version} == 1.10":          true,
		"{.ok} == True":               true,
		"{.conditions[9].type} != x":  false,
		"{.conditions[*].type} == Up": true,

		`{.conditions[?(@.type=="Up")].status} == true`:  true,
		`{.conditions[?(@.type=="Old")].status} == True`: false,
	} {
		assert.Equal(t, want, checks(t, text)[0].matches(currentStatus(busy)), text)
	}
}

func TestBadChecksAreRefused(t *testing.T) {
	for list, want := range map[string]string{
		"":                       "is not a check",
		"[{.phase} == Done]":     "JSON list",
		`["phase == Done"]`:      "is not a check",
		"{.phase} = Done":        "is not a check",
		"{.phase} === Done":      "is not a check",
		"{.phase} ==":            "is not a check",
		"{.phase} >=":            "is not a check",
		"{.a[?(@.b} == 1":        "bad path",
		"{[*]range } == 1":       "bad path",
		"{.a} == x && {.b} == y": "two paths",
		"{.phase} < Done":        "not a number",
		"{.phase} < NaN":         "not a number",
	} {
		_, err := ParseChecks(list)
		assert.ErrorContains(t, err, want, list)
	}
}

func TestNoCheckThatParsesCrashes(t *testing.T) {
	parts := []string{".", "..", "items", "conditions", "none", "phase", "[*]", "[0]", "[-1]", "[1:9]", "[0,1]", "*", ".a", "[?(@.a>0)]", "[?(@.a)]", "['a']", "}{", "range ", "end"}
	rapid.Check(t, func(t *rapid.T) {
		path := strings.Join(rapid.SliceOfN(rapid.SampledFrom(parts), 1, 4).Draw(t, "path"), "")
		if parsed, err := ParseChecks("{" + path + "} == nothing"); err == nil {
			assert.False(t, parsed[0].matches(currentStatus(busy)))
		}
	})
}

func TestChecksOverruleTheKind(t *testing.T) {
	const yes, no = "{.phase} == Done", "{.errors} > 0"
	unready := object(`apiVersion: example.com/v1, kind: Widget, status: {phase: Done, conditions: [{type: Ready, status: "False"}]}`)
	outdated := object("apiVersion: example.com/v1, kind: Widget, status: {phase: Done, observedGeneration: 1}")
	lost := fixture.Typed[batchv1.Job](`{apiVersion: batch/v1, kind: Job, metadata: {name: j}, status: {failed: 1, conditions: [{type: Failed, status: "True"}]}}`)
	workload := func(generation int64) Subject {
		s := subject("Deployment", "replicas: 2", "Nn")
		w := s.Object.(*manifest.Workload)
		w.Generation, w.WholeStatus = generation, map[string]any{"readyReplicas": int64(1)}
		return s
	}
	for name, tc := range map[string]struct {
		subject          Subject
		success, failure string
		want             State
		reason           string
	}{
		"a failure wins":              {Subject{Object: busy}, yes, `["` + no + `", "` + yes + `"]`, Failed, "its failure check is true: {.phase} == Done (it is Done)"},
		"one success is enough":       {Subject{Object: unready}, `["` + no + `", "` + yes + `"]`, no, Ready, "its success check is true: {.phase} == Done"},
		"success alone is waited for": {Subject{Object: busy}, no, "", Progressing, "no success check is true yet: {.errors} > 0 (it is 0)"},
		"failure alone leaves ready":  {Subject{Object: busy}, "", no, Ready, ""},
		"and leaves unready":          {Subject{Object: unready}, "", no, Progressing, "its condition Ready is False"},
		"an old status is ignored":    {Subject{Object: outdated}, yes, yes, Progressing, "no success check is true yet: {.phase} == Done (it is not set)"},
		"a Job may be meant to fail":  {Subject{Object: lost}, "{.failed} == 1", "", Ready, "its success check is true: {.failed} == 1"},
		"or else it has failed":       {Subject{Object: lost}, "{.succeeded} == 1", "", Failed, "no success check is true yet: {.succeeded} == 1 (it is not set)"},
		"a workload may be short":     {workload(0), "{.readyReplicas} >= 1", "", Ready, "its success check is true: {.readyReplicas} >= 1"},
		"once its controller knows":   {workload(1), "{.readyReplicas} >= 1", "", Progressing, "no success check is true yet: {.readyReplicas} >= 1 (it is not set)"},
		"and its pods still explain":  {workload(0), "{.readyReplicas} > 1", "", Progressing, "no success check is true yet: {.readyReplicas} > 1 (it is 1); 1 of 2 new pods ready: pod app-1 is starting"},
	} {
		v := Judge(tc.subject, Policy{Success: checks(t, tc.success), Failure: checks(t, tc.failure)}, clock)
		assert.Equal(t, tc.want, v.State, name)
		assert.Equal(t, tc.reason, v.Reason, name)
	}
}
