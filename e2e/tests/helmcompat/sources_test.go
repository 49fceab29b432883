//go:build e2e

package helmcompat

// Where charts come from. No pod runs in these tests.

import (
	"fmt"
	"net/http"
	"path/filepath"
	"testing"

	"github.com/progressive-helm/progressive-helm/e2e/harness"
)

func deploysVersion(e *harness.Env, version, chart string, flags ...string) {
	e.Helper()
	e.Deploy(0, chart, flags...)
	e.Equal(version, e.Echoed()["chart"])
}

func TestChartFromAnArchiveOrARepository(t *testing.T) {
	e := harness.NewEnv(t)
	dir := e.PackageEcho()
	url := e.ServeWithPassword(http.FileServer(http.Dir(dir)))
	e.Helm(harness.Helm3, "repo", "index", dir)

	e.Contains(e.Deploy(2, "echo", "--repo", url, harness.UsernameFlag, "--password=wrong").Cause.Message, "401")
	deploysVersion(e, "1.0.0", filepath.Join(dir, "echo-1.0.0.tgz"))
	deploysVersion(e, "1.1.0", "echo", "--repo", url, harness.UsernameFlag, harness.PasswordFlag)
	deploysVersion(e, "2.0.0-rc.1", "echo", "--repo", url, harness.UsernameFlag, harness.PasswordFlag, "--devel")

	e.Helm(harness.Helm3, "repo", "add", "shop", url, harness.UsernameFlag, harness.PasswordFlag)
	deploysVersion(e, "1.0.0", "shop/echo", "--version=~1.0")

	e.WriteFile("charts/Chart.yaml", `{apiVersion: v2, name: parent, version: 1.0.0, dependencies: [{name: echo, version: 1.1.0, repository: "@shop"}]}`)
	e.Contains(e.Deploy(2, dir).Cause.Remedy, "--dependency-update")
	deploysVersion(e, "1.1.0", dir, "--dependency-update")
}

func TestChartFromARegistry(t *testing.T) {
	e := harness.NewEnv(t, "--plain-http")
	host := e.PushEcho(e.PackageEcho())
	chart := "oci://" + host + "/charts/echo"

	e.Contains(e.Deploy(2, chart).Cause.Remedy, "--password")
	deploysVersion(e, "1.1.0", chart, harness.UsernameFlag, harness.PasswordFlag)

	e.Helm(harness.Helm3, "registry", "login", host, "--plain-http", harness.UsernameFlag, harness.PasswordFlag)
	deploysVersion(e, "1.0.0", chart, "--version=1.0.0")
}

func TestSharedDependenciesFromPrivateSources(t *testing.T) {
	e := harness.NewEnv(t, "--plain-http")
	dir := e.PackageEcho()
	e.Helm(harness.Helm3, "repo", "index", dir)
	url := e.ServeWithPassword(http.FileServer(http.Dir(dir)))
	host := e.PushEcho(dir)
	needing := func(versions, repository string) string {
		return e.WriteChart("c", map[string]string{
			"Chart.yaml":       fmt.Sprintf(`annotations: {hypper.cattle.io/shared-dependencies: '[{name: echo, version: "%s", repository: "%s"}]'}`, versions, repository),
			"templates/a.yaml": "",
		})
	}

	e.Contains(e.Deploy(2, needing("~1.0", url), harness.UsernameFlag, harness.PasswordFlag).Cause.Message, "401", "the password is for the top chart's host")
	e.Helm(harness.Helm3, "repo", "add", "shop", url, harness.UsernameFlag, harness.PasswordFlag)
	deploysVersion(e, "1.0.0", needing("~1.0", "@shop"))

	e.Helm(harness.Helm3, "registry", "login", host, "--plain-http", harness.UsernameFlag, harness.PasswordFlag)
	deploysVersion(e, "1.1.0", needing("^1", "oci://"+host+"/charts"), "--upgrade-shared")
}
