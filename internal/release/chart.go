package release

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"

	"helm.sh/helm/v3/pkg/action"
	"helm.sh/helm/v3/pkg/chart"
	"helm.sh/helm/v3/pkg/chart/loader"
	"helm.sh/helm/v3/pkg/chartutil"
	"helm.sh/helm/v3/pkg/downloader"
	"helm.sh/helm/v3/pkg/getter"
	"helm.sh/helm/v3/pkg/registry"
	"k8s.io/client-go/transport"

	"github.com/progressive-helm/progressive-helm/internal/errtext"
	"github.com/progressive-helm/progressive-helm/internal/report"
)

// Source says where a chart is and how to fetch it.
type Source struct {
	// Chart is a folder, an archive, a URL, REPO/NAME or an oci:// reference.
	Chart   string
	Version string
	Repo    string
	Devel   bool

	Username, Password        string
	PassCredentials           bool
	CAFile, CertFile, KeyFile string
	InsecureSkipTLSVerify     bool
	PlainHTTP                 bool

	Verify           bool
	Keyring          string
	DependencyUpdate bool
}

// Chart is a loaded chart with the user's values.
type Chart struct {
	source Source
	// path is the chart's place on this machine, after any download.
	path       string
	downloaded bool
	chart      *chart.Chart
	values     map[string]any
	// secret has the values of each secret file.
	secret []map[string]any
}

// String gives the chart's name and version.
func (c *Chart) String() string { return c.chart.Name() + " " + c.chart.Metadata.Version }

// Deprecated reports whether the chart's authors have given it up.
func (c *Chart) Deprecated() bool { return c.chart.Metadata.Deprecated }

// Load fetches and reads a chart and its values. It does not use the cluster.
func (e *Env) Load(ctx context.Context, source Source, given Values, log io.Writer) (*Chart, error) {
	return withMemoryLimit(ctx, "reading the chart and its values", func(ctx context.Context) (*Chart, error) { return e.load(ctx, source, given, log) })
}

func (e *Env) load(ctx context.Context, source Source, given Values, log io.Writer) (_ *Chart, err error) {
	c := &Chart{source: source, downloaded: isDownloaded(source)}
	if c.values, c.secret, err = e.readValues(ctx, given, log); err != nil {
		return nil, err
	}
	logins, err := e.registryClient(source, log)
	if err == nil {
		c.path, err = e.locate(source, logins)
	}
	if err != nil {
		return nil, source.notFound(err)
	}
	if c.chart, err = c.read(log); err != nil {
		return nil, err
	}
	if c.chart.Metadata.Type == "library" {
		return nil, report.Errorf(report.InvalidInput, "%s is a library chart, which has nothing to install", c).
			Try("deploy a chart that depends on it")
	}

	err = action.CheckDependencies(c.chart, c.chart.Metadata.Dependencies)
	if err != nil && source.DependencyUpdate {
		manager := downloader.Manager{
			Out: log, ChartPath: c.path, Keyring: source.Keyring, Getters: getter.All(e.settings), RegistryClient: logins,
			RepositoryConfig: e.settings.RepositoryConfig, RepositoryCache: e.settings.RepositoryCache,
		}
		if err = manager.Update(); err == nil {
			if c.chart, err = c.read(log); err != nil {
				return nil, err
			}
		}
	}
	if err != nil {
		return nil, report.Errorf(report.InvalidInput, "the chart lacks dependencies: %v", err).
			Try("run `helm dependency build`, or pass --dependency-update")
	}
	return c, nil
}

// notFound explains why a chart could not be located, by the form in which the chart was named.
func (s Source) notFound(err error) *report.Cause {
	const (
		local   = "check the path, which starts from the current folder; in CI, check the repository out first"
		private = "for a private chart, pass --username and --password"
	)
	cause := report.Errorf(report.InvalidInput, "cannot get the chart: %v", err)
	switch _, missing := os.Stat(s.Chart); {
	case missing == nil:
		return cause.Try("check --verify, --keyring and the TLS files, if you have given any")
	case s.Repo != "" || strings.Contains(s.Chart, "://"):
		return cause.Try("check the chart's address, name and --version; %s, or use `helm registry login`", private)
	case filepath.IsAbs(s.Chart) || strings.HasPrefix(s.Chart, "."):
		return cause.Try(local)
	case !strings.Contains(s.Chart, "/"):
		cause.Message = fmt.Sprintf("cannot get the chart: path %q not found", s.Chart)
		return cause.Try("%s; for a chart in a repository, write REPO/NAME or pass --repo", local)
	}
	cause.Message = fmt.Sprintf("cannot get the chart: path %q not found, and as REPO/NAME: %v", s.Chart, err)
	return cause.Try("%s; for a chart in a repository, run `helm repo add` and `helm repo update`, and check the name and --version; %s", local, private)
}

