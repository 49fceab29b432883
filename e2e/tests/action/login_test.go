//go:build e2e

package action

// The container logs in with no cloud's program.

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"

	"github.com/progressive-helm/progressive-helm/e2e/charts"
	"github.com/progressive-helm/progressive-helm/e2e/harness"
	"github.com/progressive-helm/progressive-helm/internal/report"
)

func TestARolloutOutlastsItsOIDCTokensAndIsStillRolledBack(t *testing.T) {
	e := newEnvWithImage(t)
	issuer := startIssuer(e)
	e.AsUser(oidcUser, "ClusterRole", "edit")
	j := newJob(e, with{"chart": "web", "oidc-audience": audience, "kube-apiserver": harness.RESTConfig.Host, "kube-ca-file": "ca.crt"})
	j.variables = issuer.variables
	e.NoError(os.CopyFS(j.github.Workspace+"/web", os.DirFS(charts.Web)))
	e.NoError(os.WriteFile(j.github.Workspace+"/ca.crt", harness.RESTConfig.CAData, 0o644))

	e.Contains(j.run(2, with{"oidc-audience": "another"}).log(), `trusts GitHub as an issuer, with the audience "another"`)
	issuer.spoilsNext.Store(true)
	j.run(0, with{"set": "replicas=2,startupSeconds=0", "no-tests": "true"})
	e.False(issuer.spoilsNext.Load())

	// Only the final test can find this fault, and it comes after the soak.
	bad := with{"set": "replicas=2,startupSeconds=0,version=v2,fault=wrong-answer", "steps": "1, 90s", "final-test": "*", "no-compare": "true"}
	first := issuer.token(audience)
	failed := j.run(1, bad)
	r := j.reportOf(failed)
	e.Equal(report.TestFailed, r.Cause.Code)
	e.GreaterOrEqual(r.Layers[0].Steps[1].Seconds, 90.0)
	e.False(issuer.isTaken(first), "the run's first token has expired")
	e.NotContains(failed.log(), "eyJ")
	e.UntilPods(map[string]int{"v1": 2})
	e.Equal([]string{"superseded", "failed", "deployed"}, e.History())

	cancelled := j.startStep(bad)
	e.Until("a new pod is there", func() bool { return e.CountPods()["v2"] > 0 })
	e.NoError(cancelled.Process.Signal(os.Interrupt))
	e.Equal("rolled-back", cancelled.ends(3).post(0).Outputs()["outcome"])
	e.UntilPods(map[string]int{"v1": 2})
	e.RequireClean()
}

// The unit tests of internal/login check the tokens themselves.
func TestTheContainerDoesTheWorkOfEKSsAndGKEsPrograms(t *testing.T) {
	e := newEnvWithImage(t)
	google := httptest.NewServer(http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) {
		fmt.Fprintf(rw, `{"access_token": "google-for-%s", "expires_in": 3600}`, r.FormValue("subject_token"))
	}))
	e.Cleanup(google.Close)
	proxy, _ := e.StartProxy(func(rw http.ResponseWriter, r *http.Request, cluster http.Handler) {
		token := strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ")
		signed, _ := base64.RawURLEncoding.DecodeString(strings.TrimPrefix(token, "k8s-aws-v1."))
		if token != "google-for-the-job" && !strings.Contains(string(signed), "X-Amz-Credential=THEJOB%2F") {
			rw.WriteHeader(http.StatusUnauthorized)
			return
		}
		r.Header.Del("Authorization")
		cluster.ServeHTTP(rw, r)
	})
	cloud := httptest.NewTLSServer(proxy.Config.Handler) // credentials are sent only over TLS
	e.Cleanup(cloud.Close)

	j := newJob(e, with{"chart": "echo"})
	e.NoError(os.CopyFS(j.github.Workspace+"/echo", os.DirFS(charts.Echo)))
	e.NoError(os.WriteFile(j.github.Workspace+"/subject", []byte("the-job"), 0o644))
	e.NoError(os.WriteFile(j.github.Workspace+"/gha-creds.json", []byte(fromContainer(e, `{"type": "external_account", "audience": "pool",
		"subject_token_type": "jwt", "token_url": "`+google.URL+`", "credential_source": {"file": "subject"}}`)), 0o644))
	for program, tc := range map[string]struct {
		args      string
		variables with
	}{
		"aws":                    {"--region, eu-west-1, eks, get-token, --cluster-name, prod, --output, json", with{"AWS_ACCESS_KEY_ID": "THEJOB", "AWS_SECRET_ACCESS_KEY": "open-sesame"}},
		"aws-iam-authenticator":  {"token, -i, prod", with{"AWS_ACCESS_KEY_ID": "THEJOB", "AWS_SECRET_ACCESS_KEY": "open-sesame"}},
		"gke-gcloud-auth-plugin": {"", with{"GOOGLE_APPLICATION_CREDENTIALS": j.github.Workspace + "/gha-creds.json"}},
	} {
		inputs := with{"set": "by=" + program, "kubeconfig": fmt.Sprintf(`{current-context: c, contexts: [{name: c, context: {cluster: c, user: u}}],
			clusters: [{name: c, cluster: {server: %q, insecure-skip-tls-verify: true}}],
			users: [{name: u, user: {exec: {apiVersion: client.authentication.k8s.io/v1beta1, command: %s, args: [%s]}}}]}`, cloud.URL, program, tc.args)}
		j.variables = nil
		e.Regexp(`(?s)cannot do its work, as [A-Z_]+ .*\+ uses: progressive-helm/progressive-helm/host@v1`, j.run(2, inputs).log())
		j.variables = tc.variables
		j.run(0, inputs)
		e.Contains(e.Echoed()["values"], program)
	}
}
