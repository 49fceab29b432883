package settings

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/progressive-helm/progressive-helm/internal/manifest"
	"github.com/progressive-helm/progressive-helm/internal/plan"
	"github.com/progressive-helm/progressive-helm/internal/report"
)

func TestGates(t *testing.T) {
	weaker := parse(t, `gates: [{name: errors, webhook: {url: "http://replaced"}}, {name: smoke, webhook: {url: "http://a", headers: {x-key: $KEY}}}]`)
	s := parse(t, "\ufeffGates:\r\n- Name: errors\r\n  match: {chart: shop}\r\n  interval: 30\r\n  timeout: 2M\r\n"+
		"  Prometheus: {service: 'HTTPS://Metrics/mimir:web/prometheus/', query: 'up{pod=~\"$new_pods\"}', min: '0', max: 1e-2}\r\n")
	gates, err := s.Over(weaker).Gates(release())
	require.NoError(t, err)
	assert.Equal(t, []plan.Gate{
		{Name: "smoke", Kind: report.Webhook, Interval: 10 * time.Second, URL: "http://a", Headers: map[string]string{"X-Key": "$KEY"}},
		{
			Name: "errors", Kind: report.Prometheus, Workloads: []manifest.Key{release()[0].Key()}, Interval: 30 * time.Second, Timeout: 2 * time.Minute,
			Service: &plan.ServiceAddress{TLS: true, Namespace: "metrics", Name: "mimir", Port: "web", Path: "/prometheus"},
			Query:   `up{pod=~"$new_pods"}`, Min: new(0.0), Max: new(0.01),
		},
	}, gates)

	_, err = parse(t, `gates: [{name: g, match: {name: web-tls}, webhook: {url: "http://a"}}]`).Gates(release())
	assert.ErrorContains(t, err, "the match of gate g, at line 1 of c.yaml, fits no Deployment")
}

func TestBadGatesAreRefused(t *testing.T) {
	const hook = `webhook: {url: "http://a"}`
	query := func(rest string) string { return `name: g, prometheus: {url: "http://a", ` + rest + "}" }
	for gate, want := range map[string]string{
		hook:                            "needs a name",
		"name: g":                       "and prometheus or webhook",
		"name: '<b>', " + hook:          "name: use at most 63 letters",
		"name: g, interval: 0, " + hook: "at least 1s",
		"name: g, " + hook + "}, {name: g, " + hook:                         "two gates named g",
		query("query: up, max: 1") + ", " + hook:                            "make two gates",
		query("query: up"):                                                  "and min, max or both",
		query("max: 1"):                                                     "needs a query",
		query("query: up, max: 1%"):                                         "max: use a number",
		query("query: up, max: NaN"):                                        "max: use a number",
		query("query: up, max: "):                                           "max: use a number",
		query("query: up, min: 2, max: 1"):                                  "its min is above its max",
		query("query: {job: a}, max: 1"):                                    "quote one that begins with {",
		query(`query: 'up{pod = "${NEW_PODS}"}', max: 1`):                   "with the ~",
		query(`query: 'up{pod=~"{{ args.pods }}"}', max: 1`):                "{{ args.pods }} is not filled in",
		`name: g, webhook: "http://a"`:                                      "as in {url: ADDRESS}",
		query("query: $NEW_POD, max: 1"):                                    "there is no variable $NEW_POD",
		query("query: up, max: 1, service: 'a:1'"):                          "either url or service",
		`name: g, webhook: {url: "http://a", max: 1}`:                       `unknown key "max"`,
		`name: g, webhook: {url: "a:9090"}`:                                 "begins with http://",
		`name: g, webhook: {url: $URL}`:                                     "only headers can have variables",
		`name: g, webhook: {url: "http://me:hunter2@a"}`:                    "use a header",
		`name: g, webhook: {url: "http://a", headers: {A: Bearer hunter2}}`: "must come from the environment",
		`name: g, webhook: {url: "http://a", headers: {"A B": $C}}`:         "a header's name",
		`name: g, webhook: {service: a/b}`:                                  "use namespace/name:port",
		`name: g, webhook: {service: "a/b:1/../../../secrets"}`:             "use namespace/name:port",
		`name: g, webhook: {service: "a:1", headers: {authorization: $A}}`:  "cannot send Authorization",
		strings.Repeat("}, {", maxGates):                                    "at most 20",
	} {
		_, err := Parse("c.yaml", []byte("gates: [{"+gate+"}]"))
		require.ErrorContains(t, err, want, gate)
		assert.NotContains(t, err.Error(), "hunter2")
	}
}

func TestAChartHasNoPauseAndNoGates(t *testing.T) {
	for _, text := range []string{
		"steps: [1, Pause]",
		`gates: [{name: g, webhook: {url: "http://a"}}]`,
		"resources: [{match: {}, annotations: {progressive-helm.io/steps: [1, pause]}}]",
	} {
		parse(t, text)
		_, err := ParseChart([]byte(text))
		assert.ErrorContains(t, err, "a chart may not", text)
	}
}
