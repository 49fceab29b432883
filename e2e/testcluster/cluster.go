// Package testcluster gives the end-to-end tests and the demo a real Kubernetes
// cluster. It never reads KUBECONFIG or the user's current context.
package testcluster

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
)

// BaseImage is the one image that every cluster can run.
const BaseImage = "busybox:1.35"

// PostgresImage has PostgreSQL's programs on its path, and a user 999.
const PostgresImage = "postgres:15"

// ErrNoImages says that the cluster cannot be given images.
var ErrNoImages = errors.New("images cannot be loaded into a cluster named by E2E_KUBECONFIG")

// Cluster is a running cluster with at least two nodes that take pods.
type Cluster interface {
	// String says what kind of cluster it is.
	fmt.Stringer
	// Kubeconfig returns the path of a kubeconfig for this cluster alone.
	Kubeconfig() string
	// DeriveImage gives the nodes an image that is BaseImage with another command.
	DeriveImage(ctx context.Context, name string, command ...string) error
	// LoadPostgres gives the nodes PostgresImage.
	LoadPostgres(ctx context.Context) error
	// Stop removes the cluster, if Start made it.
	Stop(ctx context.Context) error
}

// Start returns the cluster that E2E_KUBECONFIG names. Without that variable it
// starts one: kind where Docker runs, else the native one. E2E_CLUSTER, set to
// kind or native, overrides the choice.
func Start(ctx context.Context, log io.Writer) (Cluster, error) {
	if path := os.Getenv("E2E_KUBECONFIG"); path != "" {
		return useExisting(path)
	}
	switch choice := os.Getenv("E2E_CLUSTER"); choice {
	case "kind":
		return startKind(ctx, log)
	case "native":
		return startNative(ctx, log)
	case "":
	default:
		return nil, fmt.Errorf("E2E_CLUSTER is %q; use kind or native", choice)
	}
	noDocker := dockerRuns(ctx)
	if noDocker == nil {
		return startKind(ctx, log)
	}
	cluster, err := startNative(ctx, log)
	if err != nil {
		return nil, fmt.Errorf("no cluster could be started; start Docker, or name a cluster with E2E_KUBECONFIG\n  %w\n  %w", noDocker, err)
	}
	return cluster, nil
}

// Environment returns this process's environment for a command that must use only
// the given kubeconfig: without the HELM_* variables, which could overrule it.
func Environment(kubeconfig string) []string {
	env := slices.DeleteFunc(os.Environ(), func(variable string) bool { return strings.HasPrefix(variable, "HELM_") })
	return append(env, "KUBECONFIG="+kubeconfig)
}

// output runs a command and returns what it printed. Its errors quote stderr.
func output(command *exec.Cmd) (string, error) {
	var stderr bytes.Buffer
	command.Stderr = &stderr
	stdout, err := command.Output()
	if err != nil {
		return "", fmt.Errorf("%s: %w", strings.TrimSpace(stderr.String()), err)
	}
	return strings.TrimSpace(string(stdout)), nil
}
