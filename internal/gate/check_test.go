package gate

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/client-go/rest"

	"github.com/progressive-helm/progressive-helm/internal/plan"
	"github.com/progressive-helm/progressive-helm/internal/report"
	"github.com/progressive-helm/progressive-helm/internal/tunnel"
)

func TestWhatIsRefusedBeforeTheRollout(t *testing.T) {
	away := reading{reason: report.Unreachable}
	for _, tc := range []struct {
		// answers has one for each try. The last goes on for ever.
		answers []reading
		// refused is the cause, and ifToCome that for a server which the release may bring.
		refused, ifToCome report.Code
	}{
		{[]reading{{reason: report.OutOfRange, final: true}}, "", ""},
		{[]reading{{reason: report.NoData}}, "", ""},
		{[]reading{{reason: report.BadQuery}}, "", ""},
		{[]reading{{reason: report.BadQuery, final: true}}, report.InvalidInput, report.InvalidInput},
		{[]reading{{reason: report.Denied, final: true}}, report.NoAccess, ""},
		{[]reading{away}, report.NoAccess, ""},
		{[]reading{away, away, {}}, "", ""},
		{[]reading{{reason: report.Unreachable, misled: true}}, report.InvalidInput, ""},
	} {
		for toCome, want := range map[bool]report.Code{false: tc.refused, true: tc.ifToCome} {
			synctest.Test(t, func(t *testing.T) {
				tries := 0
				g := &Gate{Gate: plan.Gate{Kind: report.Prometheus, Timeout: time.Minute}, ToCome: toCome, report: report.Silent(), ask: func(context.Context, Subject) reading {
					tries++
					return tc.answers[min(tries, len(tc.answers))-1]
				}}
				var got report.Code
				if err := g.Check(t.Context(), Trial{}); err != nil {
					got = report.CauseOf(err, report.Internal).Code
				}
				assert.Equal(t, want, got, "%+v, to come: %t", tc.answers, toCome)
			})
		}
	}
}

func TestAWebhookIsCheckedWithNoRequest(t *testing.T) {
	handler := http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { t.Errorf("the webhook got a %s", r.Method) })
	try := func(server *httptest.Server) reading {
		g, err := Open(plan.Gate{Kind: report.Webhook, URL: server.URL + "/a-secret-path"}, surroundings())
		require.NoError(t, err)
		return g.tryOnce(t.Context(), Trial{}, time.Minute)
	}
	plain, untrusted := httptest.NewServer(handler), httptest.NewTLSServer(handler)
	defer untrusted.Close()

	assert.Zero(t, try(plain))
	assert.Contains(t, try(untrusted).text, "certificate")
	plain.Close()
	assert.Equal(t, report.Unreachable, try(plain).reason)
	assert.NotContains(t, try(plain).text, "a-secret-path")
}

func TestTheAPIServersOwnAnswerIsNotAWebhooksVerdict(t *testing.T) {
	for status, want := range map[int]report.GateReason{http.StatusNotFound: report.Unreachable, http.StatusForbidden: report.Denied} {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Type", "application/json")
			w.WriteHeader(status)
			fmt.Fprintf(w, `{"kind": "Status", "apiVersion": "v1", "code": %d, "message": "it is %s: no"}`, status, strings.ToLower(http.StatusText(status)))
		}))
		defer server.Close()
		around := surroundings()
		around.WayTo = func(service plan.ServiceAddress) http.RoundTripper {
			api := tunnel.API{Server: server.URL, Config: &rest.Config{}, Transport: http.DefaultTransport}
			return api.ToService("prod", service.InProxy(), func(context.Context) (tunnel.Endpoint, error) {
				return tunnel.Endpoint{Namespace: "prod", Pod: "p", Port: "80"}, nil
			})
		}
		g, err := Open(plan.Gate{Kind: report.Webhook, Service: &plan.ServiceAddress{Name: "verdict", Port: "80"}}, around)
		require.NoError(t, err)

		assert.Equal(t, want, g.ask(t.Context(), subject).reason)
	}
}

func TestAGateThatOnlyWarnsIsNeverRefused(t *testing.T) {
	for _, r := range []reading{{reason: report.Denied, final: true}, {reason: report.BadQuery, final: true}} {
		g := &Gate{Gate: plan.Gate{Name: "g", Kind: report.Prometheus, Timeout: time.Minute, WarnOnly: true}, report: report.Silent(), ask: func(context.Context, Subject) reading { return r }}
		require.NoError(t, g.Check(t.Context(), Trial{}))
		assert.Contains(t, g.report.Account().Warnings[0], "gate g cannot work")
	}
}
