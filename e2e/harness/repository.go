//go:build e2e

package harness

import (
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"

	"github.com/google/go-containerregistry/pkg/registry"

	"github.com/progressive-helm/progressive-helm/e2e/charts"
)

// These flags log in to a server of ServeWithPassword.
const (
	UsernameFlag = "--username=reader"
	PasswordFlag = "--password=open-sesame"
)

// ServeWithPassword starts a server on loopback that wants the password.
func (e *Env) ServeWithPassword(handler http.Handler) string {
	server := httptest.NewServer(http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) {
		if name, word, _ := r.BasicAuth(); name != "reader" || word != "open-sesame" {
			rw.Header().Set("WWW-Authenticate", `Basic realm="charts"`)
			rw.WriteHeader(http.StatusUnauthorized)
			return
		}
		handler.ServeHTTP(rw, r)
	}))
	e.Cleanup(server.Close)
	return server.URL
}

// PackageEcho packages the echo chart in three versions, and returns their folder.
func (e *Env) PackageEcho() string {
	dir := filepath.Join(e.Dir, "charts")
	for _, version := range []string{"1.0.0", "1.1.0", "2.0.0-rc.1"} {
		e.Helm(Helm3, "package", charts.Echo, "--version", version, "--destination", dir)
	}
	return dir
}

// PushEcho starts a registry with the two stable versions from PackageEcho's folder, and returns its host.
func (e *Env) PushEcho(dir string) string {
	host := strings.TrimPrefix(e.ServeWithPassword(registry.New(registry.Logger(log.New(io.Discard, "", 0)))), "http://")
	for _, version := range []string{"1.0.0", "1.1.0"} {
		e.Helm(Helm3, "push", filepath.Join(dir, "echo-"+version+".tgz"), "oci://"+host+"/charts", "--plain-http", UsernameFlag, PasswordFlag)
	}
	return host
}
