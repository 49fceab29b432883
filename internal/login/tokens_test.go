package login

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/client-go/rest"
)

// issuer gives tokens that are numbered from 1, and last 100 s. It is also a cluster that takes all but one of them.
type issuer struct {
	issued  atomic.Int32
	hangs   atomic.Bool
	revoked string
}

func (i *issuer) fetch(ctx context.Context) (string, time.Duration, error) {
	if i.hangs.Load() {
		<-ctx.Done()
		return "", 0, errors.New("no answer")
	}
	return fmt.Sprint(i.issued.Add(1)), 100 * time.Second, nil
}

func (i *issuer) RoundTrip(r *http.Request) (*http.Response, error) {
	answer := &http.Response{StatusCode: http.StatusOK, Body: http.NoBody, Status: r.Header.Get("Authorization")}
	if answer.Status == "Bearer "+i.revoked {
		answer.StatusCode = http.StatusUnauthorized
	}
	return answer, nil
}

func TestATokenIsRenewedInTimeAndAfterA401(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		i := &issuer{}
		transport := newTokens(&Login{issuer: "it", fetch: i.fetch}).wrap(i)
		// after returns the token of a request that is sent after a time, and how long the request took.
		after := func(seconds time.Duration) string {
			time.Sleep(seconds * time.Second)
			defer synctest.Wait()
			start := time.Now()
			answer, err := transport.RoundTrip(httptest.NewRequest(http.MethodGet, "/", nil))
			if err != nil {
				return fmt.Sprint(err, " in ", time.Since(start))
			}
			require.NoError(t, answer.Body.Close())
			return fmt.Sprint(answer.Status, " in ", time.Since(start))
		}

		assert.Equal(t, "Bearer 1 in 0s", after(0))
		assert.Equal(t, "Bearer 1 in 0s", after(49))
		assert.EqualValues(t, 1, i.issued.Load())
		after(2)
		assert.Equal(t, "Bearer 2 in 0s", after(0), "renewed at half its life")
		assert.Equal(t, "Bearer 3 in 0s", after(95), "one that is about to expire is not sent")

		i.revoked = "3"
		assert.Equal(t, "Bearer 3 in 0s", after(0))
		assert.Equal(t, "Bearer 4 in 0s", after(0))

		i.hangs.Store(true)
		assert.Equal(t, "Bearer 4 in 0s", after(60), "nobody waits for the issuer while the token is good")
		assert.Equal(t, "it gave no token for the cluster: no answer in 20s", after(40))
		i.hangs.Store(false)
		assert.Equal(t, "Bearer 5 in 0s", after(0))
	})
}

func TestWhenAFixedTokenExpires(t *testing.T) {
	encode := func(text string) string { return base64.RawURLEncoding.EncodeToString([]byte(text)) }
	jwt := "e30." + encode(`{"iat": 1798761300, "exp": 1798761600}`) + ".c2ln"
	for _, tc := range []struct {
		config rest.Config
		want   string
	}{
		{rest.Config{BearerToken: jwt}, "2027-01-01 00:00:00"},
		{rest.Config{BearerToken: eksPrefix + encode("https://sts.invalid/?Action=GetCallerIdentity&X-Amz-Date=20270101T120000Z&X-Amz-Expires=60")}, "2027-01-01 12:15:00"},
		{rest.Config{BearerToken: jwt, BearerTokenFile: "/renewed/by/the/kubelet"}, ""},
		{rest.Config{BearerToken: "e30." + encode(`{"sub": "for good"}`) + ".c2ln"}, ""},
		{rest.Config{BearerToken: "ya29.c.opaque"}, ""},
		{rest.Config{BearerToken: eksPrefix + "!"}, ""},
	} {
		want, _ := time.Parse(time.DateTime, tc.want)
		assert.Equal(t, want, Expiry(&tc.config).UTC(), tc.config.BearerToken)
	}
	assert.Equal(t, 5*time.Minute, claimsOf(jwt).lifetime())
}
