package login

import (
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd/api"

	"github.com/progressive-helm/progressive-helm/internal/report"
)

// job gives the test some variables, such as "A=b", and no program or credentials of this machine's.
func job(t *testing.T, variables ...string) {
	t.Setenv("PATH", t.TempDir())
	for _, entry := range os.Environ() {
		name, _, _ := strings.Cut(entry, "=")
		for _, prefix := range []string{"AWS_", "GOOGLE_", "CLOUDSDK_", "ACTIONS_", "GITHUB_", "PROGRESSIVE_HELM_", "DEFAULT_ROLE"} {
			if strings.HasPrefix(name, prefix) {
				t.Setenv(name, "")
			}
		}
	}
	for _, entry := range variables {
		name, value, _ := strings.Cut(entry, "=")
		t.Setenv(name, value)
	}
}

// running is the configuration of a kubeconfig that runs a command line for its credentials.
func running(line string) *rest.Config {
	words := strings.Fields(line)
	return &rest.Config{Host: "https://cluster.invalid", ExecProvider: &api.ExecConfig{Command: words[0], Args: words[1:]}}
}

func serve(t *testing.T, handler http.HandlerFunc) string {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.URL
}

func file(t *testing.T, content string) string {
	path := filepath.Join(t.TempDir(), "credentials.json")
	require.NoError(t, os.WriteFile(path, []byte(content), 0o700))
	return path
}

// tokenSentBy returns the token with which a configuration's first request reaches a cluster.
func tokenSentBy(t *testing.T, config *rest.Config, audience string) (token string, _ error) {
	cluster := httptest.NewTLSServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		token = strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ")
	}))
	defer cluster.Close()
	config.Host, config.Insecure = cluster.URL, true
	login, err := For(config, audience)
	require.NoError(t, err)
	client, err := rest.HTTPClientFor(login.Apply(config))
	require.NoError(t, err)
	answer, err := client.Get(cluster.URL)
	if err != nil {
		return "", err
	}
	return token, answer.Body.Close()
}

func TestAProgramThatIsThereOrOtherCredentialsServe(t *testing.T) {
	dir := t.TempDir()
	require.NoError(t, os.Symlink(file(t, "#!/bin/sh"), dir+"/aws"))
	job(t, "PATH="+dir, "AWS_ACCESS_KEY_ID=id", "AWS_SECRET_ACCESS_KEY=key")
	for _, config := range []*rest.Config{
		running("aws eks get-token --cluster-name prod"), {},
		{BearerToken: "fixed", ExecProvider: running("aws-iam-authenticator token -i prod").ExecProvider},
		{TLSClientConfig: rest.TLSClientConfig{CertData: []byte("given")}, ExecProvider: running("kubelogin").ExecProvider},
	} {
		login, err := For(config, "")
		assert.NoError(t, err)
		assert.Nil(t, login)
	}
}

func TestWhatCannotBeDoneIsRefusedWithItsRemedy(t *testing.T) {
	const keys = "AWS_ACCESS_KEY_ID=id AWS_SECRET_ACCESS_KEY=key"
	google := func(content string) string { return "GOOGLE_APPLICATION_CREDENTIALS=" + file(t, content) }
	for _, tc := range []struct{ line, variables, want string }{
		{"kubelogin get-token --login azurecli", keys, "kubelogin, which is not installed\ninstall the program"},
		{"kubelogin get-token", "PROGRESSIVE_HELM_CONTAINER=true GITHUB_ACTION_REF=v1.2.3", "kubelogin, which is not in the container\n.*use the host action.*:\n" +
			"- uses: progressive-helm/progressive-helm@v1.2.3\n\\+ uses: progressive-helm/progressive-helm/host@v1.2.3$"},
		{"aws eks get-token --cluster-name prod", "AWS_ACCESS_KEY_ID=id AWS_PROFILE=prod", "are not both set\n.*configure-aws-credentials"},
		{"aws eks get-token --cluster-name prod --profile other", keys, "unknown flag: --profile"},
		{"aws eks get-token", keys, "name no cluster"},
		{"aws sts get-session-token", keys, "not those of `aws eks get-token`"},
		{"aws-iam-authenticator token -i prod --forward-session-name", keys, "unknown flag: --forward-session-name"},
		{"gke-gcloud-auth-plugin", "", "GOOGLE_APPLICATION_CREDENTIALS is not set\nrun google-github-actions/auth"},
		{"gke-gcloud-auth-plugin --impersonate_service_account=other", google(`{"type": "service_account"}`), "unknown flag"},
		{"gke-gcloud-auth-plugin", `GOOGLE_APPLICATION_CREDENTIALS={"private_key":"open-sesame"}`, "names no file"},
		{"gke-gcloud-auth-plugin", google("open-sesame"), "has neither"},
		{"gke-gcloud-auth-plugin", google(`{"type": "authorized_user"}`), "has neither"},
		{"gke-gcloud-auth-plugin", google(`{"type": "external_account", "credential_source": {"url": "http://metadata.invalid/token"}}`), "has neither"},
		{"gke-gcloud-auth-plugin", google(`{"type": "external_account", "credential_source": {"environment_id": "aws1", "url": "https://metadata.invalid"}}`), "has neither"},
		{"gke-gcloud-auth-plugin", google(`{"type": "external_account", "credential_source": {"executable": {"command": "/bin/true"}}}`), "has neither"},
	} {
		job(t, strings.Fields(tc.variables)...)
		_, err := For(running(tc.line), "")
		require.Error(t, err, tc)
		cause := report.CauseOf(err, report.Internal)
		assert.Equal(t, report.NoAccess, cause.Code)
		assert.Regexp(t, tc.want, cause.Message+"\n"+cause.Remedy, tc)
		assert.NotContains(t, cause.Message, "open-sesame")
	}
}

func TestGitHubsTokenTakesThePlaceOfTheKubeconfigsCredentials(t *testing.T) {
	job(t)
	_, err := For(running("kubelogin"), "prod")
	assert.Contains(t, report.CauseOf(err, report.Internal).Remedy, "id-token: write")

	issuer := serve(t, func(rw http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "Bearer of-the-job" || r.FormValue("api-version") != "2.0" {
			http.Error(rw, "who are you", http.StatusForbidden)
			return
		}
		_, _ = rw.Write([]byte(`{"value": "for ` + r.FormValue("audience") + `"}`))
	})
	job(t, "ACTIONS_ID_TOKEN_REQUEST_URL="+issuer+"?api-version=2.0", "ACTIONS_ID_TOKEN_REQUEST_TOKEN=of-the-job")
	config := running("kubelogin")
	config.BearerToken = "stored"
	token, err := tokenSentBy(t, config, "https://prod&co")
	assert.NoError(t, err)
	assert.Equal(t, "for https://prod&co", token)

	_, err = For(&rest.Config{Host: "http://cluster.invalid"}, "prod")
	assert.ErrorContains(t, err, "not an https:// address")

	t.Setenv("ACTIONS_ID_TOKEN_REQUEST_TOKEN", "of-another-job")
	_, err = tokenSentBy(t, config, "prod")
	assert.Regexp(t, "GitHub gave no token for the cluster: .*who are you", err)
}
