//go:build e2e

// Package e2e runs the built program against a real cluster, and judges it by
// what the cluster shows. docs/testing.md says how to run it.
package e2e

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

// What all tests share.
var (
	cluster      testcluster.Cluster
	config       *rest.Config
	client       kubernetes.Interface
	anyKind      dynamic.Interface
	program      string
	helm3, helm4 string
	// common is a folder that lasts as long as the tests do.
	common string
)

func TestMain(m *testing.M) {
	code, err := runAll(m)
	if err != nil {
		fmt.Fprintln(os.Stderr, "e2e:", err)
		code = 1
	}
	os.Exit(code)
}

func runAll(m *testing.M) (code int, err error) {
	ctx := context.Background()
	if cluster, err = testcluster.Find(); err != nil {
		return 0, err
	}
	config = cluster.Config
	client, anyKind = kubernetes.NewForConfigOrDie(config), dynamic.NewForConfigOrDie(config)

	if common, err = os.MkdirTemp("", "progressive-helm-e2e-"); err != nil {
		return 0, err
	}
	defer os.RemoveAll(common)
	program = filepath.Join(common, "progressive-helm")
	_, errBuild := setUp(ctx, "go", "build", "-race", "-trimpath", "-o", program, "../cmd/action")
	var err3, err4 error
	helm3, err3 = setUp(ctx, "../hack/tool", "helm3")
	helm4, err4 = setUp(ctx, "../hack/tool", "helm4")
	// A race must fail the tests even in a run that is killed, or that is expected to fail.
	errRace := os.Setenv("GORACE", "atexit_sleep_ms=0 log_path="+filepath.Join(common, "race"))
	if err := errors.Join(errBuild, err3, err4, errRace, buildArchive(ctx)); err != nil {
		return 0, err
	}
	return m.Run(), races()
}

// races returns what the race detector has found in any run of the program.
func races() error {
	logs, err := filepath.Glob(filepath.Join(common, "race.*"))
	for _, path := range logs {
		text, errRead := os.ReadFile(path)
		err = errors.Join(err, errRead, fmt.Errorf("the program has a data race:\n%s", text))
	}
	return err
}

func setUp(ctx context.Context, name string, args ...string) (string, error) {
	command := exec.CommandContext(ctx, name, args...)
	command.Stderr = os.Stderr
	out, err := command.Output()
	if err != nil {
		return "", fmt.Errorf("%s: %w", command, err)
	}
	return strings.TrimSpace(string(out)), nil
}
