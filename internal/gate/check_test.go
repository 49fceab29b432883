package gate

import (
	"context"
	"net/http"
	"net/http/httptest"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/progressive-helm/progressive-helm/internal/plan"
	"github.com/progressive-helm/progressive-helm/internal/report"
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
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		http.Error(w, `{"kind":"Status","message":"services \"verdict\" not found"}`, http.StatusNotFound)
	}))
	defer server.Close()
	around := surroundings()
	around.APIServer, around.Transport = server.URL, http.DefaultTransport
	g, err := Open(plan.Gate{Kind: report.Webhook, Service: &plan.ServiceAddress{Name: "verdict", Port: "80"}}, around)
	require.NoError(t, err)

	assert.Equal(t, report.Unreachable, g.ask(t.Context(), subject).reason)
}
