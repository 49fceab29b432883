//go:build e2e

package commands

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/progressive-helm/progressive-helm/e2e/charts"
	"github.com/progressive-helm/progressive-helm/e2e/harness"
	"github.com/progressive-helm/progressive-helm/test/manual"
)

var (
	shopCommand   = regexp.MustCompile(`(?m)^progressive-helm (\w+ shop\b[^#\n]*)`)
	namespaceFlag = regexp.MustCompile(`(-n|--namespace) \w+`)
)

// Each page's commands run in turn on a release of two revisions, as the manual's examples suppose.
// Commands with a prompt come with their output, and have tests of their own.
func TestTheManualsCommandsWork(t *testing.T) {
	harness.Parallel(t)
	found := 0
	for page, text := range manual.Pages(t, "..") {
		commands := shopCommand.FindAllStringSubmatch(text, -1)
		found += len(commands)
		if len(commands) == 0 {
			continue
		}
		t.Run(strings.ReplaceAll(page, "/", " "), func(t *testing.T) {
			e := harness.NewChaosEnv(t)
			agrees := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { _, _ = io.Copy(io.Discard, r.Body) }))
			defer agrees.Close()
			here := strings.NewReplacer("./chart", charts.Gradual, "examples/", "../examples/", "5m", "1s", "prod.yaml", e.WriteFile("prod.yaml", "replicas: 10"),
				"tests.xml", filepath.Join(e.Dir, "tests.xml"), "passwords.yaml", e.WriteFile("passwords.yaml", "password: open-sesame"), "'", "",
				"gates.yaml", e.WriteFile("gates.yaml", fmt.Sprintf("gates: [{name: smoke, webhook: {url: %q}}]", agrees.URL)))
			run := func(command string, version int) {
				args := strings.Fields(here.Replace(namespaceFlag.ReplaceAllString(command, "$1 "+e.Namespace)))
				if args[0] == "deploy" {
					args = append(args, fmt.Sprint("--set=version=v", version))
				}
				program := e.StartCommand(harness.Program, append(args, e.Flags...)...)
				code := program.WaitForExit()
				e.True(code == 0 || code == 1 && strings.Contains(program.StdoutText.String(), "shop is paused"), "%s exits with %d", command, code)
			}
			for range 2 {
				run("deploy shop ./chart --no-tests --no-hooks", 1)
			}
			for i, command := range commands {
				run(command[1], i+2)
			}
		})
	}
	require.Greater(t, found, 10)
}
