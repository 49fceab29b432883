package testcluster

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"path/filepath"
)

// NativeAddress is where the native cluster's API server finds what `native.sh run` has started.
const NativeAddress = "10.200.0.1"

// native is the cluster that native.sh runs straight on the host.
type native struct {
	script, kubeconfig string
	// borrowed is set if it was running already, and so is not ours to stop.
	borrowed bool
}

func startNative(ctx context.Context, log io.Writer) (Cluster, error) {
	root, err := ProjectRoot(ctx)
	if err != nil {
		return nil, err
	}
	n := &native{script: filepath.Join(root, "e2e", "testcluster", "native.sh")}
	if _, err := n.run(ctx, "check"); err != nil {
		return nil, err
	}
	_, err = n.run(ctx, "running")
	if n.borrowed = err == nil; !n.borrowed {
		fmt.Fprintln(log, "Starting the native cluster; the first start installs its packages.")
	}
	if n.kubeconfig, err = n.run(ctx, "up"); err != nil {
		return nil, errors.Join(err, n.Stop(context.WithoutCancel(ctx)))
	}
	return n, nil
}

// IsNative reports whether the cluster is the native one, even if it was named by its kubeconfig.
func IsNative(ctx context.Context, c Cluster) bool {
	root, err := ProjectRoot(ctx)
	n := &native{script: filepath.Join(root, "e2e", "testcluster", "native.sh")}
	if _, notRunning := n.run(ctx, "running"); err != nil || notRunning != nil {
		return false
	}
	kubeconfig, _ := n.run(ctx, "kubeconfig")
	return kubeconfig == c.Kubeconfig()
}

func (n *native) run(ctx context.Context, args ...string) (string, error) {
	return output(exec.CommandContext(ctx, n.script, args...))
}

func (*native) String() string       { return "the native cluster" }
func (n *native) Kubeconfig() string { return n.kubeconfig }

func (n *native) DeriveImage(ctx context.Context, name string, command ...string) error {
	_, err := n.run(ctx, append([]string{"pack", name, "--"}, command...)...)
	return err
}

func (n *native) LoadPostgres(ctx context.Context) error {
	_, err := n.run(ctx, "postgres", "docker.io/library/"+PostgresImage)
	return err
}

func (n *native) Stop(ctx context.Context) error {
	if n.borrowed {
		return nil
	}
	_, err := n.run(ctx, "down")
	return err
}

// ProjectRoot returns the folder of the project's go.mod.
func ProjectRoot(ctx context.Context) (string, error) {
	path, err := output(exec.CommandContext(ctx, "go", "env", "GOMOD"))
	return filepath.Dir(path), err
}
