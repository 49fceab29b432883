package login

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/sethvargo/go-githubactions"

	"github.com/progressive-helm/progressive-helm/internal/report"
)

// gitHub sends the job's own OIDC token to a cluster that trusts GitHub as an issuer.
func gitHub(server, audience string) (*Login, error) {
	requestToken := os.Getenv("ACTIONS_ID_TOKEN_REQUEST_TOKEN")
	switch {
	case requestToken == "" || os.Getenv("ACTIONS_ID_TOKEN_REQUEST_URL") == "":
		return nil, report.Errorf(report.NoAccess, "--oidc-audience is set, but this is not a job on GitHub that may ask for an OIDC token").
			Try("give the job the permission `id-token: write`, which a fork's pull request never gets")
	case !strings.HasPrefix(server, "https://"):
		return nil, report.Errorf(report.NoAccess, "GitHub's OIDC token is not sent to %s, as that is not an https:// address", server).
			Try("correct the kubeconfig's server, or --kube-apiserver")
	}
	return &Login{
		Secrets: []string{requestToken}, issuer: "GitHub", remedy: "check that the job has the permission `id-token: write`, and run it again",
		trust: fmt.Sprintf("check that the API server trusts GitHub as an issuer, with the audience %q, and that its rules for claims let this job in", audience),
		fetch: func(ctx context.Context) (string, time.Duration, error) {
			text, err := githubactions.New().GetIDToken(ctx, audience)
			if err == nil && text == "" {
				err = errors.New("its answer has none")
			}
			return text, claimsOf(text).lifetime(), err
		},
	}, nil
}
