//go:build e2e

package harness

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/progressive-helm/progressive-helm/e2e/testcluster"
)

// Main sets these before any test starts.
var (
	// Cluster is the kind cluster. RESTConfig, Client and Dynamic reach it as its administrator.
	Cluster    testcluster.Cluster
	RESTConfig *rest.Config
	Client     kubernetes.Interface
	Dynamic    dynamic.Interface
	// Program is the path of the program under test.
	Program string
	// Helm3 and Helm4 are the paths of stock Helm.
	Helm3 string
	Helm4 string
	// SharedDir is the folder that hack/e2e makes for all packages, with the program and its archive.
	SharedDir string
)

// Main runs a package's tests, and returns their exit code. They run in the folder e2e,
// where all of their relative paths start.
func Main(m *testing.M) int {
	if err := setUp(context.Background()); err != nil {
		fmt.Fprintln(os.Stderr, "e2e:", err)
		return 1
	}
	return m.Run()
}

func setUp(ctx context.Context) (err error) {
	SharedDir = os.Getenv("E2E_SHARED_DIR")
	if SharedDir == "" {
		return errors.New("the program has not been built: use `make e2e`, with E2E_TOPIC and E2E_FLAGS to pick tests")
	}
	Program = filepath.Join(SharedDir, "progressive-helm")
	Cluster, err = testcluster.Find()
	if err != nil {
		return err
	}
	RESTConfig = Cluster.Config
	Client = kubernetes.NewForConfigOrDie(RESTConfig)
	Dynamic = dynamic.NewForConfigOrDie(RESTConfig)

	if err := os.Chdir("../.."); err != nil {
		return err
	}
	var err3, err4 error
	Helm3, err3 = ToolOutput(ctx, "../hack/tool", "helm3")
	Helm4, err4 = ToolOutput(ctx, "../hack/tool", "helm4")
	// hack/e2e looks for these logs, so a race fails the suite even in a run that is killed, or is expected to fail.
	errRace := os.Setenv("GORACE", "atexit_sleep_ms=0 log_path="+filepath.Join(SharedDir, "race"))
	if err := errors.Join(err3, err4, errRace); err != nil {
		return err
	}
	return beginSerialPhase()
}

// ToolOutput runs a command that belongs to no one test, and returns its stdout.
func ToolOutput(ctx context.Context, name string, args ...string) (string, error) {
	command := exec.CommandContext(ctx, name, args...)
	command.Stderr = os.Stderr
	out, err := command.Output()
	if err != nil {
		return "", fmt.Errorf("%s: %w", command, err)
	}
	return strings.TrimSpace(string(out)), nil
}
