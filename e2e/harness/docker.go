//go:build e2e

package harness

import (
	"fmt"
	"os"
	"strings"

	"github.com/progressive-helm/progressive-helm/e2e/testcluster"
)

// ImageLabel marks an image that hack/cluster is to remove with the cluster.
func ImageLabel() string { return "--label=e2e-cluster=" + Cluster.Name }

// Docker prepares a command of Docker's client, which needs the user's own environment to find its engine.
func (e *Env) Docker(args ...string) *Subprocess {
	p := e.Command("docker", args...)
	p.Env = os.Environ()
	return p
}

// DeriveImage gives the workers an image that runs a script in the base image.
func (e *Env) DeriveImage(name, script string) {
	build := e.Docker("build", "--quiet", ImageLabel(), "--tag", name, "-")
	build.Stdin = strings.NewReader(fmt.Sprintf("FROM %s\nCMD [\"sh\", \"-c\", %q]\n", testcluster.BaseImage, script))
	build.MustRun()
	load := e.Command("../hack/cluster", "load", name)
	load.Env = os.Environ()
	load.MustRun()
}
