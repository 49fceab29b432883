package login

import (
	"encoding/base64"
	"encoding/json"
	"net/url"
	"strings"
	"time"

	"k8s.io/client-go/rest"
)

// Expiry returns when a configuration's fixed token expires. That is the zero time if there is no
// token, if it is read afresh from a file, or if it does not say.
func Expiry(config *rest.Config) time.Time {
	if config.BearerTokenFile != "" {
		return time.Time{}
	}
	if encoded, isEKS := strings.CutPrefix(config.BearerToken, eksPrefix); isEKS {
		address, _ := base64.RawURLEncoding.DecodeString(encoded)
		_, query, _ := strings.Cut(string(address), "?")
		parameters, _ := url.ParseQuery(query)
		if signed, err := time.Parse("20060102T150405Z", parameters.Get("X-Amz-Date")); err == nil {
			return signed.Add(eksLifetime)
		}
	}
	if c := claimsOf(config.BearerToken); c.Expires != 0 {
		return time.Unix(c.Expires, 0)
	}
	return time.Time{}
}

// claims has the times of a JSON web token, in seconds since 1970, or 0.
type claims struct {
	Issued  int64 `json:"iat"`
	Expires int64 `json:"exp"`
}

// claimsOf does not verify the token: that is for the cluster to do.
func claimsOf(token string) (c claims) {
	if parts := strings.Split(token, "."); len(parts) == 3 {
		payload, _ := base64.RawURLEncoding.DecodeString(parts[1])
		_ = json.Unmarshal(payload, &c) // any other token has no claims
	}
	return c
}

// lifetime is by the issuer's clock, so that a wrong one here does not matter.
func (c claims) lifetime() time.Duration {
	if c.Issued == 0 || c.Expires <= c.Issued {
		return 0
	}
	return time.Duration(c.Expires-c.Issued) * time.Second
}
