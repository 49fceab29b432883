package plan

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

func TestParseSteps(t *testing.T) {
	for list, want := range map[string]string{
		DefaultSteps:                        "[preview 10%]",
		"100%":                              "[]",
		"Traffic: 0 %,traffic:100%,pause,2": "[traffic:0% traffic:100% pause 2]",
		"Pause,10%,pause,100%":              "[pause 10% pause]",
		"preview,1,5m,25%,90s,50%,100%":     "[preview 1 5m 25% 1m30s 50%]",
		"\ufeff Preview,\r\n 10 %\n\n1H,":   "[preview 10% 1h]",
		`["Preview", '2', 50%]`:             "[preview 2 50%]",
		"- preview\n- 10\u00a0%\n":          "[preview 10%]",
	} {
		steps, err := ParseSteps(list)
		require.NoError(t, err)
		assert.Equal(t, want, fmt.Sprint(steps))
	}
}

func TestParseStepsSaysWhatIsWrong(t *testing.T) {
	for list, want := range map[string]string{
		", ,":                       `write "100%"`,
		"0":                         "use 1 or more",
		"traffic:5":                 "from traffic:0% to traffic:100%",
		"traffic:0.5%":              "use a whole percentage",
		"traffic:101%":              "is no share of the requests",
		"1,traffic:50%":             "put the traffic steps first",
		"-1":                        "use 1 or more",
		"101%":                      "use 1% to 100%",
		"12.5%":                     "a whole percentage",
		"1,-5m":                     "is not a step",
		"10 - 20%":                  `"-" is not a step`,
		"canary":                    `"canary" is not a step`,
		"1,preview":                 "put it first",
		"5m,1":                      "no new pod to watch",
		"100%,1":                    "remove what follows",
		strings.Repeat("1,", 101):   "at most 100",
		"99999999999999999999999%%": "is not a step",
	} {
		_, err := ParseSteps(list)
		assert.ErrorContains(t, err, want, list)
	}
}

func TestAShareIsTheFewestPodsThatCoverIt(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		percent, replicas := rapid.IntRange(1, 100).Draw(t, "percent"), rapid.IntRange(1, 5000).Draw(t, "replicas")
		pods := Step{Kind: Share, Amount: percent}.Of(replicas)
		assert.GreaterOrEqual(t, pods*100, percent*replicas)
		assert.Less(t, (pods-1)*100, percent*replicas)
	})
}

func TestStepsReadBackAsTheyPrint(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		list := rapid.StringMatching(`[1-9](,(pause|[1-9][0-9]?%?|[1-9][0-9]{0,3}(ms|s|m|h))){0,5}`).Draw(t, "list")
		steps, err := ParseSteps(list)
		require.NoError(t, err)
		again, err := ParseSteps(strings.Trim(fmt.Sprint(steps), "[]"))
		require.NoError(t, err)
		assert.Equal(t, steps, again)
	})
}
