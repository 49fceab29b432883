package login

import (
	"cmp"
	"crypto"
	"crypto/hmac"
	"crypto/rand"
	"crypto/rsa"
	"crypto/sha256"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd/api"
)

// signerOf checks a token as EKS and STS do, with no use of AWS's library. It returns the host, the
// region, the key's ID and the session token, or else "forged".
func signerOf(t *testing.T, token, cluster string, secrets map[string]string) string {
	address, err := base64.RawURLEncoding.DecodeString(strings.TrimPrefix(token, "k8s-aws-v1."))
	require.NoError(t, err)
	signed, err := url.Parse(string(address))
	require.NoError(t, err)
	query := signed.Query()
	signature := query.Get("X-Amz-Signature")
	query.Del("X-Amz-Signature")
	id, scope, _ := strings.Cut(query.Get("X-Amz-Credential"), "/")

	// The cluster turns down a token with any other parameter.
	assert.Regexp(t, `^Action=GetCallerIdentity&Version=2011-06-15&X-Amz-Algorithm=AWS4-HMAC-SHA256&X-Amz-Credential=[^&]+&X-Amz-Date=\w+&X-Amz-Expires=60`+
		`(&X-Amz-Security-Token=[^&]+)?&X-Amz-SignedHeaders=host%3Bx-k8s-aws-id$`, query.Encode())
	request := fmt.Sprintf("GET\n/\n%s\nhost:%s\nx-k8s-aws-id:%s\n\nhost;x-k8s-aws-id\n%x", query.Encode(), signed.Host, cluster, sha256.Sum256(nil))
	key := []byte("AWS4" + secrets[id])
	for _, part := range append(strings.Split(scope, "/"), fmt.Sprintf("AWS4-HMAC-SHA256\n%s\n%s\n%x", query.Get("X-Amz-Date"), scope, sha256.Sum256([]byte(request)))) {
		mac := hmac.New(sha256.New, key)
		mac.Write([]byte(part))
		key = mac.Sum(nil)
	}
	if signature != fmt.Sprintf("%x", key) {
		return "forged"
	}
	return strings.TrimSpace(strings.Join([]string{signed.Hostname(), strings.Split(scope, "/")[1], id, query.Get("X-Amz-Security-Token")}, " "))
}

func TestATokenForEKS(t *testing.T) {
	secrets := map[string]string{"JOB": "the job's key", "ROLE": "the role's key"}
	sts := "AWS_ENDPOINT_URL_STS=" + serve(t, func(rw http.ResponseWriter, r *http.Request) {
		if r.FormValue("Action") != "AssumeRole" || r.FormValue("RoleArn") != "arn:deployer" || !strings.Contains(r.Header.Get("Authorization"), "Credential=JOB/") {
			http.Error(rw, "<ErrorResponse><Error><Code>AccessDenied</Code></Error></ErrorResponse>", http.StatusForbidden)
			return
		}
		fmt.Fprintf(rw, "<AssumeRoleResponse><AssumeRoleResult><Credentials><AccessKeyId>ROLE</AccessKeyId><SecretAccessKey>%s</SecretAccessKey>"+
			"<SessionToken>%s/%s</SessionToken></Credentials></AssumeRoleResult></AssumeRoleResponse>", secrets["ROLE"], r.FormValue("RoleSessionName"), r.FormValue("ExternalId"))
	})
	for _, tc := range []struct{ line, variables, want string }{
		{"aws --region eu-west-1 eks get-token --cluster-name prod --output json", "AWS_REGION=us-east-2 AWS_SESSION_TOKEN=a+b/c=", "sts.eu-west-1.amazonaws.com eu-west-1 JOB a+b/c="},
		{"/opt/absent/aws eks get-token --cluster-id=prod", "AWS_DEFAULT_REGION=cn-north-1", "sts.cn-north-1.amazonaws.com.cn cn-north-1 JOB"},
		{"aws eks get-token --cluster-name prod", "AWS_REGION=us-east-2 AWS_USE_FIPS_ENDPOINT=true", "sts-fips.us-east-2.amazonaws.com us-east-2 JOB"},
		{"aws-iam-authenticator token -i prod --cache", "", "sts.us-east-1.amazonaws.com us-east-1 JOB"},
		{"aws-iam-authenticator token -i another", "", "forged"},
		{"aws eks get-token --cluster-name prod --role arn:deployer", sts, "127.0.0.1 us-east-1 ROLE EKSGetTokenAuth/"},
		{"aws-iam-authenticator token --cluster-id prod -r arn:deployer -e outside -s ci", sts, "127.0.0.1 us-east-1 ROLE ci/outside"},
	} {
		job(t, append(strings.Fields(tc.variables), "AWS_ACCESS_KEY_ID=overruled", "AWS_SECRET_ACCESS_KEY="+secrets["JOB"])...)
		config := running(tc.line)
		config.ExecProvider.Env = []api.ExecEnvVar{{Name: "AWS_ACCESS_KEY_ID", Value: "JOB"}}
		token, err := tokenSentBy(t, config, "")
		require.NoError(t, err, tc)
		assert.Equal(t, tc.want, signerOf(t, token, "prod", secrets), tc.line)
	}

	job(t, sts, "AWS_ACCESS_KEY_ID=JOB", "AWS_SECRET_ACCESS_KEY=key")
	_, err := tokenSentBy(t, running("aws eks get-token --cluster-name prod --role-arn arn:admin"), "")
	assert.Regexp(t, "AWS gave no token for the cluster: .*AccessDenied", err)
}

