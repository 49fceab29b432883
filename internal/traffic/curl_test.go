package traffic

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/progressive-helm/progressive-helm/internal/manifest"
)

func TestCurlLine(t *testing.T) {
	const both = `listeners: [{name: plain, protocol: HTTP, port: 80}, {name: other, protocol: HTTPS, port: 443, hostname: other.org},
	  {name: tls, protocol: HTTPS, port: 8443, hostname: "*.example.com"}]`
	for name, tc := range map[string]struct {
		hostnames, matches, gateway string
		parent                      parentRef
		want                        string
	}{
		"a Gateway that may not be read": {hostnames: "shop.example.com", want: "'https://shop.example.com/'"},
		"the listener for its host":      {hostnames: `"*.example.org", shop.example.com`, gateway: "spec: {" + both + "}", want: "'https://shop.example.com:8443/'"},
		"the listener that it names":     {hostnames: "shop.example.com", gateway: "spec: {" + both + "}", parent: parentRef{SectionName: "plain"}, want: "'http://shop.example.com/'"},
		"the listener's host":            {gateway: "spec: {" + both + "}", want: "'https://other.org/'"},
		"the Gateway's address":          {gateway: `spec: {listeners: [{protocol: HTTP, port: 80}]}, status: {addresses: [{value: "2001:db8::1"}]}`, want: "'http://[2001:db8::1]/'"},
		"a wildcard":                     {hostnames: `"*.example.com"`, want: "'https://HOST.example.com/'"},
		"no host at all":                 {want: "'https://HOST/'"},
		"the simplest match":             {matches: `{path: {type: RegularExpression, value: "/a.*"}}, {path: {value: /b}, method: PUT}, {path: {value: /c}}`, want: "'https://HOST/c'"},
		"a regular expression":           {matches: `{path: {type: RegularExpression, value: "/a.*"}}`, want: "'https://HOST/PATH'"},
		"all that a match asks for": {
			matches: `{path: {value: /b}, method: PUT, headers: [{name: who, value: "it's $(me)"}], queryParams: [{name: q, value: a b}]}`,
			want:    `-H 'who: it'\''s $(me)' -X 'PUT' 'https://HOST/b?q=a+b'`,
		},
	} {
		d := divisionOf("web", 0, "8")
		route := d.divide(object(t, "HTTPRoute", "spec: {hostnames: ["+tc.hostnames+`], rules: [{matches: [{path: {value: /other}}], backendRefs: [{name: other, port: 80}]},
		  {matches: [`+tc.matches+`], backendRefs: [{name: web, port: 80}]}]}`))
		g, err := manifest.As[gateway](object(t, "Gateway", tc.gateway))
		require.NoError(t, err)

		assert.Equal(t, tc.want, strings.TrimPrefix(d.curlLine(route, tc.parent, *g, "8"), "curl -H 'X-Progressive-Helm-Revision: 8' "), name)
	}
}
