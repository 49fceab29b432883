package deploy_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/progressive-helm/progressive-helm/internal/report"
	"github.com/progressive-helm/progressive-helm/test/fakecluster"
	. "github.com/progressive-helm/progressive-helm/test/scenario"
)

// template is a file that may have Go templates in it.
func template(text string) Part { return File("templates/more.yaml", text) }

func TestARefusedDeployLeavesAnUnfinishedRevisionAsItIs(t *testing.T) {
	t.Parallel()
	fix, added := Deployment("web", "v3"), ConfigMap("added", "")
	for name, leave := range map[string]func(*Scene){
		"a kept upgrade": func(s *Scene) {
			s.Install(Deployment("web", "v1")).Deploy(Chart{Deployment("web", fakecluster.Crashes), added}, "--on-failure", "keep").Ends(report.Kept, report.PodFailed)
		},
		"a kept install": func(s *Scene) {
			s.Deploy(Chart{Deployment("web", fakecluster.Crashes), added}, "--on-failure", "keep").Ends(report.Kept, report.PodFailed)
		},
		"a killed run": func(s *Scene) {
			s.Install(Deployment("web", "v1")).DeployAndDieAt("patch Deployment/web", Chart{Deployment("web", "v2"), added})
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := New(t)
			leave(s)

			r := s.Deploy(Chart{fix, template(`{{ .Values.a.b`)}).IsRefused(report.InvalidInput)
			assert.Contains(t, r.Warned(), "is unfinished, and stays as it is")
			s.Deploy(Chart{fix, template(`{{ lookup "v1" "Secret" "" "" | and false }}{{ .Values.a.b }}`)}).IsRefused(report.InvalidInput)
			s.Deploy(Chart{fix.Annotated("steps", "soon")}).IsRefused(report.InvalidInput)
			s.Deploy(Chart{fix.With(`metadata: {labels: {a: "not valid"}}`)}).IsRefused(report.Rejected)
			s.Deploy(Chart{fix, added.With(`metadata: {labels: {a: "not valid"}}`)}).IsRefused(report.Rejected)

			s.Deploy(Chart{fix}).Succeeds()
		})
	}
}

func TestAChangeThatTheDeployedRevisionForbidsLeavesAKeptFailure(t *testing.T) {
	s := Installed(t, StatefulSet("db", "v1"))
	s.Deploy(Chart{StatefulSet("db", fakecluster.Crashes)}, "--on-failure", "keep").Ends(report.Kept, report.PodFailed)

	s.Deploy(Chart{StatefulSet("db", "v3").With(`spec: {serviceName: other}`)}).IsRefused(report.Rejected)
}

func TestADeployGoesThroughIfOnlyTheUnfinishedRevisionIsInItsWay(t *testing.T) {
	t.Parallel()
	bad, good := Deployment("web", fakecluster.Crashes), Deployment("web", "v3")
	for name, tc := range map[string]struct{ kept, fix Chart }{
		"an immutable field of an object that it has added": {Chart{bad, StatefulSet("db", "v1")}, Chart{good, StatefulSet("db", "v1").With(`spec: {serviceName: other}`)}},
		"its hold": {Chart{bad}, Chart{good.With(`spec: {strategy: {type: Recreate}}`)}},
		"an object that a template looks up": {
			Chart{bad, ConfigMap("added", "")},
			Chart{good, template(`{{ if lookup "v1" "ConfigMap" .Release.Namespace "added" }}{{ fail "it is there" }}{{ end }}`)},
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := Installed(t, Deployment("web", "v1").With(`spec: {strategy: {type: RollingUpdate, rollingUpdate: {maxSurge: 1}}}`))
			s.Deploy(tc.kept, "--on-failure", "keep").Ends(report.Kept, report.PodFailed)

			s.Deploy(tc.fix).Succeeds()

			assert.Equal(t, Images{"v3": 4}, s.Images("web"))
		})
	}
}
