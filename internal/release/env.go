// Package release is the only importer of Helm's SDK. It loads and renders
// charts, writes objects as Helm does, and keeps Helm's records.
package release

import (
	"errors"
	"fmt"
	"io"
	"os"
	"sync"

	"github.com/spf13/pflag"
	"helm.sh/helm/v3/pkg/action"
	"helm.sh/helm/v3/pkg/chartutil"
	"helm.sh/helm/v3/pkg/cli"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/progressive-helm/progressive-helm/internal/cluster"
	"github.com/progressive-helm/progressive-helm/internal/manifest"
	"github.com/progressive-helm/progressive-helm/internal/report"
)

// Env is Helm's environment: the HELM_* variables and its global flags.
type Env struct {
	// Audience, if set, asks for a login with GitHub's OIDC token.
	Audience string

	settings *cli.EnvSettings
}

// NewEnv reads the HELM_* variables.
func NewEnv() *Env { return &Env{settings: cli.New()} }

// AddFlags adds Helm's global flags, such as --namespace and --kube-context.
func (e *Env) AddFlags(flags *pflag.FlagSet) {
	e.settings.AddFlags(flags)
	flags.Lookup("kube-token").DefValue = "" // help would show HELM_KUBETOKEN
}

// Namespace returns the namespace of the flag, the variable or the context.
func (e *Env) Namespace() string { return e.settings.Namespace() }

// HistoryMax returns the default number of revisions to keep.
func (e *Env) HistoryMax() int { return e.settings.MaxHistory }

// restConfig returns the client configuration for the cluster.
func (e *Env) restConfig() (*rest.Config, error) {
	getter := e.settings.RESTClientGetter()
	config, err := getter.ToRESTConfig()
	// With no kubeconfig at all, client-go falls back on localhost:8080.
	if raw, _ := getter.ToRawKubeConfigLoader().RawConfig(); err == nil && len(raw.Clusters) == 0 && config.Host == clientcmd.ClusterDefaults.Server {
		err = clientcmd.ErrEmptyConfig
	}
	if clientcmd.IsEmptyConfig(err) {
		err = errors.New("there is none, or it has no current context with a cluster")
	}
	if err != nil {
		return nil, report.Errorf(report.NoAccess, "cannot read the kubeconfig: %v", e.withoutCredentials(err)).
			Try("name a kubeconfig file with --kubeconfig or KUBECONFIG, and one of its contexts with --kube-context; `kubectl config get-contexts` lists them")
	}
	config.WrapTransport = nil // Helm's own wrapper repeats a few requests without a word
	return config, nil
}

// CheckName returns an error if Helm would not accept the release's name.
func CheckName(name string) error {
	if chartutil.ValidateReleaseName(name) != nil {
		return report.Errorf(report.InvalidInput, "%q is not a valid release name", name).
			Try("use at most 53 lower-case letters, digits, '-' and '.', with a letter or digit at each end")
	}
	return nil
}

// NameAndChart reads the arguments of `helm install`, which may ask for a name to be made.
func NameAndChart(args []string, generate bool, template string) (name, chart string, _ error) {
	return (&action.Install{GenerateName: generate, NameTemplate: template}).NameAndChart(args)
}

// Release is one Helm release in one cluster, which need not exist yet.
type Release struct {
	Name, Namespace string

	// Edits, if set, returns the manual edits of a live object, which Apply must not write over.
	Edits func(live *unstructured.Unstructured) []manifest.Edit

	env *Env
	// cluster is nil if the release is only to be rendered, with the assumed capabilities.
	cluster *cluster.Client
	assumed *chartutil.Capabilities
	config  *action.Configuration
	methods applyMethods
	// intact is true for each key whose object is known to need no ReturnFields.
	intact sync.Map
}

// Open prepares to work on a release. With --debug, Helm's log goes to log.
func (e *Env) Open(client *cluster.Client, namespace, name string, log io.Writer) (*Release, error) {
	r := &Release{Name: name, Namespace: namespace, env: e, cluster: client, config: &action.Configuration{}}
	debug := func(format string, args ...any) {
		if e.settings.Debug {
			fmt.Fprintf(log, format+"\n", args...)
		}
	}
	err := r.config.Init(clientGetter{e.settings.RESTClientGetter(), client}, r.Namespace, os.Getenv("HELM_DRIVER"), debug)
	if err == nil && client != nil {
		err = r.keepApplyMethods()
	}
	if err != nil {
		return nil, report.Errorf(report.InvalidInput, "cannot open Helm's storage: %v", err).Try("check HELM_DRIVER")
	}
	return r, nil
}

// clientGetter sends Helm's own requests, for its records and for lookup, through our transport.
type clientGetter struct {
	genericclioptions.RESTClientGetter
	client *cluster.Client
}

func (t clientGetter) ToRESTConfig() (*rest.Config, error) { return t.client.Config(), nil }
