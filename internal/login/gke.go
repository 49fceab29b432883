package login

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"net"
	"net/http"
	"net/url"
	"os"
	"slices"
	"time"

	"github.com/spf13/pflag"
	"golang.org/x/oauth2"
	"golang.org/x/oauth2/google/externalaccount"
	"golang.org/x/oauth2/jwt"

	"github.com/progressive-helm/progressive-helm/internal/report"
)

// Without the second, GKE knows a service account only by its number.
var gkeScopes = []string{"https://www.googleapis.com/auth/cloud-platform", "https://www.googleapis.com/auth/userinfo.email"}

// googleFile has the fields of both kinds of file that google-github-actions/auth writes.
type googleFile struct {
	Type string `json:"type"`

	// Of a service_account:
	Email    string `json:"client_email"`
	KeyID    string `json:"private_key_id"`
	Key      string `json:"private_key"`
	TokenURI string `json:"token_uri"`

	// Of an external_account:
	Audience         string                           `json:"audience"`
	SubjectTokenType string                           `json:"subject_token_type"`
	TokenURL         string                           `json:"token_url"`
	ImpersonationURL string                           `json:"service_account_impersonation_url"`
	Source           externalaccount.CredentialSource `json:"credential_source"`
}

func gke(p plugin) (*Login, *report.Cause) {
	const remedy = "run google-github-actions/auth in an earlier step, and after actions/checkout, which would delete its file"
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	flags.Bool("use_application_default_credentials", false, "")
	if err := p.parse(flags); err != nil {
		return nil, err
	}
	path := p.getenv("GOOGLE_APPLICATION_CREDENTIALS", "CLOUDSDK_AUTH_CREDENTIAL_FILE_OVERRIDE")
	if path == "" {
		return nil, cannot("GOOGLE_APPLICATION_CREDENTIALS is not set").Try(remedy)
	}
	// No error quotes the variable or the file: either may have a key in it.
	var f googleFile
	data, err := os.ReadFile(path)
	switch {
	case err != nil:
		return nil, cannot("GOOGLE_APPLICATION_CREDENTIALS names no file that can be read").Try(remedy)
	case json.Unmarshal(bytes.TrimPrefix(data, []byte("\ufeff")), &f) != nil || !f.explicit():
		return nil, cannot("the file in GOOGLE_APPLICATION_CREDENTIALS has neither a service account's key, nor an external account whose token comes from a file or over https").Try(remedy)
	}
	return &Login{
		Secrets: append(slices.Collect(maps.Values(f.Source.Headers)), f.Key), issuer: "Google", fetch: f.fetch,
		remedy: "check the workload identity provider, or the key, and the service account that google-github-actions/auth was given",
		trust:  "check that the kubeconfig leads to a cluster on GKE, and that the account may use that cluster",
	}, nil
}

// explicit reports whether the file has its own credentials, or says where they are. A file for a machine on AWS or
// Azure sends its reader to a metadata service, which has no https, and another kind has a program run.
func (f googleFile) explicit() bool {
	if f.Type != "external_account" {
		return f.Type == "service_account"
	}
	source, err := url.Parse(f.Source.URL)
	return err == nil && f.Source.EnvironmentID == "" && (f.Source.File != "" || source.Scheme == "https" || net.ParseIP(source.Hostname()).IsLoopback())
}

// fetch makes a new source each time, as Google's would hand out a token that the cluster has turned down.
func (f googleFile) fetch(ctx context.Context) (_ string, _ time.Duration, err error) {
	ctx = context.WithValue(ctx, oauth2.HTTPClient, &http.Client{Timeout: fetchTime}) // a key's exchange does not end with the context
	var source oauth2.TokenSource
	if f.Type == "service_account" {
		source = (&jwt.Config{
			Email: f.Email, PrivateKey: []byte(f.Key), PrivateKeyID: f.KeyID, Scopes: gkeScopes, TokenURL: cmp.Or(f.TokenURI, "https://oauth2.googleapis.com/token"),
		}).TokenSource(ctx)
	} else if source, err = externalaccount.NewTokenSource(ctx, externalaccount.Config{
		Audience: f.Audience, SubjectTokenType: f.SubjectTokenType, TokenURL: f.TokenURL, Scopes: gkeScopes,
		ServiceAccountImpersonationURL: f.ImpersonationURL, CredentialSource: &f.Source,
	}); err != nil {
		return "", 0, err
	}
	issued, err := source.Token()
	if err != nil {
		return "", 0, err
	}
	return issued.AccessToken, max(time.Until(issued.Expiry), 0), nil
}
