//go:build e2e

package e2e

// Where charts come from. No pod runs in these tests.

import (
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/registry"
)

const user, password = "--username=reader", "--password=open-sesame"

// serve starts a server on loopback that wants the password.
func (w *world) serve(handler http.Handler) string {
	server := httptest.NewServer(http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) {
		if name, word, _ := r.BasicAuth(); name != "reader" || word != "open-sesame" {
			rw.Header().Set("WWW-Authenticate", `Basic realm="charts"`)
			rw.WriteHeader(http.StatusUnauthorized)
			return
		}
		handler.ServeHTTP(rw, r)
	}))
	w.Cleanup(server.Close)
	return server.URL
}

// pack packages the echo chart in three versions, and returns their folder.
func (w *world) pack() string {
	dir := filepath.Join(w.dir, "charts")
	for _, version := range []string{"1.0.0", "1.1.0", "2.0.0-rc.1"} {
		w.helm(helm3, "package", echo, "--version", version, "--destination", dir)
	}
	return dir
}

// push starts a registry with the two stable versions that pack has made, and returns its host.
func (w *world) push(dir string) string {
	host := strings.TrimPrefix(w.serve(registry.New(registry.Logger(log.New(io.Discard, "", 0)))), "http://")
	for _, version := range []string{"1.0.0", "1.1.0"} {
		w.helm(helm3, "push", filepath.Join(dir, "echo-"+version+".tgz"), "oci://"+host+"/charts", "--plain-http", user, password)
	}
	return host
}

func (w *world) deploysVersion(version, chart string, flags ...string) {
	w.Helper()
	w.deploy(0, chart, flags...)
	w.Equal(version, w.echoed()["chart"])
}

func TestChartFromAnArchiveOrARepository(t *testing.T) {
	w := newWorld(t)
	dir := w.pack()
	url := w.serve(http.FileServer(http.Dir(dir)))
	w.helm(helm3, "repo", "index", dir)

	w.Contains(w.deploy(2, "echo", "--repo", url, user, "--password=wrong").Cause.Message, "401")
	w.deploysVersion("1.0.0", filepath.Join(dir, "echo-1.0.0.tgz"))
	w.deploysVersion("1.1.0", "echo", "--repo", url, user, password)
	w.deploysVersion("2.0.0-rc.1", "echo", "--repo", url, user, password, "--devel")

	w.helm(helm3, "repo", "add", "shop", url, user, password)
	w.deploysVersion("1.0.0", "shop/echo", "--version=~1.0")

	w.file("charts/Chart.yaml", `{apiVersion: v2, name: parent, version: 1.0.0, dependencies: [{name: echo, version: 1.1.0, repository: "@shop"}]}`)
	w.Contains(w.deploy(2, dir).Cause.Remedy, "--dependency-update")
	w.deploysVersion("1.1.0", dir, "--dependency-update")
}

func TestChartFromARegistry(t *testing.T) {
	w := newWorld(t, "--plain-http")
	host := w.push(w.pack())
	chart := "oci://" + host + "/charts/echo"

	w.Contains(w.deploy(2, chart).Cause.Remedy, "--password")
	w.deploysVersion("1.1.0", chart, user, password)

	w.helm(helm3, "registry", "login", host, "--plain-http", user, password)
	w.deploysVersion("1.0.0", chart, "--version=1.0.0")
}

func TestSharedDependenciesFromPrivateSources(t *testing.T) {
	w := newWorld(t, "--plain-http")
	dir := w.pack()
	w.helm(helm3, "repo", "index", dir)
	url := w.serve(http.FileServer(http.Dir(dir)))
	host := w.push(dir)
	needing := func(versions, repository string) string {
		return w.chart("c", map[string]string{
			"Chart.yaml":       fmt.Sprintf(`annotations: {hypper.cattle.io/shared-dependencies: '[{name: echo, version: "%s", repository: "%s"}]'}`, versions, repository),
			"templates/a.yaml": "",
		})
	}

	w.Contains(w.deploy(2, needing("~1.0", url), user, password).Cause.Message, "401", "the password is for the top chart's host")
	w.helm(helm3, "repo", "add", "shop", url, user, password)
	w.deploysVersion("1.0.0", needing("~1.0", "@shop"))

	w.helm(helm3, "registry", "login", host, "--plain-http", user, password)
	w.deploysVersion("1.1.0", needing("^1", "oci://"+host+"/charts"), "--upgrade-shared")
}
