package compare

import (
	"regexp"
	"strings"

	"github.com/progressive-helm/progressive-helm/internal/lists"
)

var (
	// errorLine fits the usual levels and words, and the prefix of Kubernetes' own programs.
	errorLine = regexp.MustCompile(`(?i)\b(err|error|fatal|panic|severe|crit|critical|emerg|traceback)\b|[a-z](?-i:Exception|Error)\b|^(?-i:[EF])\d{4} `)
	// noError fits a field of a structured log that says that there was none.
	noError = regexp.MustCompile(`(?i)\berr(or)?"?\s*[:=]\s*(""|"?(null|nil|<nil>|none|false|0)\b|"?<nil>)`)
	// varying fits what differs between two lines of one kind: any word with a digit, as are times, addresses and IDs.
	varying = regexp.MustCompile(`[\w.:+-]*\d[\w.:+-]*|\b(Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec|Mon|Tue|Wed|Thu|Fri|Sat|Sun)\b|\s+`)
)

// ErrorLines returns the first line of each kind of error in a log, but for the kinds that are in the known logs.
func ErrorLines(log string, known ...string) []string {
	errorsIn := func(log string) []string {
		return lists.Filter(strings.Split(log, "\n"), func(line string) bool { return errorLine.MatchString(noError.ReplaceAllString(line, "")) })
	}
	kindOf := func(line string) string { return varying.ReplaceAllString(line, "") }
	seen := lists.Index(lists.FlatMap(known, errorsIn), kindOf)
	return lists.Filter(lists.Unique(errorsIn(log), kindOf), func(line string) bool { return seen[kindOf(line)] == "" })
}
