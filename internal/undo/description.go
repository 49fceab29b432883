package undo

import (
	"fmt"
	"strings"
)

// longestWhy keeps the table of `helm history` narrow, which is as wide as its longest description.
const longestWhy = 70

// describeFailure returns an undone revision's description. It begins as Helm's own does, by which
// a superseded revision is known to have failed. Why must have no secrets: a cut could hide one from redaction.
func describeFailure(verb, release, why string) string {
	why, _, _ = strings.Cut(why, "\n")
	if runes := []rune(why); len(runes) > longestWhy {
		why = string(runes[:longestWhy-1]) + "…"
	}
	return fmt.Sprintf("%s %q failed: %s", verb, release, why)
}
