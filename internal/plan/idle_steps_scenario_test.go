package plan_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/progressive-helm/progressive-helm/internal/report"
	. "github.com/progressive-helm/progressive-helm/test/scenario"
)

func TestStepsThatGoDownAreAWarningFromAnySource(t *testing.T) {
	const warning = "step 10% adds no pod to Deployment/web, as step 50% comes before it"
	s := Installed(t, Deployment("web", "v1"))
	next := Deployment("web", "v2")

	assert.Contains(t, s.Plan(Chart{next}, "--config", s.File("steps: [50%, 10%]")).Ends(report.PlanMade).Warned(), warning)
	assert.Contains(t, s.Plan(Chart{next.Annotated("steps", "50%,10%")}).Ends(report.PlanMade).Warned(), warning)
	assert.NotContains(t, s.Plan(Chart{next}, "--steps", "1,10%").Ends(report.PlanMade).Warned(), "adds no pod")
	r := s.Deploy(Chart{next}, "--steps", "50%,10%").Succeeds()
	assert.Contains(t, r.Warned(), warning)
	assert.Regexp(t, "(?s)"+warning+".*Step 50%", r.Output, "in time to cancel the run")
}