// read returns a new copy of the chart.
func (c *Chart) read(log io.Writer) (*chart.Chart, error) {
	const tooLarge = "remove or shrink the files, or list those that the chart does not need in .helmignore"
	refuse := func(err error, remedy string) error {
		return report.Errorf(report.InvalidInput, "cannot read the chart %s: %v", c.source.Chart, err).Try("%s", remedy)
	}
	if err := checkChartSize(c.path); err != nil {
		return nil, refuse(err, tooLarge)
	}
	loaded, err := loader.Load(c.path)
	switch {
	case err == nil:
		mergeDefaults(loaded, log)
		return loaded, nil
	case errtext.ChartTooLarge(err):
		return nil, refuse(err, tooLarge)
	}
	return nil, refuse(err, "name a folder with a Chart.yaml, or a packaged chart; `helm lint` says more")
}

// mergeDefaults gives each chart the later documents of its values.yaml too. A fault in
// such a document is no error, as Helm 3 takes such a chart, and its user may not be able to mend it.
func mergeDefaults(c *chart.Chart, log io.Writer) {
	for _, file := range c.Raw {
		if file.Name != chartutil.ValuesfileName {
			continue
		}
		name := c.ChartFullPath() + "/" + file.Name
		if documents, err := parseValues(file.Data); err != nil {
			fmt.Fprintf(log, "only the first YAML document of %s is read: %v\n", name, err)
		} else if len(documents) > 0 {
			c.Values = mergeDocuments(name, documents, log)
		}
	}
	for _, sub := range c.Dependencies() {
		mergeDefaults(sub, log)
	}
}

func (e *Env) locate(s Source, logins *registry.Client) (string, error) {
	// Only an action can give ChartPathOptions a registry client.
	options := action.NewInstall(&action.Configuration{RegistryClient: logins}).ChartPathOptions
	options.Version, options.RepoURL = s.Version, s.Repo
	options.Username, options.Password, options.PassCredentialsAll = s.Username, s.Password, s.PassCredentials
	options.CaFile, options.CertFile, options.KeyFile = s.CAFile, s.CertFile, s.KeyFile
	options.InsecureSkipTLSverify, options.PlainHTTP = s.InsecureSkipTLSVerify, s.PlainHTTP
	options.Verify, options.Keyring = s.Verify, s.Keyring
	if s.Version == "" && s.Devel {
		options.Version = ">0.0.0-0"
	}
	return options.LocateChart(s.Chart, e.settings)
}

func (e *Env) registryClient(s Source, log io.Writer) (*registry.Client, error) {
	options := []registry.ClientOption{
		registry.ClientOptEnableCache(true),
		registry.ClientOptWriter(log),
		registry.ClientOptCredentialsFile(e.settings.RegistryConfig),
		registry.ClientOptBasicAuth(s.Username, s.Password),
	}
	if s.PlainHTTP {
		options = append(options, registry.ClientOptPlainHTTP())
	}
	if s.InsecureSkipTLSVerify {
		s.CAFile = "" // Helm takes both; client-go refuses the pair.
	}
	tls, err := transport.TLSConfigFor(&transport.Config{TLS: transport.TLSConfig{
		CAFile: s.CAFile, CertFile: s.CertFile, KeyFile: s.KeyFile, Insecure: s.InsecureSkipTLSVerify,
	}})
	if err != nil {
		return nil, fmt.Errorf("reading the TLS files: %w", err)
	}
	if tls != nil {
		client := &http.Client{Transport: &http.Transport{TLSClientConfig: tls, Proxy: http.ProxyFromEnvironment}}
		options = append(options, registry.ClientOptHTTPClient(client))
	}
	return registry.NewClient(options...)
}
