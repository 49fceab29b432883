//go:build e2e

package action

// What a release ships beside the image: an archive, which is built once, and a checkout.

import (
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"

	"github.com/progressive-helm/progressive-helm/e2e/harness"
)

// shippedVersion is the version that hack/e2e gives the archive.
const shippedVersion = "v1.2.3"

// archives returns the folder with this platform's archive and the checksums.
func archives() string { return filepath.Join(harness.SharedDir, "dist") }

// newCheckout copies what the actions and the plugin need to a folder outside the project.
func newCheckout(e *harness.Env) string {
	dir := filepath.Join(e.Dir, "the checkout")
	e.NoError(os.Mkdir(dir, 0o755))
	p := e.Command("cp", "-R", "go.mod", "go.sum", "cmd", "internal", "hack", "host", "action.yml", "plugin.yaml", "plugin.complete", dir)
	p.Dir = ".."
	p.MustRun()
	return dir
}

// pinRelease makes a checkout that of a release, whose archives the handler serves.
func pinRelease(e *harness.Env, checkout string, files http.Handler) string {
	server := httptest.NewServer(files)
	e.Cleanup(server.Close)
	image := "registry.example.com/progressive-helm@sha256:" + strings.Repeat("0", 64)
	e.Command(filepath.Join(checkout, "hack/pin"), shippedVersion, image, filepath.Join(archives(), "checksums.txt"), server.URL).MustRun()
	return checkout
}

func releasedCheckout(e *harness.Env) string {
	return pinRelease(e, newCheckout(e), http.FileServer(http.Dir(archives())))
}
