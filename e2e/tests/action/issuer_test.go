//go:build e2e

package action

// A stand-in for GitHub's issuer of OIDC tokens, which the cluster is made to trust.

import (
	"crypto"
	"crypto/rand"
	"crypto/rsa"
	"crypto/sha256"
	"crypto/tls"
	"encoding/base64"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/cert"

	"github.com/progressive-helm/progressive-helm/e2e/harness"
)

const (
	issuerName    = "https://issuer.example.com"
	audience      = "the-test-cluster"
	oidcUser      = "the-job"
	tokenLifetime = 30 * time.Second
)

// issuer is for one test at a time, as the cluster has one file that names its issuers.
type issuer struct {
	// variables are those with which a job asks for a token.
	variables with
	// spoilsNext has the next token be for another audience, so that the cluster answers 401.
	spoilsNext atomic.Bool

	env *harness.Env
	key *rsa.PrivateKey
}

var encode = base64.RawURLEncoding.EncodeToString

// startIssuer returns once the cluster takes the issuer's tokens.
func startIssuer(e *harness.Env) *issuer {
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	e.NoError(err)
	i := &issuer{env: e, key: key}
	forJobs := httptest.NewServer(http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) {
		switch {
		case r.Header.Get("Authorization") != "Bearer of-the-job":
			rw.WriteHeader(http.StatusUnauthorized)
		case i.spoilsNext.Swap(false):
			fmt.Fprintf(rw, `{"value": %q}`, i.token("another"))
		default:
			fmt.Fprintf(rw, `{"value": %q}`, i.token(r.FormValue("audience")))
		}
	}))
	e.Cleanup(forJobs.Close)
	i.variables = with{"ACTIONS_ID_TOKEN_REQUEST_URL": forJobs.URL + "/token?api-version=2.0", "ACTIONS_ID_TOKEN_REQUEST_TOKEN": "of-the-job"}

	i.beTrusted()
	e.Until("the cluster trusts the issuer", func() bool { return i.isTaken(i.token(audience)) })
	return i
}

func (i *issuer) token(audience string) string {
	now := time.Now()
	claims := fmt.Sprintf(`{"iss": %q, "sub": %q, "aud": %q, "iat": %d, "exp": %d}`, issuerName, oidcUser, audience, now.Unix(), now.Add(tokenLifetime).Unix())
	signed := encode([]byte(`{"alg": "RS256"}`)) + "." + encode([]byte(claims))
	digest := sha256.Sum256([]byte(signed))
	signature, _ := rsa.SignPKCS1v15(nil, i.key, crypto.SHA256, digest[:]) // the cluster would turn down a token with none
	return signed + "." + encode(signature)
}

func (i *issuer) isTaken(token string) bool {
	review, err := harness.Client.AuthenticationV1().TokenReviews().Create(i.env.Context(),
		&authenticationv1.TokenReview{Spec: authenticationv1.TokenReviewSpec{Token: token}}, metav1.CreateOptions{})
	return err == nil && review.Status.Authenticated
}

// beTrusted serves the issuer's key to the API server, and names the issuer in that server's configuration.
func (i *issuer) beTrusted() {
	e := i.env
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) {
		rw.Header().Set("Content-Type", "application/json")
		fmt.Fprintf(rw, `{"issuer": %q, "jwks_uri": "https://%s/keys", "keys": [{"kty": "RSA", "e": "AQAB", "n": %q}]}`, issuerName, r.Host, encode(i.key.N.Bytes()))
	}))
	address := fromContainer(e, server.Listener.Addr().String())
	host, _, _ := strings.Cut(address, ":")
	chain, key, err := cert.GenerateSelfSignedCertKey(host, nil, nil)
	e.NoError(err)
	pair, err := tls.X509KeyPair(chain, key)
	e.NoError(err)
	server.TLS = &tls.Config{Certificates: []tls.Certificate{pair}}
	server.StartTLS()
	e.Cleanup(server.Close)

	path := filepath.Join(filepath.Dir(harness.Cluster.Kubeconfig), "authentication", "config.yaml")
	original, err := os.ReadFile(path)
	e.NoError(err)
	e.Cleanup(func() { e.NoError(os.WriteFile(path, original, 0o644)) })
	header, _, _ := strings.Cut(string(original), "jwt:") // a killed test has left its issuer
	e.NoError(os.WriteFile(path, fmt.Appendf([]byte(header), `jwt: [{claimMappings: {username: {claim: sub, prefix: ""}},
  issuer: {url: %q, discoveryURL: "https://%s/discovery", certificateAuthority: %q, audiences: [%q]}}]`, issuerName, address, chain, audience), 0o644))
}
