package gate

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/progressive-helm/progressive-helm/internal/plan"
	"github.com/progressive-helm/progressive-helm/internal/report"
)

func surroundings() Env {
	variables := map[string]string{"TOKEN": "the-token\r\n", "TWO_LINES": "a\nb", "INPUT_KUBECONFIG": "admin"}
	return Env{Report: report.Silent(), Getenv: func(name string) string { return variables[name] }, Namespace: "prod", Timeout: time.Minute}
}

func TestWhatAServersAnswerMeans(t *testing.T) {
	const value = `{"status": "success", "data": {"resultType": "scalar", "result": [0, "0.5"]}}`
	refusal := func(kind string) string {
		return fmt.Sprintf(`{"status": "error", "errorType": %q, "error": "no"}`, kind)
	}
	for _, tc := range []struct {
		kind   report.GateKind
		status int
		body   string
		reason report.GateReason
		final  bool
	}{
		{report.Webhook, 200, "", "", false},
		{report.Webhook, 204, "", "", false},
		{report.Webhook, 302, "", report.Denied, true},
		{report.Webhook, 404, "", report.Denied, true},
		{report.Webhook, 500, strings.Repeat("no ", maxAnswer), report.Denied, true},
		{report.Webhook, 429, "", report.Unreachable, false},
		{report.Webhook, 503, "", report.Unreachable, false},
		{report.Prometheus, 200, value, "", false},
		{report.Prometheus, 200, "<html>Log in", report.Unreachable, false},
		{report.Prometheus, 200, "{}", report.NoData, false},
		{report.Prometheus, 200, strings.Repeat(" ", maxAnswer) + value, report.BadQuery, true},
		{report.Prometheus, 302, "", report.Unreachable, false},
		{report.Prometheus, 400, refusal("bad_data"), report.BadQuery, true},
		{report.Prometheus, 422, refusal("execution"), report.BadQuery, false},
		{report.Prometheus, 401, "", report.Denied, true},
		{report.Prometheus, 503, refusal("timeout"), report.Unreachable, false},
	} {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			assert.Equal(t, "Bearer the-token", r.Header.Get("Authorization"))
			assert.NotEqual(t, "/login", r.URL.Path)
			w.Header().Set("Location", "/login")
			w.WriteHeader(tc.status)
			_, _ = io.WriteString(w, tc.body)
		}))
		g, err := Open(plan.Gate{Kind: tc.kind, URL: server.URL + "/a-secret-path", Max: new(1.0), Headers: map[string]string{"Authorization": "Bearer ${TOKEN}"}}, surroundings())
		require.NoError(t, err)
		r := g.ask(t.Context(), subject)
		assert.Equal(t, []any{tc.reason, tc.final}, []any{r.reason, r.final}, "%s %d: %s", tc.kind, tc.status, r.text)
		assert.LessOrEqual(t, len(r.detail), maxDetail)

		server.Close()
		r = g.ask(t.Context(), subject)
		assert.Equal(t, report.Unreachable, r.reason)
		assert.NotContains(t, r.text, "a-secret-path")
	}
}

func TestAWebhookThatHangsIsUnreachable(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		<-r.Context().Done()
	}))
	defer server.Close()
	g, err := Open(plan.Gate{Kind: report.Webhook, URL: server.URL, Timeout: 50 * time.Millisecond}, surroundings())
	require.NoError(t, err)
	require.NoError(t, g.Check(t.Context(), Trial{}))
	assert.ErrorContains(t, g.Watch(t.Context(), &report.Gate{}, nil, func() (Subject, error) { return subject, nil }), "no answer came in time")
}

func TestHeadersComeFromTheEnvironment(t *testing.T) {
	around := surroundings()
	for variable, want := range map[string]string{"$ABSENT": "is not set", "$TWO_LINES": "has a line break", "$INPUT_KUBECONFIG": "the job's own credentials"} {
		_, err := Open(plan.Gate{Kind: report.Webhook, Headers: map[string]string{"X-Key": "$TOKEN " + variable}}, around)
		assert.ErrorContains(t, err, want)
	}
	assert.Equal(t, "it is [redacted]", around.Report.Secrets.Redact("it is the-token"))
}
