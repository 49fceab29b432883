package plan

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func FuzzSteps(f *testing.F) {
	for _, list := range []string{DefaultSteps, "Preview 1\n5M, 25 %,100%", `["1", "1h0m10s"]`, "- 1\n- 1.5us", "1,preview", "0%", ""} {
		f.Add(list)
	}
	f.Fuzz(func(t *testing.T, list string) {
		steps, err := ParseSteps(list)
		if err != nil {
			require.Regexp(t, `; (use|write|put|remove) `, err.Error(), "it gives a remedy")
			return
		}
		for _, step := range steps {
			if step.Counts() {
				require.True(t, step.Of(7) >= 1 && step.Of(7) <= 7, "%s of 7 is %d", step, step.Of(7))
			}
		}
		again, err := ParseSteps(fmt.Sprint(steps, Everything))
		require.NoError(t, err)
		require.Equal(t, steps, again)
	})
}

func FuzzDurations(f *testing.F) {
	for _, text := range []string{"90", "1.5", "1H30m", "-1s", "1e3", "PT2M", "P1D", "P999DT2562047H", "0"} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if d, err := ParseTimeout(text); err != nil {
			require.ErrorContains(t, err, "use a duration")
		} else {
			require.Positive(t, d)
			again, err := ParseTimeout(d.String())
			require.NoError(t, err)
			require.Equal(t, d, again)
		}
		if d, err := parseKraneTimeout(text); err == nil {
			require.True(t, d > 0 && d <= 24*time.Hour, d)
		}
	})
}
