package traffic_test

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/progressive-helm/progressive-helm/internal/report"
	"github.com/progressive-helm/progressive-helm/test/fakecluster"
	. "github.com/progressive-helm/progressive-helm/test/scenario"
)

func TestATrafficStepThatCannotWorkIsRefused(t *testing.T) {
	const policy = `{apiVersion: example.com/v1, kind: RetryPolicy, metadata: {name: thrice}, spec: {targetRefs: [{kind: Service, name: web}]}}`
	for name, tc := range map[string]struct {
		chart   Chart
		prepare func(*shop)
		code    report.Code
		says    string
	}{
		"no route":                   {chart: App("v2"), says: "Deployment/web cannot take a traffic step: no HTTPRoute of the release leads to its old and new pods"},
		"a route to another Service": {chart: App("v2", route("other"), Service("other")), says: "no HTTPRoute of the release leads to its old and new pods"},
		"a Service for two workloads": {
			chart: routed("v2", Deployment("twin", "v2").With(`spec: {template: {metadata: {labels: {app: web}}}}`)),
			says:  "Service/web also leads to Deployment/twin",
		},
		"a policy in the namespace": {
			chart: routed("v2"), prepare: func(s *shop) { s.Create(policy) }, says: "RetryPolicy/thrice is attached to Service/web",
		},
		"a policy that the release brings": {chart: routed("v2", File("templates/policy.yaml", policy)), says: "RetryPolicy/thrice is attached to Service/web"},
		"no room for the header's rules": {
			chart: App("v2", route(slices.Repeat([]string{"web"}, 9)...)), says: "the cluster rejects HTTPRoute/shop with weights 100 times as large, and for traffic:0% each rule once more",
		},
		"no room for those of two workloads": {
			chart:   App("v2", route(slices.Repeat([]string{"web", "api"}, 5)...), Deployment("api", "v2"), Service("api")),
			prepare: func(s *shop) { s.Deploy(routed("v1", Deployment("api", "v1"), Service("api"))).Succeeds() }, says: "the cluster rejects HTTPRoute/shop",
		},
		"a weight that cannot be divided": {
			chart: App("v2", route().With(`spec: {rules: [{backendRefs: [{name: web, port: 80, weight: 10001}]}]}`)), says: "the cluster rejects HTTPRoute/shop",
		},
		"a weight of 0": {
			chart: App("v2", route().With(`spec: {rules: [{backendRefs: [{name: web, port: 80, weight: 0}]}]}`)), says: "HTTPRoute/shop sends it no requests",
		},
		"a route that no gateway serves": {
			chart: routed("v2"), prepare: func(s *shop) { s.Treat(fakecluster.Gateway, fakecluster.Crashes) }, says: "HTTPRoute/shop is not in use: Gateway/gateway says that Accepted is false",
		},
		"a drain that is no duration": {chart: App("v2", route("web").Annotated("drain", "soon")), says: `annotation progressive-helm.io/drain is "soon"`},
		"no right to delete the copies": {
			chart: routed("v2"), prepare: func(s *shop) { s.Deny("services", "delete") }, code: report.NoAccess, says: "delete services",
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := open(t, routed("v1")...)
			s.Create(definition("example.com", "RetryPolicy", "retrypolicies"))
			if tc.prepare != nil {
				tc.prepare(s)
			}
			if tc.code == "" {
				tc.code = report.InvalidInput
			}

			assert.Contains(t, s.Deploy(tc.chart, "--steps", "traffic:0%").IsRefused(tc.code).Cause.Message, tc.says)
		})
	}
}

func TestEachWorkloadWithNoRouteIsNamedAndCanHaveItsOwnSteps(t *testing.T) {
	chart := func(image string) Chart { return routed(image, Deployment("worker", image), StatefulSet("db", image)) }
	s := open(t, chart("v1")...)

	for _, r := range []Result{s.Deploy(chart("v2"), "--steps", "traffic:5%"), s.Plan(chart("v2"), "--steps", "traffic:5%", "--offline")} {
		r.IsRefused(report.InvalidInput)
		assert.ElementsMatch(t, []string{"Deployment/worker", "StatefulSet/db"}, []string{r.Cause.Resource, r.Cause.Also[0].Resource})
	}

	s.Deploy(chart("v2"), "--config", s.File(`resources: [{match: {kind: Deployment, name: web}, annotations: {progressive-helm.io/steps: "traffic:5%"}}]`)).Succeeds()
	s.isWhole("v2")
}

func TestPoliciesThatMayNotBeListedAreAWarning(t *testing.T) {
	s := open(t, routed("v1")...)
	s.Create(definition("example.com", "RetryPolicy", "retrypolicies"))
	s.Deny("retrypolicies", "list")

	assert.Contains(t, s.Deploy(routed("v2"), "--steps", "traffic:5%").Succeeds().Warned(), "RetryPolicy could not be listed")
}

func TestAnOfflinePlanHasTheTrafficSteps(t *testing.T) {
	r := New(t).Plan(routed("v2"), "--offline", "--steps", "traffic:5%,traffic:20%,traffic:50%").Ends(report.PlanMade)

	assert.Equal(t, []string{"traffic:5% (1 pod)", "traffic:20%", "traffic:50% (2 pods)", "100%"}, r.Layers[0].Workloads[0].Steps)
	assert.Contains(t, r.Warned(), "callers inside the cluster")
}
