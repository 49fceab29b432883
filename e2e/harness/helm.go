//go:build e2e

package harness

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

// Helm runs a stock Helm, which must succeed, and returns its stdout.
func (e *Env) Helm(path string, args ...string) string {
	e.Helper()
	p := e.StartCommand(path, args...)
	e.Zero(p.WaitForExit(), "Helm's exit code")
	return p.StdoutText.String()
}

// HelmUpgrade installs or upgrades the release with the stock Helm at the path.
func (e *Env) HelmUpgrade(path, chart string, flags ...string) {
	e.Helper()
	e.Helm(path, append(append([]string{"upgrade", "--install", "r", chart}, e.Flags...), flags...)...)
}

// History returns the status of each revision, as Helm lists them.
func (e *Env) History() []string {
	var revisions []struct{ Status string }
	e.NoError(json.Unmarshal([]byte(e.Helm(Helm3, "history", "r", "-o", "json")), &revisions))
	var statuses []string
	for _, revision := range revisions {
		statuses = append(statuses, revision.Status)
	}
	return statuses
}

// WriteChart writes a chart's files, and returns its folder. A Chart.yaml gets its API version,
// its folder's name and version 1.0.0, and is made if it is missing.
func (e *Env) WriteChart(name string, files map[string]string) string {
	root := filepath.Join(e.Dir, name)
	write := func(path, content string) {
		e.NoError(os.MkdirAll(filepath.Dir(path), 0o700))
		e.NoError(os.WriteFile(path, []byte(strings.ReplaceAll(content, "\t", "  ")), 0o600))
	}
	for path, content := range files {
		write(filepath.Join(root, path), content)
	}
	for path := range files {
		if folder, _, isTemplate := strings.Cut(path, "templates/"); isTemplate {
			header := fmt.Sprintf("apiVersion: v2\nname: %s\n", filepath.Base(filepath.Join(root, folder)))
			if !strings.HasPrefix(files[folder+"Chart.yaml"], "version:") {
				header += "version: 1.0.0\n"
			}
			write(filepath.Join(root, folder, "Chart.yaml"), header+files[folder+"Chart.yaml"])
		}
	}
	return root
}
