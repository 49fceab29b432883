package deploy_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/progressive-helm/progressive-helm/internal/report"
	"github.com/progressive-helm/progressive-helm/test/fakecluster"
	. "github.com/progressive-helm/progressive-helm/test/scenario"
)

// needing is a chart with a shared dependency, which is in the chart's own folder.
func needing(versions, version string, parts ...Part) Chart {
	declaration := fmt.Sprintf(`[{name: issuer, version: %q, repository: "file://issuer"}]`, versions)
	chart := Chart{
		File("Chart.yaml", fmt.Sprintf(`{apiVersion: v2, name: shop, version: 1.0.0, annotations: {hypper.cattle.io/shared-dependencies: %q}}`, declaration)),
		File("issuer/Chart.yaml", fmt.Sprintf(`{apiVersion: v2, name: issuer, version: %s}`, version)),
		Deployment("web", "v1"),
	}
	for _, part := range parts {
		chart = append(chart, part.In("issuer/templates"))
	}
	return chart
}

func TestASharedDependencyIsInstalledFirstAndOnlyOnce(t *testing.T) {
	s := New(t)
	chart := append(needing("^1", "1.0.0", Deployment("issuer", "v1"), WidgetDefinition()), Widget("one", 1))

	assert.Equal(t, "install", s.Plan(chart).Ends(report.PlanMade).Shared[0].Action)
	s.Deploy(chart).Succeeds().WroteInOrder("create Deployment/issuer", "create Secret/"+RecordName(1), "create Widget/one")
	assert.Equal(t, "reuse", s.Deploy(chart).Succeeds().Shared[0].Action)
	s.Run("uninstall").Ends(report.Uninstalled)

	assert.Equal(t, "deployed", s.StatusesOf("issuer"))
	assert.Equal(t, Images{"v1": 4}, s.Images("issuer"))
}

func TestASharedDependencyIsUpgradedOnlyOnRequest(t *testing.T) {
	s := Installed(t, needing("^1", "1.0.0", Deployment("issuer", "v1"))...)
	newer := needing("^2", "2.0.0", Deployment("issuer", "v2"))

	s.Deploy(newer).IsRefused(report.InvalidInput)
	assert.Empty(t, s.Deploy(newer, "--no-shared-deps").Succeeds().WritesOf("Deployment/issuer"))
	s.Deploy(newer, "--upgrade-shared", "--steps", "1,pause").Succeeds()

	assert.Equal(t, Images{"v2": 4}, s.Images("issuer"), "a pause is not for a dependency")
	assert.Equal(t, "superseded, deployed", s.StatusesOf("issuer"))
}

func TestAFailedSharedDependencyLeavesItsDependentUntouched(t *testing.T) {
	s := New(t)

	r := s.Deploy(needing("^1", "1.0.0", Deployment("issuer", fakecluster.Crashes))).Ends(report.RolledBack, report.PodFailed)

	assert.Empty(t, r.WritesOf("Deployment/web"))
	assert.Empty(t, s.StatusesOf("issuer"))
	s.IsAtRest()
}

func TestNoSharedDependencyIsInstalledIfAnyChartWouldBeRefused(t *testing.T) {
	s := New(t)
	invalid := ConfigMap("bad", "").With(`metadata: {labels: {team: "not valid"}}`)

	s.Deploy(needing("^1", "1.0.0", invalid)).IsRefused(report.Rejected)
	s.Deploy(append(needing("^1", "1.0.0", Deployment("issuer", "v1")), invalid)).IsRefused(report.Rejected)
}

func TestUninstallingASharedDependencyWarnsOfItsDependents(t *testing.T) {
	s := Installed(t, needing("^1", "1.0.0", Deployment("issuer", "v1"))...)

	r := s.StartOn("issuer", "uninstall").Wait().Ends(report.Uninstalled)

	assert.Contains(t, r.Warned(), Release)
}

func TestASharedDependencyDoesNotGoOnOnceItsDependentHasLostTheLock(t *testing.T) {
	s := Installed(t, needing("^1", "1.0.0", Deployment("issuer", "v1"))...)
	run := s.StartDeploy(needing("^2", "2.0.0", Deployment("issuer", "v2")), "--upgrade-shared", "--steps", "1,1h")
	s.AwaitPod("v2")

	s.Delete("Lease", Lease)

	r := run.Wait().Ends(report.RolledBack, report.Locked)
	assert.Contains(t, r.Cause.Message, "lost the release's lock")
	assert.Equal(t, Images{"v1": 4}, s.Images("issuer"))
	assert.Equal(t, "superseded, failed, deployed", s.StatusesOf("issuer"))
	s.IsAtRest("deployed")
}
