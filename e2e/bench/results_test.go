package main

import (
	"encoding/xml"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var measured = results{bad20: {
	ours: {{failedRequests: 0, totalTime: 9}, {failedRequests: 2, totalTime: 2}, {failedRequests: 0, totalTime: 3}},
	helm: {{failedRequests: 300, totalTime: 40}, {failedRequests: 300, totalTime: 60}},
}}

func TestTheTableHasMediansSpreadsAndRatios(t *testing.T) {
	assert.Equal(t, `| bad | progressive-helm | Helm | ratio |
|---|---|---|---|
| failed requests | 0 (0 to 2) | 300 | 0.00 |
| time until exit | 3.00 s (2.00 to 9.00) | 50.00 s (40.00 to 60.00) | 0.06 |
`, measured[bad20].table("bad"))
}

func TestOneBadRunMissesATargetAndWorkLeftOutMeetsNone(t *testing.T) {
	table, missed := measured.judge()
	assert.Equal(t, 1, missed)
	assert.Equal(t, `| work | target | at most | measured | met |
|---|---|---|---|---|
| bad release, 20 replicas | failed requests, in any run | 0 | 2 | **no** |
| bad release, 20 replicas | time until exit, to Helm's | 0.06 | 0.06 | yes |
`, table)
}

func TestEveryTargetIsOfSomeWork(t *testing.T) {
	var names []string
	for _, w := range everyWork() {
		names = append(names, w.name)
	}
	for _, target := range measured.targets() {
		assert.Contains(t, names, target.work)
	}
}

func TestTheChartsBarsAreToScale(t *testing.T) {
	var svg struct {
		Bars []struct {
			Width string `xml:"width,attr"`
		} `xml:"rect"`
		Texts []string `xml:"text"`
	}
	require.NoError(t, xml.Unmarshal([]byte(measured.draw()), &svg))
	var widths []string
	for _, bar := range svg.Bars[1:] {
		widths = append(widths, bar.Width)
	}
	assert.Equal(t, []string{"12", "200", "0", "200"}, widths)
	assert.Contains(t, svg.Texts, "bad release, 20 replicas: failed requests")
}
