package rollout

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/progressive-helm/progressive-helm/internal/readiness"
)

func TestAGoalNotesTheFirstLookAfterItsLastChange(t *testing.T) {
	verdicts := map[rune]readiness.Verdict{'m': {}, 's': {Steady: true}, 'R': {State: readiness.Ready}}
	for looks, want := range map[string]int64{"RRR": 0, "mmR": 2, "mssR": 1, "msmssR": 3, "RRmRR": 3} {
		var last time.Time
		var next readiness.Verdict
		goal := Goal{Check: func(context.Context, readiness.Clock) (readiness.Verdict, []Write, error) { return next, nil, nil }}.NotingChanges(&last)
		for second, look := range looks {
			next = verdicts[look]
			_, _, err := goal.Check(t.Context(), readiness.Clock{Now: time.Unix(int64(second), 0)})
			require.NoError(t, err)
		}
		assert.Equal(t, want, last.Unix(), looks)
	}
}

func TestALimitNamesWhatWasAddedToTheTimeout(t *testing.T) {
	probe := readiness.Allowance{readiness.StartupProbe: 30 * time.Second}
	for _, tc := range []struct {
		seconds   time.Duration
		allowance readiness.Allowance
		annotated bool
		want      string
	}{
		{25, readiness.Allowance{}, false, "25s"},
		{55, probe, false, "55s (--timeout of 25s, plus 30s for the startup probe)"},
		{40, probe, true, "40s (its timeout annotation of 10s, plus 30s for the startup probe)"},
		{40, readiness.Allowance{}, false, "40s (another resource's timeout annotation of 40s)"},
	} {
		standing := readiness.Standing{Stalled: tc.seconds * time.Second, Allowance: tc.allowance}
		assert.Equal(t, tc.want, Driver{Timeout: 25 * time.Second}.describeLimit(standing, tc.annotated))
	}
}
