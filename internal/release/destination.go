package release

import (
	"cmp"
	"errors"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"k8s.io/client-go/rest"

	"github.com/progressive-helm/progressive-helm/internal/login"
	"github.com/progressive-helm/progressive-helm/internal/report"
)

// Destination is where the flags, the variables and the kubeconfig lead.
type Destination struct {
	Namespace string
	// Server is the API server's URL, and Cluster the kubeconfig's name for it.
	Server, Cluster string
	// Config leads there, with the Login. That is nil if the kubeconfig's own credentials serve.
	Config *rest.Config
	Login  *login.Login
	// Secrets lists the credentials that are in the kubeconfig itself, and those of a login.
	Secrets []string
	// Err says why no cluster is named. Only the namespace is then known.
	Err error
	// NoLogin says why there is no way to get the credentials for a cluster that is named.
	NoLogin error
}

// Destination reads the kubeconfig, and sends no request.
func (e *Env) Destination() Destination {
	d := Destination{Namespace: e.Namespace()}
	if d.Config, d.Err = e.restConfig(); d.Err != nil {
		return d
	}
	d.Server, d.Secrets = d.Config.Host, credentials(d.Config)
	if d.Login, d.NoLogin = login.For(d.Config, e.Audience); d.Login != nil {
		d.Config, d.Secrets = d.Login.Apply(d.Config), append(d.Secrets, d.Login.Secrets...)
	}
	d.Secrets = slices.DeleteFunc(d.Secrets, func(s string) bool { return s == "" })
	raw, _ := e.settings.RESTClientGetter().ToRawKubeConfigLoader().RawConfig()
	if context := raw.Contexts[cmp.Or(e.settings.KubeContext, raw.CurrentContext)]; context != nil {
		d.Cluster = context.Cluster
	}
	return d
}

// credentials returns the secrets in a client configuration.
func credentials(config *rest.Config) []string {
	key, _ := os.ReadFile(config.KeyFile)
	all := []string{config.BearerToken, config.Password, string(config.KeyData), string(key)}
	if config.AuthProvider != nil {
		for name, value := range config.AuthProvider.Config {
			if report.SecretName(name) {
				all = append(all, value)
			}
		}
	}
	if config.ExecProvider != nil {
		for _, variable := range config.ExecProvider.Env {
			if report.SecretName(variable.Name) {
				all = append(all, variable.Value)
			}
		}
	}
	return all
}

// listQuote fits the message for a name that is used twice, which goes on to print every user.
var listQuote = regexp.MustCompile(`(?s)(duplicate name ".*?") in list: .*`)

// withoutCredentials takes out of a kubeconfig's error any quotation of the file, and
// any content that was given where a path belongs.
func (e *Env) withoutCredentials(err error) error {
	paths := append(filepath.SplitList(os.Getenv("KUBECONFIG")), e.settings.KubeConfig)
	raw, _ := e.settings.RESTClientGetter().ToRawKubeConfigLoader().RawConfig()
	for _, user := range raw.AuthInfos {
		paths = append(paths, user.ClientKey, user.TokenFile)
	}
	const longestPath = 200
	contents := slices.DeleteFunc(paths, func(path string) bool { return len(path) <= longestPath && !strings.Contains(path, "\n") })
	text := yamlQuote.ReplaceAllString(listQuote.ReplaceAllString(err.Error(), "$1"), "$1 "+report.Redacted)
	return redactValues(errors.New(text), contents)
}
