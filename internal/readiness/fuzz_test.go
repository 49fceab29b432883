package readiness

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/runtime"
	k8sjson "k8s.io/apimachinery/pkg/util/json"
)

func FuzzChecks(f *testing.F) {
	const status = `{"phase": "Done", "n": 1, "none": null, "items": [null, {"a": 1}, [2.5], {"a": null}, {"a": {"b": []}}, "x"]}`
	for _, list := range []string{
		"{.phase} == Done", `["{.status.n} >= 1", "{none} != 'a'"]`, `{.items[?(@.a=="x")].a} == true`, "{..a} < 2", "{.items[*][0:2:1]} > 0",
		"{.items[?(@.a>0)]} != 1", "{.items[?(@.a)].*} == 1", "{['n','phase']} == 1", "{.items[-1]} == x", "{range .items} == 1", "{.items[?(@.a==@.a)]} == 1",
		"{.items[?(@.a==range)]} == 1", "{.items[?(range)]} == 1", "{.items[?(end)]} == 1", "{.none[?(@.a)]} == 1", "{.items[*][?(@<1)]} == 1", "{..*..} == 1",
	} {
		f.Add(list, status)
	}
	f.Fuzz(func(t *testing.T, list, text string) {
		parsed, err := ParseChecks(list)
		if err != nil {
			require.Regexp(t, `; (write|use|a check) `, err.Error(), "it gives a remedy")
			return
		}
		var status map[string]any
		if k8sjson.Unmarshal([]byte(text), &status) != nil {
			return
		}
		before := runtime.DeepCopyJSON(status)
		for _, check := range parsed {
			found := check.find(status)
			require.False(t, check.matches(status) && len(found) == 0, "what is missing passes nothing")
			require.Contains(t, check.describe(status), check.String())
			equal, unequal := check, check
			equal.operator, unequal.operator = "==", "!="
			for _, value := range found {
				require.NotEqual(t, equal.passes(value), unequal.passes(value))
			}
			if quoted, _ := json.Marshal([]string{check.String()}); json.Valid([]byte(list)) {
				require.Equal(t, []Check{check}, checks(t, string(quoted)))
			}
		}
		require.Equal(t, before, status)
	})
}
