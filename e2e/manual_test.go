//go:build e2e

package e2e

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
)

var (
	shopCommand   = regexp.MustCompile(`(?m)^(?:\$ )?progressive-helm (\w+ shop\b[^#\n]*)`)
	namespaceFlag = regexp.MustCompile(`(-n|--namespace) \w+`)
)

// Each page's commands run in turn on a release of seven revisions, as the manual's examples suppose.
func TestTheManualsCommandsWork(t *testing.T) {
	t.Parallel()
	pages, _ := filepath.Glob("../docs/*.md")
	found := 0
	for _, page := range append(pages, "../README.md") {
		text, err := os.ReadFile(page)
		require.NoError(t, err)
		commands := shopCommand.FindAllStringSubmatch(string(text), -1)
		if found += len(commands); len(commands) == 0 {
			continue
		}
		t.Run(filepath.Base(page), func(t *testing.T) {
			w := staged(t)
			agrees := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { _, _ = io.Copy(io.Discard, r.Body) }))
			defer agrees.Close()
			here := strings.NewReplacer("./chart", gradual, "examples/", "../examples/", "5m", "1s", "prod.yaml", w.file("prod.yaml", "replicas: 10"),
				"tests.xml", filepath.Join(w.dir, "tests.xml"),
				"gates.yaml", w.file("gates.yaml", fmt.Sprintf("gates: [{name: smoke, webhook: {url: %q}}]", agrees.URL)))
			run := func(command string, version int) {
				args := strings.Fields(here.Replace(namespaceFlag.ReplaceAllString(command, "$1 "+w.namespace)))
				if args[0] == "deploy" {
					args = append(args, fmt.Sprint("--set=version=v", version))
				}
				w.Zero(w.start(program, append(args, w.standing...)...).wait(), command)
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