func TestATokenForGKE(t *testing.T) {
	key, err := rsa.GenerateKey(rand.Reader, 1024)
	require.NoError(t, err)
	// Each token tells what it was given for.
	google := serve(t, func(rw http.ResponseWriter, r *http.Request) {
		rw.Header().Set("Content-Type", "application/json")
		switch bearer := strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer "); r.URL.Path {
		case "/github":
			fmt.Fprintf(rw, `{"value": "github(%s)"}`, bearer)
		case "/sts":
			fmt.Fprintf(rw, `{"access_token": "%s(%s)", "expires_in": 3600}`, r.FormValue("audience"), r.FormValue("subject_token"))
		case "/impersonate":
			body, _ := io.ReadAll(r.Body)
			assert.Contains(t, string(body), "auth/userinfo.email")
			fmt.Fprintf(rw, `{"accessToken": "account(%s)", "expireTime": %q}`, bearer, time.Now().Add(time.Hour).Format(time.RFC3339))
		case "/key":
			parts := strings.Split(r.FormValue("assertion"), ".")
			claims, _ := base64.RawURLEncoding.DecodeString(parts[1])
			signature, _ := base64.RawURLEncoding.DecodeString(parts[2])
			digest := sha256.Sum256([]byte(parts[0] + "." + parts[1]))
			assert.NoError(t, rsa.VerifyPKCS1v15(&key.PublicKey, crypto.SHA256, digest[:], signature))
			assert.Regexp(t, `"iss":"deployer@example.com".*auth/cloud-platform .*auth/userinfo.email`, string(claims))
			fmt.Fprint(rw, `{"access_token": "key", "expires_in": 3600}`)
		default:
			http.Error(rw, `{"error": "invalid_grant"}`, http.StatusBadRequest)
		}
	})
	external := func(sts, more string) string {
		return fmt.Sprintf(`{"type": "external_account", "audience": "pool", "subject_token_type": "urn:ietf:params:oauth:token-type:jwt", "token_url": "%s/%s", %s
			"credential_source": {"url": "%[1]s/github", "headers": {"Authorization": "Bearer of-the-job"}, "format": {"type": "json", "subject_token_field_name": "value"}}}`, google, sts, more)
	}
	keyText := pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(key)})
	for content, want := range map[string]string{
		external("sts", ""): `^pool\(github\(of-the-job\)\)$`,
		external("sts", `"service_account_impersonation_url": "`+google+`/impersonate",`): `^account\(pool\(github\(of-the-job\)\)\)$`,
		external("refusing", ""): "Google gave no token for the cluster: .*invalid_grant",
		fmt.Sprintf("\ufeff"+`{"type": "service_account", "client_email": "deployer@example.com", "private_key": %q, "token_uri": "%s/key"}`+"\r\n", keyText, google): "^key$",
	} {
		job(t, "GOOGLE_APPLICATION_CREDENTIALS="+file(t, content))
		for _, config := range []*rest.Config{running("gke-gcloud-auth-plugin --use_application_default_credentials"), {AuthProvider: &api.AuthProviderConfig{Name: "gcp"}}} {
			token, err := tokenSentBy(t, config, "")
			assert.Regexp(t, want, cmp.Or(token, fmt.Sprint(err)))
		}
	}
}
