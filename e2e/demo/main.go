// The demo installs the example chart, shows a good upgrade and a bad one that is
// caught early, and cleans up. `make demo` runs it on kind.
package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"strings"
	"syscall"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/progressive-helm/progressive-helm/e2e/testcluster"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "demo:", err)
		os.Exit(1)
	}
}

type demo struct {
	kubeconfig, namespace string
	client                kubernetes.Interface
}

func run(ctx context.Context) error {
	cluster, err := testcluster.Find()
	if err != nil {
		return err
	}
	client, err := kubernetes.NewForConfig(cluster.Config)
	if err != nil {
		return err
	}
	d := demo{kubeconfig: cluster.Kubeconfig, namespace: fmt.Sprintf("demo-%d", os.Getpid()), client: client}
	defer func() {
		fmt.Println("\n== Cleaning up")
		_ = client.CoreV1().Namespaces().Delete(context.WithoutCancel(ctx), d.namespace, metav1.DeleteOptions{}) // it may not have been made
	}()
	return d.show(ctx)
}

func (d demo) show(ctx context.Context) error {
	if err := d.deploy(ctx, "Install version 1", 0, "--create-namespace"); err != nil {
		return err
	}
	if err := d.deploy(ctx, "A good upgrade to version 2", 0, "--set", "version=v2"); err != nil {
		return err
	}
	before, err := d.pods(ctx)
	if err != nil {
		return err
	}
	if err := d.deploy(ctx, "A bad one: version 3 is Ready, but answers 404", 1, "--set", "version=v3,fault=wrong-answer"); err != nil {
		return err
	}
	after, err := d.pods(ctx)
	if err != nil {
		return err
	}
	if after != before {
		return fmt.Errorf("the bad release changed the pods from\n%sto\n%s", before, after)
	}
	fmt.Printf("\n== The cluster has the very pods that it had before the bad release\n\n%s", after)
	return nil
}

func (d demo) deploy(ctx context.Context, title string, wantExit int, flags ...string) error {
	args := append([]string{"deploy", "shop", "examples/web", "-n", d.namespace}, flags...)
	fmt.Printf("\n== %s\n\n$ progressive-helm %s\n", title, strings.Join(args, " "))
	command := exec.CommandContext(ctx, "bin/progressive-helm", args...)
	command.Stdout, command.Stderr = os.Stdout, os.Stderr
	command.Env = testcluster.Environment(d.kubeconfig)
	if err := command.Run(); command.ProcessState == nil {
		return err
	}
	if code := command.ProcessState.ExitCode(); code != wantExit {
		return fmt.Errorf("the exit code was %d, not %d", code, wantExit)
	}
	return nil
}

func (d demo) pods(ctx context.Context) (string, error) {
	pods, err := d.client.CoreV1().Pods(d.namespace).List(ctx, metav1.ListOptions{LabelSelector: "version"})
	if err != nil {
		return "", err
	}
	var list strings.Builder
	for _, pod := range pods.Items {
		if pod.DeletionTimestamp == nil { // a deploy may end while old pods stop
			fmt.Fprintf(&list, "  %s  %s  %s\n", pod.Name, pod.Labels["version"], pod.Status.Phase)
		}
	}
	return list.String(), nil
}
