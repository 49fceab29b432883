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
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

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
	if common, err = os.MkdirTemp("", "progressive-helm-e2e-"); err != nil {
		return 0, err
	}
	defer os.RemoveAll(common)
	defer func() { err = errors.Join(err, removeImage(ctx)) }()
	program = filepath.Join(common, "progressive-helm")
	_, errBuild := setUp(ctx, "go", "build", "-o", program, "../cmd/action")
	var err3, err4 error
	helm3, err3 = setUp(ctx, "../hack/tool", "helm3")
	helm4, err4 = setUp(ctx, "../hack/tool", "helm4")
	if err := errors.Join(errBuild, err3, err4, buildArchive(ctx)); err != nil {
		return 0, err
	}

	if cluster, err = testcluster.Start(ctx, os.Stderr); err != nil {
		return 0, err
	}
	defer func() { err = errors.Join(err, cluster.Stop(ctx)) }()
	interrupted := make(chan os.Signal, 1)
	signal.Notify(interrupted, os.Interrupt, syscall.SIGTERM)
	go func() {
		<-interrupted
		fmt.Fprintln(os.Stderr, "e2e: interrupted; stopping the cluster:", cluster.Stop(ctx))
		os.Exit(1)
	}()

	if config, err = clientcmd.BuildConfigFromFlags("", cluster.Kubeconfig()); err != nil {
		return 0, err
	}
	config.QPS = -1
	client, anyKind = kubernetes.NewForConfigOrDie(config), dynamic.NewForConfigOrDie(config)
	fmt.Fprintln(os.Stderr, "Testing on", cluster)
	return m.Run(), nil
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
