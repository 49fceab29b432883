package report

import (
	"encoding/xml"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/progressive-helm/progressive-helm/internal/lists"
)

func suiteOf(t *testing.T, r Report) junitSuite {
	text, err := JUnit(r)
	require.NoError(t, err)
	var read junitSuites
	require.NoError(t, xml.Unmarshal([]byte(text), &read))
	return read.Suite
}

func TestJUnitNamesAreUniqueAndHaveNothingOfOneRun(t *testing.T) {
	r := atPause()
	r.Gates = []Gate{{Name: "errors", Step: "1m", Result: Pass}, {Name: "errors", Step: "1m", Result: Pass}}
	for _, run := range [][3]string{{"app", "10%", "web-x1"}, {"app", "10%", "web-x2"}, {"db", "10%", "db-x3"}} {
		r.Tests = append(r.Tests, Test{Name: "answers", Layer: run[0], Step: run[1], Targets: run[2:], Result: Pass, Reach: Steered, Log: "ok"})
	}
	cases := suiteOf(t, r).Cases
	assert.Equal(t, []string{
		"shop.answers: step 10% of layer app", "shop.answers: step 10% of layer app (2)", "shop.answers: step 10% of layer db",
		"shop.errors: gate at step 1m", "shop.errors: gate at step 1m (2)",
		"shop.Deployment/web: comparison of GET /cart at step 10%", "shop.Deployment/web: check of GET /health at step 10%", "shop: rollout",
	}, lists.Map(cases, func(c junitCase) string { return c.Class + ": " + c.Name }))
	assert.Equal(t, "against web-x2\nok", cases[1].Output)
}
