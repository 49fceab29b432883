package report

import (
	"strings"

	"github.com/progressive-helm/progressive-helm/internal/lists"
)

// Meant returns the known name of which a word is a misspelling, or "". The two may differ in
// case, and in one letter that is missing, extra, wrong or swapped with the next.
func Meant(word string, known []string) string {
	meant, _ := lists.Find(known, func(name string) bool { return oneSlipApart(strings.ToLower(word), strings.ToLower(name)) })
	return meant
}

func oneSlipApart(a, b string) bool {
	for a != "" && b != "" && a[0] == b[0] {
		a, b = a[1:], b[1:]
	}
	for a != "" && b != "" && a[len(a)-1] == b[len(b)-1] {
		a, b = a[:len(a)-1], b[:len(b)-1]
	}
	return len(a) <= 1 && len(b) <= 1 || len(a) == 2 && b == string([]byte{a[1], a[0]})
}
