//go:build e2e

package layers

// Shared dependencies. No pod runs in these tests.

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"

	"github.com/progressive-helm/progressive-helm/e2e/harness"
)

// sharedRepository is a chart repository, with a folder for the charts that depend on its charts.
type sharedRepository struct {
	*harness.Env

	tasks *taskController
	url   string
}

func newSharedRepository(t *testing.T) *sharedRepository {
	m := &sharedRepository{Env: harness.NewEnv(t)}
	m.tasks = startTasks(m.Env)
	server := httptest.NewServer(http.FileServer(http.Dir(filepath.Join(m.Dir, "repository"))))
	t.Cleanup(server.Close)
	m.url = server.URL
	return m
}

// needing writes a chart with one Task, named after its release. Its version is the Task's too.
func (m *sharedRepository) needing(name, version, annotations string) string {
	return m.WriteChart(name, map[string]string{
		"Chart.yaml":       fmt.Sprintf("version: %s\nannotations: {%s}", version, annotations),
		"values.yaml":      "global: {version: " + version + "}",
		"templates/a.yaml": m.tasks.task("{{ .Release.Name }}", moment, ""),
	})
}

func (m *sharedRepository) publish(name, version, annotations string) {
	repository := filepath.Join(m.Dir, "repository")
	m.Helm(harness.Helm3, "package", m.needing(name, version, annotations), "--destination", repository)
	m.Helm(harness.Helm3, "repo", "index", repository)
}

// needs returns an annotation with one dependency.
func (m *sharedRepository) needs(name, versions string) string {
	return fmt.Sprintf(`hypper.cattle.io/shared-dependencies: '[{name: %s, version: "%s", repository: "%s"}]'`, name, versions, m.url)
}

// releases lists a namespace's releases as "name chart revision".
func (m *sharedRepository) releases(namespace string) []string {
	var releases []struct{ Name, Chart, Revision string }
	m.NoError(json.Unmarshal([]byte(m.Helm(harness.Helm3, "list", "--all", "-o", "json", "-n", namespace)), &releases))
	var lines []string
	for _, r := range releases {
		lines = append(lines, r.Name+" "+r.Chart+" "+r.Revision)
	}
	return lines
}

func (m *sharedRepository) deployAs(exit int, release, chart string, flags ...string) harness.Result {
	m.Helper()
	return m.StartCommand(harness.Program, append([]string{"deploy", release, chart, "-o", "json"}, flags...)...).ExpectReport(exit)
}

func TestSharedDependenciesAreReleasesOfTheirOwn(t *testing.T) {
	m := newSharedRepository(t)
	system := m.Namespace + "-system"
	m.DeleteAtEnd(harness.Resource("v1", "namespaces"), system)
	m.publish("roots", "1.0.0", "hypper.cattle.io/release-name: ca, catalog.cattle.io/namespace: "+system)
	for _, version := range []string{"1.2.0", "1.3.0", "2.0.0"} {
		m.publish("issuer", version, m.needs("roots", "*"))
	}
	m.needing("traces", "0.4.1", "")
	shop := m.needing("shop", "1.0.0", m.needs("issuer", "^1.2.0")+
		`, hypper.cattle.io/optional-dependencies: '[{name: traces, version: "~0.4.0", repository: "file://../traces"}]'`)

	planned := m.RunOnRelease(0, "plan", shop)
	m.Len(planned.Shared, 2)
	m.Deploy(0, shop, "--set=global.version=mine")
	m.Equal(append(append(inTurn("1.0.0", "ca"), inTurn("1.3.0", "issuer")...), inTurn("mine", "r")...), m.tasks.takeEvents())
	m.Equal([]string{"ca roots-1.0.0 1"}, m.releases(system))

	// A second application reuses the dependencies, though there is a newer version in its range.
	r := m.deployAs(0, "blog", m.needing("blog", "1.0.0", m.needs("issuer", ">=1.0.0")))
	m.Equal(inTurn("1.0.0", "blog"), m.tasks.takeEvents())
	m.Equal("reuse", r.Shared[1].Action)

	// Neither a rollback nor an uninstall removes a shared dependency.
	m.Deploy(1, shop, "--optional-deps=traces", "--set=global.broken=r")
	m.RunOnRelease(0, "uninstall")
	m.Equal([]string{"blog blog-1.0.0 1", "issuer issuer-1.3.0 1", "traces traces-0.4.1 1"}, m.releases(m.Namespace))

	warnings := m.StartCommand(harness.Program, "uninstall", "issuer", "-o", "json").ExpectReport(0).Warnings
	m.Equal([]string{"release " + m.Namespace + "/blog (blog 1.0.0) needs issuer >=1.0.0, and this release is uninstalled"}, warnings)
}

func TestTwoApplicationsAtOnceInstallTheirDependencyOnce(t *testing.T) {
	m := newSharedRepository(t)
	system := m.Namespace + "-system"
	m.DeleteAtEnd(harness.Resource("v1", "namespaces"), system)
	m.needing("issuer", "1.0.0", "hypper.cattle.io/namespace: "+system)
	chart := m.needing("app", "1.0.0", `hypper.cattle.io/shared-dependencies: '[{name: issuer, repository: "file://../issuer"}]'`)

	other := m.StartCommand(harness.Program, "deploy", "other", chart, "-o", "json")
	m.Deploy(0, chart)
	other.ExpectReport(0)

	m.Equal([]string{"issuer issuer-1.0.0 1"}, m.releases(system))
	events := m.tasks.takeEvents()
	requireOrder(m.Env, events, "ready issuer", "write r 1.0.0")
	requireOrder(m.Env, events, "ready issuer", "write other 1.0.0")
}

