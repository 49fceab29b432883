package report

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestTheHeadlineOfARefusalFitsTheCommandAndTheCause(t *testing.T) {
	for _, tc := range []struct {
		command, release string
		code             Code
		want             string
	}{
		{"", "", InvalidInput, "Usage error: the command was not run"},
		{"", "", NoAccess, "Refused: the command was not run"},
		{"deploy", "shop", InvalidInput, "Refused: the release was not touched"},
		{"deploy", "shop", Cancelled, "Cancelled: the release was not touched"},
		{"rollback", "shop", Killed, "Killed: the release was not touched"},
		{"plan", "shop", Rejected, "Could not plan shop"},
		{"plan", "shop", Killed, "Killed while planning shop"},
		{"status", "shop", NoAccess, "Could not read the status of shop"},
		{"test", "shop", InvalidInput, "Could not test shop"},
		{"test", "shop", Cancelled, "Cancelled while testing shop"},
	} {
		assert.Equal(t, tc.want, summarize(Report{Command: tc.command, Release: tc.release, Outcome: Refused, Cause: &Cause{Code: tc.code}}))
	}
}

func TestMarkdownSpellsOutAPodCount(t *testing.T) {
	page := Markdown(Report{Outcome: Deployed, Layers: []Layer{{Steps: []Step{{Step: "2", Result: Pass}, {Step: "50%", Result: Pass}}}}})
	assert.Contains(t, page, "| 2 new pods | passed |")
	assert.Contains(t, page, "| 50% | passed |")
}
