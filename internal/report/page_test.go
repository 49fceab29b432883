package report

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"pgregory.net/rapid"

	"github.com/progressive-helm/progressive-helm/test/githubtest"
)

// rendered returns the text outside the code blocks, after a check that nothing in it is live.
func rendered(t assert.TestingT, markdown string) string {
	page := githubtest.Render(markdown)
	assert.Empty(t, page.Live, markdown)
	return page.Prose
}

func TestAPageOfAnySizeKeepsItsVerdictAndEndsWell(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		text := strings.Repeat(hostile.Draw(t, "text")+"é\n", rapid.IntRange(1, 3000).Draw(t, "lines"))
		r := rapid.SampledFrom([]Report{caught(text), planned("app", text), ailing(text)}).Draw(t, "report")
		many := rapid.IntRange(1, 200).Draw(t, "many")
		r.Tests, r.Resources, r.Warnings = slices.Repeat(r.Tests, many), slices.Repeat(r.Resources, min(many, 20)), slices.Repeat(r.Warnings, many)
		limit := rapid.IntRange(500, 60_000).Draw(t, "limit")

		markdown := MarkdownWithin(r, limit)
		assert.LessOrEqual(t, len(markdown), limit)
		assert.True(t, utf8.ValidString(markdown))
		prose := rendered(t, markdown+"\nwhat follows")
		assert.True(t, strings.HasPrefix(prose[len("❌ "):], r.Summary), prose)
		assert.True(t, strings.HasSuffix(prose, "\nwhat follows\n"), "nothing is left open")
		assert.True(t, markdown == Markdown(r) || strings.Contains(markdown, cut) || strings.Contains(markdown, "no room for the rest"), "a cut is told of")
	})
}

func TestALongLogGivesWayBeforeTheStepsDo(t *testing.T) {
	var log strings.Builder
	for i := range 100_000 {
		fmt.Fprintln(&log, "line", i)
	}
	markdown := MarkdownWithin(caught(log.String()), 60_000)
	assert.Regexp(t, "(?s)<details>.*\\(cut\\).*line 99974\n```\n\n</details>\n\n```text\nline 99975\n.*line 99999\n```.*### Steps.*### Tests", markdown)
	assert.Empty(t, MarkdownWithin(caught(""), 20), "not even the verdict fits")
}

func TestEverySentenceOfAPageShowsItsCommandsAsCode(t *testing.T) {
	const text = "run `helm list` now"
	r := caught("")
	r.Summary, r.Warnings, r.Next, r.Left = text, []string{text}, text, []string{text}
	r.Cause.Message, r.Cause.Remedy, r.Tests[0].Note = text, text, text
	page := githubtest.Render(Markdown(r))
	assert.Equal(t, 7, strings.Count(page.Code, "helm list"))
	assert.NotContains(t, page.Prose, "`")
}

func TestTextBetweenBackticksStaysInertAndInItsCell(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		text := hostile.Draw(t, "before") + "`" + hostile.Draw(t, "within") + "`" + hostile.Draw(t, "after")
		prose := rendered(t, fit(math.MaxInt32, func(p *page) {
			p.block("## x %s", sentence(text))
			p.block("%s", sentence(text))
			p.list("List", []string{text, text})
			p.table([]string{"A", "B"}, [][]string{{text, "last cell"}})
		}))
		assert.Contains(t, prose, "\nlast cell\n")
	})
}

func TestASentenceIsEscapedButForItsCode(t *testing.T) {
	assert.Equal(t, "run `helm a_b`, not \\<it\\>", sentence("run `helm a_b`, not <it>"))
	assert.Equal(t, "a \\` alone", sentence("a ` alone"))
}