func TestSharedDependencyIsUpgradedOnlyOnRequestAndWithinEveryRange(t *testing.T) {
	m := newSharedRepository(t)
	m.publish("issuer", "1.0.0", "")
	m.publish("queue", "1.0.0", "")
	both := func(issuer string) string {
		return m.needing("shop", "1.0.0", fmt.Sprintf(`hypper.cattle.io/shared-dependencies:
	'[{name: queue, repository: "%[1]s"}, {name: issuer, version: "%[2]s", repository: "%[1]s"}]'`, m.url, issuer))
	}
	m.Helm(harness.Helm3, "repo", "add", "stale", m.url)
	m.Deploy(0, both("1.x"))
	m.deployAs(0, "blog", m.needing("blog", "1.0.0", m.needs("issuer", "<1.2.0")))
	for _, version := range []string{"1.1.0", "1.2.0"} {
		m.publish("issuer", version, "")
	}
	m.publish("queue", "1.1.0", "")
	m.tasks.takeEvents()

	m.Contains(m.Deploy(2, both("^1.1.0")).Cause.Remedy, "--upgrade-shared=issuer")
	conflict := m.Deploy(2, both("^1.2.0"), "--upgrade-shared").Cause.Message
	m.Contains(conflict, "shop 1.0.0 needs issuer ^1.2.0; release "+m.Namespace+"/blog (blog 1.0.0) needs issuer <1.2.0")
	unsound := m.WriteFile("shop/templates/bad.yaml", "{apiVersion: v1, kind: ConfigMap, metadata: {name: Bad_Name}}")
	m.Equal("ConfigMap/Bad_Name", m.Deploy(2, both("^1.1.0"), "--upgrade-shared").Cause.Resource)
	m.NoError(os.Remove(unsound))
	m.Empty(m.tasks.takeEvents(), "a refusal comes before any change")

	m.Deploy(0, both("^1.1.0"), "--upgrade-shared=issuer")
	m.Equal([]string{"blog blog-1.0.0 1", "issuer issuer-1.1.0 2", "queue queue-1.0.0 1", "r shop-1.0.0 2"}, m.releases(m.Namespace))

	r := m.deployAs(0, "issuer", "issuer", "--repo", m.url)
	m.Contains(r.Warnings, "release "+m.Namespace+"/blog (blog 1.0.0) needs issuer <1.2.0, and this release becomes 1.2.0")
}

func TestSharedDependencyThatFailsLeavesItsDependentUntouched(t *testing.T) {
	m := newSharedRepository(t)
	m.WriteChart("issuer", map[string]string{"values.yaml": "global: {broken: issuer}", "templates/a.yaml": m.tasks.task("issuer", 0, "")})
	shop := m.needing("shop", "1.0.0", `hypper.cattle.io/shared-dependencies: '[{name: issuer, repository: "file://../issuer"}]'`)

	r := m.Deploy(1, shop)
	m.Contains(r.Summary, "r was not touched, as its shared dependency issuer was not deployed")
	m.Equal("Task/issuer", r.Cause.Resource)
	m.Empty(m.releases(m.Namespace))

	m.Deploy(0, shop, "--no-shared-deps")
	m.Equal([]string{"r shop-1.0.0 1"}, m.releases(m.Namespace))

	// Nor is a release that Helm left as failed written over.
	other := m.WriteChart("other", map[string]string{"templates/a.yaml": "{apiVersion: v1, kind: ConfigMap, metadata: {name: Bad_Name}}"})
	m.Equal(1, m.StartCommand(harness.Helm3, "install", "issuer", other).WaitForExit())
	m.Contains(m.Deploy(2, shop).Cause.Message, "no revision of it is deployed")
}

func TestChartUsesAKindThatItsSharedDependencyBrings(t *testing.T) {
	e := harness.NewEnv(t)
	group := e.Namespace + ".example.com"
	e.DeleteAtEnd(harness.CRDs, "notes."+group)
	e.WriteChart("operator", map[string]string{"templates/crd.yaml": definition(group, "Note")})
	chart := e.WriteChart("c", map[string]string{
		"Chart.yaml": `annotations: {hypper.cattle.io/shared-dependencies: '[{name: operator, repository: "file://../operator"}]'}`,
		"templates/a.yaml": fmt.Sprintf(`{{ if not (.Capabilities.APIVersions.Has "%[1]s/v1") }}{{ fail "no operator" }}{{ end }}
{apiVersion: %[1]s/v1, kind: Note, metadata: {name: note, annotations: {progressive-helm.io/wait: never}}}`, group),
	})

	e.Equal("Note/note", e.RunOnRelease(0, "plan", chart).Plan.Changes[0].Resource)
	e.Deploy(0, chart)

	e.Contains(e.Objects(harness.Resource(group+"/v1", "notes")), "Note/note")
}
