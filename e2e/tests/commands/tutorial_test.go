//go:build e2e

package commands

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"k8s.io/client-go/tools/clientcmd"

	"github.com/progressive-helm/progressive-helm/e2e/harness"
	"github.com/progressive-helm/progressive-helm/test/manual"
)

var (
	// example is a command after a prompt, with the lines of output that a page shows for it.
	example = regexp.MustCompile("(?m)^\\$ (.*)\n((?:[^$`\n].*\n|\n)*)")
	// varies fits what differs from run to run: times, ages, generated names, the padding of columns,
	// and the free retry of a test whose Service was not routable yet.
	varies = regexp.MustCompile(`\d[\d.]* s\b|\d+ min |\b(\d+[ms])+\b|-[b-df-hj-np-tv-z2-9]{5,10}\b|, \d+ only on a retry| +`)
)

// A newcomer types these pages' commands into the shell of `make shell`, and must see what the pages show.
func TestTheTutorialAndTheReadmeShowWhatHappens(t *testing.T) {
	harness.Parallel(t)
	pages := manual.Pages(t, "..")
	for _, page := range []string{"README.md", "docs/tutorial.md"} {
		t.Run(filepath.Base(page), func(t *testing.T) {
			e := harness.NewEnv(t)
			variables := newcomersMachine(e)
			examples := example.FindAllStringSubmatch(pages[page], -1)
			e.GreaterOrEqual(len(examples), 4)
			for _, match := range examples {
				command, shown := match[1], match[2]
				shell := e.Command("hack/shell", "-c", command+" 2>&1")
				shell.Dir, shell.Env = "..", append(shell.Env, variables...)
				e.NoError(shell.Start())
				code, output := shell.WaitForExit(), shell.StdoutText.String()
				e.Log(output)

				e.Equal(strings.Contains(shown, "✗"), code != 0, "the exit code is %d", code)
				printed := strings.Split(varies.ReplaceAllString(output, ""), "\n")
				for line := range strings.SplitSeq(strings.ReplaceAll(shown, "…\n", ""), "\n") {
					e.Contains(printed, varies.ReplaceAllString(line, ""), "the page shows %q", line)
				}
			}
		})
	}
}

// newcomersMachine returns the variables of a machine that has the program, helm and kubectl, and
// on which Helm's own variables lead to another cluster. The test's namespace stands for the default one.
func newcomersMachine(e *harness.Env) []string {
	config, err := clientcmd.LoadFromFile(harness.Cluster.Kubeconfig)
	e.NoError(err)
	config.Contexts[config.CurrentContext].Namespace = e.Namespace
	kubeconfig := filepath.Join(e.Dir, "kubeconfig")
	e.NoError(clientcmd.WriteToFile(*config, kubeconfig))

	e.WriteFile("kubectl", fmt.Sprintf("#!/bin/sh\nexec docker exec %s-control-plane kubectl --kubeconfig=/etc/kubernetes/admin.conf -n %s \"$@\"\n",
		harness.Cluster.Name, e.Namespace))
	path := strings.Join([]string{e.Dir, filepath.Dir(harness.Program), filepath.Dir(harness.Helm4), os.Getenv("PATH")}, ":")
	return []string{"PATH=" + path, "E2E_KUBECONFIG=" + kubeconfig, "HELM_NAMESPACE=elsewhere", "HELM_KUBECONTEXT=elsewhere"}
}
