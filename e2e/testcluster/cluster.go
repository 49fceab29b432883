// Package testcluster is how the end-to-end tests, the demo and the benchmark use the kind cluster
// that hack/cluster starts for them. It never reads KUBECONFIG or the user's current context.
package testcluster

import (
	"errors"
	"os"
	"slices"
	"strings"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
)

// The images that hack/cluster loads into the workers.
const (
	BaseImage       = "busybox:1.35"
	NginxTag        = "1.22.1"
	PostgresImage   = "postgres:15"
	PrometheusImage = "prom/prometheus:v2.34.0"
)

// Cluster is a running kind cluster, with a control plane and two workers.
type Cluster struct {
	Name string
	// Kubeconfig is the path of a kubeconfig for this cluster alone.
	Kubeconfig string
	// Config is that kubeconfig's, with no limit on the rate of requests.
	Config *rest.Config
}

// Find returns the cluster that hack/cluster has given to this process.
func Find() (Cluster, error) {
	c := Cluster{Name: os.Getenv("E2E_CLUSTER"), Kubeconfig: os.Getenv("E2E_KUBECONFIG")}
	if c.Name == "" || c.Kubeconfig == "" {
		return c, errors.New("there is no cluster: use make, or put `hack/cluster run --all-images` before this command")
	}
	config, err := clientcmd.BuildConfigFromFlags("", c.Kubeconfig)
	if err != nil {
		return c, err
	}
	config.QPS = -1
	c.Config = config
	return c, nil
}

// Environment returns this process's environment for a command that must use only
// the given kubeconfig: without the HELM_* variables, which could overrule it.
func Environment(kubeconfig string) []string {
	env := slices.DeleteFunc(os.Environ(), func(variable string) bool { return strings.HasPrefix(variable, "HELM_") })
	return append(env, "KUBECONFIG="+kubeconfig)
}
