package testcluster

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"sigs.k8s.io/kind/pkg/apis/config/v1alpha4"
	"sigs.k8s.io/kind/pkg/cluster"
	"sigs.k8s.io/kind/pkg/cluster/nodes"
	"sigs.k8s.io/kind/pkg/cluster/nodeutils"
)

// kind is a cluster of Docker containers.
type kind struct {
	provider  *cluster.Provider
	name, dir string
}

func dockerRuns(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, 20*time.Second)
	defer cancel()
	// The client answers --version with no engine behind it.
	if exec.CommandContext(ctx, "docker", "ps", "--quiet").Run() != nil {
		return errors.New("kind needs a running Docker engine, and `docker ps` fails")
	}
	return nil
}

func startKind(ctx context.Context, log io.Writer) (Cluster, error) {
	if err := dockerRuns(ctx); err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp("", "progressive-helm-kind-")
	if err != nil {
		return nil, err
	}
	k := &kind{provider: cluster.NewProvider(cluster.ProviderWithDocker()), name: fmt.Sprintf("progressive-helm-%d", os.Getpid()), dir: dir}
	fmt.Fprintf(log, "Starting the kind cluster %s; the first start pulls its image.\n", k.name)
	err = k.provider.Create(k.name,
		cluster.CreateWithV1Alpha4Config(&v1alpha4.Cluster{Nodes: []v1alpha4.Node{
			{Role: v1alpha4.ControlPlaneRole}, {Role: v1alpha4.WorkerRole}, {Role: v1alpha4.WorkerRole},
		}}),
		// Without a path of its own, kind would switch the user's current context.
		cluster.CreateWithKubeconfigPath(k.Kubeconfig()),
	)
	if err == nil {
		err = k.prepare(ctx)
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("starting kind: %w", err), k.Stop(ctx))
	}
	return k, nil
}

// prepare waits for the nodes and for DNS, and pulls the base image. kind's own
// wait covers only the control plane, and only warns when it runs out.
func (k *kind) prepare(ctx context.Context) error {
	all, err := k.provider.ListInternalNodes(k.name)
	if err != nil {
		return err
	}
	control, err := nodeutils.BootstrapControlPlaneNode(all)
	if err != nil {
		return err
	}
	for _, args := range [][]string{
		{"wait", "--for=condition=Ready", "nodes", "--all"},
		{"rollout", "status", "deployment/coredns", "--namespace=kube-system"},
	} {
		args = append(args, "--timeout=5m", "--kubeconfig=/etc/kubernetes/admin.conf")
		if err := control.CommandContext(ctx, "kubectl", args...).Run(); err != nil {
			return err
		}
	}
	return k.pull(ctx, BaseImage)
}

func (k *kind) LoadPostgres(ctx context.Context) error { return k.pull(ctx, PostgresImage) }

func (k *kind) pull(ctx context.Context, image string) error {
	return k.onEachNode(func(node nodes.Node) error { return node.CommandContext(ctx, "crictl", "pull", image).Run() })
}

func (k *kind) onEachNode(do func(nodes.Node) error) error {
	all, err := k.provider.ListInternalNodes(k.name)
	for _, node := range all {
		err = errors.Join(err, do(node))
	}
	return err
}

func (k *kind) String() string     { return "the kind cluster " + k.name }
func (k *kind) Kubeconfig() string { return filepath.Join(k.dir, "kubeconfig") }

func (k *kind) DeriveImage(ctx context.Context, name string, command ...string) error {
	words, err := json.Marshal(command)
	if err != nil {
		return err
	}
	build := exec.CommandContext(ctx, "docker", "build", "--tag", name, "-")
	build.Stdin = strings.NewReader(fmt.Sprintf("FROM %s\nCMD %s\n", BaseImage, words))
	if _, err := output(build); err != nil {
		return err
	}
	archive := filepath.Join(k.dir, "image.tar")
	if _, err := output(exec.CommandContext(ctx, "docker", "save", "--output", archive, name)); err != nil {
		return err
	}
	return k.onEachNode(func(node nodes.Node) error {
		file, err := os.Open(archive)
		if err != nil {
			return err
		}
		defer file.Close()
		return nodeutils.LoadImageArchive(node, file)
	})
}

func (k *kind) Stop(context.Context) error {
	return errors.Join(k.provider.Delete(k.name, k.Kubeconfig()), os.RemoveAll(k.dir))
}
