package report

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestAPlanTellsOfEachTestOnce(t *testing.T) {
	early := func(name, step string) Test {
		return Test{Name: name, Step: step, Result: Planned, Reach: Steered, Targets: []string{"Deployment/web"}}
	}
	final := func(name, note string) Test {
		return Test{Name: name, Step: FinalStep, Result: Planned, Reach: Shared, Note: note}
	}
	assert.Equal(t, []string{
		"a at preview, 10%, against a new pod of Deployment/web; and at the end",
		"b at 10%, against a new pod of Deployment/web; and at the end",
		"c at the end, against the whole release: it is told to",
	}, textTests([]Test{early("a", "preview"), early("a", "10%"), early("b", "10%"), final("a", ""), final("b", ""), final("c", "it is told to")}))
}

func TestAPlanGivesEachSkipALine(t *testing.T) {
	layer := Layer{Steps: []Step{{Step: "preview", Note: "a: no room; b: no test"}, {Step: "10%"}}}
	assert.Equal(t, []string{"at step preview, a: no room", "at step preview, b: no test"}, layer.steps())
}
