//go:build e2e

package commands

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/progressive-helm/progressive-helm/e2e/charts"
	"github.com/progressive-helm/progressive-helm/e2e/harness"
)

var (
	shopCommand   = regexp.MustCompile(`(?m)^(?:\$ )?progressive-helm (\w+ shop\b[^#\n]*)`)
	namespaceFlag = regexp.MustCompile(`(-n|--namespace) \w+`)
)

// Each page's commands run in turn on a release of seven revisions, as the manual's examples suppose.
func TestTheManualsCommandsWork(t *testing.T) {
	harness.Parallel(t)
	pages, _ := filepath.Glob("../docs/*.md")
	found := 0
	for _, page := range append(pages, "../README.md") {
		text, err := os.ReadFile(page)
		require.NoError(t, err)
		commands := shopCommand.FindAllStringSubmatch(string(text), -1)
		found += len(commands)
		if len(commands) == 0 {
			continue
		}
		t.Run(filepath.Base(page), func(t *testing.T) {
			e := harness.NewChaosEnv(t)
			agrees := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { _, _ = io.Copy(io.Discard, r.Body) }))
			defer agrees.Close()
			here := strings.NewReplacer("./chart", charts.Gradual, "examples/", "../examples/", "5m", "1s", "prod.yaml", e.WriteFile("prod.yaml", "replicas: 10"),
				"tests.xml", filepath.Join(e.Dir, "tests.xml"),
				"gates.yaml", e.WriteFile("gates.yaml", fmt.Sprintf("gates: [{name: smoke, webhook: {url: %q}}]", agrees.URL)))
			run := func(command string, version int) {
				args := strings.Fields(here.Replace(namespaceFlag.ReplaceAllString(command, "$1 "+e.Namespace)))
				if args[0] == "deploy" {
					args = append(args, fmt.Sprint("--set=version=v", version))
				}
				e.Zero(e.StartCommand(harness.Program, append(args, e.Flags...)...).WaitForExit(), command)
			}
			for range 7 {
				run("deploy shop ./chart --no-tests --no-hooks", 1)
			}
			for i, command := range commands {
				run(command[1], i+2)
			}
		})
	}
	require.Greater(t, found, 10)
}
