package release

import (
	"cmp"
	"slices"

	"k8s.io/client-go/rest"
)

// Destination is where the flags, the variables and the kubeconfig lead.
type Destination struct {
	Namespace string
	// Server is the API server's URL, and Cluster the kubeconfig's name for it.
	Server, Cluster string
	// Plugin is the program that the kubeconfig runs to get credentials, if any.
	Plugin string
	// Secrets holds the credentials that the kubeconfig itself has.
	Secrets []string
	// Err says why no cluster is named. Only the namespace is then known.
	Err error
}

// Destination reads the kubeconfig, and does not ask the cluster.
func (e *Env) Destination() Destination {
	d := Destination{Namespace: e.Namespace()}
	config, err := e.RESTConfig()
	if d.Err = err; err != nil {
		return d
	}
	d.Server, d.Secrets = config.Host, Credentials(config)
	if config.ExecProvider != nil {
		d.Plugin = config.ExecProvider.Command
	}
	raw, _ := e.settings.RESTClientGetter().ToRawKubeConfigLoader().RawConfig()
	if context := raw.Contexts[cmp.Or(e.settings.KubeContext, raw.CurrentContext)]; context != nil {
		d.Cluster = context.Cluster
	}
	return d
}

// Credentials returns the secrets that a way to a cluster holds.
func Credentials(config *rest.Config) []string {
	return slices.DeleteFunc([]string{config.BearerToken, config.Password, string(config.KeyData)}, func(s string) bool { return s == "" })
}
