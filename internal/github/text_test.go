package github

import (
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"

	"github.com/progressive-helm/progressive-helm/internal/report"
)

func TestADescriptionKeepsTheCaveats(t *testing.T) {
	for _, outcome := range []report.Outcome{report.Deployed, report.Paused} {
		r := report.Amend(report.Report{Outcome: outcome, Release: strings.Repeat("r", 200), Pause: &report.Pause{}}, func(r *report.Report) {
			r.Layers = []report.Layer{{Steps: []report.Step{{Untested: true}}}}
		})
		description := Result{Report: r}.description()
		assert.Regexp(t, "^(Deployed|Paused) .*; 1 step was untested$", description)
		assert.LessOrEqual(t, utf8.RuneCountInString(description), maxDescription)
	}
}
