package preflight_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/progressive-helm/progressive-helm/internal/report"
	. "github.com/progressive-helm/progressive-helm/test/scenario"
)

// planned runs `plan`, which must neither write nor lock.
func planned(t *testing.T, s *Scene, chart Chart, flags ...string) Result {
	t.Helper()
	r := s.Plan(chart, flags...).Ends(report.PlanMade)
	assert.Empty(t, r.Writes)
	assert.False(t, r.Locked)
	return r
}

func actions(r Result) map[string]report.Action {
	byResource := map[string]report.Action{}
	for _, change := range r.Plan.Changes {
		byResource[change.Resource] = change.Action
	}
	return byResource
}

func TestAPlanListsWhatADeployWouldDo(t *testing.T) {
	migration := func(image string) Part { return Job("migrate", image).Annotated("recreate", "true") }
	precious := ConfigMap("precious", "").Annotated("helm.sh/resource-policy", "keep")
	s := Installed(t, App("v1", ConfigMap("dropped", ""), precious, migration("v1"))...)

	r := planned(t, s, App("v2", ConfigMap("added", ""), migration("v2"), Hook("before", "pre-upgrade", "job"), Hook("seed", "pre-install", "job")))

	assert.Equal(t, map[string]report.Action{
		"Deployment/web": report.Update, "ConfigMap/added": report.Create, "ConfigMap/dropped": report.Delete, "Job/migrate": report.Recreate,
	}, actions(r))
	assert.Regexp(t, `(?s)- +- image: v1.*\+ +- image: v2`, r.Output)
	assert.Equal(t, []string{"smoke at preview planned", "smoke at 10% planned", "smoke at final planned"}, r.TestRuns())
	require.Len(t, r.Plan.Hooks, 1)
	assert.Equal(t, "Job/before", r.Plan.Hooks[0].Resource)
	assert.True(t, r.Changed)
}

func TestAPlanOfTheSameChartHasNoChange(t *testing.T) {
	s := Installed(t, App("v1")...)

	r := planned(t, s, App("v1"))

	assert.Empty(t, r.Plan.Changes)
	assert.False(t, r.Changed)
}

func TestAPlanOfAnInstallShowsWhatIsStillToCome(t *testing.T) {
	r := planned(t, New(t), Chart{WidgetDefinition().In("crds"), Widget("one", 1)}, "--namespace", "missing")

	assert.Equal(t, map[string]report.Action{"CustomResourceDefinition/widgets.example.com": report.Create, "Widget/one": report.Create}, actions(r))
	assert.Contains(t, r.Warned(), "--create-namespace")
	assert.Contains(t, r.Warned(), "Widget/one", "the server has not checked the Widget")
}

func TestSomeoneWhoMayOnlyReadCanPlan(t *testing.T) {
	s := Installed(t, App("v1")...)
	s.Deny("*", "create", "update", "patch", "delete")

	r := planned(t, s, App("v2"))

	assert.Equal(t, map[string]report.Action{"Deployment/web": report.Update}, actions(r))
	assert.Contains(t, r.Warned(), "Deployment/web")
}

func TestAPlanRefusesWhatADeployWould(t *testing.T) {
	New(t).Plan(Chart{ConfigMap("bad", "").With(badLabel)}).IsRefused(report.Rejected)
}

func TestAPlanTellsOfAPause(t *testing.T) {
	s := Installed(t, Deployment("web", "v1"))
	s.Deploy(Chart{Deployment("web", "v2")}, "--steps", "1,pause").Ends(report.Paused)

	assert.Contains(t, planned(t, s, Chart{Deployment("web", "v3")}).Warned(), "--supersede")
}

func TestAPlanNamesTheSizeThatADeploymentGrowsTo(t *testing.T) {
	s := Installed(t, Deployment("web", "v1"))

	assert.Regexp(t, "Deployment/web, 4 pods: .*; the Deployment grows to 8 pods", s.Plan(Chart{Deployment("web", "v2").Replicas(8)}).Output)
	assert.NotContains(t, s.Plan(Chart{Deployment("web", "v2")}).Output, "grows")
}
