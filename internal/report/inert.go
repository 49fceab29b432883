package report

import (
	"regexp"
	"strings"
	"unicode"
)

var (
	escapeSequence = regexp.MustCompile(`\x1b\[[0-9;?]*[ -/]*[@-~]`)
	lineBreak      = regexp.MustCompile(`\r\n|\r|\n`)
)

// inertLines splits text from a chart or a cluster into lines that can neither
// drive a terminal nor be taken for a CI runner's command.
func inertLines(text string) []string {
	lines := lineBreak.Split(strings.TrimRight(escapeSequence.ReplaceAllString(text, ""), "\r\n"), -1)
	for i, line := range lines {
		line = strings.Map(func(r rune) rune {
			if r != '\t' && (unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r)) {
				return -1
			}
			return r
		}, line)
		// Runners obey ##[cmd] and ##vso[cmd] anywhere in a line, and ::cmd:: at its start.
		line = strings.NewReplacer("##[", "## [", "##vso[", "## vso[").Replace(line)
		if strings.HasPrefix(strings.TrimSpace(line), "::") {
			line = strings.Replace(line, "::", ": :", 1)
		}
		lines[i] = line
	}
	return lines
}

// Inert is inertLines as one text.
func Inert(text string) string { return strings.Join(inertLines(text), "\n") }

// inertLine is inertLines for text that must stay on one line.
func inertLine(text string) string { return strings.Join(inertLines(text), " ") }

// indent puts a prefix before each inert line of the text.
func indent(prefix, text string) string {
	var out strings.Builder
	for _, line := range inertLines(text) {
		out.WriteString(strings.TrimRight(prefix+line, " ") + "\n")
	}
	return out.String()
}
