// Package login gets a cluster's tokens in process: from GitHub, or in place of a kubeconfig's program
// that is missing. It uses only the credentials that variables name. It searches for no others, and asks no
// metadata service.
package login

import (
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/pflag"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd/api"

	"github.com/progressive-helm/progressive-helm/internal/container"
	"github.com/progressive-helm/progressive-helm/internal/report"
)

// Login is a way to get tokens.
type Login struct {
	// Secrets lists the credentials that it proves itself with.
	Secrets []string

	// issuer names who gives the tokens. If none comes, remedy says what to check, and if the cluster takes none, trust does.
	issuer, remedy, trust string
	fetch                 fetch
}

// standIns has, by a program's name, the login that does the program's work, or why there is none.
var standIns = map[string]func(plugin) (*Login, *report.Cause){
	"aws":                    awsCLI,
	"aws-iam-authenticator":  awsAuthenticator,
	"gke-gcloud-auth-plugin": gke,
}

// For returns the login to use, or nil if the configuration's own credentials serve. With an
// audience, that is GitHub's. It sends no request.
func For(config *rest.Config, audience string) (*Login, error) {
	switch {
	case audience != "":
		return gitHub(config.Host, audience)
	case config.BearerToken+config.BearerTokenFile+config.Username+config.CertFile != "" || len(config.CertData) > 0:
		return nil, nil // client-go then runs no program
	case config.AuthProvider != nil && config.AuthProvider.Name == "gcp":
		// client-go has dropped this provider for GKE's program, but Google's own action still writes it.
		l, why := gke(plugin{&api.ExecConfig{}})
		if why != nil {
			return nil, cannot("the kubeconfig's auth-provider gcp cannot be used, as %s", why.Message).Try("%s", why.Remedy)
		}
		return l, nil
	case config.ExecProvider == nil:
		return nil, nil
	}
	if _, err := exec.LookPath(config.ExecProvider.Command); err == nil {
		return nil, nil
	}
	return inPlaceOf(plugin{config.ExecProvider})
}

func inPlaceOf(p plugin) (*Login, error) {
	where, remedy := "installed", "install the program"
	if container.Inside() {
		where, remedy = "in the container", "copy progressive-helm into an image that has the program; on GitHub, "+container.UseHost()
	}
	cause := report.Errorf(report.NoAccess, "the kubeconfig gets its credentials from the program %s, which is not %s", p.Command, where)
	if standIn, known := standIns[filepath.Base(p.Command)]; known {
		l, why := standIn(p)
		if why == nil {
			return l, nil
		}
		cause.Message += "; progressive-helm cannot do its work, as " + why.Message
		remedy = why.Remedy + ", or " + remedy
	}
	return nil, cause.Try("%s", remedy)
}

// Apply returns the configuration with the login in place of its own credentials.
func (l *Login) Apply(config *rest.Config) *rest.Config {
	applied := rest.AnonymousClientConfig(config)
	applied.Impersonate = config.Impersonate
	applied.WrapTransport = newTokens(l).wrap
	return applied
}

// TurnedDown is the cause for a cluster that does not take even a new token.
func (l *Login) TurnedDown() *report.Cause {
	return report.Errorf(report.NoAccess, "the cluster does not take the token from %s", l.issuer).Try("%s", l.trust)
}

// plugin is a kubeconfig's program that cannot be found.
type plugin struct{ *api.ExecConfig }

// getenv returns the first of some variables that is set, as the program would have found them.
func (p plugin) getenv(names ...string) string {
	for _, name := range names {
		value := os.Getenv(name)
		for _, variable := range p.Env {
			if variable.Name == name {
				value = variable.Value
			}
		}
		if value = strings.TrimSpace(value); value != "" {
			return value
		}
	}
	return ""
}

// parse reads the program's arguments, which must be the given flags and words and no more. One
// that was overlooked could stand for another identity.
func (p plugin) parse(flags *pflag.FlagSet, words ...string) *report.Cause {
	const remedy = "write the kubeconfig with no such argument"
	flags.SetOutput(io.Discard)
	if err := flags.Parse(p.Args); err != nil {
		return cannot("its arguments are not understood (%v)", err).Try(remedy)
	}
	if !slices.Equal(flags.Args(), words) {
		return cannot("its arguments are not those of `%s`", strings.Join(append([]string{filepath.Base(p.Command)}, words...), " ")).Try(remedy)
	}
	return nil
}

func cannot(format string, args ...any) *report.Cause {
	return report.Errorf(report.NoAccess, format, args...)
}
