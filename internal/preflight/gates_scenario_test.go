package preflight_test

import (
	"fmt"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/progressive-helm/progressive-helm/internal/report"
	. "github.com/progressive-helm/progressive-helm/test/scenario"
)

// closedURL returns an address on loopback at which nothing listens.
func closedURL() string {
	server := httptest.NewServer(nil)
	server.Close()
	return server.URL
}

func TestAGateThatCannotWorkIsARefusal(t *testing.T) {
	t.Parallel()
	for gate, says := range map[string]string{
		fmt.Sprintf(`prometheus: {url: %q, query: up, max: 1}`, closedURL()): "is unreachable",
		fmt.Sprintf(`webhook: {url: %q}`, closedURL()):                       "is unreachable",
		`webhook: {service: "absent:80"}`:                                    "it does not exist",
		`webhook: {service: "idle:80"}`:                                      "it has no ready pod",
		`webhook: {service: "other:81"}`:                                     "it has no port 81",
	} {
		t.Run(says, func(t *testing.T) {
			chart := func(image string) Chart {
				return Chart{Deployment("web", image), Service("idle"), Deployment("other", "v1"), Service("other")}
			}
			s := New(t)
			config := s.File(`gates: [{name: g, match: {name: web}, ` + gate + `}]`)
			s.Deploy(chart("v1"), "--config", config).Succeeds()

			assert.Contains(t, s.Deploy(chart("v2"), "--config", config).IsRefused(report.NoAccess).Cause.Message, says)

			s.Deploy(append(chart("v1"), ConfigMap("added", "")), "--config", config).Succeeds() // no step asks the gate
		})
	}
}

func TestAGateIsNotRefusedIfTheRunBringsItsServer(t *testing.T) {
	t.Parallel()
	const declaration = `{apiVersion: v2, name: shop, version: 1.0.0, annotations: {hypper.cattle.io/shared-dependencies: '[{name: judge, repository: "file://judge"}]'}}`
	for name, server := range map[string]Chart{
		"the release": {Deployment("judge", "v1"), Service("judge")},
		"a shared dependency": {
			File("Chart.yaml", declaration), File("judge/Chart.yaml", `{apiVersion: v2, name: judge, version: 1.0.0}`),
			Deployment("judge", "v1").Replicas(0).In("judge/templates"), Service("judge").In("judge/templates"),
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := Installed(t, Deployment("web", "v1"))
			config := s.File(`gates: [{name: g, webhook: {service: "judge:80"}}]`)

			// The pause comes before the first question, which this cluster has no proxy for.
			r := s.Deploy(append(server, Deployment("web", "v2")), "--config", config, "--steps", "pause").Ends(report.Paused)

			assert.Contains(t, r.Warned(), "may bring or mend its server")
		})
	}
}
