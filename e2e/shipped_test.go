//go:build e2e

package e2e

// What a release ships beside the image: an archive, which is built once, and a checkout.

import (
	"context"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"runtime"
	"strings"
)

const shippedVersion = "v1.2.3"

// output runs a command that must succeed.
func (p *process) output() string {
	p.w.Helper()
	p.w.NoError(p.Start())
	p.w.Zero(p.wait(), "the exit code")
	return strings.TrimSpace(p.stdout.String())
}

// archives returns the folder with this platform's archive and the checksums.
func archives() string { return filepath.Join(common, "dist") }

// buildArchive comes before the tests. It fills Go's cache for every later static build, several
// of which would otherwise compile everything at once.
func buildArchive(ctx context.Context) error {
	_, err := setUp(ctx, "../hack/archives", archives(), shippedVersion, runtime.GOOS+"/"+runtime.GOARCH)
	return err
}

// checkout copies what the actions and the plugin need to a folder outside the project.
func (w *world) checkout() string {
	dir := filepath.Join(w.dir, "the checkout")
	w.NoError(os.Mkdir(dir, 0o755))
	p := w.command("cp", "-R", "go.mod", "go.sum", "cmd", "internal", "hack", "host", "action.yml", "plugin.yaml", "plugin.complete", dir)
	p.Dir = ".."
	p.output()
	return dir
}

// released makes a checkout that of a release, whose archives the handler serves.
func (w *world) released(checkout string, files http.Handler) string {
	server := httptest.NewServer(files)
	w.Cleanup(server.Close)
	image := "registry.example.com/progressive-helm@sha256:" + strings.Repeat("0", 64)
	w.command(filepath.Join(checkout, "hack/pin"), shippedVersion, image, filepath.Join(archives(), "checksums.txt"), server.URL).output()
	return checkout
}

func (w *world) releasedCheckout() string {
	return w.released(w.checkout(), http.FileServer(http.Dir(archives())))
}
